"""JSON and JSON Lines."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, BinaryIO

import pyarrow as pa

from transport.contract import Notes, Scan
from transport.formats.base import Document, Format, FormatOptions
from transport.formats.inference import typed
from transport.values.json_values import decode, encode
from transport.values.kinds import storage
from transport.values.objects import table_from_records
from transport.values.text import to_json


def tables_from_records(
    pages: Iterable[Sequence[Any]], options: FormatOptions, scan: Scan, notes: Notes
) -> Iterator[pa.Table]:
    """Decoded JSON records as at least one table, all in one schema. Stops at no limit itself."""
    records = [record for page in pages for record in page]
    yield typed(table_from_records(records), options, moments_only=True)


def json_lines(table: pa.Table, prefix: bytes = b"", suffix: bytes = b"") -> bytes:
    """A line for each row: a JSON object between the prefix and the suffix."""
    names = [encode(name) + b":" for name in table.column_names]
    columns = [
        storage(to_json(c)).fill_null("null").cast(pa.binary()).to_pylist() for c in table.columns
    ]
    return b"".join(
        b"%s{%s}%s\n" % (prefix, b",".join(map(bytes.__add__, names, row)), suffix)
        for row in zip(*columns, strict=True)
    )


def _read_lines(
    document: Document, options: FormatOptions, scan: Scan, notes: Notes
) -> Iterator[pa.Table]:
    with document.open() as file:
        records = [decode(line) for line in file if line.strip()]
    return tables_from_records([records], options, scan, notes)


def _read_array(
    document: Document, options: FormatOptions, scan: Scan, notes: Notes
) -> Iterator[pa.Table]:
    with document.open() as file:
        records = decode(file.read())
    return tables_from_records(
        [records if isinstance(records, list) else [records]], options, scan, notes
    )


class _LinesEncoder:
    def __init__(self, file: BinaryIO, schema: pa.Schema, options: FormatOptions) -> None:
        self._file = file

    def write(self, table: pa.Table) -> None:
        self._file.write(json_lines(table))

    def close(self) -> None:
        self._file.flush()


class _ArrayEncoder:
    def __init__(self, file: BinaryIO, schema: pa.Schema, options: FormatOptions) -> None:
        self._file, self._started = file, False
        file.write(b"[")

    def write(self, table: pa.Table) -> None:
        if len(table):
            self._file.write(json_lines(table, prefix=b",")[0 if self._started else 1 :])
            self._started = True

    def close(self) -> None:
        self._file.write(b"]\n")


JSON = Format("json", _read_array, _ArrayEncoder)
JSON_LINES = Format("jsonl", _read_lines, _LinesEncoder)
