"""Reads Iceberg tables, skipping the files and columns that a scan does not need."""

import functools
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from operator import and_
from typing import Any

import pyarrow as pa
from pyiceberg import expressions
from pyiceberg.catalog import Catalog
from pyiceberg.exceptions import NoSuchNamespaceError
from pyiceberg.table import Table

from transport.catalog import Stream
from transport.contract import Batch, Event, Notes, Scan, Source, StateDocument
from transport.errors import NotFoundError, TransportError, suggestion
from transport.providers.iceberg import IcebergOptions
from transport.providers.iceberg.catalog import (
    arrow_schema,
    find_table,
    is_uuid,
    open_catalog,
    rows_in,
)
from transport.values.describing import stream_of
from transport.values.filters import comparable
from transport.values.kinds import MOMENTS, NUMBERS, kind

_PREDICATES: dict[str, Any] = {
    "==": expressions.EqualTo,
    "!=": expressions.NotEqualTo,
    "<": expressions.LessThan,
    "<=": expressions.LessThanOrEqual,
    ">": expressions.GreaterThan,
    ">=": expressions.GreaterThanOrEqual,
    "in": expressions.In,
    "not in": expressions.NotIn,
    "is null": expressions.IsNull,
    "is not null": expressions.NotNull,
}


class IcebergSource(Source):
    def __init__(self, options: IcebergOptions) -> None:
        self._options = options

    def _catalog(self) -> closing[Catalog]:
        return closing(open_catalog(self._options, writing=False))

    def _table(self, catalog: Catalog, stream: str) -> Table:
        if (table := find_table(catalog, self._options, stream)) is None:
            raise NotFoundError(f"There is no table {stream!r}. {suggestion(stream, self.names())}")
        return table

    def names(self) -> list[str]:
        with self._catalog() as catalog, suppress(NoSuchNamespaceError):
            return sorted(found[-1] for found in catalog.list_tables(self._options.namespace))
        return []

    def describe(self, stream: str) -> Stream:
        with self._catalog() as catalog:
            table = self._table(catalog, stream)
        schema, snapshot = table.schema(), table.current_snapshot()
        key = [f.name for f in schema.fields if f.field_id in schema.identifier_field_ids]
        rows = snapshot.summary["total-records"] if snapshot and snapshot.summary else None
        return stream_of(stream, arrow_schema(schema), key, None if rows is None else int(rows))

    def read(
        self, scans: Sequence[Scan], state: StateDocument | None, notes: Notes
    ) -> Generator[Event]:
        with self._catalog() as catalog:
            for scan in scans:
                for rows in self._tables(self._table(catalog, scan.stream), scan):
                    yield Batch(scan.stream, rows)

    def _tables(self, table: Table, scan: Scan) -> Iterator[pa.Table]:
        planned = table.scan(snapshot_id=self._options.snapshot_id)
        schema = planned.projection()
        columns = arrow_schema(schema)
        comparing = pa.schema(columns.field(f.name) for f in schema.fields if not is_uuid(f))
        conditions = [_condition(comparing, *each) for each in scan.filters]
        if scan.cursor in columns.names and scan.since is not None:
            newer = _condition(comparing, str(scan.cursor), ">=", scan.since)
            conditions.append(newer | _PREDICATES["is null"](scan.cursor))
        wanted = functools.reduce(and_, conditions) if conditions else expressions.AlwaysTrue()
        names = [name for name in scan.columns or columns.names if name not in scan.exclude]
        if names and set(names) <= set(columns.names):
            schema = schema.select(*names)
        yield arrow_schema(schema).empty_table()
        for task in planned.filter(wanted).plan_files():
            yield from rows_in(table, task, schema, wanted)


def _condition(columns: pa.Schema, name: str, operator: str, value: Any) -> Any:
    """The filter for Iceberg, or one that keeps every row if Iceberg might judge it otherwise."""
    everything = expressions.AlwaysTrue()
    if name not in columns.names or "." in name:
        return everything
    data_type = columns.field(name).type
    if kind(data_type) not in {*NUMBERS, *MOMENTS, "text", "boolean"}:
        return everything
    if value is None:
        return _PREDICATES["is null" if operator == "==" else "is not null"](name)
    values = list(value) if operator.endswith("in") else [value]
    try:
        _, operands = comparable(pa.chunked_array([], data_type), values, name)
    except TransportError:
        return everything
    negated = operator in {"!=", "not in"}
    # Iceberg's statistics leave NaN out, and a float32 bound is not the float64 that it reads as.
    doubtful = kind(data_type) == "float" and (negated or data_type != pa.float64())
    literals = operands.to_pylist()
    unusable = any(item is None or item != item for item in literals)
    if operands.type != data_type or doubtful or unusable:
        return everything
    condition = _PREDICATES[operator](name, literals if operator.endswith("in") else literals[0])
    return condition | _PREDICATES["is null"](name) if operator == "not in" else condition
