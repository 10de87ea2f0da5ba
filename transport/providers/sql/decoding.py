"""Turns what a driver gives into typed columns."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from transport.contract import BATCH_ROWS
from transport.errors import DataError
from transport.values.json_values import python_values
from transport.values.kinds import Column, as_json, kind
from transport.values.numbers import fitting_decimal
from transport.values.objects import column_from_objects
from transport.values.settling import common_schema, in_schema
from transport.values.spool import Spool
from transport.values.unify import concat

type Conversion = Callable[[Column], Column | None]

UNREADABLE = "a value such as infinity, NaN, 24:00:00, a zero date or an interval of months"
BATCH_BYTES = 16 << 20
_FIRST_FETCH_ROWS = 500
_DAY_MICROSECONDS = 86_400 * 10**6
_FIRST_DAY, _LAST_DAY = -719_162, 2_932_896


@dataclass(frozen=True)
class Decoder:
    expression: str
    """What is selected."""
    conversions: tuple[Conversion, ...] = ()
    """Each gives None, or raises `ArrowInvalid`, if a value does not fit."""
    loose: bool = False
    """The values decide the type: the first conversion that takes them all, or else none."""


class UnreadableError(DataError):
    def __init__(self, column: str) -> None:
        super().__init__(
            f"Column {column!r} holds {UNREADABLE}, which its type has no place for outside the "
            "database. read() leaves such a column as text. Here, give a sql= that casts the "
            "column to text, or that makes those values null."
        )
        self.column = column


def distinct_names(names: Iterable[str]) -> list[str]:
    """A query's second `id` is `id_2`."""
    given = list(names)
    taken, result = set(given), dict[str, None]()
    for name in given:
        distinct, number = name, 1
        while distinct in result or (number > 1 and distinct in taken):
            number += 1
            distinct = f"{name}_{number}"
        result[distinct] = None
    return list(result)


def fetched(
    cursor: Any,
    names: Sequence[str],
    convert: Callable[[Sequence[Any], str], Column] = column_from_objects,
    abandon: Callable[[], None] = lambda: None,
) -> Generator[list[Column]]:
    """A DB-API cursor's rows, in batches of a bounded size. `abandon` stops the server early."""
    with ExitStack() as ending:
        ending.callback(_close_quietly, cursor)
        size = _FIRST_FETCH_ROWS
        while True:
            flat = list(chain.from_iterable(cursor.fetchmany(size)))
            columns = [convert(flat[i :: len(names)], name) for i, name in enumerate(names)]
            if len(flat) < size * len(names):
                yield columns
                return
            try:
                yield columns
            except GeneratorExit:
                abandon()
                raise
            row_bytes = sum(column.nbytes for column in columns) // size + 50 * len(names)
            size = max(1, min(BATCH_BYTES // row_bytes, BATCH_ROWS, size * 10))


def alternate_pieces(raw: bytes | bytearray, bounds: Any, nulls: Any = None) -> pa.Array:
    """The stretches of some bytes whose starts and ends alternate in `bounds`."""
    buffers = [None, pa.py_buffer(bounds), pa.py_buffer(raw)]
    pieces = pa.Array.from_buffers(pa.large_binary(), max(len(bounds) - 1, 0), buffers)
    return pieces.take(pa.array(np.arange(0, len(bounds) - 1, 2), mask=nulls))


def _close_quietly(cursor: Any) -> None:
    """Closing an abandoned result reports its cancellation."""
    with suppress(Exception):
        cursor.close()


def decoded(
    batches: Iterable[list[Column]],
    names: Sequence[str],
    decoders: Sequence[Decoder],
    *,
    whole: bool,
) -> Iterator[pa.Table]:
    """Tables of one schema. If a column is loose, every row is read before the first is given."""
    tables: Iterator[pa.Table] = (
        pa.table(list(map(_firm, columns, names, decoders)), names) for columns in batches
    )
    loose = {name: d.conversions for name, d in zip(names, decoders, strict=True) if d.loose}
    if not (whole or loose):
        yield from tables
        return
    first = list(tables if whole else islice(tables, 2))
    if whole or len(first) == 1:
        blends = _blends(first) if loose and len(first) > 1 else set()
        table = concat([_blended(table, blends) for table in first])
        columns = zip(names, table.columns, strict=True)
        yield pa.table([_first_fit(c, loose.get(name, ())) for name, c in columns], names)
        return
    with Spool() as spool:
        for table in chain(first, tables):
            spool.add(table)
        yield from _decided(spool, loose)


def mixed(values: Sequence[Any]) -> Column:
    """Numbers, text and bytes in one column. JSON, which holds other mixtures, has no bytes."""
    types = {int: pa.int64(), float: pa.float64(), str: pa.string(), bytes: pa.binary()}
    parts = [pa.array([v if type(v) is c else None for v in values], t) for c, t in types.items()]
    codes = pa.array([0 if v is None else list(types).index(type(v)) for v in values], pa.int8())
    return pa.chunked_array([pa.UnionArray.from_sparse(codes, parts)])


def _blends(tables: Iterable[pa.Table]) -> set[str]:
    """The columns that hold bytes in one batch, and something else in another."""
    kinds: dict[str, set[str]] = {}
    for schema in {table.schema for table in tables}:
        for column in schema:
            own = {"bytes", "text"} if pa.types.is_union(column.type) else {kind(column.type)}
            kinds.setdefault(column.name, set()).update(own - {"null"})
    return {name for name, found in kinds.items() if found > {"bytes"}}


def _blended(table: pa.Table, names: set[str]) -> pa.Table:
    for name in names:
        position = table.schema.get_field_index(name)
        table = table.set_column(position, name, mixed(python_values(table[name])))
    return table


def _attempt(conversion: Conversion, column: Column) -> Column | None:
    with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return conversion(column)
    return None


def _firm(column: Column, name: str, decoder: Decoder) -> Column:
    for conversion in () if decoder.loose else decoder.conversions:
        if (column := _attempt(conversion, column)) is None:
            raise UnreadableError(name)
    return column


def _first_fit(column: Column, conversions: Sequence[Conversion]) -> Column:
    results = (_attempt(conversion, column) for conversion in conversions)
    return next((result for result in results if result is not None), column)


@dataclass(frozen=True)
class _Again:
    """Tables that can be walked more than once."""

    walk: Callable[[], Iterator[pa.Table]]

    def __iter__(self) -> Iterator[pa.Table]:
        return self.walk()


def _decided(spool: Spool, loose: dict[str, tuple[Conversion, ...]]) -> Iterator[pa.Table]:
    blends = _blends(spool)
    raw = common_schema(_Again(lambda: (_blended(table, blends) for table in spool)))
    fitting = {name: list(conversions) for name, conversions in loose.items()}
    for table in spool:
        table = in_schema(_blended(table, blends), raw)
        for name, conversions in fitting.items():
            conversions[:] = [c for c in conversions if _attempt(c, table[name]) is not None]
    with Spool() as converted:
        for table in spool:
            columns = zip(raw.names, in_schema(_blended(table, blends), raw).columns, strict=True)
            converted.add(pa.table({n: _first_fit(c, fitting.get(n, ())) for n, c in columns}))
        schema = common_schema(converted)
        for table in converted:
            yield in_schema(table, schema)


def cast_to(data_type: pa.DataType) -> Conversion:
    """Parses text, or casts a driver's own type, and refuses what Python could not hold."""

    def convert(column: Column) -> Column | None:
        if column.null_count == len(column):
            return pa.chunked_array([pa.nulls(len(column), data_type)])
        match kind(data_type), kind(column.type):
            case "json", _:
                return as_json(column)
            case "timestamptz", "text":
                column = column.cast(pa.timestamp(data_type.unit))
            case "time", "text":
                stamps = pc.binary_join_element_wise("1970-01-01 ", column.cast(pa.string()), "")
                column = stamps.cast(pa.timestamp("us"))
            case "boolean", "text":
                column = pc.starts_with(column, "t")
        column = column.cast(data_type)
        return column if _in_range(column) else None

    return convert


def _in_range(column: Column) -> bool:
    match kind(column.type):
        case "date":
            first, last = _FIRST_DAY, _LAST_DAY
        case "timestamp" | "timestamptz" if column.type.unit == "us":
            first, last = _FIRST_DAY * _DAY_MICROSECONDS, (_LAST_DAY + 1) * _DAY_MICROSECONDS - 1
        case "timestamp" | "timestamptz" if column.type.unit == "ns":
            first, last = 2 - 2**63, 2**63 - 2
        case "time" if column.type.unit == "us":
            first, last = 0, _DAY_MICROSECONDS - 1
        case _:
            return True
    ends = pc.min_max(column)
    return bool(first <= ends["min"].value and ends["max"].value <= last)


def any_decimal(text: Column) -> Column | None:
    """Numbers in text, in the decimal type that they need."""
    text = text.cast(pa.string())
    fitting = fitting_decimal(text)
    return None if fitting is None else text.cast(fitting)


def clock_duration(pattern: str) -> Conversion:
    """Reads durations by a pattern with some of: sign, days, hours, minutes, seconds, fraction."""
    units = {"days": 86_400, "hours": 3600, "minutes": 60}

    def convert(text: Column) -> Column | None:
        text = text.cast(pa.string())
        parts = pc.extract_regex(text, pattern)
        if parts.null_count > text.null_count:
            return None
        found = {f.name: pc.struct_field(parts, f.name) for f in parts.type}

        def number(digits: Column, factor: int) -> Column:
            filled = pc.if_else(pc.equal(digits, ""), "0", digits)
            return pc.multiply_checked(filled.cast(pa.int64()), factor)

        total = pc.add(
            number(found["seconds"], 10**6), number(pc.utf8_rpad(found["fraction"], 6, "0"), 1)
        )
        if "seconds_sign" in found:
            total = pc.if_else(pc.equal(found["seconds_sign"], "-"), pc.negate(total), total)
        for name in units.keys() & found.keys():
            total = pc.add_checked(total, number(found[name], units[name] * 10**6))
        if "sign" in found:
            total = pc.if_else(pc.equal(found["sign"], "-"), pc.negate(total), total)
        return total.cast(pa.duration("us"))

    return convert
