"""Tells whether a table that a job has no bookmark for already holds the rows that it brings."""

from collections.abc import Collection

import pyarrow as pa
import pyarrow.compute as pc

from transport.engine.cursor_rows import digests
from transport.values.casting import try_cast
from transport.values.kinds import kind, plain
from transport.values.text import to_text

SAMPLE_ROWS = 10_000


def overlaps(table: pa.Table, stored: pa.Table, ignored: Collection[str]) -> bool:
    """Whether a row is in both, by the columns that both have and that can be compared."""
    names = {name.casefold(): name for name in stored.column_names}
    ours, theirs = {}, {}
    for name in table.column_names:
        if name in ignored or name.casefold() not in names:
            continue
        column = plain(table[name])
        held = try_cast(stored[names[name.casefold()]], column.type)
        if held is not None and kind(column.type) not in ("null", "json"):
            ours[name], theirs[name] = column, held
    if not ours:
        return False
    alike = pa.table(ours)
    for name, held in theirs.items():
        known = to_text(held).cast(pa.large_string()).combine_chunks()
        alike = alike.filter(pc.is_in(to_text(alike[name]).cast(pa.large_string()), known))
    return bool(len(alike)) and not set(digests(alike)).isdisjoint(digests(pa.table(theirs)))
