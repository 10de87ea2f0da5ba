"""Rows in the two formats of COPY, encoded a column at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from transport.errors import DataError
from transport.providers.sql.encoding import contents, hexadecimal, slices, sql_text, tab_separated
from transport.providers.sql.postgresql_types import BINARY, TEXTS, base_of
from transport.values.casting import cast_exact
from transport.values.json_values import encode, python_values
from transport.values.kinds import Column, kind, storage

_START = b"PGCOPY\n\xff\r\n\0" + bytes(8)
_END = b"\xff\xff"
_EPOCH_DAYS = 10_957
_EPOCH = {"date": _EPOCH_DAYS} | dict.fromkeys(
    ["timestamp", "timestamptz"], _EPOCH_DAYS * 86_400 * 10**6
)
_BYTES = pa.large_binary()
_NOTHING = pa.scalar(b"", _BYTES)
_NULL = pa.scalar(b"\xff" * 4, _BYTES)


def refuse_nul(data: pa.Table) -> None:
    for name, column in zip(data.column_names, data.columns, strict=True):
        if kind(column.type) == "text" and any(
            len(chunk) and not np.frombuffer(contents(chunk), np.uint8).all()
            for chunk in column.chunks
        ):
            row = pc.index(pc.match_substring(column, "\0"), True).as_py()
            if row >= 0:
                raise DataError(
                    f"Column {name!r} holds a NUL character in row {row + 1} of its batch, which "
                    "PostgreSQL cannot store as text. Remove it, or store the column as bytes."
                )


def has_binary_form(schema: pa.Schema) -> bool:
    return all(base_of(column) in {*BINARY, "json", "jsonb"} for column in schema)


def binary_rows(data: pa.Table, schema: pa.Schema) -> Iterator[bytes | memoryview]:
    """The server takes these bytes on trust, so each column is first cast to the stored type."""
    yield _START
    bases = [base_of(column) for column in schema]
    for part in slices(data):
        row = _Row(len(part))
        row.add_fixed(np.array(len(bases), ">i2"))
        for column, base in zip(part.columns, bases, strict=True):
            _add_column(row, column, base)
        yield row.joined()
    yield _END


class _Row:
    """The parts of every row. Neighbours of a fixed width are packed together before the join."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._fixed: list[Any] = []
        self._parts: list[pa.Array] = []

    def add_fixed(self, values: Any) -> None:
        self._fixed.append(values)

    def add(self, values: pa.Array) -> None:
        self._pack()
        self._parts.append(values)

    def packed(self, values: list[Any]) -> pa.Array:
        records = np.empty(self._count, [("", part.dtype.newbyteorder(">")) for part in values])
        for name, part in zip(records.dtype.names or (), values, strict=True):
            records[name] = part
        offsets = np.arange(self._count + 1, dtype=np.int64) * records.itemsize
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(records.view(np.uint8))]
        return pa.Array.from_buffers(_BYTES, self._count, buffers)

    def _pack(self) -> None:
        if self._fixed:
            self._parts.append(self.packed(self._fixed))
            self._fixed = []

    def joined(self) -> memoryview:
        self._pack()
        return contents(
            pc.binary_join_element_wise(*self._parts, _NOTHING, null_handling="replace")
        )


def _add_column(row: _Row, column: Column, base: str) -> None:
    if kind(column.type) == "null":
        row.add_fixed(np.array(-1, np.int32))
        return
    if base in {*TEXTS, "bytea", "json", "jsonb"}:
        values = (
            (storage(column) if kind(column.type) == "json" else column)
            .cast(_BYTES)
            .combine_chunks()
        )
        if base == "jsonb":
            values = pc.binary_join_element_wise(pa.scalar(b"\x01", _BYTES), values, _NOTHING)
        row.add_fixed(pc.binary_length(values).fill_null(-1).to_numpy().astype(np.int32))
        row.add(values)
        return
    values = column.cast(BINARY[base]).combine_chunks()
    if base == "bool":
        values = values.cast(pa.int8())
    width = values.type.bit_width // 8
    numbers = np.frombuffer(values.buffers()[1], f"i{width}", len(values), values.offset * width)
    parts = [np.array(width, np.int32), numbers - _EPOCH[base] if base in _EPOCH else numbers]
    if values.null_count:
        row.add(pc.if_else(values.is_valid(), row.packed(parts), _NULL))
    else:
        for part in parts:
            row.add_fixed(part)


def text_rows(data: pa.Table, schema: pa.Schema) -> Iterator[memoryview]:
    for part in slices(data):
        yield tab_separated(list(map(as_text, part.columns, schema)))


def as_text(column: Column, stored: pa.Field) -> Column:
    """The text from which the server makes the same values, whatever its settings."""
    if base_of(stored) == "interval" and kind(column.type) != "text":
        column = cast_exact(column, pa.duration("us"), stored.name)
    match kind(column.type):
        case "bytes":
            return hexadecimal(column, "\\x")
        case "timestamptz":
            return pc.binary_join_element_wise(sql_text(column), "+00", "")
        case "duration":
            micros = column.cast(pa.int64()).to_pylist()
            return pa.chunked_array(
                [[None if m is None else _interval(m) for m in micros]], "string"
            )
        case "json" if base_of(stored) == "array":
            arrays = [None if v is None else _array(v) for v in python_values(column)]
            return pa.chunked_array([arrays], pa.large_string())
    return sql_text(column)


def _interval(microseconds: int) -> str:
    sign = "-" if microseconds < 0 else "+"
    days, rest = divmod(abs(microseconds), 86_400 * 10**6)
    return f"{sign}{days} days {sign}{rest // 10**6}.{rest % 10**6:06} seconds"


def _array(value: Any, *, inner: bool = False) -> str:
    if isinstance(value, list):
        return "{" + ",".join(_array(item, inner=True) for item in value) + "}"
    if value is None:
        return "NULL"
    text = value if isinstance(value, str) else encode(value).decode()
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"' if inner else text
