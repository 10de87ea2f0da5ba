import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest
import transport_jupyter
from IPython.core.completer import provisionalcompleter

import transport
from transport import NotFoundError, PluginError, SettingsError, TransportError, connections
from transport.cli.app import app

pytestmark = pytest.mark.usefixtures("clinic_db")

ADULTS = """%%transport plugin-add demo
import transport

@transport.Plugin()
def adults(frame, minimum=18):
    return frame[frame.age >= minimum]

@transport.Plugin()
def broken(frame):
    return frame["no such column"]
"""


def test_read_gives_a_frame(shell):
    shell.value("df = %transport read clinic.db --table patients --columns id,age --limit 2")
    assert shell.user_ns["df"].to_dict("list") == {"id": [1, 2], "age": [34, 17]}


def test_a_bare_magic_lists_examples_and_every_command(shell):
    guide = shell.value("%transport")
    for text in (repr(guide), guide._repr_html_()):
        assert "%transport catalog ehr" in text
        assert all(name in text for name in app.commands)


@pytest.mark.parametrize("name", [*app.commands, "write"])
def test_every_command_has_help(shell, capsys, name):
    shell.value(f"%transport {name} --help")
    assert f"Usage: %transport {name}" in capsys.readouterr().out


@pytest.mark.parametrize("words", ["sql --help", "help sql"])
def test_a_cell_command_has_help_on_a_line(shell, capsys, words):
    shell.value(f"%transport {words}")
    assert "--into" in capsys.readouterr().out


def test_a_dict_of_settings_is_a_source_or_a_target(shell):
    shell.user_ns.update(
        source={"database": "clinic.db", "table": "patients"},
        target={"location": "out.csv", "delimiter": ";", "if_exists": "replace"},
        reader=transport.get.reader("clinic.db"),
    )
    shell.value("df = %transport read $source --limit 1\n%transport write df $target")
    assert Path("out.csv").read_text().count(";") == 6
    shell.value("%transport copy $source $target")
    assert Path("out.csv").read_text().count(";") == 12
    assert shell.value("%transport catalog $source").selection == ["patients"]
    with pytest.raises(SettingsError, match="cannot be a Reader"):
        shell.value("%transport read $reader")


def test_a_frames_columns_and_the_notebooks_functions_can_be_named(shell):
    shell.user_ns.update(
        names=pd.Index(["age", "id"]), first=lambda frame: frame[:1], dedupe=lambda frame: None
    )
    read = "%transport read clinic.db --table patients --columns $names --plugins dedupe,first"
    assert shell.value(read).to_dict("list") == {"age": [34], "id": [1]}
    assert shell.value("%transport plugin-test first").code == "plugins=[first]"


def test_the_picker_starts_with_the_table_that_is_named(shell):
    assert shell.value("%transport catalog clinic.db --table visits").selection == ["visits"]
    with pytest.raises(NotFoundError, match="visits"):
        shell.value("%transport catalog clinic.db --table visit")


def test_write_says_the_order_of_its_arguments(shell):
    with pytest.raises(SettingsError, match="write df out.csv"):
        shell.value("%transport write out.db df")


def test_loading_again_keeps_the_settings_and_one_completer(shell):
    shell.value("%config TransportMagics.defaults = {'read': {'limit': 1, 'columns': 'id'}}")
    shell.value("%reload_ext transport\n%load_ext transport_jupyter")
    assert len(shell.Completer.custom_matchers) == 1
    assert shell.value("%transport read clinic.db --table patients").shape == (1, 1)
    assert len(shell.value("%transport read clinic.db --table patients --limit 2")) == 2


@pytest.mark.parametrize(
    "name", ["two words.csv", "--limit.csv", "it's {x} $y.csv", "a --help.csv"]
)
def test_a_variable_is_one_value(shell, tmp_path, name):
    (tmp_path / name).write_text("a\n1\n2\n")
    shell.user_ns.update(path=name, x=1, y=2)
    assert shell.value("%transport read $path").a.tolist() == [1, 2]


def test_braces_and_quoted_dollars_are_not_expanded(shell, tmp_path):
    for name in ("{x}.csv", "$x"):
        (tmp_path / name).write_text("a\n1\n")
    shell.user_ns["x"] = "expanded"
    assert len(shell.value("%transport read {x}.csv  # a comment")) == 1
    assert len(shell.value("%transport read '$x' --set format=csv")) == 1


def test_a_url_arrives_as_typed(shell, monkeypatch):
    given = []
    monkeypatch.setattr(transport.get, "reader", lambda url, **_: given.append(url) or 1 / 0)
    shell.user_ns["top"] = 5
    url = "http://127.0.0.1/odata?$top=5&f={top}#part"
    shell.run_cell(f"%transport read {url}")
    assert given == [url]


def test_variables_may_be_objects_and_local(shell):
    shell.value("""
def read(n):
    old = lambda frame: frame[frame.age > 30]
    rule, names = [("id", "!=", 3)], ["id", "age"]
    df = %transport read clinic.db --table patients --limit=$n --plugins $old --set filters=$rule --columns $names
    return df
""")  # noqa: E501
    assert shell.value("read(5)").to_dict("list") == {"id": [1], "age": [34]}


def test_sql_binds_variables(shell):
    shell.user_ns.update(name="O'Brien", ids=pd.Series([1, 3]))
    query = "SELECT id FROM patients WHERE last_name = :name AND id IN :ids AND ':x' <> ''"
    assert shell.value(f"%%transport sql clinic.db --into found\n{query}") is None
    assert shell.user_ns["found"].id.tolist() == [1]
    assert shell.value(f'%transport read clinic.db --sql "{query}"').id.tolist() == [1]
    shell.user_ns["name"] = "x' OR '1'='1"
    assert shell.value(f"%%transport sql clinic.db\n{query}").empty


def test_sql_takes_a_t_string(shell):
    shell.value("n = 2\nquery = t'SELECT age FROM patients WHERE id = {n}'")
    assert shell.value("%transport read clinic.db --sql $query").age.tolist() == [17]


def test_write_takes_a_name_with_or_without_a_dollar(shell):
    shell.user_ns["df"] = pd.DataFrame({"id": [1, 2], "v": ["a", "b"]})
    assert shell.value("%transport write df out.db --table t --key id").rows_written == 2
    shell.user_ns["df"].loc[1, "v"] = "c"
    shell.value("%transport write $df out.db --table t --if-exists upsert --key id")
    with closing(sqlite3.connect("out.db")) as database:
        assert database.execute("SELECT v FROM t ORDER BY id").fetchall() == [("a",), ("c",)]


def test_a_cell_of_plugins_is_stored(shell):
    assert "demo@adults" in shell.value(ADULTS)
    read = "%transport read clinic.db --table patients --plugins "
    assert shell.value(read + "demo@adults").id.tolist() == [1, 3]
    assert shell.value(read + """'{"use": "demo.adults", "minimum": 40}'""").id.tolist() == [3]


def test_a_cell_of_yaml_is_run_and_a_failed_job_is_an_error(shell):
    job = """%%transport run
jobs:
  visits:
    source: {location: clinic.db, table: visits}
    target: {location: out.db}
"""
    shell.value(job.replace("run", "run --dry-run", 1))
    assert shell.value(job).ok
    assert len(transport.get.reader("out.db").read("visits")) == 2
    with pytest.raises(TransportError, match="visits"):
        shell.value(job)


@pytest.mark.parametrize(
    ("code", "kind", "words"),
    [
        ("%transport raed x", SettingsError, "Did you mean 'read'"),
        ("%transport read", SettingsError, "SOURCE"),
        ("%transport read clinic.db --tabel t", SettingsError, "--table"),
        ("%transport read 'clinic.db", SettingsError, "not closed"),
        ("%transport read $nothing", SettingsError, "no variable 'nothing'"),
        ("%transport read $folder/a.csv", SettingsError, "whole value"),
        ("%transport read clinic.db --table visit", NotFoundError, "visits"),
        ("%transport sql clinic.db", SettingsError, "%%transport sql"),
        ("%%transport read clinic.db\nx", SettingsError, "takes no cell"),
        ("%%transport sql clinic.db\nSELECT :absent", SettingsError, ":absent"),
        ("%%transport sql clinic.db --into 1x\nSELECT 1", SettingsError, "--into"),
    ],
)
def test_a_failure_is_one_short_message(shell, capsys, code, kind, words):
    error = shell.run_cell(code).error_in_exec
    printed = capsys.readouterr().out
    assert isinstance(error, kind)
    assert words in printed
    assert len(printed.strip().splitlines()) == 1


def test_a_plugins_fault_shows_its_own_traceback(shell, capsys):
    shell.value(ADULTS)
    result = shell.run_cell("%transport read clinic.db --table patients --plugins demo@broken")
    printed = capsys.readouterr().out
    assert isinstance(result.error_in_exec, PluginError)
    assert 'return frame["no such column"]' in printed
    assert "click" not in printed


def test_run_uses_the_callers_variables_without_a_shell():
    age = 30
    query = "SELECT id FROM patients WHERE age > :age"
    assert transport_jupyter.run("sql clinic.db", query).id.tolist() == [1, 3], age


def completed(shell, text):
    with provisionalcompleter():
        found = shell.Completer.completions(text, len(text))
        return sorted(text[: c.start].rpartition(" ")[2] + c.text for c in found)


def test_tab_completes_without_asking_a_source(shell, monkeypatch):
    connections.add("ehr", {"provider": "sqlite", "database": "clinic.db"})
    shell.value(ADULTS)
    shell.value("picker = %transport catalog ehr\nframe = picker.preview('visits')")
    monkeypatch.delattr(transport.get, "reader")
    expected = {
        "%transport plugin-t": ["plugin-test"],
        "%%transport s": ["sql"],
        "df = %transport read e": ["ehr"],
        "%transport read cli": ["clinic.db"],
        "%transport read ehr --ta": ["--table"],
        "%transport read ehr --table ": ["patients", "visits"],
        "%transport read ehr --table=v": ["--table=visits"],
        "%transport read ehr --columns id,wa": ["id,ward"],
        "%transport read ehr --plugins demo@a": ["demo@adults"],
        "%transport read ehr --plugins pseu": ["pseudonymize"],
        "%transport plugin-test demo.b": ["demo.broken"],
        "%transport plugin-remove ": ["demo"],
        "%transport write fr": ["frame"],
        "%transport write $fra": ["$frame"],
        "%transport write frame ehr --if-exists up": ["upsert"],
    }
    assert {text: completed(shell, text) for text in expected} == expected


def test_tab_completes_paths_under_home_and_the_names_of_jobs(shell, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    shell.value("%transport copy clinic.db out.db --table visits --name nightly")
    assert completed(shell, "%transport read ~/cli") == ["~/clinic.db"]
    assert completed(shell, "%transport state-show ") == ["nightly"]


def test_the_picker_takes_a_servers_host_as_a_setting(shell, postgresql):
    transport.get.writer(**postgresql).write({"id": [1]}, table="visits")
    shell.user_ns["settings"] = postgresql
    by_magic = shell.value("%transport catalog $settings")
    for picker in (by_magic, transport_jupyter.Picker(**postgresql)):
        assert 'host="127.0.0.1"' in picker.code
        assert picker.preview().id.tolist() == [1]
