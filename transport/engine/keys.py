"""Checks on the columns that identify a row."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from transport.errors import DataError
from transport.values.kinds import kind, plain
from transport.values.text import to_text


def require_key(table: pa.Table, key: Sequence[str], first_row: int) -> None:
    for name in key:
        if table[name].null_count:
            row = first_row + pc.index(table[name].is_null(), True).as_py() + 1
            raise DataError(f"Key column {name!r} is null in row {row}. Fill it, or drop the row.")


def last_of_each_key(table: pa.Table, key: Sequence[str]) -> pa.Table:
    """The rows that no later row shares a key with, in their order."""
    columns = [plain(table[name]) for name in key]
    if len(table) < 2 or _ascends(columns[0]):
        return table
    columns = [to_text(c) if kind(c.type) in {"json", "nested"} else c for c in columns]
    names = [str(position) for position in range(len(key))]
    numbered = pa.table([*columns, np.arange(len(table))], [*names, "row"])
    last = numbered.group_by(names).aggregate([("row", "max")])["row_max"]
    return table if len(last) == len(table) else table.take(last.sort())


def _ascends(column: pa.ChunkedArray) -> bool:
    if kind(column.type) not in {"integer", "text"}:
        return False
    return bool(pc.all(pc.less(column[:-1], column[1:])).as_py())
