"""Reads and writes a document in whichever format it has."""

import pkgutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import BinaryIO

import pyarrow as pa

from transport.contract import Notes, Scan
from transport.errors import SettingsError, suggestion
from transport.formats.base import Continuation, Document, Encoder, Format, FormatOptions
from transport.formats.compression import (
    compressing,
    decompressed,
    is_compressed,
    uncompressed_name,
)
from transport.values.settling import settled

type _MakeEncoder = Callable[[BinaryIO, pa.Schema], Encoder]

FORMATS = {
    "csv": "delimited:CSV",
    "tsv": "delimited:TSV",
    "psv": "delimited:PSV",
    "json": "json_documents:JSON",
    "jsonl": "json_documents:JSON_LINES",
    "parquet": "parquet:PARQUET",
    "feather": "feather:FEATHER",
    "xlsx": "workbook:XLSX",
    "xls": "workbook:XLS",
    "ods": "workbook:ODS",
    "zip": "archive:ZIP",
}
"""Where each format is defined. Its name is also its usual extension."""
_OTHER_NAMES = {
    "txt": "csv",
    "dat": "csv",
    "tab": "tsv",
    "ndjson": "jsonl",
    "jsonlines": "jsonl",
    "pq": "parquet",
    "parq": "parquet",
    "arrow": "feather",
    "ipc": "feather",
    "xlsm": "xlsx",
    "excel": "xlsx",
}


def _known(word: str) -> str | None:
    word = word.lower().removeprefix(".")
    return word if word in FORMATS else _OTHER_NAMES.get(word)


def format_named_by(name: str) -> str | None:
    """The format that a file name's extension tells, looking past that of a compression."""
    return _known(PurePath(uncompressed_name(name)).suffix)


def stem(name: str) -> str:
    """A file's name without its folders and the extensions of its format and compression."""
    return PurePath(uncompressed_name(name)).stem


def format_of(name: str, options: FormatOptions) -> Format:
    """The format to use. In an archive, `format=` speaks of the members."""
    named = format_named_by(name)
    chosen = _known(options.format) if options.format and named != "zip" else named
    if chosen is None:
        problem = (
            f"There is no format {options.format!r}."
            if options.format
            else f"The name {name!r} does not tell its format. Give format=."
        )
        raise SettingsError(f"{problem} {suggestion(options.format or '', FORMATS)}")
    found: Format = pkgutil.resolve_name(f"{__package__}.{FORMATS[chosen]}")
    return found


def streams(document: Document, options: FormatOptions) -> list[str]:
    """The tables in a document."""
    listed = format_of(document.name, options).streams
    return listed(decompressed(document), options) if listed else [stem(document.name)]


def read(
    document: Document, options: FormatOptions, scan: Scan, notes: Notes
) -> Iterator[pa.Table]:
    """At least one table, and all in one schema."""
    return format_of(document.name, options).read(decompressed(document), options, scan, notes)


def read_together(
    documents: Sequence[Document], options: FormatOptions, scan: Scan, notes: Notes
) -> Iterator[tuple[int, pa.Table]]:
    """Several documents as one table, matching columns by name.

    Yields at least one table, all in one schema, each with the position of its document.
    """
    ways = {format_of(document.name, options).read_together for document in documents}
    if len(ways) == 1 and (together := ways.pop()):
        yield from together([decompressed(d) for d in documents], options, scan, notes)
        return
    positions: list[int] = []

    def tables() -> Iterator[pa.Table]:
        for position, document in enumerate(documents):
            for table in read(document, options, scan, notes):
                positions.append(position)
                yield table

    for index, table in enumerate(settled(tables())):
        yield positions[index], table


def encoder(name: str, file: BinaryIO, schema: pa.Schema, options: FormatOptions) -> Encoder:
    """Writes a new document, compressed if its name says so."""
    chosen = format_of(name, options)
    if (make := chosen.encoder) is None:
        raise SettingsError(
            f"The {chosen.name} format is read but not written. Write csv, parquet or xlsx."
        )
    return compressing(name, file, lambda inside: make(inside, schema, options))


def continuation(document: Document, options: FormatOptions) -> Continuation | None:
    """How to add rows to a document, or None if it has no layout to keep."""
    find = format_of(document.name, options).continuation
    if find is None or (found := find(decompressed(document), options)) is None:
        return None

    def compressed(make: _MakeEncoder) -> _MakeEncoder:
        return lambda file, schema: compressing(document.name, file, lambda f: make(f, schema))

    if found.encoder is None or (found.cut_at is not None and is_compressed(document.name)):
        return Continuation(found.columns, None, compressed(found.anew))
    return replace(found, encoder=compressed(found.encoder), anew=compressed(found.anew))
