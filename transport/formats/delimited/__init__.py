"""CSV and other delimited text."""

from collections.abc import Iterator, Sequence
from typing import BinaryIO

import pyarrow as pa

from transport.contract import Notes, Scan
from transport.formats.base import Continuation, Document, Encoder, Format, FormatOptions
from transport.formats.delimited.appending import continuation
from transport.formats.delimited.reading import read_together
from transport.formats.delimited.writing import DelimitedEncoder, Style


def _format(name: str, usual_delimiter: str) -> Format:
    def together(
        documents: Sequence[Document], options: FormatOptions, scan: Scan, notes: Notes
    ) -> Iterator[tuple[int, pa.Table]]:
        return read_together(documents, options, scan, notes, usual_delimiter)

    def read(
        document: Document, options: FormatOptions, scan: Scan, notes: Notes
    ) -> Iterator[pa.Table]:
        return (table for _, table in together([document], options, scan, notes))

    def encoder(file: BinaryIO, schema: pa.Schema, options: FormatOptions) -> Encoder:
        return DelimitedEncoder(file, schema, options, Style.new(options, usual_delimiter))

    def continued(document: Document, options: FormatOptions) -> Continuation | None:
        return continuation(document, options, usual_delimiter)

    return Format(name, read, encoder, read_together=together, continuation=continued)


CSV = _format("csv", ",")
TSV = _format("tsv", "\t")
PSV = _format("psv", "|")
