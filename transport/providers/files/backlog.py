"""Rows that wait for a second pass."""

from collections.abc import Iterator

import pyarrow as pa

from transport.values.spool import Spool

_BYTES_IN_MEMORY = 32 << 20


class Backlog:
    """Tables in their order. The latest stay in memory, so one frame never goes to disk."""

    def __init__(self, *, bounded: bool = True) -> None:
        self._bounded = bounded
        self._spool: Spool | None = None
        self._held: list[pa.Table] = []
        self._held_bytes = 0
        self.rows = 0

    def add(self, table: pa.Table) -> None:
        if self._bounded and self._held_bytes > _BYTES_IN_MEMORY:
            self.spill()
        self._held.append(table)
        self._held_bytes += table.nbytes
        self.rows += len(table)

    def spill(self) -> None:
        for table in self._held:
            self._spool = self._spool or Spool()
            self._spool.add(table)
        self._held, self._held_bytes = [], 0

    def __iter__(self) -> Iterator[pa.Table]:
        yield from self._spool or ()
        yield from self._held

    def close(self) -> None:
        if self._spool:
            self._spool.close()
        self._spool, self._held, self._held_bytes, self.rows = None, [], 0, 0
