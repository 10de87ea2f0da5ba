"""Types the rows of many small files together, since each piece has a cost for each column."""

import bisect
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import pyarrow as pa

from transport.formats.inference import Piece

type Tasks = Sequence[Callable[[], Piece]]


class Gathering:
    """Files with the same columns, as one piece that has the same rows on every pass."""

    def __init__(self, positions: Sequence[int]) -> None:
        self._positions = positions
        self._rows: list[int] | None = None

    def piece(self, files: Sequence[Tasks]) -> Piece:
        found = [_joined([task() for task in tasks]) for tasks in files]
        self._rows = self._rows or [len(piece.table) for piece in found]
        # Rows added to a file since the first pass would push out those of the last file.
        pairs = zip(found, self._rows, strict=True)
        return _joined([replace(piece, table=piece.table.slice(0, rows)) for piece, rows in pairs])

    def parted(self, table: pa.Table) -> Iterator[tuple[int, pa.Table]]:
        """Each file's position and rows."""
        assert self._rows is not None
        starts = itertools.accumulate(self._rows, initial=0)
        for position, rows, start in zip(self._positions, self._rows, starts, strict=False):
            yield position, table.slice(start, rows)


def _joined(pieces: Sequence[Piece]) -> Piece:
    if len(pieces) == 1:
        return pieces[0]
    starts = list(itertools.accumulate((len(piece.table) for piece in pieces), initial=0))
    places = [piece.place for piece in pieces]

    def place(row: int) -> str:
        index = bisect.bisect_right(starts, row) - 1
        within = places[index]
        assert within is not None
        return within(row - starts[index])

    table = pa.concat_tables(piece.table for piece in pieces)
    skipped = tuple(line for piece in pieces for line in piece.skipped)
    return replace(pieces[0], table=table, place=place, skipped=skipped)
