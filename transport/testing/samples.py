"""Values that libraries are known to change, by kind of column."""

import datetime as dt
from decimal import Decimal

import pyarrow as pa

from transport.values.json_values import json_column

_MOMENTS = [dt.datetime(2024, 2, 29, 23, 59, 59, 123456), dt.datetime(1901, 1, 1), None]  # noqa: DTZ001

SAMPLES: dict[str, pa.Array | pa.ChunkedArray] = {
    "integer": pa.array([2**53 + 1, -(2**63), 2**63 - 1, 0, None]),
    "float": pa.array([0.1 + 0.2, 1e-300, -1.7976931348623157e308, 1234567.891, None]),
    "decimal": pa.array([Decimal("12345678901234567.89"), Decimal("-0.10"), None]),
    "boolean": pa.array([True, False, None]),
    "text": pa.array(["00501", "", "NA", ' a,"b"\r\n\\c\t ', "O'Brien %s :x", "=1+1", "ü🙂", None]),
    "bytes": pa.array([b"\x00\xff\n", b"", None]),
    "date": pa.array([dt.date(2024, 2, 29), dt.date(1901, 1, 1), dt.date(9999, 12, 31), None]),
    "timestamp": pa.array(_MOMENTS, pa.timestamp("us")),
    "timestamptz": pa.array(_MOMENTS, pa.timestamp("us", "UTC")),
    "time": pa.array([dt.time(23, 59, 59, 123456), dt.time(), None]),
    "duration": pa.array([dt.timedelta(hours=36, microseconds=1), dt.timedelta(seconds=-1), None]),
    "json": json_column([{"id": 2**53 + 1, "tags": ["a", None]}, {"other": {"x": 0.1}}, None]),
}
