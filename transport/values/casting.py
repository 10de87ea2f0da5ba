"""Casts that change no value, or say which row does not fit."""

import datetime as dt
import itertools
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from transport.errors import DataError
from transport.values.json_values import decode, json_column, python_values
from transport.values.kinds import (
    ANY_DECIMAL,
    MOMENTS,
    NUMBERS,
    Column,
    kind,
    plain,
    type_name,
)
from transport.values.numbers import at_scale, exact_floats, fitting_decimal
from transport.values.objects import column_from_objects
from transport.values.text import to_json, to_text
from transport.values.zones import UnclearTimeError, in_zone, on_clock

_NUMBER = r"^(-?((0|[1-9]\d*)(\.\d+)?|\.\d+)([eE][-+]?\d+)?|-?(?i:inf|infinity|nan))$"
_ZONED = r"[T ]\d\d.*(Z|[-+]\d\d(:?\d\d)?)$"
_TRUE = pa.array(["true", "t", "yes", "y", "1"])
_FALSE = pa.array(["false", "f", "no", "n", "0"])
_UNITS = {"s": "second", "ms": "millisecond", "us": "microsecond", "ns": "nanosecond"}
_REFUSALS = (
    pa.ArrowException,
    msgspec.MsgspecError,
    DataError,
    ValueError,
    TypeError,
    ArithmeticError,
)
_ROUNDING = "round=True permits rounding"


@dataclass(frozen=True)
class Leeway:
    """What the user has allowed a cast to do."""

    round: bool = False
    timezone: str | None = None
    """The zone of zoneless times, when they meet zoned ones."""


STRICT = Leeway()


class MisfitError(Exception):
    """Some value would change. The argument is the remedy, if there is one."""


def cast_exact(
    column: Column, target: pa.DataType, name: str, leeway: Leeway = STRICT, first_row: int = 0
) -> Column:
    """The column in the target type, or a `DataError` that names it and the row, not the value."""
    try:
        return _cast(column, target, leeway)
    except MisfitError:
        row, remedy = first_misfit(column, target, leeway)
    raise DataError(
        f"Column {name!r}, row {first_row + row + 1}: the {type_name(column.type)} value would "
        f"change as {type_name(target)}. Correct it or choose another type{remedy}."
    )


def try_cast(column: Column, target: pa.DataType, leeway: Leeway = STRICT) -> Column | None:
    """The column in the target type, or None if a value would change."""
    try:
        return _cast(column, target, leeway)
    except MisfitError:
        return None


def first_misfit(column: Column, target: pa.DataType, leeway: Leeway) -> tuple[int, str]:
    """The index of the first value that does not fit, and a clause with the remedy, if any."""
    start, end = 0, len(column)
    while end - start > 1:
        middle = (start + end) // 2
        if try_cast(column[start:middle], target, leeway) is None:
            end = middle
        else:
            start = middle
    try:
        _cast(column[start:end], target, leeway)
    except MisfitError as misfit:
        if misfit.args:
            return start, f"; {misfit}"
    rounds = try_cast(column[start:end], target, Leeway(True, leeway.timezone)) is not None
    return start, f"; {_ROUNDING}" if rounds else ""


def _cast(column: Column, target: pa.DataType, leeway: Leeway) -> Column:
    if column.type == target:
        return column
    if column.null_count == len(column):
        return pa.chunked_array([pa.nulls(len(column), target)])
    try:
        if pa.types.is_dictionary(target):
            return _cast(column, target.value_type, leeway).dictionary_encode().cast(target)
        return _convert(plain(column), target, leeway)
    except UnclearTimeError:
        raise MisfitError("that zone's clock skipped this time, or showed it twice") from None
    except _REFUSALS:
        raise MisfitError from None


def _convert(column: Column, target: pa.DataType, leeway: Leeway) -> Column:
    source, goal = kind(column.type), kind(target)
    if goal == "text":
        return (column if source == "bytes" else to_text(column)).cast(target)
    if goal == "json":
        return _parse_documents(column) if source == "text" else to_json(column)
    if goal == "nested":
        return _to_nested(column, target)
    if source == "json":
        return _cast(to_text(column), target, leeway)
    if goal in NUMBERS and source in {*NUMBERS, "text", "boolean"}:
        return _to_number(column, target, leeway)
    if goal == "boolean" and source in {*NUMBERS, "text"}:
        words = pc.utf8_lower(to_text(column)).cast(pa.string())
        truth = pc.is_in(words, _TRUE)
        _require(pc.or_(pc.or_(truth, pc.is_in(words, _FALSE)), words.is_null()))
        return pc.if_else(words.is_valid(), truth, None)
    if goal in MOMENTS and source in {*MOMENTS, "text"}:
        return _to_moment(_parse_moments(column) if source == "text" else column, target, leeway)
    if source == "text" and goal in {"time", "duration"}:
        return _convert(_parse_clock(column, goal), target, leeway)
    if source == goal and goal in {"time", "duration"} and leeway.round:
        column = _rounded_span(column, target.unit)
    if source == goal or (source, goal) == ("text", "bytes"):
        return column.cast(target)
    raise MisfitError


def _rounded_span(column: Column, unit: str) -> Column:
    steps = list(_UNITS).index(column.type.unit) - list(_UNITS).index(unit)
    if steps <= 0:
        return column
    ticks = column.cast(pa.int64() if column.type.bit_width == 64 else pa.int32())
    return pc.round(ticks, -3 * steps, round_mode="half_towards_infinity").cast(column.type)


def _require(holds: Column) -> None:
    if pc.all(holds).as_py() is False:
        raise MisfitError


def _to_number(column: Column, target: pa.DataType, leeway: Leeway) -> Column:
    source, goal = kind(column.type), kind(target)
    if source == "boolean":
        return _to_number(column.cast(pa.int8()), target, leeway)
    if source == "text":
        _require(pc.match_substring_regex(column, _NUMBER))
    if goal == "float":
        return _to_float(column, target, leeway)
    if goal == "integer" and source != "decimal":
        if source == "float":
            # Arrow makes the largest integer of the float just above it.
            top = 2.0 ** (target.bit_width - pa.types.is_signed_integer(target))
            _require(pc.less(column.cast(pa.float64()), top))
        with suppress(pa.ArrowInvalid):
            return column.cast(target)
    scale = target.scale if goal == "decimal" else 0
    if column.type == pa.float64() and target != ANY_DECIMAL:
        column = at_scale(column, scale, rounding=leeway.round)
    if kind(column.type) != "decimal":
        column = _spelled_decimals(column)
    if target == ANY_DECIMAL:
        return column
    if leeway.round and column.type.scale > scale:
        roomy = column.cast(pa.decimal256(76, column.type.scale))
        column = pc.round(roomy, scale, round_mode="half_towards_infinity")
    if goal == "decimal" and column.type.precision - column.type.scale > target.precision - scale:
        # Arrow lets a decimal wrap round when it gains fraction digits.
        limit = Decimal(1).scaleb(target.precision - scale)
        if any(end.as_py().copy_abs() >= limit for end in pc.min_max(column).values()):
            raise MisfitError
    return column.cast(target)


def _spelled_decimals(column: Column) -> Column:
    text = to_text(column)
    if (fitting := fitting_decimal(text)) is None:
        raise MisfitError
    return text.cast(fitting)


def _to_float(column: Column, target: pa.DataType, leeway: Leeway) -> Column:
    if kind(column.type) in {"text", "decimal"}:
        # Arrow's cast from decimal is not correctly rounded: it makes 0.09999999999999999 of 0.1.
        text = column.cast(pa.string())
        doubles = text.cast(pa.float64()) if leeway.round else exact_floats(text)
        if doubles is None:
            raise MisfitError
    else:
        doubles = column.cast(pa.float64(), safe=not leeway.round)
    if target == pa.float64():
        return doubles
    narrow = doubles.cast(target)
    _require(pc.equal(pc.is_inf(narrow), pc.is_inf(doubles)))
    if not leeway.round:
        same_bits = pc.equal(narrow.cast(pa.float64()), doubles)
        same_digits = pc.equal(narrow.cast(pa.string()).cast(pa.float64()), doubles)
        _require(pc.or_(pc.or_(same_bits, same_digits), pc.is_nan(doubles)))
    return narrow


def _parse_moments(text: Column) -> Column:
    zone = "UTC" if pc.any(pc.match_substring_regex(text, _ZONED)).as_py() else None
    try:
        return text.cast(pa.timestamp("us", zone))
    except pa.ArrowInvalid:
        return text.cast(pa.timestamp("ns", zone))


def _to_moment(column: Column, target: pa.DataType, leeway: Leeway) -> Column:
    if kind(column.type) == "date":
        column = column.cast(pa.timestamp("ms"))
    if bool(column.type.tz) != (kind(target) == "timestamptz"):
        if leeway.timezone is None:
            raise MisfitError("timezone= says which zone the zoneless times are in")
        column = (on_clock if column.type.tz else in_zone)(column, leeway.timezone)
    if kind(target) == "date":
        days = column.cast(pa.date32())
        if not leeway.round:
            _require(pc.equal(days.cast(column.type), column))
        return days.cast(target)
    if leeway.round:
        in_utc = column.cast(pa.timestamp(column.type.unit))
        column = pc.round_temporal(in_utc, unit=_UNITS[target.unit]).cast(column.type)
    return column.cast(target)


def _parse_clock(text: Column, goal: str) -> Column:
    if goal == "time":
        _require(pc.match_substring(text, ":"))
        padded = pc.binary_join_element_wise("1970-01-01T", text.cast(pa.string()), "")
        return padded.cast(pa.timestamp("ns")).cast(pa.time64("ns"))
    _require(pc.invert(pc.match_substring_regex(text, r"\.\d{6}0*[1-9]")))
    durations = msgspec.convert(text.to_pylist(), list[dt.timedelta | None])
    return pa.chunked_array([durations], pa.duration("us"))


def _parse_documents(text: Column) -> Column:
    """Text that spells an object or a list is that document. Other text is a JSON string."""

    def parse(value: str | None) -> object:
        if value and value.lstrip().startswith(("{", "[")):
            with suppress(msgspec.DecodeError):
                return decode(value)
        return value

    return json_column(map(parse, text.to_pylist()))


def _to_nested(column: Column, target: pa.DataType) -> Column:
    values = python_values(_parse_documents(column) if kind(column.type) == "text" else column)
    with suppress(pa.ArrowException, TypeError, OverflowError):
        nested = pa.chunked_array([pa.array(values, target)])
        if python_values(nested) == values:
            return nested
    return pa.chunked_array([_leaf_by_leaf(values, target)])


def _leaf_by_leaf(values: list[Any], target: pa.DataType) -> pa.Array:
    """For the leaves that JSON spells in its own way, such as decimals and times."""
    given = [value for value in values if value is not None]
    absent = pa.array([value is None for value in values], pa.bool_())
    if pa.types.is_struct(target):
        if not all(isinstance(row, dict) and row.keys() == set(target.names) for row in given):
            raise MisfitError
        fields = [_leaf_by_leaf([row and row[f.name] for row in values], f.type) for f in target]
        return pa.StructArray.from_arrays(fields, fields=list(target), mask=absent)
    if kind(target) == "nested":
        if not hasattr(target, "value_type") or not all(isinstance(row, list) for row in given):
            raise MisfitError
        ends = itertools.accumulate((len(row or ()) for row in values), initial=0)
        items = _leaf_by_leaf([item for row in given for item in row], target.value_type)
        return pa.ListArray.from_arrays(list(ends), items, mask=absent).cast(target)
    leaves = column_from_objects(values, "")
    kinds = {kind(leaves.type), kind(target)} - {"null"}
    if len(kinds) > 1 and not kinds <= NUMBERS and kinds & {*NUMBERS, "boolean", "bytes", "json"}:
        raise MisfitError
    return _cast(leaves, target, STRICT).combine_chunks()
