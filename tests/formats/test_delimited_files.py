"""Delimited text at size, in several documents, and on the way out."""

import datetime as dt
import io
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pytest

import transport
from tests.support.text_documents import document, read, use_blocks_of, written
from transport.contract import Notes, Scan
from transport.errors import DataError, SettingsError
from transport.formats import documents
from transport.formats.base import Document, FormatOptions


@pytest.mark.parametrize("whole", [True, False])
@pytest.mark.parametrize(
    ("last", "first", "value"), [("2.75", 0.0, 2.75), ("007", "0", "007"), ("A7", "0", "A7")]
)
def test_the_last_of_300_000_rows_decides(last, first, value, whole, monkeypatch):
    use_blocks_of(2**18, monkeypatch)
    text = "n\n" + "\n".join(map(str, range(300_000))) + f"\n{last}\n"
    numbers = read(text, scan=Scan("t", whole=whole)).table["n"]
    assert [repr(numbers[row].as_py()) for row in (0, -1)] == [repr(first), repr(value)]
    assert len(numbers) == 300_001


def test_a_limit_does_not_change_types(tmp_path):
    (tmp_path / "t.csv").write_text("zip\n12345\n00501\n")
    assert transport.get.reader(tmp_path / "t.csv").read(limit=1)["zip"].tolist() == ["12345"]


def test_a_file_that_changes_between_passes(monkeypatch):
    use_blocks_of(64, monkeypatch)
    content = [b"a\n" + b"1\n" * 200]

    def rows_after(change):
        changing = Document("t.csv", lambda: io.BytesIO(content[0]))
        notes = Notes()
        monkeypatch.setattr(
            "transport.formats.inference.tables._Typing.report",
            lambda *_: content.__setitem__(0, change(content[0])),
        )
        return sum(map(len, documents.read(changing, FormatOptions(), Scan("t"), notes)))

    assert rows_after(lambda old: old + b"2\n" * 100) == 200
    with pytest.raises(DataError, match="changed while"):
        rows_after(lambda old: old.replace(b"2", b"x"))
    with pytest.raises(DataError, match="changed while"):
        rows_after(lambda old: old[:100])


@pytest.mark.parametrize("whole", [True, False])
def test_several_documents_are_typed_as_one(whole):
    texts = ["zip,n\n12345,1\n", "n;zip;day\n2,5;00501;31.01.2024\n", "zip,n\n"]
    scan = Scan("t", whole=whole)
    parts = list(documents.read_together([*map(document, texts)], FormatOptions(), scan, Notes()))
    assert [position for position, _ in parts] == [0, 1, 2]
    assert pa.concat_tables(table for _, table in parts).to_pydict() == {
        "zip": ["12345", "00501"],
        "n": [1.0, 2.5],
        "day": [None, dt.date(2024, 1, 31)],
    }


def test_limits(monkeypatch):
    with pytest.raises(DataError, match="50,001 columns, and the limit is 50,000"):
        read("a," * 50_000 + "a\n")
    use_blocks_of(2**12, monkeypatch)
    monkeypatch.setattr("transport.formats.text_input.MAX_RECORD_BYTES", 2**20)
    for text, line in [("x" * 2**21, 1), ("a\n" + "1\n" * 40_000 + '"' + "x\n" * 2**20, 40_002)]:
        with pytest.raises(DataError, match=f"line {line} .* limit of 1 MB"):
            read(text)


@pytest.mark.parametrize(("lines", "rows"), [(400_000, 1), (40, 200), (3, 2)])
def test_long_fields_do_not_mislead_the_layout(lines, rows):
    note = 'one, two; three; "quoted"\r\n' * lines
    table = pa.table({"id": range(rows + 1), "note": [note] * rows + ["short"]})
    assert read(written(table)).table == table


@pytest.mark.parametrize("extension", ["gz", "bz2", "xz", "zst"])
def test_compression(extension, tmp_path):
    table, name = pa.table({"a": [1, 2]}), f"t.csv.{extension}"
    data = written(table, name)
    assert read(data, name).table == table
    if extension != "zst":
        (tmp_path / name).write_bytes(data)
        assert pd.read_csv(tmp_path / name)["a"].tolist() == [1, 2]
    for damaged in (data[:-5], b"a\n1\n2\n3\n4\n5\n6\n7\n8\n"):
        with pytest.raises(DataError, match="cut off or damaged"):
            read(damaged, name)


def test_an_unknown_format():
    with pytest.raises(SettingsError, match="Did you mean 'jsonl'"):
        read("", format="jsonll")
    with pytest.raises(SettingsError, match="Give format="):
        read("", "export")


def test_what_is_written():
    table = pa.table(
        {
            "n": [1, None],
            "x": [2.0, 12345678901.5],
            "d": [Decimal("1.50"), None],
            "a, b": ['say "hi"', ""],
            "ok": [True, False],
            "at": [
                dt.datetime(2024, 1, 31, 10, tzinfo=dt.UTC),
                dt.datetime(2024, 1, 31, 0, 0, 0, 5),
            ],
        }
    )
    assert written(table).decode().splitlines() == [
        'n,x,d,"a, b",ok,at',
        '1,2.0,1.50,"say ""hi""",true,2024-01-31T10:00:00Z',
        ',12345678901.5,,"",false,2024-01-31T00:00:00.000005Z',
    ]


@pytest.mark.parametrize(
    ("name", "settings", "expected"),
    [
        ("t.tsv", {}, "x\tday\n1.5\t2024-01-31\n"),
        ("t.csv", {"decimal": ","}, "x;day\n1,5;2024-01-31\n"),
        ("t.csv", {"decimal": ",", "delimiter": ","}, 'x,day\n"1,5",2024-01-31\n'),
        ("t.csv", {"delimiter": "-"}, 'x-day\n1.5-"2024-01-31"\n'),
        ("t.csv", {"header": False, "date_format": "%d/%m/%Y"}, "1.5,31/01/2024\n"),
        ("t.csv", {"encoding": "utf-16"}, "x,day\n1.5,2024-01-31\n"),
    ],
)
def test_settings_on_the_way_out(name, settings, expected):
    table = pa.table({"x": [1.5], "day": [dt.date(2024, 1, 31)]})
    assert written(table, name, **settings) == expected.encode(settings.get("encoding", "utf-8"))


def test_settings_that_would_lose_something():
    with pytest.raises(DataError, match="'at' would lose"):
        written(pa.table({"at": [dt.datetime(2024, 1, 31, 10)]}), date_format="%d/%m/%Y")
    with pytest.raises(DataError, match="'name', row 2 .* cp1252"):
        written(pa.table({"name": ["Zoë", "李"]}), encoding="cp1252")


def test_for_spreadsheet():
    table = pa.table({"=h": ["=1+1", "+a", " -b", "@c", "\tx", "a;=b", "-1.5"], "n": [-1] * 7})
    assert read(written(table)).table == table
    data = written(table, for_spreadsheet=True)
    assert data.startswith("\ufeff'=h,n\n".encode())
    assert b'"a;=b"' in data
    disarmed = ["'=1+1", "'+a", "' -b", "'@c", "'\tx", "a;=b", "-1.5"]
    assert read(data).columns == {"'=h": disarmed, "n": [-1] * 7}


@pytest.mark.parametrize("names", [["a"], ["a", "b"]])
def test_null_rows_at_the_end_survive(names):
    table = pa.table({name: ["x", None, None] for name in names})
    assert read(written(table)).table == table


def appended(old, table, name="t.csv", **settings):
    way = documents.continuation(document(old, name), FormatOptions(**settings))
    file = io.BytesIO(old[: way.cut_at])
    file.seek(0, 2)
    encoder = way.encoder(file, table.schema)
    encoder.write(table.select(way.columns or table.column_names))
    encoder.close()
    return file.getvalue()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b"x,day\n1,2024-01-31", b"x,day\n1,2024-01-31\n2.5,2024-02-01\n"),
        (b"x,day,\n1,1/31/2024,\n\n", b"x,day,\n1,1/31/2024,\n\n2.5,02/01/2024,\n"),
        (
            b"Titel;\r\nday;x\r\n31.01.2024;1,5\r\n;\r\n",
            b"Titel;\r\nday;x\r\n31.01.2024;1,5\r\n01.02.2024;2,5\r\n",
        ),
        (b"x\n1\n\n\n", b"x\n1\n2.5\n"),
        (b"x\n1\n\n\r\n", b"x\n1\n\n2.5\n"),
    ],
)
def test_appending_keeps_the_spelling(old, new):
    assert appended(old, pa.table({"x": [2.5], "day": [dt.date(2024, 2, 1)]})) == new


@pytest.mark.parametrize("name", ["t.csv.gz", "t.csv.zst", "t.jsonl", "t.jsonl.xz"])
def test_appending_reads_back(name):
    table = pa.table({"a": [1]})
    assert read(appended(written(table, name), table, name), name).columns == {"a": [1, 1]}


@pytest.mark.parametrize(
    ("old", "name"), [(b"a,b\n1,2\n3", "t.csv"), (b'a,b\n1,"x', "t.csv"), (b'{"a": 1', "t.jsonl")]
)
def test_nothing_is_added_to_a_cut_off_file(old, name):
    with pytest.raises(DataError, match="Line"):
        documents.continuation(document(old, name), FormatOptions())


def test_writing_anew_keeps_the_layout():
    old = "\ufeffsep=;\r\nTitel\r\nx;y\r\n1,5;2\r\n"
    table, file = pa.table({"x": [2.5], "z": ["new"]}), io.BytesIO()
    encoder = documents.continuation(document(old), FormatOptions()).anew(file, table.schema)
    encoder.write(table)
    encoder.close()
    assert file.getvalue().decode() == "\ufeffsep=;\r\nTitel\r\nx;z\r\n2,5;new\r\n"
