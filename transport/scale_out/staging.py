"""One partition's task: make its rows, fit them to the target, and stage them."""

from abc import ABC, abstractmethod
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from transport.contract import Batch, Event, Plan, Provider, Sink, Stager, State
from transport.engine.load import Load
from transport.engine.rules import Rules
from transport.errors import Boundary, DataError, TransportError
from transport.plugins.pipeline import Pipeline
from transport.scale_out.cluster import Halt
from transport.scale_out.parcels import Parcel
from transport.scale_out.reading import WorkerNotes


class Rows(ABC):
    """Turns what a task is given into batches, through plugins. Each task has its own copy."""

    def __init__(self) -> None:
        self.rows_read = 0
        self.pipelines: list[Pipeline] = []

    @abstractmethod
    def events(self, index: int, given: Any) -> Generator[Event]:
        """The batches of the partition with this number."""


class Rehearsal(Sink):
    """Stands in for the sink: it keeps the plans for the client, and gives rows to a stager."""

    def __init__(self, sink: Sink, stager: Stager, rules: Rules) -> None:
        self.replace_keeps_table = sink.replace_keeps_table
        self.keeps_dictionaries = sink.keeps_dictionaries
        discarded = rules.mode == "replace" and not sink.replace_keeps_table
        self._stored = None if discarded else sink.describe(rules.stream)
        self._filled = rules.refuse == "rows" and sink.has_rows(rules.stream)
        self.place = stager
        self.plans: list[Plan] = []
        self.written_under: Plan | None = None

    @property
    def schema(self) -> pa.Schema | None:
        return self.plans[-1].schema if self.plans else None

    @property
    def is_consistent(self) -> bool:
        """False once the schema has changed under rows that are already staged."""
        return self.written_under is None or self.written_under is self.plans[-1]

    def describe(self, stream: str) -> pa.Schema | None:
        return self.schema or self._stored

    def has_rows(self, stream: str) -> bool:
        return self._filled

    def storable(self, column: pa.Field) -> pa.Field:
        return self.place.storable(column)

    def prepare(self, plan: Plan) -> None:
        self.plans.append(plan)

    def write(self, batch: Batch) -> None:
        self.written_under = self.written_under or self.plans[-1]
        if self.is_consistent:
            self.place.write(self.plans[-1], batch.data)

    def commit(self, state: State | None) -> None:
        raise NotImplementedError("Only the client commits.")

    def close(self) -> None:
        self.place.close()


class Planning:
    """The engine's load of one stream, with the schema that it has planned so far."""

    def __init__(self, provider: Provider, sink: Rehearsal, rules: Rules) -> None:
        self.sink, self.notes, self._rules = sink, WorkerNotes(), rules
        self.load = Load(provider, sink, self._rules_for, self.notes)

    def _rules_for(self, _: Batch) -> Rules:
        return self._rules


@dataclass(repr=False)
class Outcome:
    """What a task did. A failure is returned, since Dask logs one that is raised."""

    error: TransportError | None = None
    finished: bool = False
    rows_read: int = 0
    rows_written: int = 0
    receipts: list[list[dict[str, Any]]] = field(default_factory=list)
    """For each pipeline."""
    schema: pa.Schema | None = None
    staged: Any = None
    """Where the rows are, if all of them were staged in `schema`."""
    planning: Parcel[Planning] | None = None
    """The plan, if these rows have changed it."""
    batches: list[Event] = field(default_factory=list)
    """The rows themselves, for a target that only the client can write."""

    def complete(self, rows: Rows) -> None:
        self.finished, self.rows_read = True, rows.rows_read
        self.receipts = [pipeline.receipts() for pipeline in rows.pipelines]


def stage_partition(
    work: Parcel[Rows], planned: Parcel[Planning], halt: Halt, index: int, given: Any
) -> Outcome:
    outcome = Outcome()
    try:
        with Boundary(f"stage partition {index}"):
            if not halt.is_set():
                _stage(work.open(), planned.open(), halt, index, given, outcome)
    except TransportError as error:
        halt.set()
        return _failed(error, index)
    return outcome


def _stage(
    rows: Rows, planning: Planning, halt: Halt, index: int, given: Any, outcome: Outcome
) -> None:
    sink, load = planning.sink, planning.load
    plans_before = len(sink.plans)
    with closing(sink), closing(rows.events(index, given)) as events:
        for event in events:
            load.stage(event)
            if halt.is_set():
                break
        else:
            if sink.written_under and sink.is_consistent:
                outcome.staged = sink.place.finish()
        # Dask may still be repeating a task whose first result the client has committed.
        if halt.is_set():
            sink.place.discard()
            return
    outcome.complete(rows)
    outcome.rows_written, outcome.schema = sum(load.tables.values()), sink.schema
    if len(sink.plans) > plans_before:
        sink.written_under = None
        load.recount()
        outcome.planning = Parcel(planning)


def fetch_partition(work: Parcel[Rows], index: int, given: Any) -> Outcome:
    try:
        with Boundary(f"read partition {index}"):
            rows = work.open()
            outcome = Outcome(batches=list(rows.events(index, given)))
            outcome.complete(rows)
            return outcome
    except TransportError as error:
        return _failed(error, index)


def _failed(error: TransportError, index: int) -> Outcome:
    place = f"In partition {index}: " if isinstance(error, DataError) else ""
    return Outcome(type(error)(f"{place}{error}"))
