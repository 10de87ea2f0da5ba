"""Python objects to Arrow. `pa.array` coerces in silence, so the type is chosen here first."""

import datetime as dt
import enum
import functools
import ipaddress
import itertools
import math
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction
from pathlib import PurePath
from types import NoneType
from typing import Any

import numpy as np
import pyarrow as pa

from transport.errors import DataError
from transport.values.json_values import decode, encode, json_column
from transport.values.kinds import Column
from transport.values.numbers import LARGEST_FLOAT_INTEGER, fitting_decimal
from transport.values.text import to_text, with_infinity_spelled

_SIMPLE = {
    str: pa.string(),
    float: pa.float64(),
    bool: pa.bool_(),
    bytes: pa.binary(),
    dt.date: pa.date32(),
    dt.timedelta: pa.duration("us"),
}
_NUMBERS = {int, float, Decimal}
_JSON_VALUES = {str, bool, list, dict, *_NUMBERS}
_KNOWN = {*_SIMPLE, *_JSON_VALUES, dt.datetime, dt.time}
_SPELLED = (
    str,
    complex,
    Fraction,
    uuid.UUID,
    PurePath,
    np.dtype,
    ipaddress.IPv4Address,
    ipaddress.IPv6Address,
)
# By name, so that a job without plugins need not import pandas.
_IN_PANDAS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(["NAType", "NaTType"], lambda _: None),
    **dict.fromkeys(["ExtensionArray", "Index"], list),
    **dict.fromkeys(["Interval", "Period", "BaseOffset", "ExtensionDtype"], str),
}
_REFUSALS = (pa.ArrowException, TypeError, ValueError, OverflowError)


def table_from_records(records: Sequence[Mapping[str, Any]]) -> pa.Table:
    """A table with a column for every key that any record has."""
    names = dict.fromkeys(itertools.chain.from_iterable(records))
    columns = [column_from_objects([row.get(name) for row in records], name) for name in names]
    return pa.table(columns, names=[str(name) for name in names])


def column_from_objects(values: Sequence[Any], name: str, *, spell: bool = False) -> Column:
    """A column that holds every value unchanged. Values that differ in type make a JSON column.

    With `spell`, times among values of other types become their text, and are not refused.
    """
    classes = set(map(type, values)) - {NoneType}
    if not classes <= _KNOWN:
        values = [_ordinary(value) for value in values]
        classes = set(map(type, values)) - {NoneType}
    try:
        column = _typed(values, classes)
        if column is None and spell and not all(issubclass(cls, dt.date) for cls in classes):
            column = _spelled(values, classes)
    except UnicodeEncodeError:
        raise DataError(f"Column {name!r} holds text that is not valid Unicode.") from None
    if column is None:
        found = " and ".join(sorted(_class_names(values)))
        raise DataError(
            f"Column {name!r} holds {found} values, which no one column type keeps. "
            f"Convert them to one type, or give types={{{name!r}: 'text'}}."
        )
    return column if isinstance(column, pa.ChunkedArray) else pa.chunked_array([column])


def _typed(values: Sequence[Any], classes: set[type]) -> pa.Array | Column | None:
    if not classes:
        return pa.nulls(len(values))
    if len(classes) == 1 and (simple := _SIMPLE.get(next(iter(classes)))) is not None:
        return pa.array(values, simple)
    if classes <= _NUMBERS:
        return _numbers(values, classes)
    if classes <= _JSON_VALUES:
        return _documents(values, classes)
    if all(issubclass(cls, dt.date) for cls in classes):
        return _moments(values)
    if all(issubclass(cls, dt.timedelta) for cls in classes):
        return pa.array(values, pa.duration(_unit(values, "nanoseconds")))
    if classes == {dt.time}:
        if any(value is not None and value.tzinfo for value in values):
            return pa.array([value and value.isoformat() for value in values], pa.string())
        return pa.array(values, pa.time64("us"))
    return None


def _spelled(values: Sequence[Any], classes: set[type]) -> pa.Array | Column | None:
    values = [_with_times_spelled(_ordinary_throughout(value)) for value in values]
    values = with_infinity_spelled(values)
    if not _is_json(values):
        return None
    return json_column(values) if classes & {dict, list} else to_text(json_column(values))


def _with_times_spelled(value: Any) -> Any:
    match value:
        case dt.date() | dt.time():
            return value.isoformat()
        case dt.timedelta():
            return to_text(column_from_objects([value], ""))[0].as_py()
        case dict():
            return {key: _with_times_spelled(item) for key, item in value.items()}
        case list():
            return [_with_times_spelled(item) for item in value]
    return value


def _numbers(values: Sequence[Any], classes: set[type]) -> pa.Array | Column:
    if classes == {int}:
        for integers in (pa.int64(), pa.uint64()):
            with suppress(*_REFUSALS):
                return pa.array(values, integers)
    elif Decimal not in classes and all(
        type(value) is not int or abs(value) <= LARGEST_FLOAT_INTEGER for value in values
    ):
        return pa.array(values, pa.float64())
    text = pa.chunked_array([[None if value is None else str(value) for value in values]], "string")
    if (decimals := fitting_decimal(text)) is not None:
        return text.cast(decimals)
    finite = all(value is None or Decimal(value).is_finite() for value in values)
    return json_column(values) if finite else text


def _documents(values: Sequence[Any], classes: set[type]) -> pa.Array | Column | None:
    if classes == {list}:
        items = set(map(type, itertools.chain.from_iterable(filter(None, values)))) - {NoneType}
        if items in ({int}, {str}, {float}, {bool}):
            with suppress(*_REFUSALS):
                return pa.array(values, pa.list_(_SIMPLE.get(items.pop(), pa.int64())))
    if _is_json(values):
        return json_column(values)
    values = [_ordinary_throughout(value) for value in values]
    if _is_json(values):
        return json_column(values)
    with suppress(*_REFUSALS):
        nested = pa.array(values)
        if nested.to_pylist() == values:
            return nested
    return None


def _is_json(values: Sequence[Any]) -> bool:
    with suppress(*_REFUSALS):
        document = encode(values)
        return bool(decode(document) == list(values))
    return False


def _moments(values: Sequence[Any]) -> pa.Array | None:
    moments = [
        dt.datetime.combine(value, dt.time()) if type(value) is dt.date else value
        for value in values
    ]
    zoned = {moment.tzinfo is not None for moment in moments if moment is not None}
    if len(zoned) > 1:
        return None
    return pa.array(
        moments, pa.timestamp(_unit(moments, "nanosecond"), "UTC" if zoned.pop() else None)
    )


def _unit(values: Sequence[Any], nanoseconds: str) -> str:
    return "ns" if any(getattr(value, nanoseconds, 0) for value in values) else "us"


def _ordinary(value: Any) -> Any:
    """The built-in value that a NumPy, pandas or standard-library object stands for."""
    cls: type = type(value)
    return _converter(cls)(value)


@functools.lru_cache
def _converter(cls: type) -> Callable[[Any], Any]:
    converters: list[tuple[Any, Callable[[Any], Any]]] = [
        (enum.Enum, lambda member: _ordinary(member.value)),
        (np.datetime64 | np.timedelta64 | np.ndarray, _from_numpy),
        (np.generic, lambda scalar: scalar.tolist()),
        (_SPELLED, str),
        (tuple | range, list),
        (set | frozenset, lambda items: sorted(items, key=str)),
        (bytearray | memoryview, bytes),
        (Mapping, dict),
    ]
    found = [convert for bases, convert in converters if issubclass(cls, bases)]
    found += [_IN_PANDAS[base.__name__] for base in cls.__mro__ if base.__name__ in _IN_PANDAS]
    return found[0] if found else lambda value: value


def _from_numpy(value: Any) -> Any:
    """NumPy turns a time in nanoseconds into a plain integer."""
    if value.dtype.kind not in "mM" or np.datetime_data(value.dtype)[0] != "ns":
        return value.tolist()
    if value.ndim:
        return [_from_numpy(item) for item in value]
    return pa.array(np.array([value]))[0].as_py()


def _ordinary_throughout(value: Any) -> Any:
    match value := _ordinary(value):
        case dict():
            named = {str(key): _ordinary_throughout(item) for key, item in value.items()}
            return named if len(named) == len(value) else value
        case list():
            return [_ordinary_throughout(item) for item in value]
        case float() if math.isnan(value):
            return None
        case Decimal() if isinstance(number := decode(encode(value)), float):
            return number
    return value


def _class_names(values: Sequence[Any]) -> set[str]:
    return {
        ("zoned " if getattr(value, "tzinfo", None) else "") + type(value).__name__
        for value in values
        if value is not None
    }
