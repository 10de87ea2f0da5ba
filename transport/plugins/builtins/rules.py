"""Rules that protect one column each, and the plugin that applies and counts them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from transport.errors import DataError
from transport.plugins.builtins.editing import Layout, Rows, edited_frame, edited_table
from transport.plugins.builtins.keys import Key
from transport.values.json_values import json_column, python_values
from transport.values.kinds import Column, kind, type_name
from transport.values.objects import column_from_objects
from transport.values.unify import unify_columns

if TYPE_CHECKING:
    import pandas as pd

type Change = Callable[[Column], Column]


class UnfitError(Exception):
    """A rule cannot handle some value. The argument says why, and never holds the value."""


def wrong_type(column: Column, wanted: str) -> UnfitError:
    return UnfitError(f"it takes {wanted}, not {type_name(column.type)}. Use `cast` first")


def require(holds: Column, reason: str) -> None:
    if pc.all(holds).as_py() is False:
        raise UnfitError(reason)


@dataclass(frozen=True)
class Rule:
    name: str
    column: str
    apply: Callable[..., Column] | None
    """Takes the column and then those in `also_reads`. Each row's result is that row's alone."""
    also_reads: tuple[str, ...] = ()
    count: Callable[..., int] | None = None
    """How many values it applies to, where that is not every value that is not null."""
    key: Key | None = None
    keeps_distinct: bool = False
    """Values that differ still differ afterwards, and are the same on every run."""


def each_type(column: Column, change: Change) -> Column:
    """Change a column whose values may differ in type, as if each type had a column of its own.

    The type of a column of objects depends on which rows share a chunk, and a result must not.
    """
    if kind(column.type) != "json":
        return change(column)
    values = python_values(column)
    groups: dict[type, list[int]] = {type(None): []}
    for position, value in enumerate(values):
        groups.setdefault(type(value), []).append(position)
    parts = []
    for cls, positions in groups.items():
        members = [values[position] for position in positions]
        document = cls in (dict, list)
        parts.append(change(json_column(members) if document else column_from_objects(members, "")))
    order = np.concatenate([np.array(positions, np.int64) for positions in groups.values()])
    return unify_columns(parts).take(np.argsort(order))


def on_distinct(column: Column, change: Change, result: pa.DataType) -> Column:
    """Change only the distinct values, where a change is slow. Nulls stay."""
    if column.null_count == len(column):
        return nulls(column, result)
    encoded = column.dictionary_encode()
    changed = change(pa.chunked_array([encoded.chunks[-1].dictionary])).cast(result)
    return changed.take(pa.chunked_array([chunk.indices for chunk in encoded.chunks]))


def each_distinct(column: Column, change: Callable[[Any], Any], result: pa.DataType) -> Column:
    """Call a Python function once for each distinct value."""
    return on_distinct(
        column,
        lambda values: pa.chunked_array([[*map(change, values.to_pylist())]], result),
        result,
    )


def nulls(like: Column, data_type: pa.DataType) -> Column:
    return pa.chunked_array([pa.nulls(len(like), data_type)])


def trimmed(text: Column) -> Column:
    """Text without the spaces round it. Blank text becomes null."""
    text = pc.utf8_trim_whitespace(text.cast(pa.large_string()))
    return pc.if_else(pc.equal(text, ""), None, text)


class Protection:
    """A plugin made of stages of rules. The rules of a stage all see the stage's input."""

    def __init__(self, *stages: Iterable[Rule]) -> None:
        self._stages = [list(stage) for stage in stages]
        self._rules = [rule for stage in self._stages for rule in stage]
        self._counts = dict.fromkeys((rule.column for rule in self._rules), 0)
        self._rows_seen = 0

    def __call__(self, frame: pd.DataFrame) -> pd.DataFrame:
        return edited_frame(frame, self.edit)

    def on_arrow(self, table: pa.Table) -> pa.Table:
        return edited_table(table, self.edit)

    def fingerprint(self) -> str | None:
        return next((rule.key.fingerprint for rule in self._rules if rule.key), None)

    def keeps_distinct(self, column: str) -> bool:
        rules = [rule for rule in self._rules if rule.column == column]
        return bool(rules) and all(rule.keeps_distinct for rule in rules)

    def unrepeatable(self) -> list[str]:
        return [rule.column for rule in self._rules if rule.name == "encrypt"]

    def receipt(self) -> dict[str, Any]:
        names: dict[str, list[str]] = {}
        for rule in self._rules:
            names.setdefault(rule.column, []).append(rule.name)
        columns = {
            column: {"rule": ", ".join(names[column]), "count": count}
            for column, count in self._counts.items()
        }
        return {"rows": self._rows_seen, "columns": columns, "key_fingerprint": self.fingerprint()}

    def edit(self, rows: Rows) -> Layout:
        rows.require(name for rule in self._rules for name in (rule.column, *rule.also_reads))
        changed: dict[str, Column] = {}
        for stage in self._stages:
            before = dict(changed)
            for rule in stage:
                if rule.apply is None:
                    self._counts[rule.column] += rows.count
                    continue
                names = (rule.column, *rule.also_reads)
                inputs = [before[name] if name in before else rows[name] for name in names]
                result = _attempt(rule.apply, inputs)
                if isinstance(result, str):
                    row, reason = _first_unfit(rule.apply, inputs, result)
                    raise DataError(
                        f"{rule.name} cannot handle column {rule.column!r}, "
                        f"row {self._rows_seen + row + 1}: {reason}."
                    )
                changed[rule.column] = result
                filled = rows.count - inputs[0].null_count
                self._counts[rule.column] += rule.count(*inputs) if rule.count else filled
        self._rows_seen += rows.count
        return rows.unchanged() | changed


def _attempt(apply: Callable[..., Column], inputs: Sequence[Column]) -> Column | str:
    """The result, or why there is none. Libraries quote the value, so their words are not used."""
    try:
        return apply(*inputs)
    except UnfitError as unfit:
        return str(unfit)
    except pa.ArrowException, ValueError, TypeError, OverflowError:
        return "the value is malformed or out of range. Correct it, or drop the row"


def _first_unfit(
    apply: Callable[..., Column], inputs: Sequence[Column], reason: str
) -> tuple[int, str]:
    start, end = 0, len(inputs[0])
    while end - start > 1:
        middle = (start + end) // 2
        if isinstance(_attempt(apply, [column[start:middle] for column in inputs]), str):
            end = middle
        else:
            start = middle
    own_reason = _attempt(apply, [column[start:end] for column in inputs])
    return start, own_reason if isinstance(own_reason, str) else reason
