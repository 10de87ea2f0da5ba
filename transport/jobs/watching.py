"""Runs a job's plugins, and watches what they do to keys and cursors."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Collection, Generator, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from transport.contract import Batch, Event
from transport.engine.batches import gathered
from transport.engine.keys import last_of_each_key
from transport.errors import SettingsError
from transport.plugins.pipeline import Pipeline
from transport.plugins.steps import Step
from transport.values.kinds import Column, kind, plain
from transport.values.text import to_text

type Started = Sequence[tuple[Step, Callable[..., Any]]]


class Watched:
    """`needs_key` says whether a stream is to be upserted on its own key."""

    def __init__(
        self,
        pipeline: Pipeline,
        needs_key: Callable[[str], bool],
        cursor_of: Callable[[str], str | None] = lambda _: None,
    ) -> None:
        self.pipeline, self._needs_key, self._cursor_of = pipeline, needs_key, cursor_of
        self._lost: set[str] = set()

    def cursor_of(self, stream: str) -> str | None:
        """The cursor's name after these plugins. None once they have changed or removed it."""
        name = None if stream in self._lost else self._cursor_of(stream)
        return name and _renamed(name, self.pipeline.started(stream))

    @property
    def per_chunk(self) -> bool:
        return self.pipeline.per_chunk

    def on_events(self, events: Iterable[Event]) -> Generator[Event]:
        for event in events if self.per_chunk else gathered(events):
            for result in self.pipeline.on_events([event]):
                if isinstance(event, Batch) and isinstance(result, Batch):
                    result = replace(result, key=self._key(event, result.data))
                    self._watch_cursor(event, result.data)
                yield result

    def _watch_cursor(self, given: Batch, result: pa.Table) -> None:
        old, new = self._cursor_of(given.stream), self.cursor_of(given.stream)
        if not (new and len(result)):
            return
        if old in given.data.column_names and new in result.column_names:
            before, after = given.data[old], result[new]
            filled_in = len(after) == len(before) and after.null_count < before.null_count
            if kind(before.type) == kind(after.type) and not filled_in and _among(after, before):
                return
        self._lost.add(given.stream)

    def _key(self, given: Batch, result: pa.Table) -> tuple[str, ...]:
        started = self.pipeline.started(given.stream)
        key = tuple(_renamed(name, started) for name in given.key)
        checkable = key and len(result) and set(given.key) <= set(given.data.column_names)
        if not (started and checkable and self._needs_key(given.stream)):
            return key
        advice = "Give key=, as the columns are after plugins, or if_exists='append'."
        changed = []
        for old, new in zip(given.key, key, strict=True):
            if new not in result.column_names:
                raise SettingsError(
                    f"A plugin removed {old!r}, the key of {given.stream!r}. {advice}"
                )
            vouched = any(p.keeps_distinct(new) for _, p in started if hasattr(p, "keeps_distinct"))
            if not (vouched or _among(result[new], given.data[old])):
                changed.append(old)
        if changed and not fingerprints(started):
            raise SettingsError(
                f"A plugin changed {changed[0]!r}, the key of {given.stream!r}, so different rows "
                f"might overwrite each other. {advice}"
            )
        distinct = len(last_of_each_key(result, key))
        repeats = len(given.data) - len(last_of_each_key(given.data, given.key))
        if len(result) - distinct > repeats:
            raise SettingsError(
                f"After the plugins, different rows of {given.stream!r} share its key "
                f"({', '.join(key)}), and would overwrite each other. {advice}"
            )
        return key


def padded(
    events: Iterable[Event],
    ahead: int,
    earlier: Mapping[str, Collection[str]],
    steps: Sequence[Step],
) -> Generator[Event]:
    """Batches with every column of their stream so far, and of its first `ahead` rows.

    A plugin fails on a missing column, and an API leaves a field out when it has no value. A
    column of `earlier` runs that a plugin names is added too, unless another has appeared: that
    might be the same one renamed, and would pass unmasked.
    """
    params = repr([step.params for step in steps])
    events, waiting = iter(events), []
    columns: defaultdict[str, dict[str, None]] = defaultdict(dict)
    while ahead > 0 and (event := next(events, None)):
        waiting.append(event)
        if isinstance(event, Batch):
            columns[event.stream] |= dict.fromkeys(event.data.column_names)
            ahead -= len(event.data)
    for event in itertools.chain(waiting, events):
        if isinstance(event, Batch):
            table, known = event.data, columns[event.stream]
            known |= (present := dict.fromkeys(table.column_names))
            before = earlier.get(event.stream, ())
            named = [n for n in before if repr(n) in params] if known.keys() <= set(before) else []
            for name in (name for name in dict.fromkeys([*known, *named]) if name not in present):
                table = table.append_column(name, pa.nulls(len(table)))
            event = replace(event, data=table)
        yield event


def fingerprints(started: Started) -> list[str]:
    return sorted({found for _, plugin in started if (found := _fingerprint(plugin))})


def secret_keys(started: Started) -> list[bytes]:
    """The `key` of each plugin that vouches for it with a fingerprint. Others may be columns."""
    from transport.plugins.builtins.keys import Key

    given = [step.params.get("key") for step, plugin in started if _fingerprint(plugin)]
    return [Key(key).derived("bookmark") for key in given if key is not None]


def unrepeatable(started: Started) -> dict[str, str]:
    """The columns that differ on each run, by their final names, each with its plugin."""
    return {
        _renamed(column, started[position + 1 :]): step.name
        for position, (step, plugin) in enumerate(started)
        for column in (plugin.unrepeatable() if hasattr(plugin, "unrepeatable") else ())
    }


def _fingerprint(plugin: Any) -> str | None:
    return plugin.fingerprint() if hasattr(plugin, "fingerprint") else None


def _renamed(column: str, started: Started) -> str:
    for _, plugin in started:
        column = plugin.renamed(column) if hasattr(plugin, "renamed") else column
    return column


def _among(values: Column, known: Column) -> bool:
    values, known = plain(values), plain(known)
    if values.equals(known):
        return True
    if values.type != known.type or pa.types.is_nested(values.type):
        values, known = (to_text(column).cast(pa.large_string()) for column in (values, known))
    return bool(pc.all(pc.is_in(values, known.combine_chunks())).as_py())
