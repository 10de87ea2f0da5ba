"""A folder that holds one table in numbered parts, perhaps partitioned."""

import posixpath
import re
import secrets
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from itertools import chain
from typing import Any, Self

import pyarrow as pa

from transport.contract import Scan
from transport.errors import DataError, NotFoundError, SettingsError, suggestion
from transport.formats import documents
from transport.formats.base import Encoder, FormatOptions
from transport.formats.quiet_notes import QuietNotes
from transport.providers.files import dataset, listing, partitions, publishing
from transport.providers.files.listing import Part
from transport.providers.files.publishing import Publication
from transport.providers.files.settings import FolderOptions
from transport.providers.files.staging import Staged, with_columns, with_schema
from transport.providers.files.storage import Storage
from transport.providers.files.targets import Target, of_any_type, require_whole_files, verbatim
from transport.values.kinds import kind

MAX_PARTITIONS = 50_000
_OPEN_PARTS = 128
_WAITING_BYTES = 64 << 20


class FolderTarget(Target):
    is_one_file = False

    def __init__(
        self, storage: Storage, folder: str, extension: str, options: FolderOptions
    ) -> None:
        self._storage, self._extension, self._options = storage, extension, options
        self.folder, self.lock = folder, posixpath.join(folder, "transport")
        self._format = documents.format_of(f"part{extension}", options)
        self._verbatim = verbatim(options, self._format)

    def _parts(self) -> list[Part]:
        return listing.with_data(listing.files_in(self._storage, self.folder), FormatOptions())

    def describe(self, stream: str) -> pa.Schema | None:
        if not (parts := self._parts()):
            return None
        if (found := documents.format_named_by(dataset.newest(parts).name)) != self._format.name:
            raise DataError(
                f"The folder holds {found} files, so {self._format.name} cannot be added. "
                "Leave out format=, or give if_exists='replace'."
            )
        schema = dataset.latest_schema(self._storage, parts, self._verbatim)
        return schema if self._format.typed else of_any_type(schema.names)

    def has_rows(self, stream: str) -> bool:
        def has_any(part: Part) -> bool:
            scan = Scan("", limit=1)
            return any(dataset.tables(self._storage, [part], self._verbatim, scan, QuietNotes()))

        return any(map(has_any, self._parts()))

    def stage(self, streams: Mapping[str, Staged], publication: Publication) -> None:
        (staged,) = streams.values()
        publishing.finish(self._storage, self.folder)
        parts = self._parts()
        retypes = staged.retypes and self._format.typed
        anew = staged.replaces or staged.upserts or retypes
        if anew and (others := [part.name for part in parts if not part.is_numbered]):
            raise SettingsError(
                f"This write would remove files that are not numbered parts of one table, such as "
                f"{others[0]!r}. Name one file with table=, or write to another folder."
            )
        if anew:
            self._storage.sweep(self.folder, "**/.part-*")
        stored: Iterable[pa.Table] = ()
        schema = staged.schema_with(None)
        if parts and anew and not staged.replaces:
            require_whole_files(self._options)
            tables = dataset.tables(self._storage, parts, self._verbatim, Scan(""), QuietNotes())
            first = next(tables)
            stored, schema = chain([first], tables), staged.schema_with(first.schema)
        by = self._partition_columns(parts, staged, schema)
        pattern = posixpath.join(self.folder, f"part-{_next_number(parts):05}{self._extension}")
        like = parts[0].path if parts and anew else None
        with PartWriter(publication, pattern, schema, by, self._options, like) as writer:
            for table in staged.after(stored, self._options):
                writer.write(table)
            writer.finish(even_empty=not staged.adopted)
        for number, files in enumerate(staged.adopted, _next_number(parts) + 1):
            for subfolder, hidden in files:
                name = f"part-{number:05}-{secrets.token_hex(4)}{self._extension}"
                publication.change.moves[posixpath.join(self.folder, subfolder, name)] = hidden
        if anew:
            publication.change.removals.extend(part.path for part in parts)

    def _partition_columns(self, parts: list[Part], staged: Staged, schema: pa.Schema) -> list[str]:
        stored = list(partitions.values_of(dataset.newest(parts))) if parts else []
        names = list(self._options.partition_by)
        if staged.replaces:
            names = names or [name for name in stored if name in schema.names]
        elif parts and names and names != stored:
            raise SettingsError(
                f"The folder is partitioned by {', '.join(stored) or 'nothing'}. "
                "Give the same partition_by=, or if_exists='replace'."
            )
        else:
            names = names or stored
        for name in names:
            if name not in schema.names:
                hint = suggestion(name, schema.names)
                raise NotFoundError(f"partition_by: there is no column {name!r}. {hint}")
            if kind(schema.field(name).type) in {"bytes", "json", "nested", "other"}:
                raise SettingsError(f"partition_by: the values of {name!r} cannot name folders.")
        if len(set(names)) < len(names) or len(names) == len(schema):
            raise SettingsError("partition_by= must name each column once, and leave at least one.")
        return names


def _next_number(parts: list[Part]) -> int:
    found = (re.match(r"part-(\d{1,9})\b", posixpath.basename(part.name)) for part in parts)
    return max((int(number[1]) + 1 for number in found if number), default=0)


class PartWriter:
    """Stages a file for each partition. Rows wait in memory, up to a bound, to make them large."""

    def __init__(
        self,
        publication: Publication,
        pattern: str,
        schema: pa.Schema,
        by: Sequence[str],
        options: FolderOptions,
        like: str | None = None,
    ) -> None:
        """`pattern` is a part's path as it would be with no partitions, less its unique mark."""
        self._publication, self._options, self._like = publication, options, like
        self._folder, name = posixpath.split(pattern)
        self._stem, dot, extension = name.partition(".")
        self._extension = dot + extension
        self._schema, self._by = schema, by
        self._typed = documents.format_of(name, options).typed
        self._stored = partitions.schema_of_parts(schema, by)
        self._open: dict[str, tuple[ExitStack, Encoder]] = {}
        self._files: dict[str, int] = {}
        self._waiting: list[pa.Table] = []
        self._waiting_bytes = 0

    def write(self, table: pa.Table) -> None:
        if not len(table):
            return
        schema = self._schema
        table = with_schema(table, schema) if self._typed else with_columns(table, schema.names)
        if self._waiting and table.schema != self._waiting[0].schema:
            self._flush()
        self._waiting.append(table)
        self._waiting_bytes += table.nbytes
        if self._waiting_bytes > _WAITING_BYTES or not self._by:
            self._flush()

    def _flush(self) -> None:
        waiting, self._waiting, self._waiting_bytes = self._waiting, [], 0
        for folder, rows in (
            partitions.split(pa.concat_tables(waiting), self._by) if waiting else ()
        ):
            encoder = self._encoder(folder)
            encoder.write(rows)
            if self._by and (flush := getattr(encoder, "flush", None)):
                flush()

    def _encoder(self, partition: str) -> Encoder:
        if partition not in self._open:
            if len(self._open) >= _OPEN_PARTS:
                self._finish_one(next(iter(self._open)))
            count = self._files[partition] = self._files.get(partition, 0) + 1
            if len(self._files) > MAX_PARTITIONS:
                raise DataError(
                    f"partition_by= would make more than {MAX_PARTITIONS:,} folders. "
                    "Choose columns with fewer values."
                )
            name = f"{self._stem}-{count}-{secrets.token_hex(4)}{self._extension}"
            with ExitStack() as stack:
                path = posixpath.join(self._folder, partition, name)
                file = stack.enter_context(self._publication.file(path, self._like))
                encoder = documents.encoder(name, file, self._stored, self._options)
                self._open[partition] = stack.pop_all(), encoder
        return self._open[partition][1]

    def _finish_one(self, partition: str) -> None:
        stack, encoder = self._open.pop(partition)
        with stack:
            encoder.close()

    def finish(self, *, even_empty: bool = True) -> None:
        """With no rows, one empty part keeps the columns."""
        self._flush()
        if even_empty and not self._files:
            self._encoder(partitions.folder_of(self._by, [None] * len(self._by)))
        for partition in list(self._open):
            self._finish_one(partition)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: Any) -> None:
        for stack, _ in self._open.values():
            # Each file is told of the failure, so that it is not uploaded. None may stop the rest.
            with suppress(Exception):
                stack.__exit__(*failure)
