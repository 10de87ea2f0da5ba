"""Follows a cursor: lets through the rows that are new since a bookmark, and moves it."""

import base64
from collections import Counter
from collections.abc import Callable, Collection, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from transport.contract import Batch, Event, Notes, Scan
from transport.engine.cursor_rows import DIGEST_BYTES, Window, digests
from transport.engine.cursor_values import (
    NOTHING,
    Lookback,
    alike,
    as_hint,
    earlier,
    greatest,
    not_before,
    ordered,
    restored,
)
from transport.engine.scan import require_columns
from transport.errors import DataError
from transport.values.kinds import Column, kind, plain
from transport.values.text import to_text
from transport.values.unify import unify_columns

MOST_REMEMBERED_ROWS = 2_000_000
_MOST_WORTH_REMEMBERING = 20_000


@dataclass(frozen=True)
class Bookmark:
    """How far a stream has been delivered. Its fields are JSON values."""

    column: str
    kind: str = "null"
    value: str | None = None
    """The greatest cursor of a complete read."""
    spelling: str | None = None
    """The value as the source spelled it, if the column is text."""
    floor: str | None = None
    """Delivered rows are remembered from this cursor on, as are those with a null cursor."""
    cursors: list[str | None] = field(default_factory=list, repr=False)
    digests: str | None = field(default="", repr=False)
    """One for each of `cursors`, in base64. None if the rows were not remembered."""
    columns: dict[str, str] = field(default_factory=dict, repr=False)
    """Every column met so far. The types are those of the remembered rows."""

    def since(self, lookback: Lookback | None) -> Any:
        floor = earlier(self.column, self.single(self.value), lookback)
        return as_hint(floor, self.spelling)

    def single(self, text: str | None) -> Column:
        return NOTHING if text is None else restored([text], self.kind)


@dataclass(frozen=True)
class Delivery:
    """What becomes of the rows that pass."""

    appends: bool = True
    """A row that passed twice would be doubled."""
    upserts: bool = False
    """A row may be overwritten, so one that comes back after an absence must pass again."""


def hinted(
    scan: Scan, column: str, bookmarks: Sequence[Bookmark | None], lookback: Lookback | None
) -> Scan:
    """The scan that gives every row which any of these bookmarks lacks, with its cursor."""
    starts = [bookmark and bookmark.since(lookback) for bookmark in bookmarks]
    comparable = len({(type(s), getattr(s, "tzinfo", None) is None) for s in starts}) == 1
    return replace(
        scan,
        columns=scan.columns and tuple(dict.fromkeys([*scan.columns, column])),
        exclude=tuple(name for name in scan.exclude if name != column),
        limit=None if any(bookmarks) else scan.limit,
        cursor=column,
        since=min(starts) if comparable and starts[0] is not None else None,  # type: ignore[type-var]
    )


class Tracker:
    """One stream's cursor, for one read.

    The cursor is inclusive, so rows at the bookmark, in the lookback or with a null cursor come
    again. They are counted off against the digests of those delivered, which keeps identical rows
    apart. A `passive` tracker does only that, for a source that keeps its own place. `ignored`
    columns are left out of the digests.
    """

    def __init__(
        self,
        scan: Scan,
        bookmark: Bookmark,
        delivery: Delivery,
        lookback: Lookback | None = None,
        *,
        passive: bool = False,
        ignored: Collection[str] = (),
    ) -> None:
        self._ignored = ignored
        self._scan, self._old, self._delivery, self._lookback = scan, bookmark, delivery, lookback
        self._name = name = bookmark.column
        self._high, self._spelling = bookmark.single(bookmark.value), bookmark.spelling
        self._start = NOTHING if passive else earlier(name, self._high, lookback)
        if delivery.appends and not passive:
            self._start = greatest(name, self._start, bookmark.single(bookmark.floor))
        if delivery.appends and bookmark.digests is None:
            raise DataError(
                f"The rows of {scan.stream!r} that tie with the bookmark are not known here, so an "
                "append would double them. Give key=, or empty the target to load it again."
            )
        self._old_cursors = restored(bookmark.cursors, bookmark.kind)
        packed = base64.b64decode(bookmark.digests or "")
        self._old_digests = [
            packed[at : at + DIGEST_BYTES] for at in range(0, len(packed), DIGEST_BYTES)
        ]
        self._unmet = Counter(self._old_digests)
        self._window: Window | None = Window(name)
        self._names: dict[str, None] = {}
        self._passed = self._nulls = self._new_ties = 0

    @property
    def full(self) -> bool:
        """The limit is reached, so rows may remain that are older than those delivered."""
        return self._scan.limit is not None and self._passed >= self._scan.limit

    @property
    def doubtful(self) -> bool:
        """Some rows at the bookmark look new and others have gone, so they may be the same."""
        return bool(self._new_ties and self._absent(self._start)[1])

    def remember(self, table: pa.Table) -> None:
        """Take in rows that are known to be new."""
        if len(table):
            self._advance(table, *self._cursors(table))

    def new_rows(self, table: pa.Table) -> pa.Table:
        name, scan = self._name, self._scan
        raw, cursors = self._cursors(table)
        if len(self._start) and not pc.all(keep := not_before(name, cursors, self._start)).as_py():
            table, raw, cursors = table.filter(keep), raw.filter(keep), cursors.filter(keep)
        if len(table):
            new = self._unseen(table, cursors)
            if end := len(new):
                self._advance(table[:end], raw[:end], cursors[:end])
            table = table[:end] if new.all() else table[:end].filter(new)
            self._passed += len(table)
            self._nulls += cursors[:end].filter(new).null_count if cursors.null_count else 0
        unwanted = name in scan.exclude or (scan.columns is not None and name not in scan.columns)
        return table.drop_columns(name) if unwanted and name in table.column_names else table

    def finish(self, notes: Notes) -> None:
        """Check the read as a whole. Call it before the rows are committed."""
        stream = self._scan.stream
        if self._names and (self._passed or not self._old.columns):
            require_columns([self._name], self._names, stream)
        if self._nulls:
            notes.add(
                f"{self._nulls:,} of the new rows of {stream!r} have no {self._name!r}. "
                "They were included, and such rows are read on every run."
            )
        if self.full:
            notes.add(f"The limit was reached, so the bookmark of {stream!r} did not move.")
        now = self._window.columns if self._window is not None else {}
        changed = [n for n, was in self._old.columns.items() if was not in ("null", now.get(n))]
        if changed and self._delivery.appends and not self.full and self.doubtful:
            raise DataError(
                f"Column {changed[0]!r} of {stream!r} has gone or changed type, so rows that were "
                "already loaded cannot be told from new ones. Restore it (types=), or give key=."
            )

    def bookmark(self) -> Bookmark:
        """The bookmark to save with the rows that have passed."""
        name, old = self._name, self._old
        high, spelling, floor = self._high, self._spelling, self._floor()
        if self.full:
            high, spelling, floor = old.single(old.value), old.spelling, self._start
        cursors, found, columns = NOTHING, None, {}
        if self._window is not None:
            self._window.drop_before(floor)
            (cursors, found), columns = self._window.contents(), self._window.columns
            if self.full or not (self._delivery.upserts and self._passed):
                absent, their_digests = self._absent(floor)
                cursors = unify_columns(alike(name, cursors, absent))
                found += their_digests
                columns = old.columns | columns if their_digests else columns
        high, floor, cursors = alike(name, high, floor, cursors)
        return Bookmark(
            name,
            kind(high.type),
            _text(high),
            spelling,
            _text(floor),
            to_text(cursors).to_pylist(),
            None if found is None else base64.b64encode(b"".join(found)).decode(),
            dict.fromkeys([*old.columns, *self._names], "null") | columns,
        )

    def _cursors(self, table: pa.Table) -> tuple[Column, Column]:
        """The cursor as it is, and in its order."""
        name = self._name
        self._names |= dict.fromkeys(table.column_names)
        present = name in table.column_names
        raw = table[name] if present else pa.chunked_array([pa.nulls(len(table))])
        return raw, ordered(raw, name, as_text=kind(self._high.type) == "text")

    def _compared(self, table: pa.Table) -> pa.Table:
        return table.drop_columns([n for n in self._ignored if n in table.column_names])

    def _floor(self) -> Column:
        return greatest(self._name, self._start, earlier(self._name, self._high, self._lookback))

    def _unseen(self, table: pa.Table, cursors: Column) -> np.ndarray[Any, np.dtype[np.bool_]]:
        """Which rows are new, up to the one that reaches the limit."""
        new = np.ones(len(table), bool)
        limit = self._scan.limit
        room = len(table) if limit is None else limit - self._passed
        if self._old_digests:
            cursors, known = alike(self._name, cursors, self._old_cursors)
            tied = np.flatnonzero(pc.is_in(cursors, known.combine_chunks()).to_numpy())
            # A column that is new upstream must not make appended rows look new.
            names = self._old.columns if self._delivery.appends else None
            met = 0
            found = digests(self._compared(table).take(tied), names)
            for row, digest in zip(tied.tolist(), found, strict=True):
                if row - met >= room:
                    break
                if self._unmet.get(digest):
                    self._unmet[digest] -= 1
                    new[row], met = False, met + 1
                else:
                    self._new_ties += 1
            room += met
        return new[:room]

    def _advance(self, table: pa.Table, raw: Column, cursors: Column) -> None:
        name = self._name
        if len(top := greatest(name, cursors)) and not_before(name, top, self._high)[0].as_py():
            self._high, self._spelling = top, None
            if kind(raw.type) == "text":
                self._spelling = plain(raw)[pc.index(cursors, top[0]).as_py()].as_py()
        if self._window is None:
            return
        limited = self._scan.limit is not None
        self._window.add(cursors, self._compared(table), self._start if limited else self._floor())
        needed = self._delivery.appends or limited
        if not needed and len(self._window) > _MOST_WORTH_REMEMBERING:
            self._window = None
        elif len(self._window) > MOST_REMEMBERED_ROWS:
            raise DataError(
                f"More than {MOST_REMEMBERED_ROWS:,} rows of {self._scan.stream!r} share the last "
                f"{name!r}, lack one, or lie within the lookback or limit. That is too many to "
                "remember. Give key= and no limit, or choose a finer cursor or shorter lookback."
            )

    def _absent(self, floor: Column) -> tuple[Column, list[bytes]]:
        """The remembered rows, from the floor on, that this read has not met."""
        unmet, rows = +self._unmet, []
        wanted = not_before(self._name, self._old_cursors, floor).to_pylist() if unmet else []
        for row, (digest, is_wanted) in enumerate(zip(self._old_digests, wanted, strict=False)):
            if is_wanted and unmet.get(digest):
                unmet[digest] -= 1
                rows.append(row)
        cursors = self._old_cursors.take(pa.array(rows, pa.int64()))
        return cursors, [self._old_digests[row] for row in rows]


class Trackers:
    """The trackers of one read. `make` is given each stream's first batch, and may decline."""

    def __init__(
        self, scans: Iterable[Scan], make: Callable[[Scan, Batch], Tracker | None], notes: Notes
    ) -> None:
        self._scans, self._make, self._notes = {scan.stream: scan for scan in scans}, make, notes
        self._trackers: dict[str, Tracker | None] = {}

    def new_events(self, events: Iterable[Event]) -> Generator[Event]:
        trackers = self._trackers
        for event in events:
            if not isinstance(event, Batch):
                yield event
                continue
            if event.stream not in trackers:
                trackers[event.stream] = self._make(self._scans[event.stream], event)
            tracker = trackers[event.stream]
            yield replace(event, data=tracker.new_rows(event.data)) if tracker else event
            if all((other := trackers.get(stream)) and other.full for stream in self._scans):
                break
        for tracker in filter(None, trackers.values()):
            tracker.finish(self._notes)

    def bookmarks(self) -> Mapping[str, Bookmark]:
        return {name: tracker.bookmark() for name, tracker in self._trackers.items() if tracker}


def _text(single: Column) -> str | None:
    return str(to_text(single)[0].as_py()) if len(single) else None
