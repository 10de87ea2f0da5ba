"""What a plugin changed in a frame."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from transport.markup import counted


@dataclass(frozen=True)
class Changes:
    rows_before: int
    rows_after: int
    added: list[str]
    dropped: list[str]
    retyped: dict[str, tuple[str, str]]
    """Each column's dtype before and after."""
    origins: list[int | None]
    """For each row after, its position before, or None for a row that is new."""
    cells: pd.DataFrame
    """True where a cell differs from its origin. It has the rows after and the common columns."""

    def lines(self) -> list[str]:
        lines = [f"added column {name}" for name in self.added]
        lines += [f"dropped column {name}" for name in self.dropped]
        lines += [f"{name}: {old} became {new}" for name, (old, new) in self.retyped.items()]
        lines += [
            f"{name}: {counted(n, 'value')} changed" for name, n in self.cells.sum().items() if n
        ]
        if self.rows_before != self.rows_after:
            lines.append(f"{self.rows_before:,} rows became {self.rows_after:,}")
        return lines or ["nothing changed"]


def compare(before: pd.DataFrame, after: pd.DataFrame) -> Changes:
    after = after.loc[:, ~after.columns.duplicated()]
    common = [name for name in before.columns if name in after.columns]
    old = {name: _comparable(before[name]) for name in common}
    new = {name: _comparable(after[name]) for name in common}
    origins = _origins(before, after, old, new)
    cells = {
        name: [
            origin is not None and value != old[name][origin]
            for value, origin in zip(new[name], origins, strict=True)
        ]
        for name in common
    }
    dtypes = {name: (str(before[name].dtype), str(after[name].dtype)) for name in common}
    return Changes(
        len(before),
        len(after),
        added=[str(name) for name in after.columns if name not in before.columns],
        dropped=[str(name) for name in before.columns if name not in after.columns],
        retyped={name: pair for name, pair in dtypes.items() if pair[0] != pair[1]},
        origins=origins,
        cells=pd.DataFrame(cells, index=pd.RangeIndex(len(after)), dtype=bool),
    )


def same_values(first: pd.DataFrame, second: pd.DataFrame) -> bool:
    """Whether the frames have the same columns and values, whatever their dtypes and indexes."""
    return list(first.columns) == list(second.columns) and all(
        _comparable(one) == _comparable(other)
        for (_, one), (_, other) in zip(first.items(), second.items(), strict=True)
    )


def _comparable(column: pd.Series[Any]) -> list[Any]:
    values: list[Any] = column.astype(object).where(column.notna(), None).tolist()
    if column.dtype != object:
        return values
    return [repr(v) if isinstance(v, dict | list | set | np.ndarray) else v for v in values]


def _origins(
    before: pd.DataFrame, after: pd.DataFrame, old: dict[str, list[Any]], new: dict[str, list[Any]]
) -> list[int | None]:
    """Match rows on the columns that gained no new value, or else by position."""
    kept = [name for name in old if set(new[name]) <= set(old[name])]
    in_place = len(before) == len(after) and (
        not kept or any(new[n] == old[n] and len(set(old[n])) == len(before) for n in kept)
    )
    if in_place or not kept:
        return [row if row < len(before) else None for row in range(len(after))]
    positions: dict[tuple[Any, ...], list[int]] = {}
    for position, values in reversed(list(enumerate(zip(*(old[n] for n in kept), strict=True)))):
        positions.setdefault(values, []).append(position)
    origins: list[int | None] = []
    for row, values in enumerate(zip(*(new[name] for name in kept), strict=True)):
        unmatched = row if len(before) == len(after) else None
        origins.append(positions[values].pop() if positions.get(values) else unmatched)
    return origins
