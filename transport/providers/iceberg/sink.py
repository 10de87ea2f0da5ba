"""Writes Iceberg tables. A commit is one snapshot of each."""

from dataclasses import dataclass, field

import pyarrow as pa
from pyiceberg.catalog import Catalog
from pyiceberg.exceptions import CommitFailedException, ValidationException
from pyiceberg.table import Table, Transaction

from transport.contract import Batch, Plan, Sink, State
from transport.errors import StoreError
from transport.providers.iceberg import IcebergOptions
from transport.providers.iceberg.catalog import arrow_schema, find_table, identifier, open_catalog
from transport.providers.iceberg.snapshot import alter, iceberg_schema, write_snapshot
from transport.providers.staging import Staging
from transport.values.kinds import JSON, kind

_MOST_DIGITS = 38
_STORED = {
    "text": pa.large_string(),
    "bytes": pa.large_binary(),
    "date": pa.date32(),
    "time": pa.time64("us"),
    "timestamp": pa.timestamp("us"),
    "timestamptz": pa.timestamp("us", "UTC"),
    "duration": pa.large_string(),
    "other": pa.large_string(),
}


@dataclass
class _Pending:
    """What the next commit does to one table."""

    plan: Plan
    staging: Staging = field(default_factory=Staging)
    changed: bool = False
    replace: bool = False
    upsert: bool = False


class IcebergSink(Sink):
    replace_keeps_table = True

    def __init__(self, options: IcebergOptions) -> None:
        self._options = options
        self._opened: Catalog | None = None
        self._tables: dict[str, Table | None] = {}
        self._pending: dict[str, _Pending] = {}

    @property
    def _catalog(self) -> Catalog:
        self._opened = self._opened or open_catalog(self._options, writing=True)
        return self._opened

    def _table(self, stream: str) -> Table | None:
        """As it was first seen, so that a change by another writer since then is a conflict."""
        if stream not in self._tables:
            self._tables[stream] = find_table(self._catalog, self._options, stream)
        return self._tables[stream]

    def describe(self, stream: str) -> pa.Schema | None:
        if stream in self._pending:
            return self._pending[stream].plan.schema
        return arrow_schema(table.schema()) if (table := self._table(stream)) else None

    def has_rows(self, stream: str) -> bool:
        pending, table = self._pending.get(stream), self._table(stream)
        if pending and (pending.staging.rows or pending.replace):
            return pending.staging.rows > 0
        return table is not None and any(True for _ in table.scan().plan_files())

    def storable(self, column: pa.Field) -> pa.Field:
        return column.with_type(_stored_type(column.type))

    def prepare(self, plan: Plan) -> None:
        pending = self._pending.setdefault(plan.stream, _Pending(plan))
        pending.plan, pending.changed = plan, True
        if plan.create or plan.clear:
            pending.staging.clear()
            pending.replace, pending.upsert = self._table(plan.stream) is not None, False

    def write(self, batch: Batch) -> None:
        pending = self._pending[batch.stream]
        upsert = pending.plan.mode == "upsert"
        pending.changed, pending.upsert = True, pending.upsert or upsert
        pending.staging.write(Batch(batch.stream, batch.data, batch.key if upsert else ()))

    def commit(self, state: State | None) -> None:
        # Every table's files are written before any table changes.
        ready = {name: self._written(name, p) for name, p in self._pending.items() if p.changed}
        for stream, transaction in ready.items():
            try:
                transaction.commit_transaction()
            except CommitFailedException, ValidationException:
                raise StoreError(
                    f"Another writer changed {stream!r} meanwhile. It was not written: try again."
                ) from None
            self._pending[stream].staging.clear()
            self._pending[stream] = _Pending(self._pending[stream].plan)
            del self._tables[stream]

    def _written(self, stream: str, pending: _Pending) -> Transaction:
        table, schema, rewrite = self._table(stream), pending.plan.schema, False
        transaction: Transaction
        if table is None:
            name = identifier(self._options, stream)
            self._catalog.create_namespace_if_not_exists(name[:-1])
            transaction = self._catalog.create_table_transaction(name, iceberg_schema(schema))
        else:
            transaction = table.transaction()
            rewrite = alter(transaction, schema)
        if pending.staging.rows or pending.replace or rewrite:
            write_snapshot(
                transaction,
                table,
                pending.staging.batches(),
                replace=pending.replace,
                upsert=pending.upsert,
                rewrite=rewrite,
            )
        return transaction

    def close(self) -> None:
        for pending in self._pending.values():
            pending.staging.clear()
        self._pending, self._tables = {}, {}
        if self._opened is not None:
            self._opened.close()
            self._opened = None


def _stored_type(data_type: pa.DataType) -> pa.DataType:
    match kind(data_type):
        case "integer":
            return pa.decimal128(20) if data_type == pa.uint64() else pa.int64()
        case "decimal" if 0 <= data_type.scale <= data_type.precision <= _MOST_DIGITS:
            return pa.decimal128(_MOST_DIGITS, data_type.scale)
        case "decimal":
            return pa.large_string()
        case "nested":
            return data_type if _fits_as_it_is(data_type) else JSON
        case other:
            return _STORED.get(other, data_type)


def _fits_as_it_is(data_type: pa.DataType) -> bool:
    if pa.types.is_list(data_type) or pa.types.is_large_list(data_type):
        return _fits_as_it_is(data_type.value_type)
    if pa.types.is_struct(data_type):
        return bool(data_type.num_fields) and all(_fits_as_it_is(f.type) for f in data_type)
    simple = kind(data_type) in {"text", "bytes", "boolean", "float"}
    return (simple and not pa.types.is_dictionary(data_type)) or data_type in {
        pa.int32(),
        pa.int64(),
        *_STORED.values(),
    }
