"""The source: which files a stream's name means."""

import posixpath
import re
from collections.abc import Callable, Generator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import cached_property

import pyarrow as pa

from transport.catalog import Catalog, Stream
from transport.contract import Batch, Event, Notes, Scan, Source, Split, StateDocument
from transport.errors import NotFoundError, SettingsError, suggestion
from transport.formats import archive, documents
from transport.formats.base import Document
from transport.formats.compression import decompressed
from transport.formats.quiet_notes import QuietNotes
from transport.providers.files import dataset, listing
from transport.providers.files.listing import Part
from transport.providers.files.settings import FolderOptions
from transport.providers.files.storage import Storage, storage_for
from transport.values.describing import stream_of

_SKIPPED_NAMED = 5


class Contents:
    """What is at a path at one moment."""

    def __init__(self, storage: Storage, options: FolderOptions) -> None:
        self._storage, self._options = storage, options
        path = storage.path.rstrip("/") or storage.path
        entry = storage.entry(path)
        self.is_file = entry == "file"
        self.children: dict[str, listing.Child] = {}
        if self.is_file:
            found = self.parts = [dataset.lone_part(path)]
        elif entry == "folder":
            found = listing.files_in(storage, path)
            self.parts = listing.with_data(found, options)
            self.children = listing.children_of(path, self.parts)
        elif listing.is_glob(path):
            folder, found = listing.matching_glob(storage, storage.path)
            self.parts = listing.with_data(found, options) or found
            stem = documents.stem(path)
            path = re.split(r"[*?[]", stem)[0].rstrip("-_. ") or folder
        else:
            raise self._missing(path)
        if not self.parts:
            raise NotFoundError(
                f"There is no file of a known format in {options.location()!r}. "
                "Check the path, or give format=."
            )
        self.skipped = sorted({part.name for part in found} - {part.name for part in self.parts})
        name = posixpath.basename(path) or "files"
        is_named_as_file = self.is_file or documents.format_named_by(name)
        self.name = documents.stem(name) if is_named_as_file else name
        """Of all the files as one table."""
        if self.name in self.children and len(self.children) > 1:
            self.name += "/"

    def _missing(self, path: str) -> NotFoundError:
        folder, name = posixpath.split(path)
        hint = ""
        with suppress(OSError):
            hint = suggestion(name, self._storage.children(folder))
        hint = hint if hint.startswith("Did you mean") else "Check the path."
        return NotFoundError(f"There is no file {self._options.location()!r}. {hint}")

    def _inside(self, part: Part) -> list[str]:
        """A file's sheets or members."""
        if documents.format_of(part.name, self._options).streams is None:
            return []
        return dataset.streams_in(self._storage, part, self._options)

    @cached_property
    def names(self) -> list[str]:
        if self.is_file:
            return self._inside(self.parts[0]) or [self.name]
        if not self.children:
            inside = self._inside(self.parts[0])
            return inside if len(inside) > 1 else [self.name]
        names = []
        for name, child in self.children.items():
            inside = [] if child.is_folder else self._inside(child.parts[0])
            names += [f"{name}/{each}" for each in inside] if len(inside) > 1 else [name]
        return names

    def located(self, stream: str, notes: Notes) -> tuple[list[Part], str]:
        """A stream's files, and the sheet or member to read in each."""
        if stream in self.children:
            return self.children[stream].parts, ""
        outer, _, inner = stream.partition("/")
        if inner and outer in self.children and not self.children[outer].is_folder:
            return self.children[outer].parts, inner
        hold_several = all(documents.format_of(p.name, self._options).streams for p in self.parts)
        if self.is_file:
            return self.parts, stream
        if stream != self.name and (self.children or not hold_several):
            hint = suggestion(stream, self.names)
            raise NotFoundError(f"{self._options.location()!r} has no table {stream!r}. {hint}")
        notes.add(f"Read {len(self.parts):,} file(s) as one table.")
        if self.skipped:
            more = "…" if len(self.skipped) > _SKIPPED_NAMED else ""
            named = ", ".join(self.skipped[:_SKIPPED_NAMED])
            notes.add(f"Skipped {len(self.skipped):,} file(s) of another kind: {named}{more}.")
        return self.parts, "" if stream == self.name else stream


class FileSource(Source):
    def __init__(self, options: FolderOptions) -> None:
        self._options, self._storage = options, storage_for(options)
        self._cancels: set[Callable[[], None]] = set()

    def contents(self) -> Contents:
        return Contents(self._storage, self._options)

    def names(self) -> list[str]:
        return self.contents().names

    def default_stream(self) -> str:
        return self._default_stream(self.contents())

    def _default_stream(self, contents: Contents) -> str:
        part = contents.parts[0]
        if not contents.is_file or not documents.format_of(part.name, self._options).streams:
            return contents.name
        with closing(dataset.OpenFiles(self._storage, self._options)) as files:
            return _only_stream(files.document(part), self._options)

    def describe(self, stream: str) -> Stream:
        return self._described(self.contents(), stream)

    def discover(self) -> Catalog:
        contents = self.contents()
        return Catalog(self._described(contents, name) for name in contents.names)

    def _described(self, contents: Contents, stream: str) -> Stream:
        with closing(self.tables(contents, Scan(stream, limit=0), QuietNotes())) as tables:
            return stream_of(stream, next(tables).schema)

    def tables(self, contents: Contents, scan: Scan, notes: Notes) -> Generator[pa.Table]:
        parts, inner = contents.located(scan.stream, notes)
        return dataset.tables(
            self._storage, parts, self._options, replace(scan, stream=inner), notes
        )

    def read(
        self, scans: Sequence[Scan], state: StateDocument | None, notes: Notes
    ) -> Generator[Event]:
        if scans and scans[0].piece is not None:
            yield from scans[0].piece.batches(self._storage, self._options, scans[0], notes)
            return
        contents = self.contents()
        for scan in scans:
            tables = self.tables if scan.query is None else self._answer
            with closing(tables(contents, scan, notes)) as found:
                for table in found:
                    yield Batch(scan.stream, table)

    def split(self, scan: Scan, count: int | None, column: str | None, notes: Notes) -> Split:
        from transport.providers.files import pieces

        pieces.require_splittable(scan, column)
        parts, inner = self.contents().located(scan.stream, notes)
        scan = replace(scan, stream=inner)
        return pieces.split(self._storage, self._options, parts, scan, count, notes)

    def _answer(self, contents: Contents, scan: Scan, notes: Notes) -> Generator[pa.Table]:
        from transport.providers.files.querying import answer

        streams = {name: name for name in contents.names}
        # A workbook's own name serves too, if there is no doubt about the sheet.
        with suppress(SettingsError):
            streams.setdefault(contents.name, self._default_stream(contents))

        def read(name: str) -> Generator[pa.Table]:
            return self.tables(contents, Scan(streams[name], whole=scan.whole), notes)

        assert scan.query is not None
        return answer(scan.query, list(streams), read, self._cancels, whole=scan.whole)

    def cancel(self) -> None:
        for cancel in list(self._cancels):
            cancel()

    def close(self) -> None:
        self._storage.close()


def _only_stream(document: Document, options: FolderOptions) -> str:
    if documents.format_of(document.name, options).name == "zip":
        return archive.chosen_stream(documents.streams(document, options), "", document, "member")
    from transport.formats.workbook.reading import default_sheet

    return default_sheet(decompressed(document))
