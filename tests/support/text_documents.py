"""Reads and writes documents in memory, through the formats alone."""

import io
import warnings
from dataclasses import dataclass

import pytest


@dataclass
class Result:
    table: object
    notes: list
    warnings: list

    @property
    def columns(self):
        return self.table.to_pydict()


def document(content, name="t.csv"):
    from transport.formats.base import Document

    data = content.encode() if isinstance(content, str) else content
    return Document(name, lambda: io.BytesIO(data))


def read(content, name="t.csv", *, scan=None, **settings):
    import pyarrow as pa

    from transport.contract import Notes, Scan
    from transport.formats import documents
    from transport.formats.base import FormatOptions

    notes, scan = Notes(), scan or Scan("t", whole=True)
    with warnings.catch_warnings(record=True, action="always") as caught:
        parts = documents.read(document(content, name), FormatOptions(**settings), scan, notes)
        table = pa.concat_tables(list(parts))
    table.validate(full=True)
    return Result(table, notes, [str(warning.message) for warning in caught])


def written(table, name="t.csv", **settings):
    from transport.formats import documents
    from transport.formats.base import FormatOptions

    file = io.BytesIO()
    encoder = documents.encoder(name, file, table.schema, FormatOptions(**settings))
    encoder.write(table)
    encoder.close()
    return file.getvalue()


def use_blocks_of(size, monkeypatch):
    """Makes a small document take the paths of a large one."""
    monkeypatch.setattr("transport.formats.delimited.blocks.BLOCK_BYTES", size)
    monkeypatch.setattr("transport.formats.delimited.blocks._LARGEST_BLOCK_MULTIPLE", 1)
    monkeypatch.setattr("transport.formats.json_blocks.BLOCK_BYTES", size)
    monkeypatch.setattr("transport.formats.inference.tables._REMEMBERED_BYTES", 0)


@pytest.fixture(params=["one block", "tiny blocks"])
def any_block_size(request, monkeypatch):
    if request.param == "tiny blocks":
        use_blocks_of(9, monkeypatch)
