"""Changes the rows of one table: appends, upserts through a staging table, and deletions."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from transport.providers.sql.relations import Table, stored_field
from transport.providers.sql.session import OWN_PREFIX, Session
from transport.values.kinds import kind

_ORDER = stored_field(f"{OWN_PREFIX}order", pa.int64(), "bigint")


@dataclass
class _Staged:
    table: Table
    schema: pa.Schema
    key: Sequence[str]
    rows: int = 0
    may_repeat: bool = False


class Loader:
    """`new` says that this load made the table, so the rows in it are the ones it wrote."""

    def __init__(self, session: Session, table: Table, *, new: bool) -> None:
        self.table = table
        self._session = session
        self._staged: _Staged | None = None
        self._unmatched = new
        self._key: Sequence[str] = ()
        self._highest: int | None = None
        self._batches = 0

    def append(self, data: pa.Table, schema: pa.Schema) -> None:
        self.flush()
        self._unmatched = False
        self._session.insert(self.table, data, schema)

    def upsert(self, data: pa.Table, schema: pa.Schema, key: Sequence[str]) -> None:
        session = self._session
        fresh = self._has_only_new_keys(data, key)
        self._unmatched &= fresh
        if self._unmatched:
            session.insert(self.table, data, schema)
            return
        if self._staged and (self._staged.schema != schema or self._staged.key != key):
            self.flush()
        ordered = schema.append(_ORDER)
        if self._staged is None:
            self._staged = _Staged(session.temporary(self.table, ordered, key), schema, key)
        staged = self._staged
        # Text that differs here may be equal under the table's collation.
        collated = any(kind(data[name].type) == "text" for name in key)
        staged.may_repeat |= collated or (staged.rows > 0 and not fresh)
        order = pa.array(np.arange(staged.rows, staged.rows + len(data)))
        session.insert(staged.table, data.append_column(_ORDER.name, order), ordered)
        staged.rows += len(data)

    def flush(self) -> None:
        """Merge the staged rows into the table."""
        staged, self._staged, session = self._staged, None, self._session
        if staged is None:
            return
        session.analyze(staged.table, staged.key)
        if staged.may_repeat:
            session.keep_last(staged.table, staged.key, session.quote(_ORDER.name))
        session.merge(self.table, staged.table, staged.schema, staged.key)
        session.drop_temporary(staged.table)

    def forget(self) -> None:
        """Something else may have written to the table."""
        self.flush()
        self._unmatched = False

    def delete(self, keys: Iterable[pa.Table], schema: pa.Schema, *, listed: bool) -> None:
        """Remove the rows with these keys, or else all the others."""
        self.flush()
        session = self._session
        staged = session.temporary(self.table, schema, schema.names)
        for part in keys:
            session.insert(staged, part, schema)
        session.analyze(staged, schema.names)
        session.delete_keys(self.table, staged, schema.names, listed=listed)
        session.drop_temporary(staged)

    def retain(self, column: str, value: int) -> None:
        self.flush()
        name, table = self._session.quote(column), self._session.quoted(self.table)
        self._session.run(f"delete from {table} where {name} is null or {name} <> {value:d}")

    def _has_only_new_keys(self, data: pa.Table, key: Sequence[str]) -> bool:
        """Whether it is plain that no earlier batch had one of these keys."""
        first, highest = self._batches == 0, self._highest if key == self._key else None
        self._batches, self._key, self._highest = self._batches + 1, key, None
        if kind(data[key[0]].type) != "integer" or not (first or highest is not None):
            return first
        ends = pc.min_max(data[key[0]]).as_py()
        self._highest = ends["max"] if highest is None else max(highest, ends["max"])
        return highest is None or bool(ends["min"] > highest)
