"""A catalog entry for an Arrow schema."""

from collections.abc import Sequence

import pyarrow as pa

from transport.catalog import Column, Stream
from transport.values.kinds import MOMENTS, kind, type_name

_CHANGE_WORDS = ("updated", "modified", "changed")


def stream_of(
    name: str, schema: pa.Schema, key: Sequence[str] = (), rows: int | None = None
) -> Stream:
    """Likely cursors are times, those named for a change first, and then a lone integer key."""
    times = [column.name for column in schema if kind(column.type) in MOMENTS]
    times.sort(key=lambda time: not any(word in time.lower() for word in _CHANGE_WORDS))
    counters = [c.name for c in schema if [c.name] == list(key) and kind(c.type) == "integer"]
    columns = tuple(Column(column.name, type_name(column.type)) for column in schema)
    return Stream(name, columns, tuple(key), (*times, *counters), rows)
