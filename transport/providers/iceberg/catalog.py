"""Opens an Iceberg catalog, and maps its tables' columns to Arrow and back."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
from pyiceberg.catalog import Catalog, load_catalog
from pyiceberg.exceptions import NoSuchNamespaceError, NoSuchTableError
from pyiceberg.expressions import AlwaysTrue, BooleanExpression
from pyiceberg.io.pyarrow import ArrowScan, schema_to_pyarrow
from pyiceberg.schema import Schema
from pyiceberg.table import FileScanTask, Table
from pyiceberg.types import NestedField, UUIDType

from transport.errors import NotFoundError
from transport.providers.iceberg import IcebergOptions
from transport.values.kinds import JSON, as_json, kind, plain

JSON_MARK = "JSON"
"""The doc of a string column that holds JSON, for which Iceberg has no type."""
_EVERY_ROW = AlwaysTrue()


def open_catalog(options: IcebergOptions, *, writing: bool) -> Catalog:
    uri, warehouse = options.uri or "", options.warehouse
    file = uri.removeprefix("sqlite:///").partition("?")[0] if uri.startswith("sqlite:///") else ""
    if file and not writing and not Path(file).exists():
        raise NotFoundError(f"There is no catalog at {file}. Check uri=.")
    if warehouse and "://" not in warehouse and not uri.startswith("http"):
        warehouse = f"file://{Path(warehouse).expanduser().absolute()}"
    given = {
        "uri": uri,
        "warehouse": warehouse,
        "token": options.token and options.token.get_secret_value(),
        "credential": options.credential and options.credential.get_secret_value(),
        "init_catalog_tables": str(writing).lower(),
    }
    properties = {name: str(value) for name, value in given.items() if value}
    return load_catalog(options.catalog, **(properties | options.properties))


def identifier(options: IcebergOptions, stream: str) -> tuple[str, ...]:
    """A name with a dot brings its own namespace."""
    return tuple((stream if "." in stream else f"{options.namespace}.{stream}").split("."))


def find_table(catalog: Catalog, options: IcebergOptions, stream: str) -> Table | None:
    try:
        return catalog.load_table(identifier(options, stream))
    except NoSuchTableError, NoSuchNamespaceError:
        return None


def arrow_schema(schema: Schema) -> pa.Schema:
    fields = zip(schema.fields, schema_to_pyarrow(schema, include_field_ids=False), strict=True)
    return pa.schema((field.name, _seen_as(own, field.type)) for own, field in fields)


def _seen_as(field: NestedField, stored: pa.DataType) -> pa.DataType:
    if is_uuid(field):
        return pa.large_string()
    return JSON if field.doc == JSON_MARK and kind(stored) == "text" else stored


def is_uuid(field: NestedField) -> bool:
    return isinstance(field.field_type, UUIDType)


def rows_in(
    table: Table, task: FileScanTask, schema: Schema, wanted: BooleanExpression = _EVERY_ROW
) -> Iterator[pa.Table]:
    """One data file's live rows. Given several files, PyIceberg reads ahead without bound."""
    target = arrow_schema(schema)
    for batch in ArrowScan(table.metadata, table.io, schema, wanted).to_record_batches([task]):
        columns = [
            as_json(column) if field.type == JSON else plain(column).cast(field.type)
            for field, column in zip(target, pa.table(batch).columns, strict=True)
        ]
        yield pa.table(columns, schema=target)
