"""Recognises rows that an inclusive cursor reads a second time."""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from transport.engine.cursor_values import NOTHING, alike, not_before
from transport.values.kinds import Column, kind, type_name
from transport.values.text import to_text
from transport.values.unify import unify_columns

DIGEST_BYTES = 12

_DIGEST = pa.binary(DIGEST_BYTES)
_UNDIGESTED_BYTES = 32 * 2**20
# Singer taps stamp these anew each time that they send a row.
_STAMPS = frozenset({"_sdc_extracted_at", "_sdc_received_at", "_sdc_batched_at", "_sdc_sequence"})


def digests(table: pa.Table, names: Collection[str] | None = None) -> list[bytes]:
    """A digest of each row. Column order, absent nulls and a number's width do not change it."""
    nothing = pa.scalar("", pa.large_string())
    cells = [pa.repeat(nothing, len(table))]
    for name in sorted(set(table.column_names) - _STAMPS):
        if names is not None and name not in names:
            continue
        text = to_text(table[name]).cast(pa.large_string())
        if kind(table[name].type) == "decimal":
            text = pc.replace_substring_regex(text, r"\.0*$|(\.\d*[1-9])0+$", r"\1")
        label = pa.scalar(f"{name!r}", pa.large_string())
        length = pc.binary_length(text).cast(pa.large_string())
        cell = pc.binary_join_element_wise(label, length, text, pa.scalar(":", pa.large_string()))
        cells.append(cell.fill_null(nothing))
    rows = pc.binary_join_element_wise(*cells, nothing).cast(pa.large_binary())
    return [hashlib.blake2b(row, digest_size=DIGEST_BYTES).digest() for row in rows.to_pylist()]


@dataclass(frozen=True)
class _Part:
    cursors: Column
    rows: pa.Table | None
    digests: Column | None = None


class Window:
    """The rows that the next read will meet again.

    Most leave the window as the cursor rises, so they are digested as late as memory allows.
    """

    def __init__(self, name: str) -> None:
        self._name = name
        self._parts: list[_Part] = []
        self.columns: dict[str, str] = {}
        """The type of each column that the rows have."""

    def __len__(self) -> int:
        return sum(len(part.cursors) for part in self._parts)

    def add(self, cursors: Column, rows: pa.Table, floor: Column) -> None:
        for column in rows.schema:
            if kind(column.type) != "null" or column.name not in self.columns:
                self.columns[column.name] = type_name(column.type)
        self._parts.append(_Part(cursors, rows))
        self.drop_before(floor)
        if sum(p.rows.nbytes for p in self._parts if p.rows is not None) > _UNDIGESTED_BYTES:
            self._digest()

    def drop_before(self, floor: Column) -> None:
        parts, self._parts = self._parts, []
        for part in parts:
            keep = not_before(self._name, part.cursors, floor)
            if not pc.any(keep).as_py():
                continue
            if not pc.all(keep).as_py():
                rows, found = (x and x.filter(keep) for x in (part.rows, part.digests))
                part = _Part(part.cursors.filter(keep), rows, found)
            self._parts.append(part)

    def contents(self) -> tuple[Column, list[bytes]]:
        """Each row's cursor, and its digest."""
        self._digest()
        cursors = alike(self._name, NOTHING, *(part.cursors for part in self._parts))
        found = [d for part in self._parts if part.digests for d in part.digests.to_pylist()]
        return unify_columns(cursors), found

    def _digest(self) -> None:
        self._parts = [
            part
            if part.rows is None
            else _Part(part.cursors, None, pa.chunked_array([digests(part.rows)], _DIGEST))
            for part in self._parts
        ]
