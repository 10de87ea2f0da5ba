import os
import re
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal
from transport_jupyter import Bench

import transport
from tests.support.notebooks import add_plugin, control, saved_state
from transport import PluginError, SettingsError
from transport.plugins import registry

pytestmark = pytest.mark.usefixtures("clinic_db")

PLUGINS = """
import transport

@transport.Plugin(per_chunk=True)
def adults(frame, minimum=18):
    return frame[frame.age >= minimum]

@transport.Plugin()
def older(frame, years=1):
    return frame.assign(age=frame.age + years)
"""


@pytest.fixture
def bench(shell):
    Path("demo.py").write_text(PLUGINS)
    shell.value("%transport plugin-add demo demo.py")
    shell.value("df = %transport read clinic.db --table patients")
    return shell.value("%transport plugin-test demo.adults --data df")


def marked(html, kind):
    return re.findall(rf'<td class="[^"]*{kind}">([^<]*)', html)


def test_plugins_their_parameters_and_their_order_are_chosen(bench):
    assert bench.after.id.tolist() == [1, 3]
    add_plugin(bench, "demo@older")
    control(bench, "years").value = "2"
    assert bench.after.age.tolist() == [36, 94]
    control(bench, "Run earlier", 1).click()
    assert bench.after.age.tolist() == [36, 19, 94]
    assert bench.code == 'plugins=[{"use": "demo@older", "years": 2}, "demo.adults"]'
    read = eval(
        f"reader.read('patients', {bench.code})", {"reader": transport.get.reader("clinic.db")}
    )
    assert_frame_equal(read, bench.after)
    control(bench, "Remove").click()
    assert bench.plugins == ["demo.adults"]


def test_the_widget_holds_times_and_checks_but_no_rows(bench):
    state = saved_state(bench)
    assert "3 rows became 2" in state
    assert "survives nulls" in state
    assert re.search(r"\d m?s<", state)
    assert "Quaverly" not in state
    assert "Quaverly" in bench.side_by_side()


def test_changed_added_and_dropped_cells_are_marked():
    before = pd.DataFrame({"id": [1, 2, 3], "age": [30, 95, 5], "name": ["<b>", "y", "z"]})

    def change(frame):
        frame = frame[frame.age > 18].drop(columns="name")
        return frame.assign(age=frame.age.clip(upper=90).astype(float), site="north")

    bench = Bench(change, before)
    html = bench.side_by_side()
    assert marked(html, "tp-changed") == ["95", "90.0"]
    assert marked(html, "tp-added") == ["north", "north"]
    assert marked(html, "tp-dropped") == ["&lt;b&gt;", "y", "z"]
    assert html.count('<tr class="tp-dropped">') == 1
    assert "age: int64 became float64" in saved_state(bench)


def test_a_change_far_down_is_brought_into_view():
    before = pd.DataFrame({"id": range(500), "age": [40] * 499 + [99]})
    bench = Bench(lambda frame: frame.assign(age=frame.age.clip(upper=90)), before)
    assert marked(bench.side_by_side(), "tp-changed") == ["99", "90"]


def test_reload_takes_up_an_edited_file_and_shows_its_errors(bench):
    Path("demo.py").write_text(PLUGINS.replace("minimum=18", "minimum=50"))
    control(bench, "Reload").click()
    assert bench.after.id.tolist() == [3]
    Path("demo.py").write_text("def (")
    control(bench, "Reload").click()
    assert "SyntaxError" in saved_state(bench)


def test_reload_leaves_the_stored_plugin_as_it_was_until_it_is_added_again(bench, shell):
    def nightly():
        return transport.get.reader("clinic.db", plugins=["demo@adults"]).read("patients")

    Path("demo.py").write_text(PLUGINS.replace("minimum=18", "minimum=0"))
    control(bench, "Run").click()
    assert len(bench.after) == 2
    control(bench, "Reload").click()
    assert (len(bench.after), len(nightly())) == (3, 2)
    assert control(bench, "minimum").placeholder == "0"
    assert "%transport plugin-add demo demo.py" in saved_state(bench)

    assert "replaces" in shell.value("%transport plugin-add demo demo.py")
    bench.reload()
    assert (len(bench.after), len(nightly())) == (3, 3)
    assert "plugin-add" not in saved_state(bench)


def test_reload_takes_up_code_that_was_stored_from_elsewhere(bench):
    os.utime("demo.py", (0, 0))
    registry.add_code("demo", PLUGINS.replace("minimum=18", "minimum=50"))
    bench.reload()
    assert (bench.after.id.tolist(), bench.cautions()) == ([3], [])


def test_arrow_data_can_be_tried():
    assert len(Bench("dedupe", pa.table({"id": [1, 1, 2]})).after) == 2


def test_reload_takes_up_a_redefined_function(shell):
    shell.value("def some(frame): return frame.head(1)")
    bench = shell.value("%transport plugin-test $some")
    shell.value("def some(frame): return frame.head(2)")
    bench.reload()
    assert (len(bench.after), bench.code) == (2, "plugins=[some]")


def test_a_fault_appears_in_the_widget_without_the_value_that_it_quotes(bench):
    def parse(frame):
        return frame.assign(n=[int(name) for name in frame.last_name[1:]])

    bench.plugins = [parse, "demo.adults"]
    state = saved_state(bench)
    assert (bench.ok, bench.after) == (False, None)
    assert "ValueError" in state
    assert "int(name) for name" in state
    assert "Zyxwell" not in state


@pytest.mark.parametrize("piece", ["Zyxwell", "ZYXW", "Bo", "1931-02-03", "02/03"])
def test_a_piece_of_a_value_is_only_in_the_output_below(piece):
    def refuse(frame):
        raise ValueError(f"cannot use {piece} as name")

    rows = pd.DataFrame({"name": ["Zyxwell, Bo"], "born": pd.to_datetime(["1931-02-03"])})
    bench = Bench(refuse, rows)
    assert re.search("ValueError: cannot use …[-/…]* as name", saved_state(bench))
    assert f"use {piece}" not in saved_state(bench)
    assert f"use {piece}" in bench.side_by_side()


def test_some_kept_rows_are_shown_when_the_first_are_all_dropped():
    bench = Bench(lambda frame: frame[400:], pd.DataFrame({"id": range(500)}))
    assert marked(bench.side_by_side(), "tp-number ").count("400") == 2


def test_a_key_is_used_and_never_shown(shell):
    key = "7c1f09be5a2d48e3b6a1f0d9c8e7b6a5"
    bench = shell.value(f"%transport plugin-test pseudonymize --set columns=name --set key={key}")
    assert bench.ok
    assert key not in saved_state(bench) + repr(bench) + bench._repr_html_()
    assert "getpass(" in bench.code


def test_what_cannot_be_tried_at_all_is_an_error(shell):
    with pytest.raises(PluginError, match="nope"):
        shell.value("%transport plugin-test nope.adults")
    with pytest.raises(SettingsError, match="no variable 'df'"):
        shell.value("%transport plugin-test dedupe --data df")


def test_the_text_view_has_rows_checks_and_code(bench):
    assert all(part in repr(bench) for part in ("Quaverly", "survives nulls", 'plugins=["demo'))
