"""Applies staged upserts to rows, one data file at a time."""

import itertools
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from transport.contract import Batch
from transport.values.settling import in_schema


class Change:
    """Consecutive batches with the same columns and key. Without a key, they are appended."""

    def __init__(self, batches: list[Batch], schema: pa.Schema) -> None:
        self.key, self._given = list(batches[0].key), batches[0].data.column_names
        self.rows = pa.concat_tables(in_schema(batch.data, schema) for batch in batches)
        if self.key:
            last = self._keys(self.rows, "row").group_by(self._names).aggregate([("row", "max")])
            self.rows = self.rows.take(last["row_max"].sort())
        self._matched = np.zeros(len(self.rows), bool)

    @property
    def _names(self) -> list[str]:
        return [str(position) for position in range(len(self.key))]

    def _keys(self, table: pa.Table, number: str) -> pa.Table:
        columns = [*table.select(self.key).columns, np.arange(len(table))]
        return pa.table(columns, [*self._names, number])

    def pairs(self, stored: pa.Table) -> pa.Table:
        """The positions, `old` and `new`, of rows that share a key."""
        new = self._keys(self.rows, "new")
        return self._keys(stored, "old").join(new, self._names, join_type="inner")

    def applied_to(self, stored: pa.Table) -> pa.Table:
        """The stored rows, updated. Columns that the change lacks keep their values."""
        if not self.key:
            return stored
        pairs, picks = self.pairs(stored), np.arange(len(stored))
        picks[pairs["old"].to_numpy()] = len(stored) + pairs["new"].to_numpy()
        self._matched[pairs["new"].to_numpy()] = True
        for name in self._given:
            both = pa.chunked_array(stored[name].chunks + self.rows[name].chunks, stored[name].type)
            stored = stored.set_column(stored.schema.get_field_index(name), name, both.take(picks))
        return stored

    def unmatched(self) -> pa.Table:
        return self.rows.filter(~self._matched)


def changes_in(batches: Iterable[Batch], schema: pa.Schema) -> Iterator[Change]:
    for _, alike in itertools.groupby(batches, lambda b: (b.key, b.data.column_names)):
        yield Change(list(alike), schema)


def new_rows(changes: Iterable[Change], schema: pa.Schema) -> pa.Table:
    """What is left to add, once the changes have been applied to every stored row."""
    rows = schema.empty_table()
    for change in changes:
        rows = pa.concat_tables([change.applied_to(rows), change.unmatched()])
    return rows
