"""Parquet. A read fetches only the columns asked for, and row groups that may match its filters."""

import itertools
import operator
from collections.abc import Iterator
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from transport.contract import BATCH_ROWS, Filter, Notes, Scan
from transport.errors import DataError
from transport.formats.base import Document, Format, FormatOptions
from transport.formats.columnar import Projection, as_asked, explaining_damage, retypes
from transport.values.filters import comparable
from transport.values.kinds import MOMENTS, NUMBERS, Column, kind, plain

_GROUP_ROWS = 250_000
_GROUP_BYTES = 32 << 20
_SAMPLE_ROWS = 4096
_MOSTLY = 0.9
_ORDERED_KINDS = {*NUMBERS, *MOMENTS, "text"}
_COMPARISONS = {
    "==": operator.eq,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def _opened(file: BinaryIO) -> pq.ParquetFile:
    # Old Spark and Impala times are nanoseconds, which wrap round outside the years 1677 to 2262.
    parquet = pq.ParquetFile(file)
    legacy = [c.path for c in parquet.schema if c.physical_type == "INT96"]
    if not legacy:
        return parquet
    coarse = pq.ParquetFile(file, coerce_int96_timestamp_unit="us")
    times = (c for b in coarse.iter_batches(columns=legacy) for c in b.columns)
    ends = (pc.min_max(c.cast(pa.int64())).as_py() for c in times if kind(c.type) == "timestamp")
    return coarse if any(abs(v or 0) > 2**63 // 1000 for e in ends for v in e.values()) else parquet


def _read(
    document: Document, options: FormatOptions, scan: Scan, notes: Notes
) -> Iterator[pa.Table]:
    return as_asked(_stored(document, options, scan), options, scan, notes)


def _stored(document: Document, options: FormatOptions, scan: Scan) -> Iterator[pa.Table]:
    with document.open() as file, explaining_damage(document, "Parquet"):
        parquet = _opened(file)
        metadata = parquet.metadata
        projection = Projection(document, parquet.schema_arrow, options, scan)
        yield projection.empty()
        if scan.limit == 0:
            return
        sizes = [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]
        starts = list(itertools.accumulate(sizes, initial=0))
        groups = _matching_groups(file, parquet, () if retypes(options) else scan.filters)
        for group in (g for g in groups if scan.piece is None or g in scan.piece):
            first_row = starts[group]
            for stored in _pieces(parquet, group, projection.columns, scan):
                # A name with a dot also selects the field of a struct that is spelled the same.
                stored = stored.select(projection.columns) if projection.columns else stored
                yield projection.table(stored, first_row)
                first_row += len(stored)


def _pieces(
    parquet: pq.ParquetFile, group: int, columns: list[str] | None, scan: Scan
) -> Iterator[pa.Table]:
    if scan.whole and scan.limit is None:
        yield parquet.read_row_group(group, columns)
        return
    size = parquet.metadata.row_group(group)
    rows = min(BATCH_ROWS, 1 + size.num_rows * _GROUP_BYTES // max(size.total_byte_size, 1))
    for batch in parquet.iter_batches(rows, [group], columns):
        yield pa.Table.from_batches([batch])


def _matching_groups(
    file: BinaryIO, parquet: pq.ParquetFile, filters: tuple[Filter, ...]
) -> list[int]:
    tests = [t for f in filters if (t := _expression(parquet.schema_arrow, *f)) is not None]
    if not tests or parquet.num_row_groups < 2 or "INT96" in _physical_types(parquet):
        return list(range(parquet.num_row_groups))
    from pyarrow import dataset

    fragment = dataset.ParquetFileFormat().make_fragment(file)
    for test in tests:
        fragment = fragment.subset(test, parquet.schema_arrow)
    return sorted(group.id for group in fragment.row_groups)


def _physical_types(parquet: pq.ParquetFile) -> set[str]:
    return {column.physical_type for column in parquet.schema}


def _expression(schema: pa.Schema, name: str, test: str, value: object) -> pc.Expression | None:
    """A filter in the column's own type, where a row group's least and greatest can decide it."""
    if schema.names.count(name) != 1 or test not in {*_COMPARISONS, "in"}:
        return None
    stored = schema.field(name).type
    if kind(stored) not in _ORDERED_KINDS or pa.types.is_dictionary(stored):
        return None
    values = list(value) if isinstance(value, tuple) and test == "in" else [value]
    column, operands = comparable(pa.chunked_array([], stored), values, name)
    if column.type != stored or pc.any(operands.is_null(nan_is_null=True)).as_py():
        return None
    if test == "in":
        return pc.field(name).isin(operands.combine_chunks())
    return _COMPARISONS[test](pc.field(name), operands[0])


class _Encoder:
    """Gathers small tables into row groups that are worth their overhead."""

    def __init__(self, file: BinaryIO, schema: pa.Schema, options: FormatOptions) -> None:
        self._file, self._schema = file, schema
        self._writer: pq.ParquetWriter | None = None
        self._waiting: list[pa.Table] = []
        self._rows = self._bytes = 0

    def write(self, table: pa.Table) -> None:
        self._waiting.append(table)
        self._rows += len(table)
        self._bytes += table.nbytes
        if self._rows >= _GROUP_ROWS or self._bytes >= _GROUP_BYTES:
            self.flush()

    def flush(self) -> None:
        if self._rows:
            groups = max(round(self._rows / _GROUP_ROWS), 1)
            table = pa.concat_tables(self._waiting)
            self._started(table).write_table(table, -(-self._rows // groups))
        self._waiting, self._rows, self._bytes = [], 0, 0

    def close(self) -> None:
        self.flush()
        self._started(None).close()

    def _started(self, first: pa.Table | None) -> pq.ParquetWriter:
        if self._writer is None:
            repeating = first is None or _repeating_columns(first)
            try:
                self._writer = pq.ParquetWriter(self._file, self._schema, use_dictionary=repeating)
            except pa.ArrowNotImplementedError:
                raise _unstorable(self._schema) from None
        return self._writer

    def __del__(self) -> None:
        # After a failure, pyarrow would write a footer to a file that is closed and removed.
        if self._writer is not None:
            self._writer.is_open = False


def _repeating_columns(table: pa.Table) -> list[str] | bool:
    """Those worth a dictionary, or True for all. One of distinct values doubles the time."""
    if len(table) < _SAMPLE_ROWS or any(c.type.num_fields for c in table.schema):
        return True
    sample = table.slice(0, _SAMPLE_ROWS)
    return [name for name in sample.column_names if not _is_distinct(sample[name])]


def _is_distinct(column: Column) -> bool:
    if pa.types.is_dictionary(column.type) or kind(column.type) not in _ORDERED_KINDS:
        return False
    return len(pc.unique(plain(column))) > len(column) * _MOSTLY


def _unstorable(schema: pa.Schema) -> DataError:
    for column in schema:
        try:
            pq.ParquetWriter(pa.BufferOutputStream(), pa.schema([column])).close()
        except pa.ArrowNotImplementedError:
            break
    return DataError(
        f"Parquet has no type for column {column.name!r} ({column.type}). "
        f"Give types={{{column.name!r}: 'json'}}, or write Feather."
    )


PARQUET = Format("parquet", _read, _Encoder, typed=True)
