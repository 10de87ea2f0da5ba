"""Reads one file, or several as one table."""

import posixpath
import threading
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from transport.contract import Notes, Scan
from transport.errors import SettingsError
from transport.formats import documents
from transport.formats.base import Document
from transport.formats.quiet_notes import QuietNotes
from transport.providers.files import partitions
from transport.providers.files.listing import Part, natural_order
from transport.providers.files.settings import FolderOptions
from transport.providers.files.storage import Opener, Storage
from transport.values.filters import matching

_FILES_KEPT_OPEN = 64


class OpenFiles:
    """Formats read a document more than once, so the latest stay open, or downloaded."""

    def __init__(self, storage: Storage, options: FolderOptions) -> None:
        self._storage, self._options = storage, options
        self._held: dict[Part, tuple[ExitStack, Opener]] = {}
        self._lock = threading.Lock()

    def document(self, part: Part) -> Document:
        return Document(part.name, partial(self._open, part))

    def _open(self, part: Part) -> BinaryIO:
        if part not in self._held:
            in_ranges = documents.format_of(part.name, self._options).name == "parquet"
            stack = ExitStack()
            opener = stack.enter_context(self._storage.opened(part.stored_at, in_ranges=in_ranges))
            # Several threads open files at once.
            with self._lock:
                if len(self._held) >= _FILES_KEPT_OPEN:
                    self._held.pop(next(iter(self._held)))[0].close()
                self._held[part] = stack, opener
        return self._held[part][1]()

    def close(self) -> None:
        while self._held:
            self._held.popitem()[1][0].close()


def lone_part(path: str) -> Part:
    return Part(path, posixpath.basename(path), path)


def streams_in(storage: Storage, part: Part, options: FolderOptions) -> list[str]:
    with closing(OpenFiles(storage, options)) as files:
        return documents.streams(files.document(part), options)


def newest(parts: Sequence[Part]) -> Part:
    return max(parts, key=lambda part: natural_order(posixpath.basename(part.name)))


def tables(
    storage: Storage, parts: Sequence[Part], options: FolderOptions, scan: Scan, notes: Notes
) -> Generator[pa.Table]:
    """At least one table, all in one schema. `Scan.stream` picks a sheet or member, if any."""
    with closing(OpenFiles(storage, options)) as files:
        yield from _Reading(files, parts, options, notes).tables(scan)


def latest_schema(storage: Storage, parts: Sequence[Part], options: FolderOptions) -> pa.Schema:
    """The columns of the newest part, which a writer has given every column of the table."""
    with closing(OpenFiles(storage, options)) as files:
        reading = _Reading(files, parts, options, QuietNotes())
        with closing(reading.tables(Scan("", limit=0), [parts.index(newest(parts))])) as found:
            return next(found).schema


class _Reading:
    def __init__(
        self, files: OpenFiles, parts: Sequence[Part], options: FolderOptions, notes: Notes
    ) -> None:
        self._files, self._parts, self._notes = files, parts, notes
        self._typed = all(documents.format_of(part.name, options).typed for part in parts)
        names = {name for part in parts for name in partitions.values_of(part)}
        self._source_column = options.source_column
        self._options = options
        if isinstance(options.types, dict):
            own = {n: t for n, t in options.types.items() if n not in {*names, self._source_column}}
            self._options = options.model_copy(update={"types": own or None})
        self._written = None
        if names and self._typed:
            self._written = partitions.whole_schema(self._schema(newest(parts), Scan("")))
        self._constants = partitions.columns_of(parts, self._written, options, notes)
        if self._source_column:
            paths = pa.array([part.name for part in parts])
            self._constants = pa.table(
                [*self._constants.columns, paths],
                [*self._constants.column_names, self._source_column],
            )

    def tables(self, scan: Scan, chosen: list[int] | None = None) -> Generator[pa.Table]:
        constant = set(self._constants.column_names)
        inner = replace(
            scan,
            columns=tuple(name for name in scan.columns or () if name not in constant) or None,
            filters=tuple(test for test in scan.filters if test[0] not in constant),
        )
        if chosen is None:
            chosen = self._matching_parts(scan)
        if not chosen:
            chosen, inner = [0], replace(inner, limit=0, filters=())
        for position, table in self._read([self._parts[index] for index in chosen], inner):
            yield self._completed(table, chosen[position])

    def _matching_parts(self, scan: Scan) -> list[int]:
        tests = [test for test in scan.filters if test[0] in self._constants.column_names]
        if not tests:
            return list(range(len(self._parts)))
        numbered = self._constants.append_column("", pa.array(np.arange(len(self._parts))))
        positions: list[int] = matching(numbered, tests)[""].to_pylist()
        return positions

    def _schema(self, part: Part, scan: Scan) -> pa.Schema:
        document = self._files.document(part)
        return next(
            documents.read(document, self._options, replace(scan, limit=0), QuietNotes())
        ).schema

    def _read(self, parts: list[Part], scan: Scan) -> Iterator[tuple[int, pa.Table]]:
        found = [self._files.document(part) for part in parts]
        if len(parts) > 1 and self._typed:
            first = self._schema(parts[0], scan)
            alike = all(self._schema(part, scan) == first for part in parts[1:])
        else:
            alike = len(parts) == 1
        if not alike:
            # A filter's value need not suit the type that a column has in one file alone.
            scan = replace(scan, filters=(), limit=None if scan.filters else scan.limit)
            yield from documents.read_together(found, self._options, scan, self._notes)
            return
        for position, document in enumerate(found):
            for table in documents.read(document, self._options, scan, self._notes):
                yield position, table

    def _completed(self, table: pa.Table, part: int) -> pa.Table:
        names = table.column_names
        if (
            self._source_column in names
            or self._constants.column_names.count(self._source_column) > 1
        ):
            raise SettingsError(
                f"There is a column {self._source_column!r} already. Give another source_column=."
            )
        columns = dict(zip(names, table.columns, strict=True))
        for name in self._constants.column_names:
            if name not in columns:
                columns[name] = self._constants[name].take(np.full(len(table), part, np.int32))
        places = [name for name in self._written.names if name in columns] if self._written else []
        return pa.table({name: columns[name] for name in [*places, *columns]})
