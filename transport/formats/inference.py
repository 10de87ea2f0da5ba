"""Gives text columns the type that loses nothing."""

import pyarrow as pa
import pyarrow.compute as pc

from transport.formats.base import FormatOptions
from transport.values.casting import cast_exact, try_cast
from transport.values.kinds import ANY_DECIMAL, Column, kind, parse_type

_DATE = r"^\d{4}-\d\d-\d\d"
_MOMENTS = (
    (_DATE + "$", pa.date32()),
    (_DATE, pa.timestamp("us")),
    (_DATE, pa.timestamp("us", "UTC")),
)
_SCALARS = (
    (r"^-?\d+$", pa.int64()),
    (r"^-?\d+$", ANY_DECIMAL),
    (r"^-?\d+(\.\d+([eE][-+]?\d+)?)?$", pa.float64()),
    (r"^-?\d+(\.\d+)?$", ANY_DECIMAL),
    (r"^(?i:true|false)$", pa.bool_()),
)


def typed(table: pa.Table, options: FormatOptions, *, moments_only: bool = False) -> pa.Table:
    given = options.types or {}
    columns = [
        cast_exact(column, parse_type(given[name]), name)
        if name in given
        else _inferred(column, moments_only)
        for name, column in zip(table.column_names, table.columns, strict=True)
    ]
    return pa.table(columns, table.column_names)


def _inferred(column: Column, moments_only: bool) -> Column:
    if kind(column.type) == "text":
        for pattern, data_type in _MOMENTS if moments_only else _SCALARS + _MOMENTS:
            fits = pc.all(pc.match_substring_regex(column, pattern)).as_py()
            if fits and (converted := try_cast(column, data_type)) is not None:
                return converted
    return column
