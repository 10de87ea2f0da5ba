"""Write-then-read keeps values, and no result depends on where the blocks are cut."""

import csv
import datetime as dt
import io
import json

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.text_documents import read, use_blocks_of, written
from transport.contract import Scan
from transport.errors import DataError
from transport.formats.spelling import spelled
from transport.values.json_values import python_values
from transport.values.text import to_text

AWKWARD = st.text(' ,;|\t"\r\n\0\x1a#\\\ufeffaé1.', max_size=6)
WORDS = st.sampled_from(["NA", "007", "1", "true", "2024-01-31", "sep=;", "Total", ""])
VALUES = {
    pa.int64(): st.integers(-(2**63), 2**63 - 1),
    pa.uint64(): st.integers(0, 2**64 - 1),
    pa.float64(): st.floats(allow_nan=False, allow_infinity=False),
    pa.bool_(): st.booleans(),
    pa.string(): AWKWARD | WORDS | st.text(max_size=4),
    pa.binary(): st.binary(max_size=5),
    pa.decimal128(30, 8): st.decimals(-(10**20), 10**20, places=8),
    pa.date32(): st.dates(),
    pa.timestamp("us"): st.datetimes(),
    pa.timestamp("ns", "UTC"): st.integers(-(2**62), 2**62),
    pa.time64("us"): st.times(),
    pa.duration("us"): st.timedeltas(dt.timedelta(-9999), dt.timedelta(9999)),
    pa.list_(pa.int64()): st.lists(st.integers(-(2**62), 2**62), max_size=2),
}
CELLS = [
    ["1", "-20", "9007199254740993", "NA", "", " 3", "007", "18446744073709551615", "x"],
    ["1", "2.5", "2.50", "NaN", "inf", "1e-05", "12345678901234567.89", ""],
    ["1.234", '"1,234"', '"1,5"', "12", '"1.234,5"', "1.5"],
    ["03/04/2024", "31/01/2024", "01/31/2024", "01/01/2024", "2024-01-31", "N/A"],
    ["2024-01-31", "2024-01-31T10:00:00", "2024-01-31T10:00:00.123456789", "2024-01-31T10:00Z"],
    ['"a\r\nb"', '5" nail', '"Big" box', '""', '""""', "true", "", '"open', "a,b"],
]
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | VALUES[pa.float64()] | AWKWARD,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(AWKWARD, inner, max_size=2),
    max_leaves=3,
)


@st.composite
def tables(draw, types=tuple(VALUES)):
    rows = draw(st.integers(1, 6))
    columns = [
        pa.array(draw(st.lists(st.none() | VALUES[t], min_size=rows, max_size=rows)), t)
        for t in draw(st.lists(st.sampled_from(types), min_size=1, max_size=4))
    ]
    return pa.table(columns, [f"c{index}" for index in range(len(columns))])


@st.composite
def untidy_files(draw):
    columns = [
        st.sampled_from(draw(st.lists(st.sampled_from(cells), min_size=1, max_size=3)))
        for cells in draw(st.lists(st.sampled_from(CELLS), min_size=1, max_size=3))
    ]
    rows = [[f"c{index}" for index in range(len(columns))]]
    rows += draw(st.lists(st.tuples(*columns), max_size=8))
    delimiter, ends = draw(st.sampled_from(",;")), st.sampled_from(["\n", "\r\n", "\r", "\n\n"])
    return "".join(delimiter.join(row) + draw(ends) for row in rows)


@pytest.mark.parametrize("name", ["t.csv", "t.tsv", "t.json", "t.jsonl"])
@settings(max_examples=100)
@given(table=tables())
def test_write_then_read_with_types(name, table):
    types = {field.name: field.type for field in table.schema}
    assert read(written(table, name), name, types=types).table == table


@given(tables((pa.int64(), pa.float64(), pa.bool_(), pa.date32(), pa.timestamp("us"))))
def test_write_then_read_without_types(table):
    assert repr(read(written(table)).columns) == repr(table.to_pydict())


@given(tables((pa.string(),)))
def test_python_reads_what_is_written(table):
    rows = list(csv.reader(io.StringIO(written(table).decode(), newline="")))
    found = [row or [""] for row in rows[1 : len(table) + 1]]
    assert found == [[cell or "" for cell in row.values()] for row in table.to_pylist()]
    assert json.loads(written(table, "t.json")) == table.to_pylist()


@given(tables((pa.timestamp("us"), pa.timestamp("ns", "UTC"))))
def test_the_fast_spelling_of_times_is_the_plain_one(table):
    assert spelled(table[0][1:]).to_pylist() == to_text(table[0][1:]).to_pylist()


@given(
    st.sampled_from(["s", "ms", "us", "ns"]),
    st.sampled_from([None, "Asia/Tokyo"]),
    st.integers(-(10**9), 4 * 10**9),
    st.lists(st.none() | st.integers(-(10**7), 10**7), min_size=1),
)
def test_nearby_times_are_spelled_as_the_plain_way_does(unit, zone, second, offsets):
    start = second * {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}[unit]
    ticks = [None if offset is None else start + offset for offset in offsets]
    column = pa.chunked_array([ticks], pa.timestamp(unit, zone))
    assert spelled(column).to_pylist() == to_text(column).to_pylist()


@given(st.lists(st.none() | st.integers(-(10**13), 10**13), min_size=1), st.integers(0, 5))
def test_short_floats_are_spelled_as_python_does(digits, places):
    floats = [None if n is None else n / 10**places for n in digits] + [-0.0]
    found = spelled(pa.chunked_array([floats * 1000]))[: len(floats)].to_pylist()
    for text, number in zip(found, floats, strict=True):
        if number and abs(number) >= 1e-4:
            assert text == repr(number)
        assert repr(None if text is None else float(text)) == repr(number)


def outcome(text, **how):
    try:
        result = read(text, **how)
    except DataError:
        return "refused"
    return result.table.schema, repr(result.columns), sorted(result.notes)


@settings(max_examples=200)
@given(untidy_files(), st.integers(1, 40), st.booleans())
def test_delimited_results_do_not_depend_on_block_size(text, size, whole):
    expected = outcome(text)
    with pytest.MonkeyPatch.context() as monkeypatch:
        use_blocks_of(size, monkeypatch)
        assert outcome(text, scan=Scan("t", whole=whole)) == expected


@settings(max_examples=100)
@given(
    st.lists(JSON_VALUES, min_size=1, max_size=6), st.integers(1, 40), st.sampled_from([None, 1])
)
def test_json_values_are_kept_at_any_block_size(values, size, indent):
    text = json.dumps([{"x": value} for value in values], indent=indent)
    expected = read(text, "t.json").table
    with pytest.MonkeyPatch.context() as monkeypatch:
        use_blocks_of(size, monkeypatch)
        found = read(text, "t.json", scan=Scan("t")).table
    for table in (expected, found):
        kept = python_values(table["x"])
        assert [
            float(k) if type(v) is float else k for k, v in zip(kept, values, strict=True)
        ] == values


FLAT = ["1", "2.5", "null", '"a"', "true", "9007199254740993", "0.1234567890123456789", "1e-400"]
RECORDS = st.sampled_from([*(f'{{"x": {v}}}' for v in FLAT), "null", "{}", '{"y": 1}', "7"])


@settings(max_examples=100)
@given(st.lists(RECORDS, min_size=2, max_size=8), st.integers(8, 60), st.booleans())
def test_the_columnar_json_parser_agrees_with_the_plain_one(records, size, as_array):
    text = f"[{','.join(records)}]" if as_array else "\n".join(records)
    with pytest.MonkeyPatch.context() as monkeypatch:
        use_blocks_of(size, monkeypatch)
        found = read(text, "t.json", scan=Scan("t")).table
        monkeypatch.setattr("transport.formats.json_documents.flat_table", lambda *_: None)
        expected = read(text, "t.json").table
    assert all(len(column) == len(records) for column in found.columns)
    assert list(map(python_values, found.columns)) == list(map(python_values, expected.columns))
