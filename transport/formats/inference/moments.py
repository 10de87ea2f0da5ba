"""The ways to read text as dates and times."""

import datetime as dt
import functools
import re
from collections.abc import Hashable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from transport.errors import SettingsError
from transport.formats.inference.reading import (
    CERTAIN,
    DOUBTFUL,
    NOTEWORTHY,
    Fit,
    Reading,
    cast_or_none,
)
from transport.formats.text_bytes import bytes_at, unpacked

_DAY_LENGTH = len("2024-01-31")
_HOUR_END = len("2024-01-31T10")
_TYPES = (
    pa.date32(),
    *(pa.timestamp(unit, zone) for zone in (None, "UTC") for unit in ("us", "ns")),
)
_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
_MONTH_NUMBERS = {
    spelling: f"{number:02}"
    for number, name in enumerate(_MONTHS, 1)
    for spelling in (name, name[:3], str(number), f"{number:02}")
} | {"sept": "09"}
MONTH_NAME = "(?i:" + "|".join(filter(str.isalpha, _MONTH_NUMBERS)) + ")"
_WEEKDAY = r"(?:(?i:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_D, _M, _Y = r"(?P<day>\d\d?)", r"(?P<month>\d\d?)", r"(?P<year>\d{4})"
_NAMED = rf"(?P<month>{MONTH_NAME})\.?"
_ORDINAL = r"(?:st|nd|rd|th|\.)?"
_UNMISTAKABLE = (
    rf"{_Y}[-/]{_M}[-/]{_D}",
    rf"{_Y}\.(?P<month>\d\d)\.(?P<day>\d\d)",
    rf"{_WEEKDAY}{_D}{_ORDINAL}[-/ ]?{_NAMED},?[-/ ]?{_Y}",
    rf"{_WEEKDAY}{_NAMED}[-/ ]{_D}{_ORDINAL},?[-/ ]{_Y}",
)
_BY_ORDER = {True: rf"{_D}[-/.]{_M}[-/.]{_Y}", False: rf"{_M}[-/.]{_D}[-/.]{_Y}"}
_CLOCK = (
    r"(?:(?:T|:|,? +)(?P<hour>\d\d?):(?P<minute>\d\d)"
    r"(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?"
    r"(?:[ \x{202f}]?(?P<half>[AaPp])[Mm])? ?(?P<zone>Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)?)?"
)
_ISO_SHAPE = re.compile(r"\d{4}-\d\d-\d\d")
_SPELLED_SHAPE = re.compile(
    rf"\d{{1,4}}[-/.]\d\d?[-/.]\d|{_WEEKDAY}(\d\d?{_ORDINAL}[-/ ]?)?{MONTH_NAME}\W*\d"
)
_EITHER_ORDER = (
    "its dates can be read day first or month first. Give dayfirst=True or dayfirst=False"
)


def _iso(data_type: pa.DataType, text: pa.Array) -> Fit | None:
    content, bounds = unpacked(text)
    lengths = np.diff(bounds)
    timed = lengths > _DAY_LENGTH
    if timed.any():
        # Arrow would read the range "2024-01-31 10-12" as ten o'clock, twelve hours west.
        has_minutes = bytes_at(content, bounds[:-1] + _HOUR_END) == ord(":")
        if data_type == pa.date32() or (timed & ~(has_minutes & (lengths > _HOUR_END))).any():
            return None
    # Arrow's cast is slow to fail, so one value goes first.
    longest = int(lengths.argmax())
    if cast_or_none(text[longest : longest + 1], data_type) is None:
        return None
    if (values := cast_or_none(text, data_type)) is None:
        return None
    early = (bytes_at(content, bounds[:-1]) == ord("0")).any()
    return None if early and pc.starts_with(text, "0000").true_count else Fit(values)


ISO_READINGS = tuple(Reading(t, _ISO_SHAPE, functools.partial(_iso, t)) for t in _TYPES)


@functools.cache
def spelled_readings(dayfirst: bool | None) -> tuple[Reading, ...]:
    """Dates as people write them. Day first is doubtful until a day above 12 shows up."""
    return tuple(
        Reading(
            data_type,
            _SPELLED_SHAPE,
            functools.partial(_spelled, data_type, order, dayfirst is None and order),
            _EITHER_ORDER,
            f"dates, with the {'day before the month' if order else 'month before the day'}",
        )
        for order in ((True, False) if dayfirst is None else (dayfirst,))
        for data_type in _TYPES
    )


def _spelled(data_type: pa.DataType, dayfirst: bool, guess: bool, text: pa.Array) -> Fit | None:
    if len(text) > 1 and _spelled(data_type, dayfirst, guess, text.drop_null()[:1]) is None:
        return None
    encoded = text.dictionary_encode()
    distinct = encoded.dictionary
    iso, facts = pa.nulls(len(distinct), pa.string()), set[Hashable]()
    for day in (_BY_ORDER[dayfirst], *_UNMISTAKABLE):
        parts = pc.extract_regex(distinct, f"^{day}{_CLOCK}$")
        if parts.null_count == len(parts):
            continue
        fields = dict(zip(parts.type.names, parts.flatten(), strict=True))
        facts |= {NOTEWORTHY} if day == _BY_ORDER[dayfirst] else set()
        if guess and day == _BY_ORDER[True]:
            days, months = (fields[name].cast(pa.int8()) for name in ("day", "month"))
            facts |= {CERTAIN} if pc.max(days).as_py() > 12 else set()
            facts |= {DOUBTFUL} if pc.not_equal(days, months).true_count else set()
        iso = pc.coalesce(iso, _joined(fields))
        if not iso.null_count:
            fit = _iso(data_type, iso)
            return fit and Fit(fit.values.take(encoded.indices), frozenset(facts))
    return None


def _joined(fields: dict[str, pa.Array]) -> pa.Array:
    """ISO 8601, or null where a month or an hour cannot be."""
    known = pc.index_in(pc.ascii_lower(fields["month"]), pa.array(list(_MONTH_NUMBERS)))
    month = pa.array(list(_MONTH_NUMBERS.values())).take(known)
    day = pc.binary_join_element_wise(fields["year"], month, _two_digits(fields["day"]), "-")
    timed = pc.not_equal(fields["hour"], "")
    if not timed.true_count:
        return day
    hour, half = _two_digits(fields["hour"]).cast(pa.int16()), pc.ascii_lower(fields["half"])
    from_twelve = pc.add(
        pc.if_else(pc.equal(hour, 12), 0, hour), pc.if_else(pc.equal(half, "p"), 12, 0)
    )
    hour = pc.if_else(pc.equal(half, ""), hour, pc.if_else(pc.greater(hour, 12), None, from_twelve))
    fraction = pc.ascii_rpad(pc.ascii_rtrim(fields["fraction"], "0"), 1, "0")
    zone = pc.if_else(pc.is_in(fields["zone"], pa.array(["UTC", "GMT"])), "Z", fields["zone"])
    clock = (_two_digits(hour.cast(pa.string())), ":", fields["minute"], ":")
    seconds = (_two_digits(fields["second"]), ".", fraction)
    return pc.if_else(timed, pc.binary_join_element_wise(day, "T", *clock, *seconds, zone, ""), day)


def _two_digits(text: pa.Array) -> pa.Array:
    return pc.ascii_lpad(text, 2, "0")


@functools.cache
def formatted_reading(pattern: str) -> Reading:
    """The reading for a `date_format`."""
    try:
        dt.datetime.strptime(dt.datetime(2024, 1, 31, tzinfo=dt.UTC).strftime(pattern), pattern)  # noqa: DTZ007
    except ValueError, re.PatternError:
        valid = False
    else:
        valid = "%" in pattern
    if not valid:
        raise SettingsError(f"date_format={pattern!r} is not a strptime pattern like '%d/%m/%Y'.")
    data_type = pa.date32()
    if re.search("%[HIMSfTRXcz]", pattern):
        data_type = pa.timestamp("us", "UTC" if re.search("%:?z", pattern) else None)

    def convert(text: pa.Array) -> Fit | None:
        # Arrow's strptime turns 31 February into 2 March.
        encoded = text.dictionary_encode()
        written = encoded.dictionary.to_pylist()
        try:
            moments = [dt.datetime.strptime(value, pattern) for value in written]  # noqa: DTZ007
        except ValueError:
            return None
        # With no separators, strptime would also read the number 202411 by %Y%m%d.
        if all(map(str.isdigit, written)) and [m.strftime(pattern) for m in moments] != written:
            return None
        zone = getattr(data_type, "tz", None)
        values = pa.array(moments, pa.timestamp("us", zone)).cast(data_type)
        return Fit(values.take(encoded.indices))

    return Reading(data_type, re.compile(""), convert)
