"""Applies `(column, operator, value)` filters to a table."""

from collections.abc import Iterable, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from transport.contract import Filter
from transport.errors import SettingsError, suggestion
from transport.values.casting import Leeway, try_cast
from transport.values.kinds import MOMENTS, NUMBERS, Column, kind, plain, type_name
from transport.values.objects import column_from_objects
from transport.values.unify import unify_columns

_COMPARISONS = {
    "==": "equal",
    "!=": "not_equal",
    "<": "less",
    "<=": "less_equal",
    ">": "greater",
    ">=": "greater_equal",
}
_OPERATORS = (*_COMPARISONS, "in", "not in")


def checked(filters: Iterable[Sequence[Any]]) -> tuple[Filter, ...]:
    """Users' filters with one spelling of each operator, and the values of `in` as a tuple."""
    result = []
    for item in filters:
        if isinstance(item, str) or len(item) != 3 or not isinstance(item[0], str):
            raise SettingsError("filters= is a list of (column, operator, value).")
        name, given, value = item
        operator = {"=": "==", "<>": "!="}.get(given, str(given).lower())
        if operator not in _OPERATORS:
            raise SettingsError(f"{given!r} is not an operator. {suggestion(operator, _OPERATORS)}")
        if operator.endswith("in"):
            if isinstance(value, str | bytes) or not isinstance(value, Iterable):
                raise SettingsError(f"The filter {name!r} {operator} … needs a list of values.")
            value = tuple(value)
        result.append((name, operator, value))
    return tuple(result)


def matching(table: pa.Table, filters: Iterable[Filter]) -> pa.Table:
    """The rows for which every filter holds. Null passes only `== None` and `not in`."""
    for name, operator, value in filters:
        keep = _holds(plain(table[name]), name, operator, value)
        if not pc.all(keep, skip_nulls=False).as_py():
            table = table.filter(keep)
    return table


def _holds(column: Column, name: str, operator: str, value: Any) -> Column:
    if value is None and operator in {"==", "!="}:
        return column.is_null() if operator == "==" else column.is_valid()
    values = list(value) if operator.endswith("in") else [value]
    if column.null_count == len(column):
        passes = operator.endswith("in") and (None in values) == (operator == "in")
        return pa.chunked_array([pa.repeat(passes, len(column))])
    column, operands = comparable(column, values, name)
    if operator in _COMPARISONS:
        return pc.call_function(_COMPARISONS[operator], [column, operands[0]])
    found = pc.is_in(column, operands.combine_chunks())
    return found if operator == "in" else pc.invert(found)


def comparable(column: Column, values: Sequence[Any], name: str) -> tuple[Column, Column]:
    """A column and a filter's values in one type. A zoneless value is in the column's zone."""
    operands = column_from_objects(values, name)
    own = kind(column.type)
    if own != "text" or kind(operands.type) in {"text", "null"}:
        leeway = Leeway(timezone=getattr(column.type, "tz", None))
        if (fitted := try_cast(operands, column.type, leeway)) is not None:
            return column, fitted
        if own in MOMENTS:
            finer = pa.timestamp("us", leeway.timezone)
            pair = try_cast(column, finer), try_cast(operands, finer, leeway)
            if pair[0] is not None and pair[1] is not None:
                return pair
        if {own, kind(operands.type)} <= NUMBERS:
            both = unify_columns([column, operands])
            if kind(both.type) in NUMBERS:
                return both[: len(column)], both[len(column) :]
    raise SettingsError(
        f"Column {name!r} is {type_name(column.type)}, and its filter's value is "
        f"{type_name(operands.type)}. Give a value of the column's type."
    )
