"""One column of cells as one Arrow column."""

import datetime as dt
from collections.abc import Sequence
from types import NoneType
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from transport.values.casting import try_cast
from transport.values.json_values import decode, json_column
from transport.values.kinds import Column, kind
from transport.values.numbers import LARGEST_FLOAT_INTEGER
from transport.values.objects import column_from_objects

_JSON_CELLS = {str, bool, int, float}


def cell_text(cell: Any) -> str:
    match cell:
        case None:
            return ""
        case bool():
            return str(cell).lower()
        case float():
            return repr(cell).removesuffix(".0")
        case dt.date() | dt.time() | dt.timedelta():
            return str(msgspec.to_builtins(cell))
    return str(cell)


def as_text(cells: Sequence[Any]) -> Column:
    texts = [None if cell is None else cell_text(cell) for cell in cells]
    return pa.chunked_array([texts], pa.string())


def classes_of(cells: Sequence[Any]) -> set[type]:
    return set(map(type, cells)) - {NoneType}


def uniform(cells: Sequence[Any], classes: set[type]) -> Column | None:
    """The column, if its cells are of one kind. Numbers that are all whole are integers."""
    if classes == {str}:
        return pa.chunked_array([cells], pa.string())
    if classes and classes <= {int, float}:
        numbers = pa.chunked_array([cells], pa.float64()) if classes == {float} else None
        numbers = column_from_objects(cells, "") if numbers is None else numbers
        if kind(numbers.type) != "float" or pc.max(pc.abs(numbers)).as_py() > LARGEST_FLOAT_INTEGER:
            return numbers
        whole = pc.all(pc.equal(pc.floor(numbers), numbers)).as_py()
        return numbers.cast(pa.int64()) if whole else numbers
    if dt.datetime in classes and classes <= {dt.date, dt.datetime}:
        midnight = dt.time()
        cells = [dt.datetime.combine(c, midnight) if type(c) is dt.date else c for c in cells]
        return pa.chunked_array([cells], pa.timestamp("us"))
    return column_from_objects(cells, "") if len(classes) < 2 else None


def mixed(cells: Sequence[Any], classes: set[type]) -> Column:
    """Each cell as its own kind of JSON value, or as text if some have no such kind."""
    if not classes <= _JSON_CELLS:
        return as_text(cells)
    return json_column(_whole(cell) for cell in cells)


def restored(cells: Sequence[Any], classes: set[type], data_type: pa.DataType) -> Column | None:
    """The column in the type that it was written from, unless its cells no longer fit that."""
    if kind(data_type) == "json":
        return json_column(map(_document, cells)) if classes <= _JSON_CELLS else None
    if kind(data_type) == "bytes" and classes <= {str}:
        return _bytes(cells, data_type)
    column = uniform(cells, classes)
    column = as_text(cells) if column is None else column
    return try_cast(column, data_type)


def _whole(cell: Any) -> Any:
    is_whole = type(cell) is float and cell.is_integer() and abs(cell) <= LARGEST_FLOAT_INTEGER
    return int(cell) if is_whole else cell


def _document(cell: Any) -> Any:
    try:
        return decode(cell) if type(cell) is str and cell.startswith(("{", "[")) else _whole(cell)
    except msgspec.DecodeError:
        return cell


def _bytes(cells: Sequence[Any], data_type: pa.DataType) -> Column | None:
    try:
        return pa.chunked_array([msgspec.convert(cells, list[bytes | None])], data_type)
    except msgspec.ValidationError, pa.ArrowInvalid:
        return None
