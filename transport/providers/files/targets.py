"""What a commit writes to, and the commonest such place: one file that holds one table."""

import codecs
import posixpath
import shutil
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from itertools import chain
from typing import BinaryIO

import msgspec
import pyarrow as pa

from transport.contract import ANY_TYPE, Scan
from transport.errors import SettingsError
from transport.formats import documents
from transport.formats.base import Continuation, Document, Encoder, Format
from transport.formats.compression import decompressed, is_compressed
from transport.formats.quiet_notes import QuietNotes
from transport.providers.files import appending
from transport.providers.files.publishing import Publication
from transport.providers.files.settings import FolderOptions
from transport.providers.files.staging import Staged, with_columns, with_schema
from transport.providers.files.storage import Storage

_SAMPLE_BYTES = 1 << 16
_RECORD = msgspec.json.Decoder(dict[str, msgspec.Raw])


class Target(ABC):
    """One lock and one publication."""

    folder: str
    lock: str
    is_one_file = True

    @abstractmethod
    def describe(self, stream: str) -> pa.Schema | None: ...

    @abstractmethod
    def has_rows(self, stream: str) -> bool: ...

    @abstractmethod
    def stage(self, streams: Mapping[str, Staged], publication: Publication) -> None:
        """Called with the lock held, so it goes by what is stored now, not when it was planned."""


def verbatim(options: FolderOptions, chosen: Format) -> FolderOptions:
    """Settings under which stored rows can be read and written again with no value changed."""
    plain = {"null_values": None, "date_format": None, "source_column": None, "bad_rows": "error"}
    return options.model_copy(update=plain | {"types": None if chosen.typed else "text"})


def of_any_type(names: Iterable[str]) -> pa.Schema:
    return pa.schema(pa.field(name, pa.string(), metadata={ANY_TYPE: ""}) for name in names)


def require_whole_files(options: FolderOptions) -> None:
    if options.skip_footer or options.cell_range:
        raise SettingsError(
            "A writer cannot add to a part of a file. Leave out skip_footer= and cell_range=."
        )


def encode(encoder: Encoder, tables: Iterable[pa.Table], schema: pa.Schema, *, typed: bool) -> None:
    for table in tables:
        if len(table):
            encoder.write(
                with_schema(table, schema) if typed else with_columns(table, schema.names)
            )
    encoder.close()


@contextmanager
def stored_document(
    storage: Storage, path: str, name: str, chosen: Format
) -> Iterator[Document | None]:
    """None if the file is missing, or has no bytes to lose."""
    if storage.entry(path) is None:
        yield None
        return
    with storage.opened(path, in_ranges=chosen.name == "parquet") as opener:
        document = Document(name, opener)
        yield document if _size(document) else None


def _size(document: Document) -> int:
    with document.open() as file:
        return file.seek(0, 2)


class FileTarget(Target):
    def __init__(self, storage: Storage, path: str, options: FolderOptions) -> None:
        self._storage, self._name = storage, posixpath.basename(path)
        self.lock = storage.resolved(path)
        self.folder = posixpath.dirname(self.lock)
        self._options, self._format = options, documents.format_of(path, options)
        self._verbatim = verbatim(options, self._format)
        self._layout: tuple[object, Continuation | None] | None = None

    def _stored(self) -> AbstractContextManager[Document | None]:
        return stored_document(self._storage, self.lock, self._name, self._format)

    def _tables(self, document: Document, limit: int | None = None) -> Iterator[pa.Table]:
        return documents.read(document, self._verbatim, Scan("", limit=limit), QuietNotes())

    def describe(self, stream: str) -> pa.Schema | None:
        with self._stored() as document:
            if document is None:
                return None
            schema = self._schema(document, self._continuation(document))
            return schema if schema.names else None

    def _continuation(self, document: Document) -> Continuation | None:
        """Finding a file's layout is most of the cost of a small append, so it is done once."""
        state = self._storage.version(self.lock), _size(document)
        if self._layout is None or self._layout[0] != state:
            self._layout = state, documents.continuation(document, self._options)
        return self._layout[1]

    def _schema(self, document: Document, found: Continuation | None) -> pa.Schema:
        if found is not None:
            return of_any_type(_sampled_keys(document) if found.columns is None else found.columns)
        schema = next(self._tables(document, limit=0)).schema
        if self._format.typed:
            return pa.schema((column.name, column.type) for column in schema)
        return of_any_type(schema.names)

    def has_rows(self, stream: str) -> bool:
        with self._stored() as document:
            return document is not None and any(map(len, self._tables(document, limit=1)))

    def stage(self, streams: Mapping[str, Staged], publication: Publication) -> None:
        (staged,) = streams.values()
        if self._storage.appends:
            appending.recover(self.lock)
        with nullcontext() if staged.replaces else self._stored() as document:
            if document is not None:
                require_whole_files(self._options)
            found = document and self._continuation(document)
            if document and found and _can_continue(found, staged):
                self._append(document, found, staged, publication)
            else:
                self._write_anew(document, found or None, staged, publication)

    def _append(
        self, document: Document, found: Continuation, staged: Staged, publication: Publication
    ) -> None:
        assert found.encoder is not None
        schema = staged.schema_with(of_any_type(found.columns or ()))
        in_place = self._storage.appends and found.cut_at is None
        with publication.tail(self.lock) if in_place else publication.file(self.lock) as file:
            if not in_place:
                _copy(document, file, found.cut_at)
            encode(
                found.encoder(file, schema), staged.after((), self._options), schema, typed=False
            )

    def _write_anew(
        self,
        document: Document | None,
        found: Continuation | None,
        staged: Staged,
        publication: Publication,
    ) -> None:
        self._storage.sweep_beside(self.lock)
        stored = self._tables(document) if document else iter(())
        first = next(stored, None)
        schema = staged.schema_with(None if first is None else first.schema)
        tables = staged.after(() if first is None else chain([first], stored), self._options)
        with publication.file(self.lock) as file:
            if found:
                encoder = found.anew(file, schema)
            else:
                encoder = documents.encoder(self._name, file, schema, self._options)
            encode(encoder, tables, schema, typed=self._format.typed)


def _can_continue(found: Continuation, staged: Staged) -> bool:
    has_columns = found.columns is None or set(staged.schema.names) <= set(found.columns)
    return found.encoder is not None and has_columns and not staged.upserts


def _copy(document: Document, file: BinaryIO, size: int | None) -> None:
    with document.open() as stored:
        shutil.copyfileobj(stored, file, 1 << 20)
    if size is not None:
        file.truncate(file.seek(size))


def _sampled_keys(document: Document) -> list[str]:
    """The keys in a JSON Lines file's first and last records, so that an append reads no more."""
    with decompressed(document).open() as file:
        lines = file.readlines(_SAMPLE_BYTES)
        if is_compressed(document.name):
            lines += deque(file, maxlen=100)
        else:
            file.seek(max(file.tell(), file.seek(0, 2) - _SAMPLE_BYTES))
            lines += file.readlines()
    keys: dict[str, object] = {}
    for line in lines:
        with suppress(msgspec.MsgspecError):
            keys |= _RECORD.decode(line.removeprefix(codecs.BOM_UTF8))
    return list(keys)
