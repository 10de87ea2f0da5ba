"""The settings of a read or a write, whatever the provider."""

import datetime as dt
import re
import zoneinfo
from collections.abc import Mapping
from decimal import Decimal
from string.templatelib import Template
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, NonNegativeInt, SkipValidation, TypeAdapter

from transport.options import Options

TABLE_SYNONYMS = ("stream", "sheet", "collection")

_TIME_UNITS = {
    "seconds": ("s", "sec", "secs"),
    "minutes": ("m", "min", "mins"),
    "hours": ("h", "hr", "hrs"),
    "days": ("d",),
    "weeks": ("w",),
}


def _several(names: Any) -> Any:
    return (names,) if isinstance(names, str) else names


def _known_zone(name: str) -> str:
    try:
        zoneinfo.ZoneInfo(name)
    except zoneinfo.ZoneInfoNotFoundError, OSError, ValueError:
        raise ValueError("this is not a zone's name, such as 'UTC' or 'Europe/Berlin'") from None
    return name


def _window(given: Any) -> dt.timedelta | Decimal:
    if isinstance(given, dt.timedelta) and given >= dt.timedelta(0):
        return given
    amount = re.fullmatch(r"(\d+(?:\.\d+)?) *([a-z]*)", str(given).strip().lower())
    if amount and not amount[2]:
        return Decimal(amount[1])
    for unit, spellings in _TIME_UNITS.items():
        if amount and amount[2] in (unit, unit[:-1], *spellings):
            return dt.timedelta(**{unit: float(amount[1])})
    if str(given).startswith("P"):
        return TypeAdapter(dt.timedelta).validate_python(given)
    raise ValueError("give a length of time, such as '2 days' or '90 minutes', or a number")


Names = Annotated[tuple[str, ...], BeforeValidator(_several)]
Lookback = Annotated[dt.timedelta | Decimal, BeforeValidator(_window)]


class ReadSettings(Options):
    table: str | None = None
    """The table, view, sheet, collection or stream."""
    select: Names | None = None
    """Patterns for tables and columns, such as `orders`, `users.*` and `!users.ssn`."""
    sql: str | Template | None = None
    """A query with `:name` parameters, or a t-string."""
    params: SkipValidation[Mapping[str, Any] | None] = None
    """The values of a query's parameters. On HTTP, the query string."""
    columns: Names | None = None
    """The columns to keep, in this order."""
    filters: SkipValidation[list[Any] | None] = None
    """A list of `(column, operator, value)`, all of which must hold."""
    limit: NonNegativeInt | None = None
    """The most rows to read."""
    types: dict[str, Any] | Literal["text"] | None = None
    """A type for each named column, or `"text"` for all. A value that would change is an error."""
    decimals: Literal["auto", "exact", "float"] = "auto"
    """Decimals in a frame: floats where no digit is lost, always decimals, or always floats."""
    state: str | None = None
    """The name of a bookmark to resume from. `commit()` moves it."""
    cursor: str | None = None
    """A column that rises as rows are added or changed. With `state`, only new rows are read."""
    lookback: Lookback | None = None
    """How far before the bookmark to look for late rows: `"2 days"`, or a number."""


class WriteSettings(Options):
    table: str | None = None
    """The table, sheet, collection or stream."""
    if_exists: Literal["append", "replace", "upsert", "fail"] | None = None
    """What to do with rows that are already there."""
    key: Names = ()
    """The columns that identify a row."""
    types: dict[str, Any] | None = None
    """A type for each named column. A value that would change is an error."""
    schema_changes: Literal["forbid", "add", "text"] | None = None
    """Whether columns may be added and widened (`add`), and also become text (`text`)."""
    round: bool = False
    """Permit rounding a value to the stored precision."""
    timezone: Annotated[str, AfterValidator(_known_zone)] | None = None
    """The zone of zoneless times, when they meet a zoned column or the reverse."""
