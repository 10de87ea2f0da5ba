"""CSV and other delimited text."""

from collections.abc import Iterator
from typing import BinaryIO

import pyarrow as pa
from pyarrow import csv

from transport.contract import Notes, Scan
from transport.formats.base import Document, Format, FormatOptions
from transport.formats.inference import typed
from transport.values.text import to_text


def _read(
    document: Document, options: FormatOptions, scan: Scan, notes: Notes
) -> Iterator[pa.Table]:
    with document.open() as file:
        text = csv.read_csv(
            file,
            csv.ReadOptions(encoding=options.encoding),
            csv.ParseOptions(delimiter=options.delimiter or ",", newlines_in_values=True),
            csv.ConvertOptions(
                default_column_type=pa.string(),
                null_values=[""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
            ),
        )
    yield typed(text, options)


class _Encoder:
    def __init__(self, file: BinaryIO, schema: pa.Schema, options: FormatOptions) -> None:
        self._file, self._options, self._header = file, options, True
        self.write(schema.empty_table())

    def write(self, table: pa.Table) -> None:
        text = pa.table([to_text(column) for column in table.columns], table.column_names)
        layout = csv.WriteOptions(self._header, delimiter=self._options.delimiter or ",")
        csv.write_csv(text, self._file, layout)
        self._header = False

    def close(self) -> None:
        self._file.flush()


CSV = TSV = PSV = Format("csv", _read, _Encoder)
