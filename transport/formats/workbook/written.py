"""The column types of a workbook that we wrote, kept among its custom properties.

A cell knows only that it is a number, a text or a date, so without these a float column of whole
numbers would come back as integers, and an integer too long for a cell as text.
"""

import base64
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from xml.etree import ElementTree

import pyarrow as pa

from transport.formats.base import Document

_PREFIX = "transport.types.v1."
_PROPERTY_LENGTH = 255


@dataclass(frozen=True)
class Written:
    """A sheet as it was written. It may have been edited since."""

    types: Mapping[str, pa.DataType | None]
    """None for a column whose tables differed in type."""
    rows: int
    null_rows_at_end: int
    """A row of nulls leaves no cell, so only these counts tell it from a blank line."""


def as_properties(sheets: Mapping[str, Written]) -> dict[str, str]:
    schema = pa.schema(
        pa.field(
            name,
            pa.struct([(c, pa.null() if t is None else t) for c, t in sheet.types.items()]),
            metadata={"rows": f"{sheet.rows} {sheet.null_rows_at_end}"},
        )
        for name, sheet in sheets.items()
    )
    packed = pa.compress(schema.serialize(), "gzip", asbytes=True)
    text = base64.b64encode(packed).decode()
    starts = range(0, len(text), _PROPERTY_LENGTH)
    return {f"{_PREFIX}{start:08}": text[start : start + _PROPERTY_LENGTH] for start in starts}


def as_written(document: Document, sheet: str) -> Written | None:
    """None if another program wrote the workbook, or has changed these properties."""
    try:
        with document.open() as file, zipfile.ZipFile(file) as package:
            properties = ElementTree.fromstring(package.open("docProps/custom.xml").read(1 << 24))
        pieces = {found.get("name", ""): "".join(found.itertext()) for found in properties}
        text = "".join(pieces[name] for name in sorted(pieces) if name.startswith(_PREFIX))
        unpacked = pa.CompressedInputStream(pa.BufferReader(base64.b64decode(text)), "gzip")
        schema = pa.ipc.read_schema(pa.py_buffer(unpacked.read(1 << 24)))
        stored = schema.field(sheet)
        types = {c.name: None if c.type == pa.null() else c.type for c in stored.type}
        return Written(types, *map(int, stored.metadata[b"rows"].split()))
    except KeyError, ValueError, OSError, zipfile.BadZipFile, ElementTree.ParseError:
        return None
