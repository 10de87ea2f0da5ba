"""Parquet."""

from collections.abc import Iterator
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from transport.contract import BATCH_ROWS, Notes, Scan
from transport.formats.base import Document, Encoder, Format, FormatOptions


def _read(
    document: Document, options: FormatOptions, scan: Scan, notes: Notes
) -> Iterator[pa.Table]:
    with document.open() as file:
        parquet = pq.ParquetFile(file)
        yield parquet.schema_arrow.empty_table()
        for batch in parquet.iter_batches(BATCH_ROWS):
            yield pa.Table.from_batches([batch])


def _encoder(file: BinaryIO, schema: pa.Schema, options: FormatOptions) -> Encoder:
    writer: Encoder = pq.ParquetWriter(file, schema)
    return writer


PARQUET = Format("parquet", _read, _encoder, typed=True)
