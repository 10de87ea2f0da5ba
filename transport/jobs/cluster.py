"""A job's reading, plugins and staging, done by the workers of a Dask cluster."""

import threading
from collections.abc import Generator, Iterable
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from transport.contract import Batch, Event, Scan
from transport.jobs.standing import Standing
from transport.jobs.watching import Watched
from transport.plugins.pipeline import Pipeline
from transport.plugins.steps import Step
from transport.progress import Progress
from transport.reading import Reading
from transport.scale_out.cluster import connected
from transport.scale_out.parcels import Parcel, portable
from transport.scale_out.reading import PieceReader, split
from transport.scale_out.staging import Rows
from transport.scale_out.writing import Destination, Partitions, stage_partitions, summed_receipts

if TYPE_CHECKING:
    from transport.jobs.run import Run


def staged_on_cluster(
    run: Run, progress: Progress, stop: threading.Event, *, keeps_rows: bool
) -> bool:
    """Stage every table in every target. False if the run must be made in this process."""
    reading, job = run.reading, run.standings[0].target.job
    if job.cursor or keeps_rows:
        reason = "a cursor's bookmark follows every row" if job.cursor else "read() gives the rows"
        reading.notes.warn(f"The job ran in this process, not on the cluster, because {reason}.")
        return False
    shared = portable(reading.pipeline)
    own = {standing: portable(standing.watched.pipeline) for standing in run.standings}
    with ExitStack() as cleanup:
        splits = []
        for scan in run.scans:
            reader, found = split(reading, scan, job.npartitions, job.split_by)
            cleanup.callback(found.release)
            splits.append((reader, [Parcel(piece) for piece in found.pieces]))
        cluster = cleanup.enter_context(connected(job.scheduler or "", stop))
        for lane in run.lanes:
            lane.pipeline.gathered_receipts = shared_receipts = []
            for standing in lane.standings:
                target, first = standing.target, standing is lane.standings[0]
                standing.watched.pipeline.gathered_receipts = own_receipts = []
                for reader, pieces in splits:
                    needs_key = target.needs_own_key(reader.scan.stream)
                    rows = _SourceRows(reader, [shared, own[standing]], needs_key=needs_key)
                    endpoints = [reading.endpoint, target.endpoint]
                    work: Parcel[Rows] = Parcel(rows, endpoints, [*shared, *own[standing]])
                    load, outcomes = stage_partitions(
                        Partitions(cluster, work, pieces, progress),
                        _destination(standing, reading, reader.scan),
                    )
                    standing.load.staged_elsewhere |= load.tables
                    own_receipts += summed_receipts(outcomes, 1)
                    if first:
                        shared_receipts += summed_receipts(outcomes, 0)
                        lane.rows += sum(outcome.rows_read for outcome in outcomes)
    return True


def _destination(standing: Standing, reading: Reading, scan: Scan) -> Destination:
    """The rules depend on the source's key, under the names that the plugins give it."""
    needs_key = standing.target.needs_own_key(scan.stream) and scan.query is None
    key = tuple(reading.source.describe(scan.stream).key) if needs_key else ()
    events: Iterable[Event] = [Batch(scan.stream, pa.table({}), key)]
    for pipeline in (standing.shared.pipeline, standing.watched.pipeline):
        events = Watched(pipeline, lambda _: False).on_events(events)
    (first,) = (event for event in events if isinstance(event, Batch))
    rules = standing.rules_for(first)
    rules.check(standing.target.endpoint.provider)
    return Destination(standing.target.endpoint, standing.ledger.sink, rules, reading.notes)


class _SourceRows(Rows):
    def __init__(self, reader: PieceReader, steps: list[list[Step]], *, needs_key: bool) -> None:
        super().__init__()
        self._reader, self._steps, self._needs_key = reader, steps, needs_key

    def events(self, index: int, given: Any) -> Generator[Event]:
        self.pipelines = [Pipeline(steps, index) for steps in self._steps]
        with closing(self._reader.batches(given.open())) as batches:
            events: Iterable[Event] = map(self._counted, batches)
            for pipeline in self.pipelines:
                events = Watched(pipeline, lambda _: self._needs_key).on_events(events)
            yield from events

    def _counted(self, batch: Batch) -> Batch:
        self.rows_read += len(batch.data)
        return batch
