"""Sends a reader's streams as Singer messages."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from typing import BinaryIO

import pyarrow as pa

from transport.contract import Activation, Batch, Checkpoint, Event, Scan, Source, StateDocument
from transport.engine.cursor import Delivery, Tracker, Trackers, hinted
from transport.engine.scan import require_columns
from transport.errors import NotFoundError, SettingsError, suggestion
from transport.formats.flattening import SEPARATOR, flatten
from transport.formats.singer.catalog import Document, Entry, entries_of
from transport.formats.singer.encoder import Encoder
from transport.formats.singer.shaping import FieldPath, pruned
from transport.prefetch import prefetched
from transport.reader import Reader
from transport.singer_programs.bookmarks import as_state, bookmark_from
from transport.singer_programs.catalogs import described, outline, replication_key
from transport.singer_programs.keys import require_no_new_repeats
from transport.singer_programs.settings import TapSettings


@dataclass(frozen=True)
class _Chosen:
    """A stream to send."""

    scan: Scan
    name: str
    """Its name in messages."""
    key: tuple[str, ...]
    cursor: str | None
    dropped: frozenset[FieldPath]


class Sync:
    def __init__(
        self, reader: Reader, settings: TapSettings, catalog: Document | None, output: BinaryIO
    ) -> None:
        self._reading, self._settings, self._output = reader.start(), settings, output
        self._encoder = Encoder()
        scans = {scan.stream: scan for scan in self._reading.scans(several=True)}
        entries: dict[str, Entry | None] = dict.fromkeys(scans)
        if catalog is not None:
            listed = entries_of(catalog, "--catalog").values()
            # As in the SDK, to list a stream with no metadata at all is to select it.
            entries = {e.id: e for e in listed if e.selected or not e.about()}
        for name in {*entries, *(settings.replication or ())} - scans.keys():
            raise NotFoundError(f"The source has no stream {name!r}. {suggestion(name, scans)}")
        if not entries:
            self._reading.notes.warn("No stream is selected, so nothing is sent.")
        self._keys: dict[str, tuple[str, ...]] = {}
        if catalog is None and self._reading.endpoint.provider.runs_sql:
            found = described(self._reading, list(scans.values()))
            self._keys = {scan.stream: stream.key for scan, stream in found}
        self._chosen = {name: self._choose(scans[name], entry) for name, entry in entries.items()}

    def _choose(self, scan: Scan, entry: Entry | None) -> _Chosen:
        reading, key = self._reading, self._settings.key
        cursor = replication_key(reading, scan.stream, self._settings)
        if entry is None:
            key = self._keys.get(scan.stream, ()) if key is None else key
            return _Chosen(scan, scan.stream, key, cursor, frozenset())
        method = str(entry.setting("replication-method")).upper()
        cursor = None if method == "FULL_TABLE" else entry.setting("replication-key") or cursor
        if method == "LOG_BASED" or (method == "INCREMENTAL" and not cursor):
            raise SettingsError(
                f"{entry.name!r} cannot be replicated by {method} as it stands. "
                "Use FULL_TABLE, or INCREMENTAL with a replication-key."
            )
        dropped = frozenset(entry.deselected())
        # A plugin may need a column that is not to be sent.
        if not reading.pipeline:
            scan = replace(scan, exclude=(*scan.exclude, *(p[0] for p in dropped if not p[1:])))
        return _Chosen(scan, entry.stream, entry.key if key is None else key, cursor, dropped)

    def schemas(self) -> None:
        for scan, found in described(self._reading, [c.scan for c in self._chosen.values()]):
            chosen = self._chosen[scan.stream]
            schema, stream = outline(self._reading, scan, found, self._settings)
            table = _without(schema.empty_table(), chosen.dropped)
            key = _whole_key(chosen.key or stream.key, table)
            self._output.write(self._encoder.schema(chosen.name, table, key, chosen.cursor))

    def rows(self, state: StateDocument | None, *, sample: bool) -> list[str]:
        """Send the rows and then the state, or only a first row of each stream. Gives the notes."""
        reading, state = self._reading, state or {}
        if not self._chosen:
            return []
        if type(reading.source).acknowledge is not Source.acknowledge and not sample:
            reading.notes.warn(
                "A tap cannot know that its rows were stored, so the messages stay in the queue "
                "and the next run sends them again. To drain a queue, use a job."
            )
        # A tap or a queue keeps its own place, and its state passes through as it is.
        resumes = reading.endpoint.provider.resumes
        saved = state.get("bookmarks") or {}
        if not (resumes or isinstance(saved, dict)):
            raise SettingsError('In --state, "bookmarks" is an object with a key for each stream.')
        scans, trackers = [], {}
        for name, chosen in self._chosen.items():
            scan = replace(chosen.scan, limit=1) if sample else chosen.scan
            if chosen.cursor and resumes:
                scan = replace(scan, cursor=chosen.cursor)
            elif chosen.cursor and not sample:
                scan, trackers[name] = self._followed(chosen, chosen.cursor, saved.get(name))
            scans.append(scan)
        following = Trackers(scans, lambda scan, _: trackers.get(scan.stream), reading.notes)
        read = following.new_events(reading.events(scans, (state or None) if resumes else None))
        with closing(prefetched(read, reading.source.cancel)) as events:
            for piece in self._messages(reading.pipeline.on_events(events), sample=sample):
                self._output.write(piece)
                self._output.flush()
        if not (sample or resumes):
            moved = {
                name: as_state(bookmark, with_rows=not self._chosen[name].key)
                for name, bookmark in following.bookmarks().items()
            }
            self._output.write(self._encoder.state(state | {"bookmarks": saved | moved}))
        return list(reading.notes)

    def _followed(self, chosen: _Chosen, cursor: str, saved: object) -> tuple[Scan, Tracker]:
        scan, reading = chosen.scan, self._reading
        types = {}
        if saved and not scan.query and reading.endpoint.provider.runs_sql:
            types = {c.name: c.type for c in reading.source.describe(scan.stream).columns}
        bookmark = bookmark_from(saved, cursor, types.get(cursor))
        lookback = reading.endpoint.call.lookback
        wanted = hinted(scan, cursor, [bookmark], lookback)
        # Whether a query's cursor is text is not known, and text would be compared wrongly.
        if scan.query and bookmark.kind not in {"integer", "float"}:
            wanted = replace(wanted, since=None)
        delivery = Delivery(appends=not chosen.key, upserts=bool(chosen.key))
        return wanted, Tracker(scan, bookmark, delivery, lookback)

    def _messages(self, events: Iterable[Event], *, sample: bool) -> Iterator[bytes | memoryview]:
        encoder, sampled = self._encoder, set()
        for event in events:
            match event:
                case Checkpoint():
                    yield encoder.state(event.state)
                case Activation() if not sample:
                    yield encoder.activation(self._chosen[event.stream].name, event.version)
                case Batch() if event.stream not in sampled:
                    chosen = self._chosen[event.stream]
                    table = self._shaped(event.data[:1] if sample else event.data, chosen)
                    key = self._key(event, chosen, table)
                    yield encoder.schema(chosen.name, table, key, chosen.cursor)
                    yield from encoder.records(chosen.name, table, event.version)
                    if sample and len(table):
                        sampled.add(event.stream)

    def _shaped(self, table: pa.Table, chosen: _Chosen) -> pa.Table:
        table = pruned(table, chosen.dropped)
        levels = self._settings.levels
        return _without(flatten(table, levels), chosen.dropped) if levels else table

    def _key(self, batch: Batch, chosen: _Chosen, table: pa.Table) -> tuple[str, ...]:
        given = self._settings.key
        if given is not None:
            require_columns(given if table.num_columns else (), table.column_names, chosen.name)
            return given
        key, reading = _whole_key(chosen.key or batch.key, table), self._reading
        if reading.pipeline and not reading.endpoint.provider.resumes:
            require_no_new_repeats(table, key, chosen.name, before=0)
        return key


def _without(table: pa.Table, dropped: frozenset[FieldPath]) -> pa.Table:
    return pruned(table, [(SEPARATOR.join(path),) for path in dropped])


def _whole_key(key: tuple[str, ...], table: pa.Table) -> tuple[str, ...]:
    """A part of a key identifies nothing."""
    return key if set(key) <= set(table.column_names) else ()
