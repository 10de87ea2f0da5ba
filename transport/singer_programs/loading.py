"""Loads a stream of Singer messages through a writer."""

import datetime as dt
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import BinaryIO

import pyarrow as pa

from transport.contract import Batch, Event, Notes, StateDocument
from transport.engine.load import Load, stage
from transport.engine.rules import Rules
from transport.errors import Boundary, DataError, StoreError
from transport.formats.singer.decoder import Decoder, Decoding
from transport.formats.singer.messages import blocks_of, widen_pipe
from transport.formats.singer.schema import DELETED_AT
from transport.plugins.pipeline import Pipeline
from transport.prefetch import prefetched
from transport.singer_programs.keys import repeats, require_no_new_repeats
from transport.singer_programs.settings import TargetSettings
from transport.values.json_values import encode
from transport.writer import Writer, rules_from

_BATCHED_AT = "_sdc_batched_at"
_INSTANT = pa.timestamp("us", "UTC")


def load(writer: Writer, settings: TargetSettings, descriptor: int, output: BinaryIO) -> list[str]:
    """Print each state once the rows before it are durable. Gives the notes of the load."""
    notes, pipeline, sink = Notes(), writer.plugins.pipeline(), writer.sink
    loading = Load(
        writer.endpoint.provider, sink, partial(_rules, writer), notes, _Guarded(pipeline, writer)
    )
    scoped = {table for step in pipeline.steps for table in step.only_tables or ()}
    keys: dict[str, tuple[str, ...]] = {}
    waiting: list[StateDocument] = []

    def commit() -> None:
        with Boundary(f"write to {writer.endpoint}"):
            sink.commit(None)
        if waiting and (confirmed := sink.confirmed(waiting.pop())) is not None:
            output.write(encode(confirmed) + b"\n")
            output.flush()

    def on_checkpoint(state: StateDocument) -> None:
        waiting[:] = [state]
        # Until a plugin's table has come, its name may be a slip that leaves rows unmasked.
        if loading.may_commit_midway and scoped <= keys.keys():
            commit()

    source = _Input(descriptor)
    decoding = Decoding(
        flatten_levels=settings.levels,
        strict=settings.validate_records,
        time_extracted=settings.add_record_metadata,
        checkpoint_seconds=settings.commit_seconds,
    )
    with closing(prefetched(Decoder(decoding).events(source), source.cancel)) as events:
        stage(_prepared(events, settings, keys, writer), [loading], on_checkpoint)
    if keys:
        pipeline.require_tables(lambda: list(keys))
    commit()
    return [
        *notes,
        *(f"Wrote {rows:,} row(s) to {name!r}." for name, rows in loading.tables.items()),
    ]


class _Guarded:
    """The writer's plugins. A mask over the stream's own key must not merge its rows."""

    def __init__(self, pipeline: Pipeline, writer: Writer) -> None:
        self._pipeline, self._writer = pipeline, writer
        self.per_chunk = pipeline.per_chunk

    def on_events(self, events: Iterable[Event]) -> Iterator[Event]:
        for event in events:
            for result in self._pipeline.on_events([event]):
                if isinstance(event, Batch) and isinstance(result, Batch) and self._merges(event):
                    before = repeats(event.data, event.key)
                    require_no_new_repeats(result.data, event.key, event.stream, before)
                yield result

    def _merges(self, batch: Batch) -> bool:
        is_own_key = bool(self._pipeline) and not self._writer.endpoint.call.key
        return is_own_key and _rules(self._writer, batch).mode == "upsert"


class _Input:
    """Blocks of messages, until their end or until another thread cancels the read."""

    def __init__(self, descriptor: int) -> None:
        widen_pipe(descriptor)
        self._descriptor, self._cancelled = descriptor, False

    def __iter__(self) -> Iterator[bytes]:
        for block in blocks_of(self._descriptor):
            if self._cancelled:
                raise StoreError("The load was cancelled.")
            yield block

    def cancel(self) -> None:
        self._cancelled = True


def _rules(writer: Writer, first: Batch) -> Rules:
    call, provider = writer.endpoint.call, writer.endpoint.provider
    stream = call.table or writer.sink.default_stream() or first.stream
    rules = rules_from(call, stream, writer.endpoint)
    own_key = () if call.if_exists == "append" else first.key
    rules = replace(rules, key=call.key or own_key, schema_changes=call.schema_changes or "add")
    upserts = call.if_exists is None and rules.key and "upsert" in provider.modes
    return replace(rules, mode="upsert") if upserts else rules


def _prepared(
    events: Iterable[Event],
    settings: TargetSettings,
    keys: dict[str, tuple[str, ...]],
    writer: Writer,
) -> Iterator[Event]:
    for event in events:
        if not isinstance(event, Batch):
            yield event
            continue
        first_key = keys.setdefault(event.stream, event.key)
        if first_key and set(first_key) != set(event.key) and not writer.endpoint.call.key:
            raise DataError(
                f"The key_properties of {event.stream!r} changed during the load, so rows would be "
                "matched wrongly. Give key, or load the two parts into separate tables."
            )
        table = event.data
        if settings.add_record_metadata:
            for name, value in ((_BATCHED_AT, dt.datetime.now(dt.UTC)), (DELETED_AT, None)):
                if name not in table.column_names:
                    table = table.append_column(
                        name, pa.repeat(pa.scalar(value, _INSTANT), len(table))
                    )
        yield replace(event, data=table, deleted=event.deleted if settings.hard_delete else None)
