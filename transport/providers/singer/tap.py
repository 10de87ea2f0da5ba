"""A Singer tap as a source."""

import functools
import weakref
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing

from transport.catalog import Catalog, Stream
from transport.contract import Batch, Event, Notes, Scan, Source, StateDocument
from transport.errors import DataError, NotFoundError, suggestion
from transport.formats.singer.catalog import Document, Entry
from transport.formats.singer.columns import empty_table
from transport.formats.singer.decoder import Decoder, Decoding, Route
from transport.formats.singer.documents import document_from
from transport.formats.singer.shaping import flat_layout
from transport.providers.singer import SingerOptions
from transport.providers.singer.discovery import OBSERVED, discovered
from transport.providers.singer.program import Program
from transport.providers.singer.streams import Selection, Streams

# A little longer than `chunks()` waits to see how a stream's schema settles.
_REMIND_SECONDS = 5.5
_sources: weakref.WeakSet[TapSource] = weakref.WeakSet()


class TapSource(Source):
    drifts = True
    endless = True

    def __init__(self, options: SingerOptions) -> None:
        self._options = options
        self.program = Program(options, "tap")
        self._streams: Streams | None = None
        _sources.add(self)

    @property
    def streams(self) -> Streams:
        """The catalog, which is kept until `close` or a refresh."""
        if self._streams is None:
            catalog = document_from(self._options.catalog, "catalog=")
            catalog = self._discovered() if catalog is None else catalog
            self._streams = Streams(catalog, self._options, self.program)
        return self._streams

    def _discovered(self) -> Document:
        catalog = discovered(self.program)
        # A call with refresh=True has a source of its own, and is meant for its reader's.
        for source in list(_sources) if self._options.refresh else ():
            options = source._options
            same = (options.tap, options.config) == (self._options.tap, self._options.config)
            if same and options.catalog is None:
                source._streams = Streams(catalog, options, source.program)
        return catalog

    def names(self) -> list[str]:
        return list(self._options.tables) or self.streams.names()

    def canonical(self, stream: str) -> str:
        if not (tables := self._options.tables):
            return self.streams.find(stream).name
        if stream not in tables:
            raise NotFoundError(f"There is no table {stream!r}. {suggestion(stream, tables)}")
        return stream

    def describe(self, stream: str) -> Stream:
        return self.streams.describe(stream)

    def discover(self) -> Catalog:
        if self._options.refresh:
            self.close()
        return super().discover()

    def read(
        self, scans: Sequence[Scan], state: StateDocument | None, notes: Notes
    ) -> Generator[Event]:
        streams = self.streams
        if self._options.refresh:
            self.close()
        selection = streams.select(scans)
        silent = {route.name: route for route in selection.routes.values()}
        for entry, route in selection.routes.items():
            self._note_left_out(entry, notes, route)
        if any(scan.limit != 0 for scan in scans):
            is_limited = any(scan.limit is not None for scan in scans)
            decoder = Decoder(
                Decoding(
                    functools.cache(lambda name: streams.route(name, selection)),
                    streams.levels,
                    hold_seconds=0 if is_limited else Decoding.hold_seconds,
                    remind_seconds=None if scans[0].whole or scans[1:] else _REMIND_SECONDS,
                )
            )
            with closing(self._synced(decoder, streams, selection, state)) as events:
                for event in events:
                    if isinstance(event, Batch):
                        silent.pop(event.stream, None)
                    yield event
            self._account_for_strays(decoder, streams, list(silent), notes)
        yield from _announced(list(silent.values()), streams.levels)

    def _synced(
        self, decoder: Decoder, streams: Streams, selection: Selection, state: StateDocument | None
    ) -> Generator[Event]:
        state = state or document_from(self._options.initial_state, "initial_state=")
        catalog = None if OBSERVED in streams.catalog else selection.catalog
        with self.program.running(catalog=catalog, state=state) as run:
            yield from decoder.events(run.checked_blocks("while it was being read"))

    def _note_left_out(self, entry: Entry, notes: Notes, route: Route) -> None:
        left_out = [
            path[0] for path in entry.deselected() if path in route.dropped and not path[1:]
        ]
        if left_out and self._options.catalog is None:
            notes.add(
                f"The tap's catalog leaves out of {entry.name!r}: {', '.join(sorted(left_out))}."
            )

    def _account_for_strays(
        self, decoder: Decoder, streams: Streams, silent: list[str], notes: Notes
    ) -> None:
        if count := decoder.parser.stray_lines:
            notes.add(f"The tap printed {count:,} line(s) that are not messages. They were logged.")
        unknown = sorted(name for name in decoder.skipped if not streams.knows(name))
        if unknown and silent:
            raise DataError(
                f"{self.program.title} sent rows of {unknown[0]!r}, which its catalog lacks, and "
                f"nothing of {silent[0]!r}. If they are one, give tap_stream_name_pattern=."
            )
        if silent and not decoder.has_heard_of_a_stream:
            notes.warn(
                f"{self.program.title} sent no SCHEMA and no rows. If it has rows, it may have "
                "ignored its catalog: check tap_catalog_argument= and its config."
            )
        if unknown:
            notes.warn(
                f"The tap also sent {', '.join(unknown)}, which its catalog lacks. Not read."
            )

    def cancel(self) -> None:
        self.program.cancel()

    def close(self) -> None:
        self._streams = None


def _announced(routes: list[Route], levels: int) -> Iterator[Batch]:
    for route in routes:
        table = empty_table(flat_layout(route.schema, levels, route.dropped))
        yield Batch(route.name, table, route.key, cursor=route.cursor)
