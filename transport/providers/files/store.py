"""Reads one file, and writes it beside its destination before renaming it."""

import uuid
from collections.abc import Generator, Sequence
from pathlib import Path

import pyarrow as pa

from transport.catalog import Stream
from transport.contract import (
    ANY_TYPE,
    Batch,
    Event,
    Notes,
    Plan,
    Scan,
    Sink,
    Source,
    State,
    StateDocument,
)
from transport.errors import NotFoundError
from transport.formats import documents
from transport.formats.base import Document
from transport.providers.files import FileOptions
from transport.values.describing import stream_of
from transport.values.unify import concat


class FileSource(Source):
    def __init__(self, options: FileOptions) -> None:
        self._options, self._path = options, Path(options.path)
        self._document = Document(options.path, lambda: self._path.open("rb"))

    def names(self) -> list[str]:
        return documents.streams(self._document, self._options)

    def describe(self, stream: str) -> Stream:
        return stream_of(stream, next(self.tables(Scan(stream), Notes())).schema)

    def tables(self, scan: Scan, notes: Notes) -> Generator[pa.Table]:
        if not self._path.exists():
            raise NotFoundError(f"There is no file {self._options.path!r}. Check the path.")
        yield from documents.read(self._document, self._options, scan, notes)

    def read(
        self, scans: Sequence[Scan], state: StateDocument | None, notes: Notes
    ) -> Generator[Event]:
        for scan in scans:
            for table in self.tables(scan, notes):
                yield Batch(scan.stream, table)


class FileSink(Sink):
    def __init__(self, options: FileOptions) -> None:
        self._options, self._path = options, Path(options.path)
        self._staged: list[pa.Table] | None = None

    def default_stream(self) -> str:
        return self._path.stem

    def _tables(self) -> list[pa.Table] | None:
        if self._staged is None and self._path.exists():
            return list(FileSource(self._options).tables(Scan(self._path.stem), Notes()))
        return self._staged

    def describe(self, stream: str) -> pa.Schema | None:
        tables = self._tables()
        if tables is None or self._path.suffix == ".parquet":
            return tables and concat(tables).schema
        return pa.schema(f.with_metadata({ANY_TYPE: "1"}) for f in concat(tables).schema)

    def has_rows(self, stream: str) -> bool:
        return any(map(len, self._tables() or ()))

    def prepare(self, plan: Plan) -> None:
        self._staged = [*(() if plan.create else self._tables() or ()), plan.schema.empty_table()]

    def write(self, batch: Batch) -> None:
        self._staged = [*(self._staged or ()), batch.data]

    def commit(self, state: State | None) -> None:
        if self._staged is None:
            return
        table = concat(self._staged)
        temporary = self._path.with_name(f".{uuid.uuid4().hex}.tmp")
        try:
            with temporary.open("wb") as file:
                encoder = documents.encoder(self._path.name, file, table.schema, self._options)
                encoder.write(table)
                encoder.close()
            temporary.replace(self._path)
        finally:
            temporary.unlink(missing_ok=True)
            self._staged = None

    def close(self) -> None:
        self._staged = None
