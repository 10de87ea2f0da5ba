"""The built-ins that choose, name, type and number columns and rows."""

from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa

from transport.errors import DataError, SettingsError
from transport.formats.flattening import SEPARATOR, flatten
from transport.plugins.builtins.editing import (
    Editor,
    Layout,
    Names,
    Rows,
    as_written,
    column_names,
    rows_of,
)
from transport.plugins.decorator import Plugin
from transport.values.casting import Leeway, cast_exact
from transport.values.json_values import python_values
from transport.values.kinds import kind, parse_type

_IDS_IN_A_PARTITION = 10**10


@Plugin(name="keep", per_chunk=True)
class Keep(Editor):
    """Keeps only these columns, in this order."""

    def __init__(self, columns: Names) -> None:
        self._names = column_names(columns)

    def edit(self, rows: Rows) -> Layout:
        rows.require(self._names)
        return {name: name for name in self._names}


@Plugin(name="drop", per_chunk=True)
class Drop(Editor):
    """Removes these columns."""

    def __init__(self, columns: Names) -> None:
        self._names = column_names(columns)

    def edit(self, rows: Rows) -> Layout:
        rows.require(self._names)
        if set(rows.names) <= set(self._names):
            raise SettingsError("No column would be left. Keep at least one.")
        return {name: name for name in rows.names if name not in self._names}


@Plugin(name="rename", per_chunk=True)
class Rename(Editor):
    """Renames columns, given as `{old: new}`."""

    def __init__(self, columns: Mapping[str, str]) -> None:
        if not isinstance(columns, Mapping) or not all(new for new in columns.values()):
            raise SettingsError("Give 'columns' as {old name: new name}.")
        self._new_names = {str(old): str(new) for old, new in columns.items()}

    def renamed(self, column: str) -> str:
        return self._new_names.get(column, column)

    def edit(self, rows: Rows) -> Layout:
        rows.require(self._new_names)
        return under_new_names({name: self.renamed(name) for name in rows.names})


def under_new_names(new_names: Mapping[str, str]) -> Layout:
    layout: Layout = {}
    for old, new in new_names.items():
        if layout.setdefault(new, old) != old:
            raise SettingsError(
                f"{layout[new]!r} and {old!r} would both be named {new!r}. Rename or drop one."
            )
    return layout


@Plugin(name="cast", per_chunk=True)
class Cast(Editor):
    """Changes columns' types, given as `{column: type}`. A value that would change is an error."""

    def __init__(
        self,
        columns: Mapping[str, Any] | Names | None = None,
        type: Any = None,  # noqa: A002
        types: Mapping[str, Any] | None = None,
        round: bool = False,  # noqa: A002
        timezone: str | None = None,
    ) -> None:
        if type is not None and not isinstance(columns, Mapping):
            columns = dict.fromkeys(column_names(columns), type)
        wanted = [given for given in (columns, types) if given is not None]
        if len(wanted) != 1 or not isinstance(wanted[0], Mapping):
            raise SettingsError("Give 'columns' as {name: type}, or as names with one 'type'.")
        self._types = {str(name): parse_type(given) for name, given in wanted[0].items()}
        self._leeway = Leeway(round, timezone)
        self._rows_seen = 0

    def edit(self, rows: Rows) -> Layout:
        typed = {
            name: cast_exact(rows[name], target, name, self._leeway, self._rows_seen)
            for name, target in self._types.items()
        }
        self._rows_seen += rows.count
        return rows.unchanged() | typed


@Plugin(name="flatten")
class Flatten(Editor):
    """Gives each key of the objects in these columns, or in all, a column named `parent__key`."""

    def __init__(
        self,
        columns: Names | None = None,
        max_level: int | None = None,
        separator: str = SEPARATOR,
    ) -> None:
        if max_level is not None and (not isinstance(max_level, int) or max_level < 0):
            raise SettingsError("Give 'max_level' as a whole number, or leave it out for all.")
        self._names = None if columns is None else column_names(columns)
        self._max_level, self._separator = max_level, separator

    def edit(self, rows: Rows) -> Layout:
        rows.require(self._names or ())
        layout: Layout = {}
        for parent in rows.names:
            for name, column in self._opened(rows, parent).items():
                if layout.setdefault(name, column) is not column:
                    raise DataError(f"Two columns would be named {name!r}. Rename one first.")
        return layout

    def _opened(self, rows: Rows, name: str) -> Layout:
        if self._names is None or name in self._names:
            flat = flatten(pa.table({name: rows[name]}), self._max_level, self._separator)
            if flat.column_names != [name]:
                return dict(zip(flat.column_names, flat.columns, strict=True))
        return {name: name}


@Plugin(name="autoincrement", per_chunk=True)
class Autoincrement(Editor):
    """Adds a column that numbers the rows of each call."""

    def __init__(self, column: str = "_id", start: int = 1, columns: Names | None = None) -> None:
        self._names = column_names(column if columns is None else columns)
        if not isinstance(start, int):
            raise SettingsError("Give 'start' as a whole number.")
        self._next = start

    def on_partition(self, index: int) -> None:
        self._next += index * _IDS_IN_A_PARTITION

    def unrepeatable(self) -> list[str]:
        return self._names

    def edit(self, rows: Rows) -> Layout:
        for name in set(self._names) & set(rows.names):
            raise SettingsError(f"There is already a column {name!r}. Give another 'column'.")
        numbers = np.arange(self._next, self._next + rows.count, dtype=np.int64)
        self._next += rows.count
        return rows.unchanged() | dict.fromkeys(self._names, pa.chunked_array([numbers]))


@Plugin(name="dedupe")
def dedupe(frame: pd.DataFrame, columns: Names | None = None, keep: str = "first") -> pd.DataFrame:
    """Keeps the first, or last, of the rows that agree in these columns, or in all."""
    if keep not in {"first", "last"}:
        raise SettingsError("Give 'keep' as 'first' or 'last'.")
    frame = as_written(frame)
    rows = rows_of(frame)
    compared = [rows[name] for name in (rows.names if columns is None else column_names(columns))]
    for position, column in enumerate(compared):
        if kind(column.type) in {"json", "nested"}:
            documents = [msgspec.json.encode(v, order="sorted") for v in python_values(column)]
            compared[position] = pa.chunked_array([documents], pa.large_binary())
    names = [str(position) for position in range(len(compared))]
    numbered = pa.table([*compared, np.arange(len(frame))], [*names, "row"])
    chosen = numbered.group_by(names).aggregate([("row", "min" if keep == "first" else "max")])
    return frame.take(np.sort(chosen.columns[-1].to_numpy()))
