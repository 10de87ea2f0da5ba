import json
import os
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from transport_jupyter import Picker, run
from transport_jupyter.personal import looks_personal

import transport
from tests.support.notebooks import add_plugin, control, saved_state, widgets_in
from transport import Catalog, Column, SettingsError, Stream, connections

pytestmark = pytest.mark.usefixtures("clinic_db")

KEY = "7c1f09be5a2d48e3b6a1f0d9c8e7b6a5"
MARKUP = "<img src=x onerror=alert(1)>"


def executed(code, **variables):
    exec(code, variables)
    return variables


@pytest.fixture
def tap(clinic_tap):
    return {"tap": clinic_tap, "config": {"days": 5}}


def test_clicks_become_a_selection_and_code_that_reads_it():
    picker = Picker("clinic.db")
    control(picker, "patients").value = True
    control(picker, "ssn").value = False
    assert picker.selection == ["patients", "!patients.ssn"]
    frame = executed(picker.code)["df"]
    assert list(frame) == ["id", "last_name", "age"]
    assert_frame_equal(frame, picker.preview())
    control(picker, "visits").value = True
    assert list(executed(picker.code)["frames"]) == ["patients", "visits"]


def test_ticking_a_field_takes_only_that_field_and_the_last_one_unticks_the_stream():
    picker = Picker("clinic.db")
    control(picker, "age").value = True
    assert picker.selection == ["patients.age"]
    control(picker, "age").value = False
    assert picker.selection == []


def test_any_ticks_read_exactly_those_fields():
    names = ["id", "a.b", "*", "[x]", "!no", 'it\'s "q"', "é $v"]
    for stream in ("t", "!odd*"):
        transport.get.writer("odd.db").write(dict.fromkeys(names, [1]), stream)  # noqa: RUF024
    picker = Picker("odd.db")

    @given(st.sampled_from(["t", "!odd*"]), st.sets(st.sampled_from(names), max_size=6))
    def check(stream, left_out):
        picker.selection = []
        picker.choices.tick_fields(picker.catalog[stream], left_out, False)
        assert list(executed(picker.code)["df"]) == [n for n in names if n not in left_out]

    check()


def test_a_selection_set_from_python_reaches_the_widget():
    picker = Picker("clinic.db")
    box = control(picker, "patients")
    picker.selection = ["pat*", "!*.ssn"]
    assert box.value
    assert not control(picker, "ssn").value


def test_a_connections_own_table_does_not_hide_the_others_and_its_mask_stays():
    mask = {"use": "drop", "columns": ["ssn"], "only_tables": "patients"}
    saved = {"provider": "sqlite", "database": "clinic.db", "table": "visits", "plugins": [mask]}
    connections.add("ehr", saved)
    picker = Picker("ehr")
    assert picker.selection == ["visits"]
    picker.selection = ["*"]
    frames = executed(picker.code)["frames"]
    assert (
        list(frames["patients"]) == list(picker.preview("patients")) == ["id", "last_name", "age"]
    )
    assert len(picker.singer_catalog()["streams"]) == 2
    run("run", picker.job("out.db"))
    assert "ssn" not in transport.get.reader("out.db").read("patients")


@pytest.mark.parametrize("source", ["book.xlsx", "folder"])
def test_workbooks_and_folders_are_picked_alike(source):
    frames = {"one": pd.DataFrame({"a": [1], "b": [2]}), "two": pd.DataFrame({"c": [3]})}
    Path("folder").mkdir()
    with pd.ExcelWriter("book.xlsx") as book:
        for name, frame in frames.items():
            frame.to_excel(book, sheet_name=name, index=False)
            frame.to_csv(f"folder/{name}.csv", index=False)
    picker = Picker(source)
    control(picker, "b").value = True
    assert executed(picker.code)["df"].to_dict("list") == {"b": [2]}


def test_a_taps_fields_are_locked_greyed_and_flagged(tap):
    picker = Picker(**tap)
    control(picker, "patients").value = True
    assert (control(picker, "id").value, control(picker, "id").disabled) == (True, True)
    assert (control(picker, "scan").value, control(picker, "scan").disabled) == (False, True)
    assert "personal" in saved_state(picker)
    assert "~10 rows" in saved_state(picker)
    control(picker, "Untick all found", 1).click()
    assert list(executed(picker.code)["df"]) == ["id"]


def test_the_cell_the_job_and_the_catalog_give_the_same_rows(tap):
    picker = Picker(**tap, select=["patients", "!patients.email"])
    picker.replicate("appointments", "INCREMENTAL")
    frames = executed(picker.code)["frames"]
    by_catalog = transport.get.reader(**tap, catalog=str(picker.save("catalog.json"))).read_all()
    for _ in range(2):
        run("run", picker.job("out.duckdb"))
    loaded = transport.get.reader("out.duckdb")
    assert list(frames["patients"]) == ["id", "last_name", "age"]
    for name, frame in frames.items():
        assert_frame_equal(by_catalog[name], frame)
        assert_frame_equal(loaded.read(name).sort_values("id", ignore_index=True), frame)
    assert "INCREMENTAL" in json.dumps(picker.singer_catalog())


def test_an_incremental_job_follows_the_chosen_key():
    picker = Picker("clinic.db", select="visits")
    control(picker, "Replication").value = "INCREMENTAL"
    control(picker, "Key").value = "updated_at"
    assert control(picker, "updated_at").disabled
    assert "cursor: updated_at" in picker.job()
    for _ in range(2):
        run("run", picker.job("out.db"))
    assert transport.get.reader("out.db").read("visits").id.tolist() == [10, 11]


def test_a_preview_moves_no_bookmark(tap):
    settings = {**tap, "state": "nightly"}
    picker = Picker(**settings)
    picker.replicate("appointments", "INCREMENTAL")
    assert len(picker.preview(rows=100)) == 5
    assert len(executed(picker.code)["df"]) == 5


def test_no_secret_or_row_enters_the_widget_or_the_code(tap, monkeypatch):
    token = "tok-3f9a8c7b6d5e4f"
    tap["config"]["api_token"] = token
    plugin = {"use": "pseudonymize", "columns": ["email"], "key": KEY}
    picker = Picker(**tap, select="patients", plugins=[plugin])
    control(picker, "Preview").click()
    views = [saved_state(picker), repr(picker), picker._repr_html_(), picker.text("catalog")]
    for text in [*views, picker.code, picker.job()]:
        assert token not in text
        assert KEY not in text
        assert "Surname" not in text
    monkeypatch.setenv("TRANSPORT_KEY", KEY)
    monkeypatch.setenv("TRANSPORT_API_TOKEN", token)
    assert_frame_equal(executed(picker.code)["df"].head(8), picker.preview())
    assert "${TRANSPORT_KEY}" in picker.job()


@pytest.mark.parametrize(("name", "secret"), [("key", "open sesame"), ("grant", "a1b2c3d4" * 3)])
def test_a_taps_secret_is_hidden_under_an_unusual_name(tap, name, secret):
    tap["config"] |= {name: secret, "primary_key": "id"}
    picker = Picker(**tap, select="patients")
    assert secret not in picker.code + picker.job()
    assert '"primary_key": "id"' in picker.code


def test_a_password_in_a_url_is_not_written(monkeypatch):
    monkeypatch.setattr(transport.Reader, "discover", lambda _: Catalog([Stream("t", ())]))
    picker = Picker("postgresql://ana:s3cr%40t-word@127.0.0.1:1/ehr")
    assert "s3cr" not in picker.code + picker.job() + saved_state(picker)
    assert 'os.getenv("TRANSPORT_URL") or getpass(' in picker.code


def test_a_secret_parameter_is_chosen_by_its_variables_name(shell):
    shell.user_ns["study_key"] = KEY
    picker = shell.value("%transport catalog clinic.db --select patients")
    add_plugin(picker, "pseudonymize")
    control(picker, "columns").value = "ssn, last_name"
    control(picker, "key").value = "$study_key"
    assert '"key": study_key' in picker.code
    assert KEY not in saved_state(picker)
    assert not executed(picker.code, study_key=KEY)["df"].ssn.str.startswith("900-").any()


def test_a_failed_preview_is_reported_in_the_widget_without_the_value():
    picker = Picker("clinic.db", select="patients", plugins=[lambda frame: int(frame.last_name[1])])
    control(picker, "Preview").click()
    assert "ValueError" in saved_state(picker)
    assert "Zyxwell" not in saved_state(picker)


def test_saving_keeps_a_file_that_is_not_the_pickers():
    Path("jobs.yaml").write_text("mine")
    picker = Picker("clinic.db", select="visits")
    with pytest.raises(SettingsError, match="exists"):
        picker.save("jobs.yaml")
    for _ in range(2):
        control(picker, "Save").click()
    assert Path("selection.py").read_text() == picker.code
    assert Path("jobs.yaml").read_text() == "mine"


def test_a_huge_catalog_uses_as_many_widgets_as_a_small_one(monkeypatch):
    small = len(list(widgets_in(Picker("clinic.db").widget)))
    columns = tuple(Column(f"field_{n}", "text") for n in range(500))
    huge = Catalog(Stream(f"stream_{n}", columns[: 500 if n == 1999 else 5]) for n in range(2000))
    monkeypatch.setattr(transport.Reader, "discover", lambda _: huge)
    picker = Picker("clinic.db")
    assert len(list(widgets_in(picker.widget))) == small
    control(picker, "Next page").click()
    control(picker, "stream_9").value = True
    control(picker, "Search streams").value = "FIELD_499"
    control(picker, "stream_1999").value = True
    control(picker, "Search fields").value = "field_49"
    control(picker, "Untick all found", 1).click()
    assert picker.selection[:3] == ["stream_9", "stream_1999", "!stream_1999.field_49"]
    assert len(picker.selection) == 13


def test_names_and_values_are_escaped(monkeypatch):
    transport.get.writer("odd.db").write({MARKUP: [MARKUP]}, MARKUP)
    picker, shown = Picker("odd.db"), []
    monkeypatch.setattr(picker, "show_below", shown.append)
    control(picker, "Preview").click()
    pages = [w.value for w in widgets_in(picker.widget) if type(w).__name__ == "HTML"]
    assert "&lt;img" in shown[0]
    assert "<img" not in "".join([*pages, *shown, picker._repr_html_()])


def test_a_terminal_gets_the_static_view(shell, capsys):
    shell.value("%transport catalog clinic.db --select visits")
    printed = capsys.readouterr().out
    assert "last_name" in printed
    assert 'reader.read("visits")' in printed


def test_a_secret_that_the_environment_holds_is_named_by_that_variable(monkeypatch):
    monkeypatch.setitem(os.environ, "STUDY_KEY", KEY)
    plugin = {"use": "pseudonymize", "columns": ["ssn"], "key": KEY}
    assert "${STUDY_KEY}" in Picker("clinic.db", select="patients", plugins=plugin).job()


def test_personal_data_is_guessed_from_names():
    personal = ["ssn", "PatientName", "First Name", "dob", "birth_date", "e-mail", "phone2", "MRN"]
    others = ["id", "product_name", "ward", "zipper", "capacity", "description", "updated_at"]
    assert [name for name in personal + others if looks_personal(name)] == personal
