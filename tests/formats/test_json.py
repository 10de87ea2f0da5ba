"""JSON and JSON Lines."""

import datetime as dt
import json
import math
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pytest

from tests.support.text_documents import read, use_blocks_of, written
from transport.contract import Notes, Scan
from transport.errors import DataError
from transport.formats.base import FormatOptions
from transport.formats.json_records import json_lines, tables_from_records
from transport.values.json_values import python_values
from transport.values.kinds import as_json

ROWS = [{"id": 1, "text": 'a "},{" b\\'}, {"id": 2, "text": "é\n]"}]


def values(table):
    return {name: python_values(table[name]) for name in table.column_names}


@pytest.fixture(params=["t.json", "t.jsonl"])
def read_field(request, any_block_size):
    def read_field(*cells, **settings):
        records = [f'{{"x": {cell}}}' for cell in cells]
        text = "\n".join(records) if request.param == "t.jsonl" else f"[{', '.join(records)}]"
        result = read(text, request.param, **settings)
        assert result.warnings == []
        return python_values(result.table["x"])

    return read_field


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (['"00501"', '"12345"'], ["00501", "12345"]),
        (['"10-11-12"', '"31/01/2024"'], ["10-11-12", "31/01/2024"]),
        (['"NA"', '""', '"true"'], ["NA", "", "true"]),
        (['"2024-06-01T10:00:00+05:00"'], [dt.datetime(2024, 6, 1, 5, tzinfo=dt.UTC)]),
        (["null", '"2024-06-01"'], [None, dt.date(2024, 6, 1)]),
        (['"2024-06-01"', '"NA"'], ["2024-06-01", "NA"]),
        (["9007199254740993", "null"], [9007199254740993, None]),
        (["9007199254740993", "0.5"], [Decimal(9007199254740993), Decimal("0.5")]),
        (["123456789012345678901234567890"], [Decimal(123456789012345678901234567890)]),
        (["[9007199254740993, 0.5]"], [[9007199254740993, 0.5]]),
        (['{"n": 18446744073709551617}'], [{"n": 18446744073709551617}]),
        (["12345678901234567.89", "1"], [Decimal("12345678901234567.89"), Decimal(1)]),
        (["1", '"a"'], [1, "a"]),
        (["true", "2"], [True, 2]),
        (["[1,2]", "3"], [[1, 2], 3]),
        (["Infinity", "1.5"], [math.inf, 1.5]),
    ],
)
def test_values_are_kept(read_field, cells, expected):
    found = read_field(*cells)
    assert found == expected
    assert list(map(type, found)) == list(map(type, expected))


def test_settings(read_field):
    assert read_field('"2024-06-01"', types={"x": "text"}) == ["2024-06-01"]
    assert read_field('"2024-06-01"', types="text") == ["2024-06-01"]
    assert read_field("1", types="text") == [1]
    assert read_field('"1.5"', types={"x": "float"}) == [1.5]
    assert read_field("1.5", "2.25", types={"x": "decimal"}) == [Decimal("1.5"), Decimal("2.25")]
    assert read_field("-999", "1", null_values=[-999]) == [None, 1]
    assert read_field('"31/01/2024"', date_format="%d/%m/%Y") == [dt.date(2024, 1, 31)]


def test_a_name_does_not_make_a_time():
    assert read('{"seen_at": 1717236000}', "t.jsonl").columns == {"seen_at": [1717236000]}


@pytest.mark.parametrize("whole", [True, False])
def test_what_first_appears_on_row_150_001_is_kept(whole):
    text = '{"a": null, "n": {"k": 1}}\n' * 150_000 + '{"a": 1, "n": {"k": 1, "j": 2}, "b": "x"}'
    table = read(text, "t.jsonl", scan=Scan("t", whole=whole)).table
    assert len(table) == 150_001
    assert values(table[-2:]) == {
        "a": [None, 1],
        "n": [{"k": 1}, {"k": 1, "j": 2}],
        "b": [None, "x"],
    }


@pytest.mark.parametrize("name", ["t.json", "t.jsonl"])
def test_a_record_of_3_mb(name):
    table = pa.table({"note": ["a", '"x",\n' * 600_000, "b"]})
    assert read(written(table, name), name).table == table


LAYOUTS = {
    "array": json.dumps(ROWS),
    "indented array": "\n " + json.dumps(ROWS, indent=2) + "\n\n",
    "lines": "".join(json.dumps(row) + "\n" for row in ROWS),
    "lines with a BOM, CRLF and blanks": "\ufeff" + "\r\n\r\n".join(map(json.dumps, ROWS)),
    "indented records": "\n".join(json.dumps(row, indent=1) for row in ROWS),
}


@pytest.mark.usefixtures("any_block_size")
@pytest.mark.parametrize("name", ["t.json", "t.jsonl"])
@pytest.mark.parametrize("text", LAYOUTS.values(), ids=LAYOUTS)
def test_either_layout_under_either_name(text, name):
    assert read(text, name).table.to_pylist() == ROWS


@pytest.mark.parametrize(
    "text",
    [
        json.dumps({"visits": ROWS}),
        json.dumps({"count": 2, "data": ROWS}),
        *(pd.DataFrame(ROWS).to_json(orient=o) for o in ("columns", "split", "records")),
    ],
)
def test_wrapped_rows(text):
    assert read(text, "t.json").table.to_pylist() == ROWS


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('{"id": 1, "results": [{"a": 1}]}', {"id": [1], "results": [[{"a": 1}]]}),
        ("[1, null, 2]", {"value": [1, None, 2]}),
        ('[{}, {"a": 1}, {}]', {"a": [None, 1, None]}),
        ("[]", {}),
        ("", {}),
    ],
)
@pytest.mark.usefixtures("any_block_size")
def test_other_documents(text, expected):
    assert values(read(text, "t.json").table) == expected


@pytest.mark.usefixtures("any_block_size")
@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ('{"a": 1}\n{"a": 2}\n{"a": "sec', "t.jsonl", "Line 3 .*cut off.*bad_rows="),
        ('{"a": 1}\n{"a": 2\n{"a": 3}\n', "t.jsonl", "Line 2 "),
        ('[\n{"a": 1},\n{"a": 2}', "t.json", "Line 3 .*cut off"),
        ('[\n{"a": 1},\n{"a": 2},', "t.json", "Line 3 "),
        ('[{"a": 1},\n]', "t.json", "not valid JSON"),
        ('[{"a": 1}]\n[{"a": 2}, {"a": 3}]', "t.json", "more after its array"),
        (
            '{"a": 1}\n{"a": 2}\n{"a": 1, "a": 2}\n',
            "t.jsonl",
            "line 3 .*two values for the key 'a'",
        ),
        ('[{"a": 1}, {"a": 2} {"a": 3}, {"a": 4}]', "t.json", "not valid JSON"),
        ('{"a": "x"}\n{"a": "\\udc00"}\n', "t.jsonl", "not valid Unicode"),
        ("<html>Sign in</html>", "t.json", "Line 1 "),
        ('{"a": 1}\n{"a": "é"}'.encode("cp1252"), "t.jsonl", "Line 2 .*encoding="),
        ('[{"a": 1}]'.encode("utf-16"), "t.json", "encoding="),
        ('{"a": "\\ud800"}', "t.jsonl", "not valid Unicode"),
        ('{"a": ' + "[" * 201 + "]" * 201 + "}", "t.jsonl", "limit of 200 levels"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_errors(content, name, message):
    with pytest.raises(DataError, match=message) as caught:
        read(content, name)
    assert "sec" not in str(caught.value)


@pytest.mark.parametrize("name", ["t.json", "t.jsonl"])
def test_nesting_that_would_exhaust_the_stack(name):
    with pytest.raises(DataError, match="limit of 200 levels"):
        read('{"a":' * 500_000 + "1" + "}" * 500_000, name)


def test_a_record_past_the_limit(monkeypatch):
    use_blocks_of(2**16, monkeypatch)
    monkeypatch.setattr("transport.formats.text_input.MAX_RECORD_BYTES", 2**20)
    for opening in ("", "["):
        with pytest.raises(DataError, match="limit of 1 MB"):
            read(opening + '{"a": "' + "x" * 2**21, "t.json")


@pytest.mark.usefixtures("any_block_size")
def test_skipping_bad_lines():
    result = read('{"a": 1}\n{"a":\n{"a": 3}\n', "t.jsonl", bad_rows="skip")
    assert result.columns == {"a": [1, 3]}
    assert "line 2" in result.warnings[0]


@pytest.mark.parametrize("whole", [True, False])
def test_pages_share_one_schema(whole, monkeypatch):
    monkeypatch.setattr("transport.formats.json_records.GROUP_ROWS", 1)
    pages = [[{"n": 1, "at": "2024-01-31"}], [], [{"n": 2.5, "at": "soon", "new": True}]]
    tables = tables_from_records(pages, FormatOptions(), Scan("t", whole=whole), Notes())
    expected = {"n": [1.0, 2.5], "at": ["2024-01-31", "soon"], "new": [None, True]}
    assert pa.concat_tables(tables).to_pydict() == expected


def test_json_lines():
    table = pa.table(
        {
            "x": [math.nan, -math.inf, 2.0],
            'a"b': ["\\\0\n", None, "é"],
            "d": pa.array([Decimal("12345678901234567.89"), None, Decimal(0)]),
            "at": pa.array([0, 1, None], pa.timestamp("us", "Europe/Berlin")),
            "raw": [b"\xff", b"", None],
            "doc": as_json(pa.chunked_array([['{\n"k": 1}', '"s"', None]])),
        }
    )
    assert json_lines(table, b"<", b">").decode().splitlines() == [
        r'<{"x":null,"a\"b":"\\\u0000\n","d":12345678901234567.89,"at":"1970-01-01T00:00:00Z",'
        r'"raw":"/w==","doc":{ "k": 1}}>',
        r'<{"x":null,"a\"b":null,"d":null,"at":"1970-01-01T00:00:00.000001Z","raw":"","doc":"s"}>',
        r'<{"x":2.0,"a\"b":"é","d":0.00,"at":null,"raw":null,"doc":null}>',
    ]
    assert json_lines(table[:0]) == b""


@pytest.mark.parametrize("name", ["t.json", "t.jsonl"])
def test_a_file_does_not_lose_an_infinity(name):
    with pytest.raises(DataError, match="'x', row 2: JSON has no infinity"):
        written(pa.table({"x": [1.5, math.inf]}), name)


def test_nan_inside_a_value_is_null():
    assert json_lines(pa.table({"x": [[math.nan, 1.5]]})) == b'{"x":[null,1.5]}\n'
