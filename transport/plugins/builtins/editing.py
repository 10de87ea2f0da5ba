"""Applies one edit to a DataFrame or to an Arrow table, converting only the columns it reads."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from transport.errors import NotFoundError, SettingsError, suggestion
from transport.values.kinds import Column, kind, plain
from transport.values.names import require_distinct

if TYPE_CHECKING:
    import pandas as pd

type Names = str | Sequence[str]
type Layout = dict[str, str | Column]
"""The result's columns in order: each is new values, or the name of an input column to pass on."""


@dataclass(frozen=True)
class Rows:
    """A plugin's input."""

    names: list[str]
    count: int
    fetch: Callable[[str], Column]

    def __getitem__(self, name: str) -> Column:
        """One column, the same whether it came from a frame or from Arrow."""
        self.require([name])
        column = plain(self.fetch(name))
        if kind(column.type) != "float":
            return column
        return pc.if_else(pc.is_nan(column), None, column.cast(pa.float64()))

    def require(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self.names:
                raise NotFoundError(f"There is no column {name!r}. {suggestion(name, self.names)}")

    def unchanged(self) -> Layout:
        return {name: name for name in self.names}


def column_names(given: object, parameter: str = "columns") -> list[str]:
    """One name or several, as a list."""
    if isinstance(given, str | int):
        return [str(given)]
    names = list(given) if isinstance(given, Iterable) and not isinstance(given, Mapping) else []
    if not names or not all(isinstance(name, str | int) for name in names):
        raise SettingsError(f"Give {parameter!r} as a column's name or a list of names.")
    return list(dict.fromkeys(map(str, names)))


def edited_table(table: pa.Table, edit: Callable[[Rows], Layout]) -> pa.Table:
    require_distinct(table.column_names)
    layout = edit(Rows(table.column_names, len(table), table.column))
    return pa.table({name: table[c] if isinstance(c, str) else c for name, c in layout.items()})


def edited_frame(frame: pd.DataFrame, edit: Callable[[Rows], Layout]) -> pd.DataFrame:
    import pandas as pd

    from transport.frames import to_frame

    frame = as_written(frame)

    def values(name: str, column: str | Column) -> Any:
        if isinstance(column, str):
            return frame[column]
        # Chunks hold nullable integers and whole frames plain ones. Each keeps its own.
        before = frame[name].dtype if name in frame else None
        piece = name in frame and not (isinstance(before, np.dtype) and before.kind in "iub")
        return to_frame(pa.table({name: column}), decimals="exact", piece=piece)[name]

    layout = edit(rows_of(frame))
    columns = {name: values(name, column) for name, column in layout.items()}
    return pd.DataFrame(columns, index=frame.index)


def rows_of(frame: pd.DataFrame) -> Rows:
    from transport.frames import to_table

    return Rows(list(frame.columns), len(frame), lambda name: to_table(frame[[name]])[name])


def as_written(frame: pd.DataFrame) -> pd.DataFrame:
    """The frame with the columns that a writer would store, so that none hides in the index."""
    from transport.frames import to_frame, to_table

    numbered = frame.index.names == [None] and frame.index.dtype.kind in "iu"
    if numbered and frame.columns.is_unique and all(isinstance(n, str) for n in frame.columns):
        return frame.reset_index(drop=True)
    return to_frame(to_table(frame), piece=True)


class Editor:
    """A plugin that is described by its `edit`."""

    def edit(self, rows: Rows) -> Layout:
        raise NotImplementedError

    def __call__(self, frame: pd.DataFrame) -> pd.DataFrame:
        return edited_frame(frame, self.edit)

    def on_arrow(self, table: pa.Table) -> pa.Table:
        return edited_table(table, self.edit)
