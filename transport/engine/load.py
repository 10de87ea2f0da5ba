"""The one loop that stages a read's events in sinks."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Protocol

import pyarrow as pa

from transport.contract import (
    Activation,
    Batch,
    Checkpoint,
    Event,
    Notes,
    Provider,
    Sink,
    StateDocument,
)
from transport.engine.batches import gathered, without_versions
from transport.engine.keys import last_of_each_key, require_key
from transport.engine.rules import Rules
from transport.engine.scan import require_columns
from transport.engine.schema_plan import SchemaPlanner
from transport.errors import SettingsError
from transport.values.casting import cast_exact
from transport.values.names import require_distinct

VERSION_COLUMN = "_sdc_table_version"


class Transform(Protocol):
    """A target's own plugins."""

    @property
    def per_chunk(self) -> bool: ...

    def on_events(self, events: Iterable[Event]) -> Iterable[Event]: ...


def stage(
    events: Iterable[Event],
    loads: Sequence[Load],
    on_checkpoint: Callable[[StateDocument], None] | None = None,
) -> None:
    """Stage every event in every load. The caller commits: at checkpoints, and afterwards."""
    if not all(load.provider.deletes for load in loads):
        events = without_versions(events)
    if not all(load.transform is None or load.transform.per_chunk for load in loads):
        events = gathered(events)
    for event in events:
        if not isinstance(event, Checkpoint):
            for load in loads:
                for result in load.transform.on_events([event]) if load.transform else [event]:
                    load.stage(result)
            continue
        for load in loads:
            load.sink.checkpoint(event.state)
        if on_checkpoint:
            on_checkpoint(event.state)
    for load in loads:
        load.finish()


class Load:
    """What one call writes to one sink. `rules_for` is given each stream's first batch."""

    def __init__(
        self,
        provider: Provider,
        sink: Sink,
        rules_for: Callable[[Batch], Rules],
        notes: Notes,
        transform: Transform | None = None,
    ) -> None:
        self.provider, self.sink, self.transform = provider, sink, transform
        self._rules_for, self._notes = rules_for, notes
        self._streams: dict[str, _StreamLoad] = {}
        self._active: dict[str, int] = {}
        self.staged_elsewhere: dict[str, int] = {}
        """The rows that workers have staged for this load, by table."""

    @property
    def tables(self) -> dict[str, int]:
        """The rows written so far, by their table in the target."""
        own = {stream.rules.stream: stream.rows_written for stream in self._streams.values()}
        return own | self.staged_elsewhere

    @property
    def may_commit_midway(self) -> bool:
        """False when a part of the load would stand in for the whole table."""
        rules = [stream.rules for stream in self._streams.values()]
        whole_only = any(rule.mode == "replace" or rule.delete_missing for rule in rules)
        return self.sink.commits_midway and not whole_only

    def stage(self, event: Event) -> None:
        if isinstance(event, Activation):
            self._active[event.stream] = event.version
        if not isinstance(event, Batch):
            return
        if event.stream not in self._streams:
            rules = self._rules_for(event)
            rules.check(self.provider)
            # Many stores take `Users` and `users` for one table.
            if rules.stream.casefold() in map(str.casefold, self.tables):
                raise SettingsError(
                    f"Several tables would be written to {rules.stream!r}, letter case aside. "
                    "Select one, or choose a target that holds several."
                )
            self._streams[event.stream] = _StreamLoad(self.provider, self.sink, rules, self._notes)
        version = self._active.get(event.stream) if event.version is None else event.version
        self._streams[event.stream].stage(event, version)

    def recount(self, written: int = 0) -> None:
        """Number rows from the start again, in a copy that goes on with another partition."""
        for stream in self._streams.values():
            stream.rows_seen, stream.rows_written = 0, written

    def finish(self) -> None:
        for name, stream in self._streams.items():
            stream.finish(self._active.get(name))


class _StreamLoad:
    def __init__(self, provider: Provider, sink: Sink, rules: Rules, notes: Notes) -> None:
        self.rules, self.rows_written = rules, 0
        self._provider, self._sink, self._notes = provider, sink, notes
        self.rows_seen = 0
        self._has_unversioned_rows = False
        self._columns_seen: dict[str, None] = {}
        # What a replace throws away is not looked at: it may be large, remote or damaged.
        discarded = rules.mode == "replace" and not sink.replace_keeps_table
        self._stored = None if discarded else sink.describe(rules.stream)
        self._refuse_existing()
        self._planner = SchemaPlanner(sink, rules, self._stored, notes)

    def _refuse_existing(self) -> None:
        rules = self.rules
        if self._stored is None or rules.refuse is None:
            return
        if rules.refuse == "existing" or self._sink.has_rows(rules.stream):
            state = "exists" if rules.refuse == "existing" else "holds rows"
            modes = " or ".join(repr(mode) for mode in self._provider.modes)
            raise SettingsError(
                f"{rules.stream!r} already {state} in {rules.place}. Give if_exists= {modes}."
            )

    def stage(self, batch: Batch, version: int | None) -> None:
        rules, table, first_row = self.rules, batch.data, self.rows_seen
        if not table.num_columns:
            return
        require_distinct(table.column_names)
        self.rows_seen += len(table)
        self._columns_seen |= dict.fromkeys(table.column_names)
        for name in rules.types.keys() & set(table.column_names):
            typed = cast_exact(table[name], rules.types[name], name, rules.leeway, first_row)
            table = table.set_column(table.schema.get_field_index(name), name, typed)
        if version is None:
            self._has_unversioned_rows |= len(table) > 0
        elif VERSION_COLUMN not in table.column_names:
            table = table.append_column(VERSION_COLUMN, pa.repeat(version, len(table)))
        given = self._planner.stored_names(table.column_names)
        require_columns(self._planner.stored_names(rules.key), given)
        table = self._planner.fit(table, first_row)
        key = self._planner.stored_names(rules.key)
        require_key(table, key, first_row)
        if rules.mode == "upsert":
            table = self._without_deleted(last_of_each_key(table, key), batch.deleted, key)
        if len(table):
            staged = replace(batch, stream=rules.stream, data=table, key=tuple(key))
            self._sink.write(replace(staged, deleted=None, version=None))
            self.rows_written += len(table)

    def _without_deleted(self, table: pa.Table, marker: str | None, key: list[str]) -> pa.Table:
        if marker not in table.column_names or not self._provider.deletes:
            return table
        if table[marker].null_count == len(table):
            return table
        self._sink.delete(self.rules.stream, table.filter(table[marker].is_valid()).select(key))
        return table.filter(table[marker].is_null())

    def finish(self, active: int | None) -> None:
        stream = self.rules.stream
        if self._columns_seen:
            require_columns(self.rules.types, self._columns_seen)
        elif (stored := self._sink.describe(stream)) is not None or self._sink.schemaless:
            self._planner.fit((stored or pa.schema([])).empty_table(), 0)
        else:
            self._notes.add(f"There were no rows and no columns, so {stream!r} was not created.")
        if active is not None and self._planner.prepared and not self._has_unversioned_rows:
            schema = self._sink.describe(stream)
            if self._sink.schemaless or (schema is not None and VERSION_COLUMN in schema.names):
                self._sink.retain(stream, VERSION_COLUMN, active)
