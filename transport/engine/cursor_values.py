"""A cursor's values, in a type whose order is their real one, and as text that can be stored."""

import datetime as dt
import decimal
import math
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from transport.errors import DataError, SettingsError
from transport.values.casting import cast_exact, try_cast
from transport.values.kinds import ANY_DECIMAL, MOMENTS, NUMBERS, Column, kind, plain, type_name
from transport.values.unify import unify_columns

type Lookback = dt.timedelta | decimal.Decimal

NOTHING = pa.chunked_array([pa.nulls(0)])

_FAMILIES = {
    **dict.fromkeys(NUMBERS, "numbers"),
    **dict.fromkeys(("date", "timestamp"), "zoneless times"),
    "timestamptz": "zoned times",
    "text": "text",
}
_TIME_TYPES = [pa.timestamp(unit, zone) for zone in (None, "UTC") for unit in ("us", "ns")]
_STORED_AS = {
    "integer": [pa.int64()],
    "float": [pa.float64()],
    "date": [pa.date32()],
    "timestamp": _TIME_TYPES[:2],
    "timestamptz": _TIME_TYPES[2:],
    "text": [pa.large_string()],
    "null": [pa.null()],
}
_FURTHEST_WEST = dt.timedelta(hours=12)
_NUMBER = r"^-?\d{1,38}(\.\d{1,30})?$"
_ISO_DATE = r"^\d{4}-\d\d-\d\d"
_UNSORTED_DATE = (
    r"^(\d{4}-\d\d-\d\d[T ]\d\d:|\d\d?[/.-]\d\d?[/.-](\d\d){1,2}( |$)|\d{4}[/.-]\d[/.-]\d\d?( |$)"
    r"|([A-Za-z]{3,9},? )?(\d\d?[ -][A-Za-z]{3,9}[ -]|[A-Za-z]{3,9} \d\d?,? )\d\d)"
)


def ordered(column: Column, name: str, *, as_text: bool = False) -> Column:
    """The values to compare. NaN and empty text have no place in the order, and become null."""
    column = plain(column)
    if column.null_count == len(column):
        return pa.chunked_array([pa.nulls(len(column))])
    match kind(column.type):
        case "integer":
            return column.cast(pa.decimal128(20) if column.type == pa.uint64() else pa.int64())
        case "float":
            return pc.if_else(pc.is_nan(column), None, column).cast(pa.float64())
        case "timestamptz":
            return column.cast(pa.timestamp(column.type.unit, "UTC"))
        case "date":
            return column.cast(pa.date32())
        case "decimal" | "timestamp":
            return column
        case "text":
            text = pc.if_else(pc.equal(column, ""), None, column).cast(pa.large_string())
            return text if as_text else _spelled(text, name)
    raise DataError(
        f"The cursor {name!r} is {type_name(column.type)}. Choose a column of numbers, times or "
        "text, or give its type in the source's types=."
    )


def _spelled(text: Column, name: str) -> Column:
    """What text spells, since "9" sorts after "10", and times sort without their offsets."""
    if text.null_count == len(text):
        return pa.chunked_array([pa.nulls(len(text))])
    if pc.all(pc.match_substring_regex(text, _NUMBER)).as_py():
        unpadded = pc.replace_substring_regex(text, r"^(-?)0+(\d)", r"\1\2")
        return cast_exact(unpadded, ANY_DECIMAL, name)
    if pc.all(pc.match_substring_regex(text, _ISO_DATE)).as_py():
        for data_type in _TIME_TYPES:
            if (times := try_cast(text, data_type)) is not None:
                return times
    if pc.any(pc.match_substring_regex(text, _UNSORTED_DATE)).as_py():
        raise DataError(
            f"The cursor {name!r} holds dates as text that does not sort by time, so rows would "
            "be missed. Have the source give them as dates (dayfirst=, date_format= or types=)."
        )
    return text


def alike(name: str, *columns: Column) -> list[Column]:
    """Columns of ordered values, in one type."""
    joined = unify_columns(columns)
    families = {_FAMILIES[kind(c.type)] for c in columns if c.null_count < len(c)}
    if len(families) > 1 or (families and families != {_FAMILIES.get(kind(joined.type))}):
        raise DataError(
            f"The cursor {name!r} and its bookmark hold {' and '.join(sorted(families))}, which "
            "cannot be compared. Give its type in the source's types=, or use state-reset."
        )
    parts = []
    for column in columns:
        parts.append(joined[: len(column)])
        joined = joined[len(column) :]
    return parts


def greatest(name: str, *columns: Column) -> Column:
    """A column of the one greatest value, or of none."""
    tops = [pa.chunked_array([pa.repeat(pc.max(c), 1)]) for c in columns if c.null_count < len(c)]
    return unify_columns(alike(name, *tops)).sort()[-1:] if tops else NOTHING


def not_before(name: str, values: Column, floor: Column) -> Column:
    """Which values are null, or at or after the floor's one value. All are, if it has none."""
    if not len(floor) or values.null_count == len(values):
        return pa.chunked_array([pa.repeat(True, len(values))])
    values, floor = alike(name, values, floor)
    return pc.greater_equal(values, floor[0]).fill_null(True)


def earlier(name: str, value: Column, lookback: Lookback | None) -> Column:
    """A column of one value, less the lookback. A bare number is seconds, or days for a date."""
    if not lookback or not len(value):
        return value
    own = kind(value.type)
    if own in MOMENTS:
        unit = "days" if own == "date" else "seconds"
        if not isinstance(lookback, dt.timedelta):
            lookback = dt.timedelta(**{unit: float(lookback)})
        if own != "date":
            return pc.subtract_checked(value, lookback)
        days = pa.scalar(math.ceil(lookback / dt.timedelta(days=1)), pa.int32())
        return pc.subtract_checked(value.cast(pa.int32()), days).cast(pa.date32())
    if own not in NUMBERS or isinstance(lookback, dt.timedelta):
        advice = "a bare number" if own in NUMBERS else "a cursor of numbers or times"
        raise SettingsError(f"The cursor {name!r} holds {_FAMILIES[own]}. lookback needs {advice}.")
    if own == "float":
        return pc.subtract(value, float(lookback))
    if own == "integer":
        return pa.chunked_array([[max(value[0].as_py() - math.ceil(lookback), -(2**63))]])
    return restored([f"{decimal.Context(prec=80).subtract(value[0].as_py(), lookback):f}"], own)


def restored(texts: Sequence[str | None], stored_kind: str) -> Column:
    """Ordered values, from their text."""
    column = pa.chunked_array([texts], pa.string())
    *narrow, widest = _STORED_AS.get(stored_kind, [ANY_DECIMAL])
    for data_type in narrow:
        if (values := try_cast(column, data_type)) is not None:
            return values
    return cast_exact(column, widest, "bookmark")


def as_hint(floor: Column, spelling: str | None) -> Any:
    """The floor as `Scan.since`. `spelling` is the bookmark as a text column spelled it."""
    if not len(floor):
        return None
    own = kind(floor.type)
    if own in {"timestamp", "timestamptz"}:
        floor = floor.cast(pa.timestamp("us", floor.type.tz), safe=False)
    try:
        value = floor[0].as_py()
        if spelling is None or own == "text":
            return value
        if own in NUMBERS:
            return None
        # The source compares text, so this must sort before any later time, however it is spelled:
        # in a zone far to the west, with a fraction, or with a space, which sorts before a T.
        value -= _FURTHEST_WEST if own == "timestamptz" else dt.timedelta(0)
        minute: str = value.isoformat(" ")[:16]
        return minute.removesuffix(" 00:00") if " " in spelling else minute[:10]
    except OverflowError, ValueError:
        return None
