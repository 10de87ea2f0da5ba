"""An upsert into rows that are being written anew. Only the keys are all in memory at once."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from transport.formats.base import FormatOptions
from transport.formats.inference import typed_table
from transport.formats.quiet_notes import QuietNotes
from transport.providers.files.backlog import Backlog
from transport.values.kinds import Column, kind, plain
from transport.values.text import to_text
from transport.values.unify import unify_columns

type Numbers = np.ndarray[Any, Any]


def upserted(
    stored: Iterable[pa.Table], new: Backlog, key: Sequence[str], options: FormatOptions
) -> Iterator[pa.Table]:
    """The stored rows whose keys are not among the new ones, then the last new row of each key.

    As in a database, a column that the new row lacks keeps the value that it had.
    """
    with closing(Backlog()) as old:
        for table in stored:
            old.add(table)
        ids = _key_ids(old, new, key, options)
        positions = np.arange(len(ids))
        winners = np.full(len(ids), -1)
        np.maximum.at(winners, ids[old.rows :], positions[old.rows :])
        kept = (winners[ids] < 0) | (winners[ids] == positions)
        in_every_new = set.intersection(*(set(table.column_names) for table in new))
        earlier: dict[str, list[tuple[Numbers, Column]]] = {}
        start = 0
        for rows in (old, new):
            for table in rows:
                span = slice(start, start := start + len(table))
                keep = kept[span]
                if keep.all() and not earlier:
                    yield table
                    continue
                for name in set(table.column_names) - in_every_new:
                    earlier.setdefault(name, []).append(
                        (ids[span][~keep], table[name].filter(~keep))
                    )
                table = table.filter(keep)
                for name in earlier.keys() - set(table.column_names) if rows is new else ():
                    table = table.append_column(name, _latest(earlier[name], ids[span][keep]))
                yield table


def _latest(history: list[tuple[Numbers, Column]], wanted: Numbers) -> Column:
    ids = np.concatenate([ids for ids, _ in history])
    values = unify_columns([column for _, column in history])
    from_the_end = pc.index_in(pa.array(wanted), pa.array(ids[::-1]))
    return values.take(pc.subtract(len(ids) - 1, from_the_end))


def _key_ids(old: Backlog, new: Backlog, key: Sequence[str], options: FormatOptions) -> Numbers:
    """A number for each row, which rows with equal keys share. Each is below the count of rows."""
    ids = np.zeros(old.rows + new.rows, np.int64)
    for position, name in enumerate(key):
        values = _comparable(_gathered(old, name), _gathered(new, name), options)
        codes = pc.index_in(values, pc.unique(values)).to_numpy()
        ids = ids * len(ids) + codes
        if position:
            ids = np.unique(ids, return_inverse=True)[1]
    return ids


def _gathered(tables: Backlog, name: str) -> Column:
    # `take` copies, so that the rest of a spooled table can be freed.
    pieces = [
        plain(t[name]).take(np.arange(len(t))) if name in t.column_names else _nulls(len(t))
        for t in tables
    ]
    return unify_columns(pieces or [_nulls(0)])


def _nulls(count: int) -> Column:
    return pa.chunked_array([pa.nulls(count)])


def _comparable(old: Column, new: Column, options: FormatOptions) -> Column:
    """Both in one column. A CSV file's keys arrive as it spells them, such as `31.01.2024`."""
    typed = old
    if kind(old.type) == "text" != kind(new.type):
        marks = options.model_copy(update={"types": None, "date_format": None})
        typed = typed_table(pa.table({"key": old}), marks, QuietNotes())["key"]
    both = unify_columns([typed, new])
    if kind(both.type) not in {"json", "nested", "text"}:
        return both
    return unify_columns([to_text(old), to_text(new)])
