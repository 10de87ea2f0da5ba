"""Regroups a read's batches: whole streams, even chunks, and only the live version."""

from collections.abc import Generator, Iterable, Iterator
from dataclasses import replace

import pyarrow as pa

from transport.contract import Activation, Batch, Checkpoint, Event
from transport.values.spool import Spool
from transport.values.unify import concat


def gathered(events: Iterable[Event]) -> list[Event]:
    """One batch of live rows for each stream, then the last activations and checkpoint."""
    batches: dict[str, list[Batch]] = {}
    activations: dict[str, Activation] = {}
    checkpoints: list[Checkpoint] = []
    for event in events:
        match event:
            case Batch():
                batches.setdefault(event.stream, []).append(event)
            case Activation():
                activations[event.stream] = event
            case Checkpoint():
                checkpoints = [event]
    wholes = []
    for stream, parts in batches.items():
        active = activations.get(stream)
        data = concat([_unless_obsolete(part, active).data for part in parts])
        deleted = next((part.deleted for part in parts if part.deleted), None)
        version = active.version if active else parts[-1].version
        wholes.append(replace(parts[-1], data=data, deleted=deleted, version=version))
    return [*wholes, *activations.values(), *checkpoints]


def without_versions(events: Iterable[Event]) -> Generator[Event]:
    """Only live rows, for a consumer that cannot take rows back.

    Which rows are live is known only at the end, so from the first versioned batch on they wait
    in a spool.
    """
    held: list[Batch] = []
    activations: dict[str, Activation] = {}
    checkpoints: list[Checkpoint] = []
    with Spool() as spool:
        for event in events:
            if isinstance(event, Activation):
                activations[event.stream] = event
            elif isinstance(event, Batch) and (held or event.version is not None):
                spool.add(event.data)
                held.append(replace(event, data=event.data.schema.empty_table()))
            elif isinstance(event, Checkpoint) and held:
                checkpoints = [event]
            else:
                yield event
        for batch, data in zip(held, spool, strict=True):
            live = _unless_obsolete(replace(batch, data=data), activations.get(batch.stream))
            yield replace(live, version=None)
    yield from checkpoints


def _unless_obsolete(batch: Batch, active: Activation | None) -> Batch:
    if active is None or batch.version in (None, active.version):
        return batch
    return replace(batch, data=batch.data.slice(0, 0))


def rechunked(tables: Iterable[pa.Table], rows: int) -> Iterator[pa.Table]:
    """Tables of `rows` rows, then the rest. With no rows at all, one empty table."""
    waiting: list[pa.Table] = []
    count = 0
    yielded = False
    for table in tables:
        waiting.append(table)
        count += len(table)
        if count >= rows:
            joined = concat(waiting)
            count %= rows
            for start in range(0, len(joined) - count, rows):
                yield joined.slice(start, rows)
            waiting, yielded = [joined.slice(len(joined) - count)], True
    if count or (waiting and not yielded):
        yield concat(waiting)
