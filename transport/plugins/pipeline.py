"""Runs plugins in order, each on the output of the one before."""

import difflib
import itertools
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from transport.contract import Batch, Event
from transport.engine.batches import gathered
from transport.errors import PluginError, suggestion
from transport.plugins.failures import run_user_code
from transport.plugins.registry import Modules
from transport.plugins.steps import PluginSpec, Step, checked, find
from transport.values.casting import try_cast
from transport.values.kinds import Column, kind
from transport.values.text import to_json

if TYPE_CHECKING:
    import pandas as pd

type Started = list[tuple[Step, Any]]


def as_specs(plugins: Any) -> list[PluginSpec]:
    """A `plugins=` value as a list. One plugin may be given alone."""
    if plugins is None:
        return []
    alone = isinstance(plugins, str | Mapping) or not isinstance(plugins, Iterable)
    return [plugins] if alone else list(plugins)


class Plugins:
    """The plugins of one reader, writer or job. Their files' state lasts as long as it does."""

    def __init__(self, specs: Sequence[PluginSpec]) -> None:
        self._specs = list(specs)
        self._modules = Modules()
        self.pipeline()

    def pipeline(self, more: Any = None) -> Pipeline:
        """The pipeline for one call, with the call's own plugins last."""
        specs = [*self._specs, *as_specs(more)]
        return Pipeline([checked(find(spec, self._modules)) for spec in specs])


class Pipeline:
    """Plugins, for the length of one call or of one of its partitions."""

    def __init__(self, steps: Sequence[Step], partition: int | None = None) -> None:
        self.steps, self._partition = list(steps), partition
        self.gathered_receipts: list[dict[str, Any]] | None = None
        """The receipts of copies that ran on workers, in place of this one."""
        self._started: dict[str, Started] = {}

    def __bool__(self) -> bool:
        return bool(self.steps)

    @property
    def per_chunk(self) -> bool:
        return all(step.per_chunk for step in self.steps)

    def require_tables(self, names: Callable[[], Sequence[str]], read: Sequence[str] = ()) -> None:
        """Refuse what would let rows slip past an `only_tables` mask.

        That is a table of the mask's that does not exist, or a `read` stream that is not one of
        the source's tables, such as a query.
        """
        scoped = [(step, table) for step in self.steps for table in step.only_tables or ()]
        known = names() if scoped else ()
        for step, table in scoped:
            if table not in known:
                raise PluginError(
                    f"Plugin {step.name!r} is for the table {table!r}, which does not exist. "
                    f"{suggestion(table, known)}"
                )
            for stream in set(read).difference(known):
                raise PluginError(
                    f"Plugin {step.name!r} has only_tables, so read tables by their listed names, "
                    f"not {stream!r} and not through sql=. {suggestion(stream, known)}"
                )

    def refuse_near_miss(self, stream: str, exists: Callable[[str], bool]) -> None:
        """A target's tables may not exist yet, so a misspelling shows only by its likeness."""
        for step in (step for step in self.steps if not step.runs_on(stream)):
            for table in difflib.get_close_matches(stream, step.only_tables or (), cutoff=0.8):
                if not exists(table):
                    raise PluginError(
                        f"Plugin {step.name!r} is for the table {table!r}, which does not exist. "
                        f"Did you mean {stream!r}? If not, write {table!r} first."
                    )

    def started(self, stream: str) -> Started:
        """The steps that run on a stream, each with its callable."""
        if stream not in self._started:
            steps = [s for s in self.steps if s.runs_on(stream)]
            self._started[stream] = [(step, step.start()) for step in steps]
            for step, plugin in self._started[stream]:
                if self._partition is not None and hasattr(plugin, "on_partition"):
                    told = partial(plugin.on_partition, self._partition)
                    run_user_code(f"Plugin {step.name!r} failed", told)
        return self._started[stream]

    def receipts(self) -> list[dict[str, Any]]:
        """What each plugin that has a `receipt()` method says that it did."""
        if self.gathered_receipts is not None:
            return self.gathered_receipts
        return [
            {"table": stream, "plugin": step.name, **plugin.receipt()}
            for stream, started in self._started.items()
            for step, plugin in started
            if hasattr(plugin, "receipt")
        ]

    def on_frame(self, frame: pd.DataFrame, stream: str) -> pd.DataFrame:
        return _on_frame(self.started(stream), frame)

    def on_table(self, table: pa.Table, stream: str, *, piece: bool) -> pa.Table:
        """Run on Arrow. Plugins that have an `on_arrow` method, as built-ins do, skip pandas."""
        runs = itertools.groupby(self.started(stream), lambda pair: hasattr(pair[1], "on_arrow"))
        for takes_arrow, run in runs:
            if not takes_arrow:
                table = _through_pandas(list(run), table, piece=piece)
                continue
            for step, plugin in run:
                table = run_user_code(
                    f"Plugin {step.name!r} failed", partial(plugin.on_arrow, table)
                )
        return table

    def on_events(self, events: Iterable[Event], *, whole: bool = False) -> Generator[Event]:
        """Run on each batch or, if asked to or if a plugin needs it, on each whole stream."""
        whole = bool(self.steps) and (whole or not self.per_chunk)
        for event in gathered(events) if whole else events:
            if (
                self.steps
                and isinstance(event, Batch)
                and (event.data.num_columns or len(event.data))
            ):
                data = self.on_table(event.data, event.stream, piece=not whole)
                _require_marker(event, data)
                yield replace(event, data=data)
            else:
                yield event


def _on_frame(started: Started, frame: pd.DataFrame) -> pd.DataFrame:
    import pandas as pd

    for step, plugin in started:
        before = _categories_in_use(frame)
        frame = run_user_code(f"Plugin {step.name!r} failed", partial(plugin, frame))
        if not isinstance(frame, pd.DataFrame):
            got = "None" if frame is None else f"a {type(frame).__name__}"
            raise PluginError(f"Plugin {step.name!r} returned {got}. Return a DataFrame.")
        if frame.index.names == [None] and frame.index.dtype.kind == "i":
            frame = frame.reset_index(drop=True)
        frame = _without_removed_categories(frame, before)
    return frame


def _categories_in_use(frame: pd.DataFrame) -> set[Any]:
    return {
        value
        for position, dtype in enumerate(frame.dtypes)
        if dtype.name == "category"
        for value in frame.iloc[:, position].unique().dropna()
    }


def _without_removed_categories(frame: pd.DataFrame, before: set[Any]) -> pd.DataFrame:
    """A value that a plugin has removed would live on among its column's categories."""
    frame = frame.copy(deep=False) if before else frame
    for position, dtype in enumerate(frame.dtypes) if before else ():
        if dtype.name == "category":
            column = frame.iloc[:, position]
            unused = column.cat.categories.difference(column.unique().dropna(), sort=False)
            if removed := [value for value in unused if value in before]:
                frame.isetitem(position, column.cat.remove_categories(removed).array)
    return frame


def _through_pandas(started: Started, table: pa.Table, *, piece: bool) -> pa.Table:
    """A column that comes back in the dtype it went in keeps its type."""
    from transport.frames import to_frame, to_table

    frame = to_frame(table, piece=piece)
    given = dict(frame.dtypes.items())
    frame = _on_frame(started, frame)
    result = to_table(frame)
    same = {name for name, dtype in frame.dtypes.items() if str(given.get(name)) == str(dtype)}
    columns = [
        _in_source_type(column, table[name]) if name in same else column
        for name, column in zip(result.column_names, result.columns, strict=True)
    ]
    return pa.table(columns, result.column_names)


def _in_source_type(column: Column, source: Column) -> Column:
    """The values always come from the plugin's frame, which it may have changed in place."""
    if kind(source.type) == "float" and len(column) == len(source):
        is_nan = pc.is_nan(source.cast(pa.float64()))
        if pc.any(is_nan).as_py() and pc.if_else(is_nan, None, source).cast(column.type).equals(
            column
        ):
            return source
    kinds = {kind(column.type), kind(source.type)}
    if "text" in kinds and len(kinds) > 1 and kinds.isdisjoint({"null", "json"}):
        return column
    if kinds == {"text", "json"}:
        return to_json(column) if kind(source.type) == "json" else column
    restored = try_cast(column, source.type)
    return column if restored is None else restored


def _require_marker(batch: Batch, result: pa.Table) -> None:
    marker, data = batch.deleted, batch.data
    dropped = marker in data.column_names and marker not in result.column_names
    if dropped and data[marker].null_count < len(data):
        raise PluginError(
            f"A plugin dropped {marker!r} from {batch.stream!r}, so deleted rows would look "
            "live. Keep that column."
        )
