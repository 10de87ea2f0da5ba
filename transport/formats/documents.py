"""Reads and writes a document in whichever format it has."""

from collections.abc import Iterator
from pathlib import PurePath
from typing import BinaryIO

import pyarrow as pa

from transport.contract import Notes, Scan
from transport.errors import SettingsError, suggestion
from transport.formats.base import Document, Encoder, Format, FormatOptions
from transport.formats.delimited import CSV
from transport.formats.json_records import JSON, JSON_LINES
from transport.formats.parquet import PARQUET

FORMATS = {known.name: known for known in (CSV, JSON, JSON_LINES, PARQUET)}


def format_named_by(name: str) -> str | None:
    """The format that a file name's extension tells."""
    suffix = PurePath(name).suffix.lower()
    return next((known.name for known in FORMATS.values() if suffix in known.extensions), None)


def format_of(name: str, options: FormatOptions) -> Format:
    chosen = options.format or format_named_by(name) or ""
    if chosen not in FORMATS:
        raise SettingsError(f"Give format= for {name!r}. {suggestion(chosen, FORMATS)}")
    return FORMATS[chosen]


def streams(document: Document, options: FormatOptions) -> list[str]:
    """The tables in a document."""
    return [PurePath(document.name).stem]


def read(
    document: Document, options: FormatOptions, scan: Scan, notes: Notes
) -> Iterator[pa.Table]:
    """At least one table, and all in one schema."""
    return format_of(document.name, options).read(document, options, scan, notes)


def encoder(name: str, file: BinaryIO, schema: pa.Schema, options: FormatOptions) -> Encoder:
    return format_of(name, options).encoder(file, schema, options)
