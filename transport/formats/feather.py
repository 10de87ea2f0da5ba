"""Feather, which is Arrow's own file format. Arrow's stream format is read too."""

from collections.abc import Iterator
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from transport.contract import BATCH_ROWS, Notes, Scan
from transport.formats.base import Document, Format, FormatOptions
from transport.formats.columnar import Projection, as_asked, explaining_damage

_FILE_MAGIC = b"ARROW1"


def _read(
    document: Document, options: FormatOptions, scan: Scan, notes: Notes
) -> Iterator[pa.Table]:
    return as_asked(_stored(document, options, scan), options, scan, notes)


def _stored(document: Document, options: FormatOptions, scan: Scan) -> Iterator[pa.Table]:
    with document.open() as file, explaining_damage(document, "Feather or Arrow"):
        is_file = file.read(len(_FILE_MAGIC)) == _FILE_MAGIC
        file.seek(0)
        reader = pa.ipc.open_file(file) if is_file else pa.ipc.open_stream(file)
        projection = Projection(document, reader.schema, options, scan)
        yield projection.empty()
        if scan.limit == 0:
            return
        first_row = 0
        for batch in map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader:
            # Arrow trusts a file's offsets, so a damaged one would crash the process later.
            batch.validate(full=True)
            stored = pa.Table.from_batches([batch])
            stored = stored.select(projection.columns) if projection.columns else stored
            yield projection.table(stored, first_row)
            first_row += len(batch)


class _Encoder:
    def __init__(self, file: BinaryIO, schema: pa.Schema, options: FormatOptions) -> None:
        layout = pa.ipc.IpcWriteOptions(compression="lz4", emit_dictionary_deltas=True)
        self._writer = pa.ipc.new_file(file, schema, options=layout)
        self._dictionaries: dict[str, pa.Array] = {}

    def write(self, table: pa.Table) -> None:
        for index, column in enumerate(table.schema):
            if pa.types.is_dictionary(column.type):
                table = table.set_column(index, column, self._extended(column, table[index]))
        self._writer.write_table(table, BATCH_ROWS)

    def _extended(self, column: pa.Field, values: pa.ChunkedArray) -> pa.ChunkedArray:
        """A file has one dictionary for each column, which later batches may only lengthen."""
        known = self._dictionaries.get(column.name, pa.array([], column.type.value_type))
        known = pc.unique(pa.chunked_array([known, *(chunk.dictionary for chunk in values.chunks)]))
        self._dictionaries[column.name] = known
        chunks = [
            pa.DictionaryArray.from_arrays(
                pc.index_in(chunk.dictionary, known)
                .take(chunk.indices)
                .cast(column.type.index_type),
                known,
                ordered=column.type.ordered,
            )
            for chunk in values.chunks
        ]
        return pa.chunked_array(chunks, column.type)

    def close(self) -> None:
        self._writer.close()


FEATHER = Format("feather", _read, _Encoder, typed=True)
