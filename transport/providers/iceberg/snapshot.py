"""Turns one table's staged rows into one snapshot.

PyIceberg's own overwrite and upsert each make several, and a reader of history would see the
table empty or half changed between them.
"""

import itertools
import uuid
from collections.abc import Iterable, Iterator

import pyarrow as pa
from pyiceberg.io.pyarrow import _dataframe_to_data_files, schema_to_pyarrow
from pyiceberg.io.pyarrow import _pyarrow_to_schema_without_ids as _without_ids
from pyiceberg.schema import Schema, assign_fresh_schema_ids
from pyiceberg.table import FileScanTask, Table, Transaction

from transport.contract import Batch
from transport.errors import DataError
from transport.providers.iceberg.catalog import JSON_MARK, arrow_schema, is_uuid, rows_in
from transport.providers.iceberg.merging import Change, changes_in, new_rows
from transport.values.kinds import JSON, kind, storage
from transport.values.settling import in_schema

_FILE_BYTES = 64 * 2**20


def iceberg_schema(schema: pa.Schema) -> Schema:
    """A column that has held only nulls is text."""
    stored = [f.with_type(pa.string()) if kind(f.type) in {"json", "null"} else f for f in schema]
    fields = assign_fresh_schema_ids(_without_ids(pa.schema(stored))).fields
    marks = [{"doc": JSON_MARK} if column.type == JSON else {} for column in schema]
    return Schema(*(f.model_copy(update=mark) for f, mark in zip(fields, marks, strict=True)))


def alter(transaction: Transaction, schema: pa.Schema) -> bool:
    """Give the table these columns. True if one was made anew, so that its files are stale."""
    before = arrow_schema(transaction.table_metadata.schema())
    wanted = iceberg_schema(schema)
    after = arrow_schema(wanted)
    remade = [
        name
        for name in before.names
        if name not in after.names or before.field(name).type not in _same(name, after, schema)
    ]
    added = [f for f in wanted.fields if f.name not in before.names or f.name in remade]
    if remade or added:
        with transaction.update_schema() as update:
            for name in remade:
                update.delete_column((name,))
            for field in added:
                update.add_column((field.name,), field.field_type, field.doc)
    if remade:
        with transaction.update_schema() as update:
            for name in reversed(schema.names):
                update.move_first((name,))
    return bool(remade)


def _same(name: str, *schemas: pa.Schema) -> list[pa.DataType]:
    return [schema.field(name).type for schema in schemas]


def write_snapshot(
    transaction: Transaction,
    old: Table | None,
    batches: Iterable[Batch],
    *,
    replace: bool,
    upsert: bool,
    rewrite: bool,
) -> None:
    """`old` is the table as it was when the transaction began."""
    schema = arrow_schema(transaction.table_metadata.schema())
    tasks = list(old.scan().plan_files()) if old and (replace or upsert or rewrite) else []
    changes = list(changes_in(batches, schema)) if upsert else []
    if old and not (replace or rewrite):
        tasks = [task for task in tasks if _is_touched(old, task, changes, schema)]

    def rows() -> Iterator[pa.Table]:
        for task in [] if replace else tasks:
            assert old is not None
            for stored in rows_in(old, task, old.schema()):
                stored = in_schema(stored, schema)
                for change in changes:
                    stored = change.applied_to(stored)
                yield stored
        if upsert:
            yield new_rows(changes, schema)
        else:
            yield from (in_schema(batch.data, schema) for batch in batches)

    update = transaction.update_snapshot()
    # Only an overwrite fails when another writer has added rows meanwhile, as an upsert must.
    with update.overwrite() if replace or upsert or rewrite else update.fast_append() as snapshot:
        for task in tasks:
            snapshot.delete_data_file(task.file)
        metadata, numbers = transaction.table_metadata, itertools.count()
        for piece in _file_sized(rows()):
            files = _dataframe_to_data_files(
                metadata,
                _as_stored(piece, metadata.schema()),
                transaction._table.io,
                snapshot.commit_uuid,
                numbers,
            )
            for file in files:
                snapshot.append_data_file(file)


def _is_touched(old: Table, task: FileScanTask, changes: list[Change], schema: pa.Schema) -> bool:
    names = list(dict.fromkeys(name for change in changes for name in change.key))
    stored = [name for name in names if name in old.schema().column_names]
    keys = pa.schema(schema.field(name) for name in names)
    return bool(stored) and any(
        change.key and len(change.pairs(in_schema(rows, keys)))
        for rows in rows_in(old, task, old.schema().select(*stored))
        for change in changes
    )


def _file_sized(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    held: list[pa.Table] = []
    for table in filter(len, tables):
        held.append(table)
        if sum(piece.nbytes for piece in held) >= _FILE_BYTES:
            yield pa.concat_tables(held)
            held = []
    if held:
        yield pa.concat_tables(held)


def _uuids(text: pa.ChunkedArray, name: str) -> pa.Array:
    try:
        raw = [None if value is None else uuid.UUID(value).bytes for value in text.to_pylist()]
    except ValueError:
        raise DataError(
            f"Column {name!r} holds UUIDs, and a value is not one. Correct it."
        ) from None
    return pa.array(raw, pa.uuid())


def _as_stored(table: pa.Table, schema: Schema) -> pa.Table:
    for field in schema.fields:
        if field.required and table[field.name].null_count:
            raise DataError(f"Column {field.name!r} is required, and some rows lack it. Fill it.")
    columns = [
        _uuids(column, field.name)
        if is_uuid(field)
        else storage(column)
        if column.type == JSON
        else column
        for field, column in zip(schema.fields, table.columns, strict=True)
    ]
    stored = schema_to_pyarrow(schema, include_field_ids=False)
    return pa.table(columns, table.column_names).cast(stored)
