"""Stages partitions from the workers, for the client to commit once.

Each attempt at a partition stages its rows in a place of its own, and the sink adopts only the
attempt whose result came back, so a retry doubles nothing. A partition that needs other columns
or types than were planned changes the plan, and those staged under another plan are run again.
"""

import uuid
from collections import Counter
from collections.abc import Callable, Collection, Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from dask.delayed import delayed

from transport.call_settings import WriteSettings
from transport.contract import Batch, Event, Notes, Sink, Stager
from transport.endpoint import Endpoint
from transport.engine.load import Load, stage
from transport.engine.rules import Rules
from transport.errors import StoreError
from transport.inputs import tables_of
from transport.plugins.pipeline import Pipeline
from transport.plugins.steps import Step
from transport.progress import Progress
from transport.scale_out.cluster import Cluster, current
from transport.scale_out.parcels import Parcel, portable
from transport.scale_out.staging import (
    Outcome,
    Planning,
    Rehearsal,
    Rows,
    fetch_partition,
    stage_partition,
)

_RETRIES = 2
"""How often a partition is run again after a server or a disk has failed it."""


@dataclass(frozen=True)
class Destination:
    endpoint: Endpoint[WriteSettings]
    sink: Sink
    rules: Rules
    notes: Notes


@dataclass(frozen=True)
class Partitions:
    """`given` holds what each task starts from: a Dask partition, or a piece of a source."""

    cluster: Cluster
    work: Parcel[Rows]
    given: Sequence[Any]
    progress: Progress

    def tasks(
        self, task: Callable[..., Outcome], indices: Iterable[int], *shared: Any
    ) -> list[Any]:
        name = f"transport-{task.__name__.replace('_', '-')}-{uuid.uuid4().hex}"
        once = [
            delayed(each, name=f"{name}-{position}", traverse=False)
            for position, each in enumerate([self.work, *shared])
        ]
        call = delayed(task)
        return [call(*once, i, self.given[i], dask_key_name=(name, i)) for i in indices]

    def count(self, outcome: Outcome) -> None:
        self.progress.advance(outcome.rows_read)


def stage_frame(
    frame: Any,
    pipeline: Pipeline,
    as_text: Collection[str],
    destination: Destination,
    progress: Progress,
) -> Load:
    steps = portable(pipeline)
    rows = _FrameRows(steps, destination.rules.stream, as_text)
    work: Parcel[Rows] = Parcel(rows, [destination.endpoint], steps)
    partitions = Partitions(current(), work, frame.to_delayed(), progress)
    load, outcomes = stage_partitions(partitions, destination)
    pipeline.gathered_receipts = summed_receipts(outcomes, 0)
    return load


class _FrameRows(Rows):
    def __init__(self, steps: list[Step], stream: str, as_text: Collection[str]) -> None:
        super().__init__()
        self._steps, self._stream, self._as_text = steps, stream, as_text

    def events(self, index: int, given: Any) -> Generator[Event]:
        self.pipelines, self.rows_read = [Pipeline(self._steps, index)], len(given)
        batches = (Batch(self._stream, table) for table in tables_of(given, self._as_text))
        return self.pipelines[0].on_events(batches)


def stage_partitions(
    partitions: Partitions, destination: Destination
) -> tuple[Load, list[Outcome]]:
    """Stage one stream. Gives the load that counts its rows, and each partition's outcome."""
    sink, rules = destination.sink, destination.rules
    if (stager := sink.stager(rules.stream, rules.mode)) is not None:
        return _from_workers(partitions, destination, stager)
    destination.notes.add(
        f"The rows of {rules.stream!r} passed through this process: workers write only to "
        "PostgreSQL, MySQL and Parquet folders, and upsert only to the first two."
    )
    return _through_client(partitions, destination)


def _through_client(partitions: Partitions, destination: Destination) -> tuple[Load, list[Outcome]]:
    outcomes: list[Outcome] = []
    tasks = partitions.tasks(fetch_partition, range(len(partitions.given)))

    def events(results: Iterable[Outcome]) -> Generator[Event]:
        for outcome in results:
            if outcome.error:
                raise outcome.error
            batches, outcome.batches = outcome.batches, []
            outcomes.append(outcome)
            yield from batches
            partitions.count(outcome)

    provider, rules = destination.endpoint.provider, destination.rules
    load = Load(provider, destination.sink, lambda _: rules, destination.notes)
    with closing(partitions.cluster.results(tasks, large=True)) as results:
        stage(events(results), [load])
    return load, outcomes


def _from_workers(
    partitions: Partitions, destination: Destination, stager: Stager
) -> tuple[Load, list[Outcome]]:
    provider, sink, rules = destination.endpoint.provider, destination.sink, destination.rules
    first = Planning(provider, Rehearsal(sink, stager, rules), rules)
    planned, outcomes = _settled(partitions, Parcel(first))
    planning = planned.open()
    with closing(planning.sink):
        if not planning.sink.plans:
            planning.load.stage(Batch(rules.stream, pa.table({})))
        planning.load.finish()
    planning.load.recount(sum(outcome.rows_written for outcome in outcomes))
    for note in planning.notes:
        destination.notes.add(note)
    for plan in planning.sink.plans:
        sink.prepare(plan)
    if planning.sink.plans:
        sink.adopt(rules.stream, [outcome.staged for outcome in outcomes if outcome.rows_written])
    return planning.load, outcomes


def _settled(
    partitions: Partitions, planned: Parcel[Planning]
) -> tuple[Parcel[Planning], list[Outcome]]:
    """Run rounds until every partition is staged under one plan."""
    outcomes = [Outcome() for _ in partitions.given]
    counted: set[int] = set()
    failures: Counter[int] = Counter()
    schema: pa.Schema | None = None
    while pending := [i for i, outcome in enumerate(outcomes) if not _stands(outcome, schema)]:
        with partitions.cluster.halting() as halt:
            tasks = partitions.tasks(stage_partition, pending, planned, halt)
            with closing(partitions.cluster.results(tasks)) as results:
                for index, outcome in zip(pending, results, strict=True):
                    outcomes[index] = outcome
                    if outcome.finished and index not in counted:
                        counted.add(index)
                        partitions.count(outcome)
        for index in pending:
            if error := outcomes[index].error:
                failures[index] += 1
                if not isinstance(error, StoreError) or failures[index] > _RETRIES:
                    raise error
        # Each of these plans follows from the last, so any will do. The commonest saves most work.
        changes = [outcomes[index] for index in pending if outcomes[index].planning]
        votes = Counter(str(outcome.schema) for outcome in changes if outcome.rows_written)
        if best := max(changes, key=lambda outcome: votes[str(outcome.schema)], default=None):
            planned, schema = best.planning or planned, best.schema
    return planned, outcomes


def _stands(outcome: Outcome, schema: pa.Schema | None) -> bool:
    if not outcome.finished or outcome.schema is None:
        return outcome.finished
    whole = outcome.staged is not None or not outcome.rows_written
    return whole and schema is not None and outcome.schema.equals(schema, check_metadata=True)


def summed_receipts(outcomes: Sequence[Outcome], pipeline: int) -> list[dict[str, Any]]:
    """One receipt for each plugin, whose counts are those of all partitions."""
    of_partitions = [found for outcome in outcomes if (found := outcome.receipts[pipeline])]
    return [_summed(receipts) for receipts in zip(*of_partitions, strict=True)]


def _summed(facts: Sequence[Any]) -> Any:
    if all(isinstance(fact, dict) for fact in facts):
        names = dict.fromkeys(name for fact in facts for name in fact)
        return {name: _summed([fact[name] for fact in facts if name in fact]) for name in names}
    return sum(facts) if all(type(fact) is int for fact in facts) else facts[0]
