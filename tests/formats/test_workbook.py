import datetime as dt
from decimal import Decimal

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import transport
from transport.formats.workbook import survey


@pytest.fixture
def path(tmp_path):
    return tmp_path / "book.xlsx"


def saved(path, rows, **cells):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for name, value in cells.items():
        book.active[name] = value
    book.save(path)
    return path


def read(path, **settings):
    return transport.get.reader(path, **settings).arrow().to_pydict()


def test_text_cells_stay_text(path):
    rows = [["id", "code", "day"], ["0000123", "NA", "2024-01-31"], ["45", "NULL", "2024-02-01"]]
    assert read(saved(path, rows)) == {
        name: list(cells) for name, *cells in zip(*rows, strict=True)
    }


def test_text_after_many_numbers_is_kept(path):
    saved(path, [["n"], *([n] for n in range(1500)), ["A7"], [True]])
    with pytest.warns(transport.TransportWarning, match="A150[23]"):
        assert transport.get.reader(path).read()["n"].tolist() == [*range(1500), "A7", True]
    assert read(path, types={"n": "text"})["n"][-3:] == ["1499", "A7", "true"]


def test_null_values_and_spaces_among_numbers(path):
    saved(path, [["id", "n"], [1, 1.5], [2, "n/a"], [3, " "]])
    assert read(path, null_values="n/a") == {"id": [1, 2, 3], "n": [1.5, None, None]}


def test_times_durations_and_dates(path):
    row = [dt.time(13, 5), dt.timedelta(hours=36), dt.date(2024, 2, 29), dt.datetime(2024, 1, 1, 8)]
    saved(path, [["time", "span", "day", "at"], row, [*row[:3], dt.datetime(2024, 1, 2)]])
    table = transport.get.reader(path).arrow()
    assert list(table.to_pylist()[0].values()) == row
    assert table["at"][1].as_py() == dt.datetime(2024, 1, 2)


def test_titles_margins_and_blank_rows_are_skipped(path):
    table = [[None, "id", None, "age"], [None, 1, None, 40], [], [None, 2, None, 50]]
    reader = transport.get.reader(saved(path, [["Clinic export"], [], *table]))
    assert reader.arrow().to_pydict() == {"id": [1, 2], "age": [40, 50]}
    assert "skipped 2 row" in reader.notes[0]


def test_the_layout_can_be_given(path):
    saved(path, [["x", "y", "z"], ["a", "b", "c"], [1, 2, 3], [4, 5, 6], ["Total", 7, 9]])
    assert read(path, skip_rows=1, skip_footer=1) == {"a": [1, 4], "b": [2, 5], "c": [3, 6]}
    assert read(path, cell_range="B2:C3") == {"b": [2], "c": [3]}
    assert read(path, cell_range="B3:C4", header=["p", "q"]) == {"p": [2, 5], "q": [3, 6]}


def test_a_totals_row_is_kept_with_a_warning(path):
    saved(path, [["site", "n"], ["a", 1], ["b", 2], ["Total", 3]])
    with pytest.warns(transport.TransportWarning, match="row 4"):
        assert read(path)["n"] == [1, 2, 3]


@pytest.mark.parametrize("cell", ["#DIV/0!", "=1+1"])
def test_an_error_or_an_uncalculated_formula_is_named(path, cell):
    saved(path, [["id", "n"], [1, 5], [2, cell]])
    with pytest.warns(transport.TransportWarning, match="B3"):
        assert read(path) == {"id": [1, 2], "n": [5, None]}


def test_a_calculated_formula_gives_its_value(path):
    import xlsxwriter

    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "n")
        sheet.write_formula("A2", "=1+1", None, 2)
    assert read(path) == {"n": [2]}


def test_choosing_a_sheet(path):
    book = openpyxl.Workbook()
    book.create_sheet("Visits").append(["id"])
    book.save(path)
    assert read(path) == read(path, sheet="visits") == read(path, sheet=1) == {"id": []}
    book.active.append(["other"])
    book.save(path)
    with pytest.raises(transport.SettingsError, match="Sheet, Visits"):
        read(path)
    with pytest.raises(transport.NotFoundError, match="Did you mean 'Visits'"):
        read(path, sheet="Vists")


def test_ods_and_xls(tmp_path):
    import xlwt

    expected = {"id": ["007"], "n": [40], "day": [dt.date(2024, 2, 29)]}
    pd.DataFrame(expected).to_excel(tmp_path / "t.ods", index=False)
    book = xlwt.Workbook()
    sheet = book.add_sheet("t")
    for column, (name, (value,)) in enumerate(expected.items()):
        sheet.write(0, column, name)
        sheet.write(1, column, value, xlwt.easyxf("", "YYYY-MM-DD" if name == "day" else None))
    book.save(tmp_path / "t.xls")
    assert read(tmp_path / "t.ods") == read(tmp_path / "t.xls") == expected


def test_a_stray_cell_far_away_is_refused_before_it_fills_memory(path):
    with pytest.raises(transport.DataError, match="XFD1048576"):
        read(saved(path, [["id"], [1]], XFD1048576="x"))


def test_repeats_in_an_ods_file_count_towards_the_limit(tmp_path):
    from odf.opendocument import OpenDocumentSpreadsheet
    from odf.table import Table, TableCell, TableRow

    book, sheet, row = (
        OpenDocumentSpreadsheet(),
        Table(name="t"),
        TableRow(numberrowsrepeated=10**6),
    )
    row.addElement(TableCell(valuetype="float", value=1, numbercolumnsrepeated=1000))
    sheet.addElement(row)
    book.spreadsheet.addElement(sheet)
    book.save(str(tmp_path / "t.ods"))
    with pytest.raises(transport.DataError, match="limit of 50,000,000 cells"):
        read(tmp_path / "t.ods")


def test_each_use_of_a_shared_text_counts_towards_the_limit(path, monkeypatch):
    monkeypatch.setattr(survey, "MAX_TEXT_BYTES", 200_000)
    frame = pd.DataFrame({"note": ["x" * 30_000] + ["short"] * 99})
    frame.to_excel(path, index=False, engine="xlsxwriter")
    assert len(read(path)["note"]) == 100
    frame.assign(note="x" * 30_000).to_excel(path, index=False, engine="xlsxwriter")
    with pytest.raises(transport.DataError, match="would expand"):
        read(path)


def test_text_is_never_a_formula_or_a_link_and_long_numbers_are_text(path):
    texts = ["=1+1", "{=A1}", "https://example.org", "<r><t>x</t></r>"]
    written = {"=name": texts, "id": [2**53 + 1, 1, None, 3]}
    transport.get.writer(path).write(written)
    sheet = openpyxl.load_workbook(path).active
    assert [(c.value, c.data_type, c.hyperlink) for c in sheet["A"]] == [
        (text, "s", None) for text in ["=name", *texts]
    ]
    assert [cell.value for cell in sheet["B"][1:3]] == ["9007199254740993", 1]
    assert read(path) == written


def test_too_long_a_text_is_an_error(path):
    with pytest.raises(transport.DataError, match="'note', row 2"):
        transport.get.writer(path).write({"note": ["x", "x" * 40_000]})
    assert not list(path.parent.iterdir())


VALUES = {
    pa.int64(): st.integers(-(2**63), 2**63 - 1),
    pa.float64(): st.floats(allow_nan=False),
    pa.string(): st.text(st.characters(codec="utf-8")) | st.sampled_from(["_x0041_", " ", "a\r\n"]),
    pa.bool_(): st.booleans(),
    pa.date32(): st.dates(),
    pa.timestamp("us"): st.datetimes() | st.datetimes().map(lambda at: at.replace(microsecond=0)),
    pa.time64("us"): st.times() | st.just(dt.time()),
    pa.duration("us"): st.timedeltas(dt.timedelta(-9), dt.timedelta(9)) | st.just(dt.timedelta(1)),
    pa.decimal128(22, 2): st.decimals(Decimal(-(10**19)), Decimal(10**19), places=2),
}


@given(
    st.lists(st.tuples(*(st.none() | values for values in VALUES.values())), min_size=1, max_size=6)
)
def test_values_and_types_come_back(tmp_path_factory, rows):
    path = tmp_path_factory.mktemp("book") / "t.xlsx"
    columns = zip(VALUES, zip(*rows, strict=True), strict=True)
    table = pa.table({str(own): pa.array(cells, own) for own, cells in columns})
    transport.get.writer(path).write(table)
    found = transport.get.reader(path).arrow()
    assert (found.schema, found.to_pydict()) == (table.schema, table.to_pydict())


def test_a_workbook_that_was_edited_is_read_by_its_cells(path):
    transport.get.writer(path).write({"n": [1, 2, 3]})
    book = openpyxl.load_workbook(path)
    book.active["A2"] = 1.5
    book.active.delete_rows(4)
    book.save(path)
    assert read(path) == {"n": [1.5, 2]}


def test_several_sheets_are_written_together_and_none_is_dropped(path):
    writer = transport.get.writer(path)
    with writer.transaction():
        writer.write({"id": 1}, table="people")
        writer.write({"id": 2}, table="visits")
        writer.write({"id": 3}, table="people")
    before = path.read_bytes()
    for sheet in ("people", "new"):
        with pytest.raises(transport.SettingsError, match="other sheets.*visits"):
            writer.write({"id": 4}, table=sheet, if_exists="replace")
    assert path.read_bytes() == before
    with writer.transaction():
        writer.write({"id": 4}, table="visits", if_exists="replace")
        writer.write({"id": 5}, table="people")
    frames = transport.get.reader(path).read_all()
    assert [(n, f["id"].tolist()) for n, f in frames.items()] == [
        ("people", [1, 3, 5]),
        ("visits", [4]),
    ]


@pytest.mark.parametrize(
    ("rows", "loss"),
    [
        ([["id", "n"], [1, "=A2"]], "formulas"),
        ([["Export"], [], ["id", "n"], [1, 2]], "title rows"),
    ],
)
def test_an_append_that_would_lose_part_of_a_sheet_is_refused(path, rows, loss):
    with pytest.raises(transport.SettingsError, match=loss):
        transport.get.writer(saved(path, rows)).write({"id": 2, "n": 3}, if_exists="append")


def test_dates_stored_as_text_are_noted_and_can_be_converted(path):
    reader = transport.get.reader(saved(path, [["day"], ["31.01.2024"]]))
    assert reader.read()["day"].tolist() == ["31.01.2024"]
    assert "types={'day': 'date'}" in reader.notes[0]
    assert read(path, types={"day": "date"}) == {"day": [dt.date(2024, 1, 31)]}


def test_titles_above_one_column(path):
    assert read(saved(path, [["Weights report"], [], ["kg"], [1.5], [2]])) == {"kg": [1.5, 2]}
    saved(path, [["Patient list"], [], ["name"], ["Ann"], ["Bo"]])
    with pytest.warns(transport.TransportWarning, match="skip_rows=2"):
        assert read(path) == {"Patient list": [None, "name", "Ann", "Bo"]}
    assert read(path, skip_rows=2) == {"name": ["Ann", "Bo"]}
