"""Columns as the text that databases read."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from transport.values.kinds import Column, kind, storage
from transport.values.text import to_text

_ESCAPES = {"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r"}
_SLICE_BYTES = 1 << 20


def slices(data: pa.Table, size: int = _SLICE_BYTES) -> Iterator[pa.Table]:
    """Pieces small enough that a server loads one while the next is encoded."""
    rows = max(1, len(data) * max(size, data.num_columns << 15) // max(data.nbytes, 1))
    return (data.slice(start, rows) for start in range(0, len(data), rows))


def sql_text(column: Column) -> Column:
    """As `to_text`, but JSON keeps its quotes, and times are as SQL writes them, in UTC."""
    match kind(column.type):
        case "json":
            return storage(column)
        case "timestamp" | "timestamptz":
            return column.cast(pa.timestamp(column.type.unit)).cast(pa.string())
    return to_text(column)


def contents(values: pa.Array) -> memoryview:
    """The bytes of a text or binary array's values, end to end."""
    _, offsets, data = values.buffers()
    large = values.type in (pa.large_string(), pa.large_binary())
    ends = np.frombuffer(offsets, np.int64 if large else np.int32)
    return memoryview(data or b"")[ends[values.offset] : ends[values.offset + len(values)]]


def tab_separated(columns: Sequence[Column]) -> memoryview:
    """Text or binary columns in the format of COPY and LOAD DATA."""
    fields = [_escaped(column.cast(pa.large_binary()).combine_chunks()) for column in columns]
    tab, newline, nothing = (pa.scalar(mark, pa.large_binary()) for mark in (b"\t", b"\n", b""))
    rows = pc.binary_join_element_wise(
        *fields, tab, null_handling="replace", null_replacement="\\N"
    )
    return contents(pc.binary_join_element_wise(rows, nothing, newline))


def _escaped(values: pa.Array) -> pa.Array:
    raw = bytes(contents(values))
    for letter, escape in _ESCAPES.items():
        if letter.encode() in raw:
            values = pc.replace_substring(values, letter, escape)
    return values


def hexadecimal(column: Column, prefix: str = "") -> Column:
    text = [None if raw is None else prefix + raw.hex() for raw in column.to_pylist()]
    return pa.chunked_array([text], pa.large_string())
