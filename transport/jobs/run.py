"""One run of a job: read once, stage in every target, then commit each with its state."""

import threading
import time
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace

from transport.contract import BATCH_ROWS, Batch, Event, Scan, StateDocument
from transport.engine.cursor import Bookmark, Delivery, Tracker, Trackers
from transport.engine.load import stage
from transport.errors import StoreError
from transport.jobs.ledger import Ledger
from transport.jobs.settings import JobSettings
from transport.jobs.standing import Standing
from transport.jobs.watching import Watched, padded
from transport.plugins.pipeline import Pipeline
from transport.prefetch import prefetched
from transport.progress import Progress
from transport.query import Query
from transport.reading import Reading
from transport.report import Report
from transport.values.spool import Spool

COMMIT_SECONDS = 30.0
"""How often a long read of a tap is committed, at its next state."""


class Lane:
    """The targets that stand at the same bookmarks, and so share rows and a run of the plugins."""

    def __init__(
        self, standings: Sequence[Standing], reading: Reading, scans: Sequence[Scan]
    ) -> None:
        self.standings, self._reading = standings, reading
        self._job: JobSettings = standings[0].target.job
        self.pipeline = Pipeline(reading.pipeline.steps)
        targets = [standing.target for standing in standings]
        self._watched = Watched(
            self.pipeline,
            lambda stream: any(target.needs_own_key(stream) for target in targets),
            self._job.cursor_of,
        )
        for standing in standings:
            standing.shared = self._watched
        self.trackers = Trackers(scans, self._tracker, reading.notes)
        self.checkpoint: StateDocument | None = None
        self.rows = 0

    def events(self, read: Iterable[Event]) -> Generator[Event]:
        """The rows that these targets lack, after the job's plugins."""
        events: Iterable[Event] = map(self._counted, self.trackers.new_events(read))
        if any(standing.hides for standing in self.standings):
            events = self._padded(events)
        return self._watched.on_events(events)

    def _padded(self, events: Iterable[Event]) -> Generator[Event]:
        provider = self._reading.endpoint.provider
        # Reading ahead of a tap's state would put the trackers ahead of a commit at that state.
        ahead = BATCH_ROWS if self._reading.source.drifts and not provider.resumes else 0
        # A column that a table or a file lacks has really gone.
        bookmarks = {} if provider.runs_sql else self.standings[0].places.bookmarks
        earlier = {stream: bookmark.columns for stream, bookmark in bookmarks.items()}
        own = [step for standing in self.standings for step in standing.watched.pipeline.steps]
        return padded(events, ahead, earlier, [*self.pipeline.steps, *own])

    def _counted(self, event: Event) -> Event:
        if not isinstance(event, Batch):
            return event
        self.rows += len(event.data)
        return event if self._job.hard_delete else replace(event, deleted=None)

    def _tracker(self, scan: Scan, first: Batch) -> Tracker | None:
        targets = [s.target for s in self.standings if s.target.incremental(scan.stream)]
        modes = {target.rules(scan.stream, first.key).mode for target in targets}
        delivery = Delivery("append" in modes, "upsert" in modes)
        column = cursor = self._job.cursor_of(scan.stream)
        if not cursor and delivery.appends and scan.limit is None:
            column = first.cursor if first.cursor in first.data.column_names else None
        bookmark = self.standings[0].places.bookmarks.get(scan.stream)
        if not cursor and bookmark and bookmark.column == first.cursor:
            column = first.cursor
        if column is None:
            return None
        if bookmark is None or bookmark.column != column:
            bookmark = Bookmark(column)
        lookback = self._job.lookback if cursor else None
        return Tracker(scan, bookmark, delivery, lookback, passive=not cursor)


class Run:
    def __init__(
        self, reading: Reading, scans: Sequence[Scan], standings: Sequence[Standing]
    ) -> None:
        self.reading, self.scans, self.standings = reading, scans, standings
        self._job: JobSettings = standings[0].target.job
        # A tap's state cannot be compared with another, so targets that differ in it each need a
        # read. The oldest goes first, because reading a database's log may discard what is behind.
        by_age = sorted(standings, key=lambda standing: standing.ledger.document.get("saved", 0))
        self.reads = [
            [Lane(lane, reading, scans) for lane in _grouped(group, lambda s: s.places.bookmarks)]
            for group in _grouped(by_age, lambda standing: standing.places.source_state)
        ]
        self.lanes = [lane for lanes in self.reads for lane in lanes]
        self._committed_at = time.monotonic()

    def read(self, lanes: Sequence[Lane]) -> Generator[Event]:
        """What any of these lanes lacks, before cursors and plugins."""
        scans = []
        for scan in self.scans:
            bookmarks = [lane.standings[0].places.bookmarks.get(scan.stream) for lane in lanes]
            if cursor := self._job.cursor_of(scan.stream):
                scan = self.reading.resumed(scan, cursor, bookmarks, self._job.lookback)
            scans.append(scan)
        return self.reading.events(scans, lanes[0].standings[0].places.source_state)

    def copy(self, progress: Progress, stop: threading.Event, kept: list[Event] | None) -> Report:
        """`kept` is given the rows that the first target lacked."""
        on_cluster = False
        if self._job.scheduler:
            from transport.jobs.cluster import staged_on_cluster

            on_cluster = staged_on_cluster(self, progress, stop, keeps_rows=kept is not None)
        for lanes in () if on_cluster else self.reads:
            with ExitStack() as cleanup:
                ahead = prefetched(self.read(lanes), self.reading.source.cancel)
                read = _until(stop, progress.counting(cleanup.enter_context(closing(ahead))))
                replay = _Replay(read, cleanup.enter_context(Spool())) if lanes[1:] else None
                for lane in lanes:
                    self._stage(lane, replay or read, kept)
        for standing in self.standings:
            for statement in standing.target.settings.after:
                standing.ledger.sink.execute(Query(statement))
        self._commit()
        self.reading.source.acknowledge()
        return self._report(progress.seconds)

    def _stage(self, lane: Lane, read: Iterable[Event], kept: list[Event] | None) -> None:
        loads = [standing.load for standing in lane.standings]

        def on_checkpoint(state: StateDocument) -> None:
            if any(scan.limit is not None for scan in self.scans):
                return
            lane.checkpoint = state
            # A cursor's rows come in any order, so it has no place to resume from until the end.
            alone = len(self.lanes) == 1 and not self._job.cursor
            due = time.monotonic() - self._committed_at >= COMMIT_SECONDS
            resumable = all(
                s.places.follows_source and s.load.may_commit_midway for s in lane.standings
            )
            if alone and due and resumable:
                self._commit()

        events: Iterable[Event] = lane.events(read)
        if kept is not None and self.standings[0] in lane.standings:
            kept += events
            events = kept
        stage(events, loads, on_checkpoint)

    def _commit(self) -> None:
        checkpoints: dict[Standing, StateDocument | None] = {}
        for lane in self.lanes:
            bookmarks = lane.trackers.bookmarks()
            for standing in lane.standings:
                standing.record(bookmarks, lane.checkpoint)
                checkpoints[standing] = lane.checkpoint
        for standings in _grouped(self.standings, lambda standing: standing.ledger):
            self._commit_store(standings[0].ledger, standings[0], checkpoints[standings[0]])
        self._committed_at = time.monotonic()

    def _commit_store(
        self, ledger: Ledger, standing: Standing, checkpoint: StateDocument | None
    ) -> None:
        """An outside program says what it has stored by printing a state that it was sent."""
        sent = checkpoint
        if sent is None and self._job.cursor:
            ledger.sink.checkpoint(sent := {"job": self._job.name})
        ledger.commit()
        if sent and (confirmed := ledger.sink.confirmed(sent)) != sent:
            ledger.disown()
            if confirmed is None or self._job.cursor:
                self.reading.notes.warn(
                    f"{ledger.endpoint} did not confirm its rows, so its bookmark did not move."
                )
            else:
                standing.places.record_source(confirmed)
                ledger.document["saved"] = time.time()
        ledger.remember()

    def _report(self, seconds: float) -> Report:
        tables: dict[str, int] = {}
        for standing in self.standings:
            for table, rows in standing.load.tables.items():
                tables[table] = max(rows, tables.get(table, 0))
        pipelines = [lane.pipeline for lane in self.lanes]
        pipelines += [standing.watched.pipeline for standing in self.standings]
        return Report(
            max(lane.rows for lane in self.lanes),
            max(sum(standing.load.tables.values()) for standing in self.standings),
            seconds,
            tables,
            list(self.reading.notes),
            [receipt for pipeline in pipelines for receipt in pipeline.receipts()],
        )


class _Replay:
    """One read, for several walks. Rows wait for the later ones in a spool."""

    def __init__(self, events: Iterable[Event], spool: Spool) -> None:
        self._events, self._spool = iter(events), spool
        self._past: list[Event] = []

    def __iter__(self) -> Generator[Event]:
        tables = iter(self._spool)
        for event in self._past.copy():
            yield replace(event, data=next(tables)) if isinstance(event, Batch) else event
        for event in self._events:
            if isinstance(event, Batch):
                self._spool.add(event.data)
                self._past.append(replace(event, data=event.data.schema.empty_table()))
            else:
                self._past.append(event)
            yield event


def _until(stop: threading.Event, events: Iterable[Event]) -> Generator[Event]:
    for event in events:
        if stop.is_set():
            break
        yield event
    if stop.is_set():
        raise StoreError("The run was interrupted. Run it again to go on from its bookmark.")


def _grouped[Item](items: Iterable[Item], by: Callable[[Item], object]) -> list[list[Item]]:
    groups: list[list[Item]] = []
    for item in items:
        group = next((group for group in groups if by(group[0]) == by(item)), None)
        if group is None:
            groups.append([item])
        else:
            group.append(item)
    return groups
