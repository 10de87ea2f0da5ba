"""Streams as real taps send them, read into frames and loaded into databases."""

from decimal import Decimal

import pandas as pd
import pytest

import transport
from tests.support.singer import CASES, load_messages
from transport.values.json_values import python_values

LONG = "x" * 63
ROWS = {
    "activate_version": [{"id": 2}],
    "anyof_typeless": [{"id": 1, "a": 5, "b": "x"}],
    "basic": [{"id": 1, "v": "a"}],
    "blank_line": [{"id": 1}],
    "case_collision": [{"id": 1, "Name": "A", "name": "b"}],
    "composite_key": [
        {"id": n, "a": a, "b": b}
        for n, (a, b) in enumerate([("1", "23"), ("12", "3"), ("x,y", "z"), ("x", "y,z")], 1)
    ],
    "date_range": [{"id": 1, "v": "0001-01-01T00:00:00Z"}, {"id": 2, "v": "10000-01-01T00:00:00Z"}],
    "decimal": [{"id": 1, "v": Decimal("12345678901234567890.123456789")}],
    "draft4_bounds": [{"id": 1, "v": 19.9}],
    "dup_keys": [{"id": 1, "v": "old"}, {"id": 1, "v": "new"}],
    "extra_field": [{"id": 1, "surprise": 2}],
    "falsy": [{"id": 1, "v": "", "z": 0, "b": False}],
    "long_names": [{"id": 1, f"{LONG}_a": "1", f"{LONG}_b": "2"}],
    "lowercase_type": [{"id": 1}],
    "multipleof": [{"id": 1, "v": 12.5}],
    "nan": [{"id": 1, "v": None}],
    "no_key": [{"id": 1}, {"id": 1}],
    "no_state": [{"id": 1}],
    "non_json": [{"id": 1}],
    "nul": [{"id": 1, "v": "a\0b"}],
    "record_after_state": [{"id": 1}, {"id": 2}],
    "schema_change": [{"id": 1, "v": 1, "w": None}, {"id": 2, "v": "x", "w": "y"}],
    "tz_offset": [{"id": 1, "v": pd.Timestamp("2024-01-01T05:00:00Z")}],
    "unknown_type": [{"id": 1}],
}


@pytest.mark.parametrize("case", sorted(path.stem for path in CASES.glob("*.jsonl")))
def test_a_case_gives_its_rows(case, scripted_tap):
    tap = scripted_tap((CASES / f"{case}.jsonl").read_bytes())
    frame = transport.get.reader(tap=tap.command).read()
    assert frame.astype(object).where(frame.notna(), None).to_dict("records") == ROWS[case]


IN_A_TABLE = ROWS | {
    "activate_version": [{"id": 2, "_sdc_table_version": 2}],
    "dup_keys": [{"id": 1, "v": "new"}],
    "schema_change": [{"id": 1, "v": "1", "w": None}, {"id": 2, "v": "x", "w": "y"}],
}
REFUSED = {
    ("sqlite", "case_collision"): "Name|name",
    ("postgresql", "long_names"): "63",
    ("postgresql", "nul"): "'v'.*NUL",
}


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, tmp_path):
    if request.param == "postgresql":
        return request.getfixturevalue("postgresql")
    return {"provider": "sqlite", "database": str(tmp_path / "loaded.db")}


@pytest.mark.parametrize("case", ROWS)
def test_a_case_is_loaded_or_refused_by_name(case, database):
    path = CASES / f"{case}.jsonl"
    if refusal := REFUSED.get((database["provider"], case)):
        with pytest.raises(transport.TransportError, match=refusal):
            load_messages(path, **database)
        return
    states = load_messages(path, **database)
    assert states == ([{"n": 1}] if b'"STATE"' in path.read_bytes() else [])
    stored = transport.get.reader(**database).arrow().sort_by("id")
    columns = [python_values(column) for column in stored.columns]
    rows = [dict(zip(stored.column_names, row, strict=True)) for row in zip(*columns, strict=True)]
    assert rows == IN_A_TABLE[case]
