"""Rules for dates: a keyed shift for each subject, the year alone, and the first of January."""

import datetime as dt
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from transport.errors import SettingsError
from transport.plugins.builtins.editing import column_names
from transport.plugins.builtins.keys import Key
from transport.plugins.builtins.pseudonyms import PSEUDONYM_DIGITS, identifiers, pseudonyms
from transport.plugins.builtins.rules import (
    Rule,
    UnfitError,
    each_distinct,
    each_type,
    nulls,
    on_distinct,
    require,
    trimmed,
    wrong_type,
)
from transport.values.kinds import MOMENTS, Column, kind
from transport.values.text import to_text
from transport.values.zones import in_zone, on_clock

_ISO = r"^\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d([.,]\d{1,9})?)? ?(Z|[-+]\d\d(:?\d\d)?)?)?$"
_NOT_ISO = "the text is not an ISO 8601 date. Read it as a date, with date_format= or dayfirst="
_PSEUDONYM = f"^[0-9a-f]{{{PSEUDONYM_DIGITS}}}$"
_SECONDS_IN_A_DAY = 86_400
_MOST_DAYS = 36_500


def shift_dates(
    column: str, key: Key, subject: str, max_days: int = 365, unshifted: Sequence[object] = ()
) -> Rule:
    subjects = column_names(subject, "subject")
    if len(subjects) > 1:
        raise SettingsError("Give 'subject' as the one column that says whose date it is.")
    if not isinstance(max_days, int) or not 1 <= max_days <= _MOST_DAYS:
        raise SettingsError(f"Give 'max_days' as a whole number from 1 to {_MOST_DAYS}.")
    try:
        listed = [unshifted] if isinstance(unshifted, str | dt.date) else unshifted
        placeholders = pa.array([dt.date.fromisoformat(str(day)) for day in listed], pa.date32())
    except TypeError, ValueError:
        raise SettingsError("Give 'unshifted' as a list of dates like '9999-12-31'.") from None
    earliest, latest = dt.date.min + dt.timedelta(max_days), dt.date.max - dt.timedelta(max_days)

    def offsets_of(spellings: Column) -> Column:
        # Drawn from the pseudonym, so it does not matter whether `pseudonymize` has already run.
        hidden = pc.match_substring_regex(spellings, _PSEUDONYM)
        seeds = pc.if_else(hidden, spellings, pseudonyms(key, spellings))
        draws = key.signatures(seeds, "date offset").view(">u8")[:, 0]
        days = (draws % (2 * max_days)).astype("int64") - max_days
        return pa.chunked_array([days + (days >= 0)])

    def apply(moments: Column, owners: Column) -> Column:
        if kind(moments.type) == "json":
            moments = to_text(moments)
        days = _days(moments)
        if days.null_count == len(days):
            return moments
        stays = pc.is_in(days, placeholders)
        offsets = pc.if_else(stays, 0, on_distinct(identifiers(owners), offsets_of, pa.int64()))
        require(
            pc.or_(offsets.is_valid(), days.is_null()),
            f"its subject, {subjects[0]!r}, is empty. Fill it, or drop the row",
        )
        require(
            pc.or_(stays, pc.and_(pc.greater_equal(days, earliest), pc.less_equal(days, latest))),
            "a date at the end of the calendar would give the offset away. "
            "If it is a placeholder, list it in 'unshifted'",
        )
        return _moved(moments, days, offsets)

    return Rule("shift_dates", column, apply, (subjects[0],), key=key)


def year_only(column: str) -> Rule:
    def years(moments: Column) -> Column:
        if kind(moments.type) == "text":
            # Registers give a year, or a year and a month, where the day is not known.
            moments = pc.replace_substring_regex(trimmed(moments), r"^(\d{4}-\d\d)$", r"\1-01")
            moments = pc.replace_substring_regex(moments, r"^(\d{4})$", r"\1-01-01")
        return pc.year(_days(moments))

    return Rule("year_only", column, lambda values: each_type(values, years))


def first_of_january(moments: Column) -> Column:
    """Each moment on 1 January of its year, at the same time of day."""
    days = _days(moments)
    if kind(moments.type) == "text":
        return each_distinct(trimmed(moments), _first_of_january, pa.large_string())
    if days.null_count == len(days):
        return moments
    back = pc.subtract(1, pc.day_of_year(days))
    if kind(moments.type) != "timestamptz":
        return _moved(moments, days, back)
    local = _moved(on_clock(moments, moments.type.tz), days, back)
    return in_zone(local, moments.type.tz, unclear="choose")


def _first_of_january(text: str) -> str:
    return dt.datetime.fromisoformat(text).replace(month=1, day=1).isoformat()


def _days(moments: Column) -> Column:
    """The day of each moment, in its own zone. Blank text has none."""
    if moments.null_count == len(moments):
        return nulls(moments, pa.date32())
    if kind(moments.type) in MOMENTS:
        return moments.cast(pa.date32(), safe=False)
    if kind(moments.type) != "text":
        raise wrong_type(moments, "dates and times")
    text = trimmed(moments)
    require(pc.match_substring_regex(text, _ISO), _NOT_ISO)
    try:
        return pc.utf8_slice_codeunits(text, 0, 10).cast(pa.date32())
    except pa.ArrowInvalid:
        raise UnfitError("the calendar has no such day. Correct it, or drop the row") from None


def _moved(moments: Column, days: Column, offsets: Column) -> Column:
    if pa.types.is_timestamp(moments.type):
        seconds = pc.multiply(offsets, _SECONDS_IN_A_DAY).cast(pa.duration("s"))
        # Arrow checks for overflow under nulls too, where pandas leaves the lowest integer.
        filled = moments.fill_null(pa.scalar(0, moments.type))
        return pc.if_else(moments.is_valid(), pc.add_checked(filled, seconds), None)
    moved = pc.add(days.cast(pa.int32()), offsets.cast(pa.int32())).cast(pa.date32())
    if kind(moments.type) == "date":
        return moved
    times = pc.utf8_slice_codeunits(trimmed(moments), 10)
    return pc.binary_join_element_wise(moved.cast(times.type), times, pa.scalar("", times.type))
