"""Tries a plugin on sample rows, and on the inputs that plugins tend to trip over."""

import copy
import itertools
import os
import time
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from transport import get
from transport.errors import Boundary, PluginError
from transport.frames import to_frame, to_table
from transport.listing import frame_text
from transport.plugins.builtins.editing import as_written
from transport.plugins.changes import Changes, compare, same_values
from transport.plugins.decorator import declared, real_name
from transport.plugins.pipeline import Pipeline
from transport.plugins.registry import Modules
from transport.plugins.steps import PluginSpec, checked, find
from transport.redaction import scrub

_ROWS_SHOWN = 8


@dataclass(frozen=True)
class Check:
    """A `fail` makes the plugin unusable. A `warn` is something that its author should know."""

    name: str
    outcome: Literal["pass", "warn", "fail"]
    detail: str = ""


@dataclass(frozen=True, repr=False)
class PluginCheck:
    """What `check_plugin` found."""

    name: str
    """The name to use in code."""
    real_name: str
    about: str
    version: str
    per_chunk: bool
    parameters: dict[str, Any]
    """Each parameter's default. That of a required one is `inspect.Parameter.empty`."""
    before: pd.DataFrame
    after: pd.DataFrame | None = None
    changes: Changes | None = None
    seconds: float = 0.0
    error: PluginError | None = None
    checks: list[Check] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return all(check.outcome != "fail" for check in self.checks)

    @property
    def traceback(self) -> str:
        """The plugin's own traceback, if it failed on the data."""
        cause = self.error and self.error.__cause__
        return scrub("".join(traceback.format_exception(cause))) if cause else ""

    def __repr__(self) -> str:
        defaults = [
            name if isinstance(default, type) else f"{name}={default!r}"
            for name, default in self.parameters.items()
        ]
        facts = {
            "function": self.real_name,
            "use as": f'plugins=["{self.name}"]',
            "about": self.about,
            "version": self.version,
            "parameters": ", ".join(defaults) or "none",
            "per_chunk": "yes" if self.per_chunk else "no",
        }
        parts = ["\n".join(f"{name:<11} {fact}" for name, fact in facts.items() if fact)]
        parts.append(f"Before\n{frame_text(self.before.head(_ROWS_SHOWN))}")
        if self.after is not None and self.changes is not None:
            parts.append(f"After\n{frame_text(self.after.head(_ROWS_SHOWN))}")
            parts.append("\n  ".join(["Changes", *self.changes.lines()]))
        outcomes = [f"{c.outcome:<5} {c.name}{c.detail and ': '}{c.detail}" for c in self.checks]
        parts += ["\n  ".join(["Checks", *outcomes]), self.traceback.rstrip()]
        return scrub("\n\n".join(filter(None, parts)))


def sample_rows() -> pd.DataFrame:
    """Made-up rows, with the kinds of column that plugins meet."""
    return pd.DataFrame(
        {
            "id": range(1, 7),
            "name": [f"Patient {letter}" for letter in "ABCDEF"],
            "age": [34, 17, 92, 58, 45, 8],
            "zip": ["02134", "10001", "60614", "00501", "94110", "73301"],
            "visited": pd.date_range("2024-01-15 09:30", periods=6, freq="17D", unit="us"),
            "weight": [70.5, 55.0, 61.25, 82.0, 77.75, 26.5],
        }
    )


def check_plugin(
    plugin: PluginSpec,
    data: pd.DataFrame | str | os.PathLike[str] | None = None,
    *,
    drafts: Mapping[str, Path] | None = None,
) -> PluginCheck:
    """Run a plugin on a frame, a file or sample rows. Raises only if it cannot be loaded.

    `drafts` are files to try in place of stored ones, by alias.
    """
    with Boundary("test the plugin"):
        step = find(plugin, Modules(drafts))
        if not isinstance(data, pd.DataFrame):
            data = sample_rows() if data is None else get.reader(data).read()
        about = declared(step.function)
        facts: dict[str, Any] = {
            "name": step.name if "@" in step.name else step.name.replace(".", "@", 1),
            "real_name": real_name(step.function),
            "about": about.about,
            "version": str(about.version),
            "per_chunk": step.per_chunk,
            "parameters": {parameter.name: parameter.default for parameter in step.parameters()},
            "before": data,
        }
        given, trial = _copy(data), _Trial(plugin, drafts)
        try:
            (after,) = trial.run(given)
        except PluginError as error:
            failed = Check("returns a frame", "fail", str(error))
            return PluginCheck(**facts, error=error, checks=[failed])
        seconds, untouched = trial.seconds, same_values(given, data)
        checks = [
            Check("returns a frame", "pass"),
            _survives("an empty frame", lambda: trial.run(_copy(data[:0]))),
            _survives("nulls", lambda: trial.run(_with_nulls(data))),
            Check("leaves its input unchanged", "pass")
            if untouched
            else Check("leaves its input unchanged", "warn", "it changes the frame in place"),
            _same_in_chunks(trial, data, after, promised=step.per_chunk),
        ]
        changes = compare(data, after)
        return PluginCheck(**facts, after=after, changes=changes, seconds=seconds, checks=checks)


class _Trial:
    def __init__(self, plugin: PluginSpec, drafts: Mapping[str, Path] | None) -> None:
        self._plugin, self._drafts = plugin, drafts
        self.seconds = 0.0

    def run(self, *frames: pd.DataFrame) -> list[pd.DataFrame]:
        """Each run loads the plugin's file afresh, as a new reader would."""
        with Boundary("test the plugin"):
            step = checked(find(self._plugin, Modules(self._drafts)))
            pipeline, stream = Pipeline([step]), next(iter(step.only_tables or ()), "sample")
            started = time.perf_counter()
            results = [pipeline.on_frame(frame, stream) for frame in frames]
            self.seconds = time.perf_counter() - started
            return [as_written(result) for result in results]


def _copy(frame: pd.DataFrame) -> pd.DataFrame:
    """pandas' own deep copy shares the lists and dicts in object columns."""
    copied = frame.copy()
    for position, (_, column) in enumerate(frame.items()):
        if column.dtype == object:
            copied.isetitem(position, column.map(copy.deepcopy).astype(object).array)
    return copied


def _with_nulls(data: pd.DataFrame) -> pd.DataFrame:
    table = to_table(data.head(100))
    return to_frame(table.take([*range(len(table)), None]) if len(table) else table)


def _survives(what: str, attempt: Callable[[], object]) -> Check:
    try:
        attempt()
    except PluginError as error:
        return Check(f"survives {what}", "warn", str(error))
    return Check(f"survives {what}", "pass")


def _same_in_chunks(
    trial: _Trial, data: pd.DataFrame, whole: pd.DataFrame, *, promised: bool
) -> Check:
    name = "gives the same result whole as in three chunks"
    edges = sorted({len(data) * third // 3 for third in range(4)})
    pieces = [
        _copy(data[start:end]).reset_index(drop=True) for start, end in itertools.pairwise(edges)
    ]
    try:
        if not pieces or same_values(pd.concat(trial.run(*pieces)), whole):
            return Check(name, "pass", "" if promised else "it could declare per_chunk=True")
        (again,) = trial.run(_copy(data))
        if not same_values(again, whole):
            return Check(name, "warn", "this cannot be told, since its result differs on each run")
    except PluginError as error:
        return Check(name, "fail" if promised else "warn", str(error))
    if promised:
        return Check(name, "fail", "it does not, so remove per_chunk=True")
    return Check(name, "warn", "it does not, so it is always given the whole table")
