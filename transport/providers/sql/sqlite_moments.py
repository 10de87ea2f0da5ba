"""SQLite keeps times as text. New values follow the spelling of those that a column holds.

Otherwise an upsert would take one instant, spelled in two ways, for two keys.
"""

import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from transport.providers.sql.encoding import sql_text
from transport.providers.sql.relations import fact, native_type, stored_field
from transport.values.kinds import Column

_MOMENT = re.compile(r"\d{4}-\d\d-\d\d([ T])\d\d:\d\d:\d\d(\.\d+)?(Z|[-+]\d\d:\d\d)?")
_DIGITS = {"s": 0, "ms": 3, "us": 6, "ns": 9}
_WHOLE_SECONDS = len("2024-01-01 00:00:00")


def as_spelled(column: pa.Field, stored: Sequence[object]) -> pa.Field:
    """The field, with what some of its stored values show."""
    found = [m for value in stored if isinstance(value, str) and (m := _MOMENT.fullmatch(value))]
    if not found:
        return column
    separator, _, zone = found[0].groups()
    fractions = {match[2] or "" for match in found}
    # SQLAlchemy, which declares DATETIME, always writes six digits.
    padded = ".000000" in fractions or (
        native_type(column).upper() == "DATETIME" and {len(f) for f in fractions} == {7}
    )
    return stored_field(
        column.name,
        pa.timestamp(column.type.unit, "UTC" if zone else column.type.tz),
        native_type(column),
        separator=separator,
        padded=padded or None,
        zone="Z" if zone == "Z" else None,
    )


def spelled(values: Column, stored: pa.Field) -> Column:
    """By default as `datetime.isoformat(" ")` writes them, which is what pandas stores."""
    text = sql_text(values)
    if not fact(stored, "padded"):
        whole = pc.ends_with(text, "." + "0" * _DIGITS[values.type.unit])
        if pc.any(whole).as_py():
            seconds = pc.binary_slice(text.cast(pa.binary()), 0, _WHOLE_SECONDS)
            text = pc.if_else(whole, seconds.cast(pa.string()), text)
    if fact(stored, "separator") == "T":
        text = pc.replace_substring(text, " ", "T")
    zone = fact(stored, "zone") or "+00:00"
    return pc.binary_join_element_wise(text, zone, "") if values.type.tz else text
