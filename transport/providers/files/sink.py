"""The sink. Rows wait until the commit, which encodes them under a lock and then publishes them."""

import posixpath
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cached_property
from typing import Any

import pyarrow as pa

from transport.contract import ANY_TYPE, Batch, Mode, Plan, Sink, Stager, State
from transport.errors import SettingsError
from transport.formats import documents
from transport.formats.base import Format, FormatOptions
from transport.formats.compression import uncompressed_name
from transport.providers.files import listing
from transport.providers.files.folder_target import FolderTarget
from transport.providers.files.publishing import Publication
from transport.providers.files.settings import FolderOptions
from transport.providers.files.staging import Staged
from transport.providers.files.storage import Storage, storage_for
from transport.providers.files.targets import FileTarget, Target

_BYTES_IN_MEMORY = 96 << 20


class _Destination:
    """What the path is when a write begins, and so which target each stream has."""

    def __init__(self, storage: Storage, options: FolderOptions) -> None:
        self._storage, self._options = storage, options
        self._path = storage.path.rstrip("/") or storage.path
        self._name = posixpath.basename(self._path)
        entry = storage.entry(self._path)
        if entry is None and any(mark in self._path for mark in "*?"):
            raise SettingsError("A glob can only be read. Write to a file or a folder.")
        wants_folder = storage.path.endswith("/") or bool(options.partition_by)
        if entry == "file" and wants_folder:
            raise SettingsError(
                f"{options.location()!r} is a file, not a folder. Give another path."
            )
        self._is_folder = entry == "folder" or wants_folder
        # A new path with no extension becomes a folder for named streams. A bare word is more
        # likely a mistyped label.
        is_path = options.format or "/" in options.location()
        self._may_be_folder = entry is None and "." not in self._name and bool(is_path)
        found = listing.files_in(storage, self._path) if entry == "folder" else []
        wanted = options.format and documents.format_of("", options).name
        self._parts = [
            part
            for part in listing.with_data(found, FormatOptions())
            if not wanted or part.is_numbered or documents.format_named_by(part.name) == wanted
        ]
        self._children = listing.children_of(self._path, self._parts)
        self._targets: dict[str, Target] = {}
        self._streams: dict[str, Target] = {}

    @cached_property
    def _extension(self) -> str:
        """Of new files in a folder."""
        if self._options.format:
            wanted = documents.format_of("", self._options).name
            alike = [p.name for p in self._parts if documents.format_named_by(p.name) == wanted]
            return _extension_of(alike[0]) if alike else f".{wanted}"
        names = [self._name] if documents.format_named_by(self._name) else []
        extensions = {_extension_of(name) for name in [p.name for p in self._parts] or names}
        usable = (
            len(extensions) == 1
            and documents.format_of(f"x{min(extensions)}", self._options).encoder
        )
        return min(extensions) if usable else ".parquet"

    @cached_property
    def format(self) -> Format:
        is_file = not (self._is_folder or self._may_be_folder)
        return documents.format_of(self._name if is_file else f"x{self._extension}", self._options)

    def default_stream(self) -> str | None:
        if self._is_folder:
            is_one_table = self._options.partition_by or documents.format_named_by(self._name)
            return (
                f"{self._name}/" if is_one_table or (self._parts and not self._children) else None
            )
        if self._may_be_folder or self.format.name == "xlsx":
            return None
        return documents.stem(self._name)

    def unnamed_stream(self) -> str:
        if self._is_folder:
            return f"{self._name}/"
        self._may_be_folder = False
        if self.format.name != "xlsx":
            return documents.stem(self._name)
        from transport.providers.files.workbook_target import WorkbookTarget

        return WorkbookTarget(
            self._storage, self._path, self._options, is_one_table=False
        ).unnamed_sheet()

    def target(self, stream: str) -> Target:
        if stream not in self._streams:
            found = self._new_target(stream)
            # Some file systems ignore case, so two such names would be one file.
            shared = self._targets.setdefault(found.lock.casefold(), found)
            holds_several = self.format.name == "xlsx" and not (
                self._is_folder or self._may_be_folder
            )
            if shared is not found and not holds_several:
                raise SettingsError(
                    f"Several tables would be written to {found.lock!r}. "
                    "Select one, or write to a folder or a workbook."
                )
            self._streams[stream] = shared
        return self._streams[stream]

    def prefer_folder(self) -> None:
        self._is_folder |= self._may_be_folder and self.format.name == "parquet"

    def parquet_folder(self, stream: str) -> str | None:
        """The stream's folder of Parquet parts. A table that is new to a folder is given one."""
        target = self.target(stream)
        if self.format.name != "parquet":
            return None
        is_new = (self._is_folder or self._may_be_folder) and stream not in self._children
        if is_new and target.is_one_file:
            path = posixpath.join(self._path, listing.file_name_for(stream))
            target = self._streams[stream] = self._folder(path, self._extension)
        return target.folder if isinstance(target, FolderTarget) else None

    def _new_target(self, stream: str) -> Target:
        if not (self._is_folder or self._may_be_folder):
            return self._file(self._path, is_one_table=False)
        is_own_name = stream == self._name and self._parts and not self._children
        if stream == f"{self._name}/" or is_own_name:
            return self._folder(self._path, self._extension)
        if (child := self._children.get(stream)) is None:
            path = posixpath.join(self._path, listing.file_name_for(stream))
            if self._options.partition_by:
                return self._folder(path, self._extension)
            return self._file(path + self._extension, is_one_table=True)
        if child.is_folder:
            return self._folder(child.path, _extension_of(child.parts[0].name))
        if self._options.partition_by:
            raise SettingsError(f"{stream!r} is one file, so it cannot take partition_by=.")
        return self._file(child.path, is_one_table=True)

    def _folder(self, path: str, extension: str) -> Target:
        _require_writable(documents.format_of(f"x{extension}", self._options))
        return FolderTarget(self._storage, path, extension, self._options)

    def _file(self, path: str, *, is_one_table: bool) -> Target:
        chosen = documents.format_of(path, self._options)
        _require_writable(chosen)
        if chosen.name != "xlsx":
            return FileTarget(self._storage, path, self._options)
        from transport.providers.files.workbook_target import WorkbookTarget

        return WorkbookTarget(self._storage, path, self._options, is_one_table=is_one_table)


def _extension_of(name: str) -> str:
    """Such as `.csv.gz`."""
    inner = uncompressed_name(name)
    return posixpath.splitext(inner)[1] + name.removeprefix(inner)


def _require_writable(chosen: Format) -> None:
    if chosen.encoder is None:
        raise SettingsError(f"A {chosen.name} file is only read. Write csv, parquet or xlsx.")


class FileSink(Sink):
    def __init__(self, options: FolderOptions) -> None:
        self._options, self._storage = options, storage_for(options)
        self._has_no_header = options.header is False
        self._found: _Destination | None = None
        self._staged: dict[str, Staged] = {}
        self._partitions = ExitStack()
        """Removes what workers have staged."""
        self._bytes_in_memory = 0

    @property
    def _destination(self) -> _Destination:
        self._found = self._found or _Destination(self._storage, self._options)
        return self._found

    @property
    def keeps_dictionaries(self) -> bool:  # type: ignore[override]
        return self._destination.format.typed

    def default_stream(self) -> str | None:
        return self._destination.default_stream()

    def unnamed_stream(self) -> str:
        return self._destination.unnamed_stream()

    def describe(self, stream: str) -> pa.Schema | None:
        if stream in self._staged:
            return self._staged[stream].schema
        return self._destination.target(stream).describe(stream)

    def has_rows(self, stream: str) -> bool:
        staged = self._staged.get(stream)
        if staged and (staged.rows or staged.replaces):
            return staged.rows > 0
        return self._destination.target(stream).has_rows(stream)

    def storable(self, column: pa.Field) -> pa.Field:
        return column if self._destination.format.typed else column.with_metadata({ANY_TYPE: ""})

    def prepare(self, plan: Plan) -> None:
        self._destination.target(plan.stream)
        self._staged.setdefault(plan.stream, Staged()).prepare(plan)

    def write(self, batch: Batch) -> None:
        if self._bytes_in_memory > _BYTES_IN_MEMORY:
            for staged in self._staged.values():
                staged.spill()
            self._bytes_in_memory = 0
        self._staged[batch.stream].write(batch.data)
        self._bytes_in_memory += batch.data.nbytes

    def expect_partitions(self) -> None:
        self._destination.prefer_folder()

    def stager(self, stream: str, mode: Mode) -> Stager | None:
        from transport.providers.files import stager

        # An upsert rewrites the stored rows, which one process must do.
        if mode == "upsert" or not (folder := self._destination.parquet_folder(stream)):
            return None
        staging = stager.staging(self._storage, self._options, folder, mode)
        return self._partitions.enter_context(staging)

    def adopt(self, stream: str, staged: Sequence[Any]) -> None:
        from transport.providers.files import stager

        stager.require_visible(self._storage, staged)
        self._staged[stream].adopted += staged
        self._staged[stream].is_changed |= bool(staged)

    def commit(self, state: State | None) -> None:
        streams: dict[Target, dict[str, Staged]] = {}
        for name, staged in self._staged.items():
            streams.setdefault(self._destination.target(name), {})[name] = staged
        changed = [t for t in streams if any(staged.is_changed for staged in streams[t].values())]
        direct = self._storage.holds_objects and len(changed) == 1 and changed[0].is_one_file
        with ExitStack() as stack:
            publications = []
            # Writers take their locks in one order, so that none waits for another for ever.
            for target in sorted(changed, key=lambda target: target.lock):
                stack.enter_context(self._storage.writing(target.lock))
                publication = Publication(self._storage, target.folder, direct=direct)
                stack.callback(publication.discard)
                target.stage(streams[target], publication)
                publications.append(publication)
            for publication in publications:
                publication.extend()
            for publication in publications:
                publication.publish()
        for staged in self._staged.values():
            staged.close()
            if self._has_no_header and len(self._staged) == 1:
                # The file cannot say which column is which, so this writer remembers.
                self._options = self._options.model_copy(update={"header": staged.schema.names})
        self._bytes_in_memory = 0

    def close(self) -> None:
        for staged in self._staged.values():
            staged.close()
        self._staged, self._found, self._bytes_in_memory = {}, None, 0
        self._partitions.close()
        self._storage.close()
