"""Moves times between a zone's clock and instants.

Arrow knows no daylight saving time after 2037, so later values are moved by `zoneinfo`.
"""

import datetime as dt
from collections.abc import Callable
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from transport.values.kinds import Column

_EPOCH = dt.datetime(1970, 1, 1)  # noqa: DTZ001
_ARROW_KNOWS_UNTIL = int(dt.datetime(2037, 12, 1, tzinfo=dt.UTC).timestamp())
# A zone's offset must not carry a time past the end of Python's calendar.
_LAST_SECOND = int(dt.datetime(9999, 12, 29, tzinfo=dt.UTC).timestamp())
_TICKS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


class UnclearTimeError(ValueError):
    """The clock skipped this time, or showed it twice."""


def on_clock(instants: Column, zone: str) -> Column:
    """The zoneless times that the zone's clock showed."""
    zoned = instants.cast(pa.timestamp(instants.type.unit, zone))

    def offset(moment: dt.datetime, rules: dt.tzinfo) -> dt.timedelta:
        return moment.replace(tzinfo=dt.UTC).astimezone(rules).replace(tzinfo=None) - moment

    return _with_late_values(pc.local_timestamp(zoned), instants, zone, offset)


def in_zone(times: Column, zone: str, unclear: Literal["raise", "choose"] = "raise") -> Column:
    """The instants at which the zone's clock showed these zoneless times."""

    def offset(moment: dt.datetime, rules: dt.tzinfo) -> dt.timedelta:
        first, second = (moment.replace(tzinfo=rules, fold=fold).utcoffset() for fold in (0, 1))
        if first != second and unclear == "raise":
            raise UnclearTimeError
        return -(first or dt.timedelta())

    choices = {"ambiguous": "earliest", "nonexistent": "latest"} if unclear == "choose" else {}
    try:
        instants = pc.assume_timezone(times, zone, **choices)
    except pa.ArrowInvalid:
        raise UnclearTimeError from None
    return _with_late_values(instants, times, zone, offset)


def _with_late_values(
    moved: Column,
    given: Column,
    zone: str,
    offset: Callable[[dt.datetime, dt.tzinfo], dt.timedelta],
) -> Column:
    per_second, ticks = _TICKS[given.type.unit], given.cast(pa.int64())
    if zone == "UTC" or (pc.max(ticks).as_py() or 0) < _ARROW_KNOWS_UNTIL * per_second:
        return moved
    rules = pa.scalar(0, pa.timestamp("s", zone)).as_py().tzinfo
    seconds = pc.min_element_wise(pc.divide(ticks, per_second), _LAST_SECOND, skip_nulls=False)
    late = pc.unique(seconds.filter(pc.greater_equal(seconds, _ARROW_KNOWS_UNTIL)))
    offsets = [offset(_EPOCH + dt.timedelta(seconds=each), rules) for each in late.to_pylist()]
    shifts = pa.array(offsets, pa.duration(given.type.unit)).cast(pa.int64())
    corrected = pc.add_checked(ticks, shifts.take(pc.index_in(seconds, late)))
    return pc.coalesce(corrected.cast(moved.type), moved)
