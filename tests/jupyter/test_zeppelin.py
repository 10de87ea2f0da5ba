"""Against a stand-in for Zeppelin's `z`, which keeps each form's value between runs."""

import pytest
import transport_jupyter

import transport

pytestmark = pytest.mark.usefixtures("clinic_db")


class Context:
    def __init__(self):
        self.values, self.options = {}, {}

    def textbox(self, name, default=""):
        return self.values.setdefault(name, default)

    def select(self, name, options, default=""):
        self.options[name] = [value for value, _label in options]
        return self.values.setdefault(name, default)

    checkbox = select

    def show(self, frame):
        print("%table " + "\t".join(frame.columns))
        for row in frame.itertuples(index=False):
            print("\t".join(map(str, row)))


@pytest.fixture
def z():
    return Context()


def paragraph(z, line):
    scope = {"z": z, "__zeppelin__": z, "transport_jupyter": transport_jupyter}
    return eval(f"transport_jupyter.run({line!r})", scope)


def test_a_frame_is_a_table_whose_cells_stay_text(z, capsys):
    cells = ["%html <b>x</b>", "a\n%html <i>", "a\t%html <u>", " %angular y"]
    transport.get.writer("odd.db").write({"%html <s>": cells}, "t")
    frame = paragraph(z, "read odd.db")
    printed = capsys.readouterr().out
    table = printed.removeprefix("%table ").partition("\n\n%text")[0].split("\n")
    assert frame.iloc[:, 0].tolist() == cells
    assert len(table) == 5
    assert not any("\t" in line or line.lstrip().startswith("%") for line in table)


def test_the_picker_is_made_of_forms(z, capsys):
    assert paragraph(z, "catalog clinic.db").selection == []
    assert z.options["Streams"] == ["patients", "visits"]
    z.values.update({"Streams": ["patients"], "Preview": ["rows"], "Plugin 1": "drop"})
    z.values.update({"patients: fields": ["id", "age", "ssn"], "Plugin 1, drop: columns": "ssn"})
    capsys.readouterr()
    picker = paragraph(z, "catalog clinic.db")
    printed = capsys.readouterr().out
    assert picker.selection == ["patients", "!patients.last_name"]
    assert "transport.get.reader(" in printed.splitlines()[0]
    assert "%table id\tage\n1\t34\n" in printed


def test_the_bench_is_made_of_forms(z, capsys):
    z.values.update({"Plugin 1, keep: columns": "id, age", "Plugin 2": "cap_age"})
    z.values["Plugin 2, cap_age: columns"] = "age"
    bench = paragraph(z, "plugin-test keep")
    assert (list(bench.after), bench.after.age.max()) == (["id", "age"], 90)
    assert capsys.readouterr().out.startswith("%html ")


def test_zeppelin_comes_before_widgets_in_a_real_kernel(kernel):
    kernel.run(
        "from unittest.mock import Mock\n"
        "z = __zeppelin__ = Mock(textbox=lambda n, d: d, select=lambda n, o, d: d,"
        " checkbox=lambda n, o, d: d)"
    )
    reply, messages = kernel.run("%transport catalog clinic.db")
    assert reply["status"] == "ok"
    assert "comm_open" not in [message["msg_type"] for message in messages]
    assert "%html " in "".join(message["content"].get("text", "") for message in messages)
