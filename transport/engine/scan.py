"""Reads a source, and applies whatever it did not push down."""

from collections.abc import Collection, Generator, Sequence
from contextlib import closing
from dataclasses import replace

import pyarrow as pa

from transport.contract import Batch, Checkpoint, Event, Notes, Scan, Source, StateDocument
from transport.errors import NotFoundError, suggestion
from transport.values.filters import matching

_UNNAMED = "The data"


def scanned(
    source: Source, scans: Sequence[Scan], state: StateDocument | None, notes: Notes
) -> Generator[Event]:
    """Exactly the rows and columns asked for. A limited read has no checkpoints."""
    residues = {scan.stream: _Residue(scan, drifts=source.drifts) for scan in scans}
    limited = any(scan.limit is not None for scan in scans)
    with closing(source.read([_with_filter_columns(s) for s in scans], state, notes)) as events:
        for event in events:
            if isinstance(event, Checkpoint):
                if not limited:
                    yield event
            elif (residue := residues.get(event.stream)) is None or residue.full:
                continue
            elif isinstance(event, Batch):
                yield replace(event, data=residue.apply(event.data, event.deleted))
                if residue.full and all(other.full for other in residues.values()):
                    break
            else:
                yield event
    for residue in residues.values():
        if residue.seen:
            require_columns(residue.needed, residue.seen, residue.scan.stream)


def require_columns(
    needed: Collection[str], present: Collection[str], stream: str = _UNNAMED
) -> None:
    for name in needed:
        if name not in present:
            owner = stream if stream == _UNNAMED else repr(stream)
            raise NotFoundError(f"{owner} has no column {name!r}. {suggestion(name, present)}")


def _with_filter_columns(scan: Scan) -> Scan:
    filtered = [name for name, _, _ in scan.filters]
    return replace(
        scan,
        columns=scan.columns and tuple(dict.fromkeys([*scan.columns, *filtered])),
        exclude=tuple(name for name in scan.exclude if name not in filtered),
    )


class _Residue:
    """The part of one scan that is applied to each of its batches."""

    def __init__(self, scan: Scan, *, drifts: bool) -> None:
        self.scan = scan
        self.needed = [*(scan.columns or ()), *(name for name, _, _ in scan.filters)]
        self.seen: dict[str, None] = {}
        self.full = False
        self._drifts = drifts
        self._rows = 0

    def apply(self, table: pa.Table, deleted: str | None) -> pa.Table:
        scan = self.scan
        if self.needed:
            present = dict.fromkeys(table.column_names)
            self.seen |= present
            if present and not self._drifts:
                require_columns(self.needed, present, scan.stream)
            for name in dict.fromkeys(self.needed).keys() - present:
                table = table.append_column(name, pa.nulls(len(table)))
            table = matching(table, scan.filters)
        if scan.columns is not None or scan.exclude:
            names = table.column_names if scan.columns is None else scan.columns
            kept = [name for name in names if name not in scan.exclude]
            # Without their mark, deleted rows would look live.
            if deleted in set(table.column_names) - set(kept) and table[deleted].null_count < len(
                table
            ):
                kept.append(deleted)
            table = table.select(kept)
        if scan.limit is not None:
            table = table.slice(0, scan.limit - self._rows)
            self._rows += len(table)
            self.full = self._rows >= scan.limit
        return table
