"""Streams as real taps send them, read into frames."""

from decimal import Decimal

import pandas as pd
import pytest

import transport
from tests.support.singer import CASES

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
