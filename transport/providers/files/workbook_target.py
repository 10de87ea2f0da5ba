"""A workbook, whose sheets are written together."""

import posixpath
from collections.abc import Mapping
from contextlib import AbstractContextManager

import pyarrow as pa

from transport.contract import Scan
from transport.errors import SettingsError
from transport.formats import documents
from transport.formats.base import Document, FormatOptions
from transport.formats.compression import is_compressed
from transport.formats.quiet_notes import QuietNotes
from transport.formats.workbook import XLSX, reading
from transport.formats.workbook.writing import WorkbookEncoder, require_sheet_name, sheet_name_for
from transport.providers.files.publishing import Publication
from transport.providers.files.settings import FolderOptions
from transport.providers.files.staging import Staged, with_columns
from transport.providers.files.storage import Storage
from transport.providers.files.targets import (
    Target,
    of_any_type,
    require_whole_files,
    stored_document,
)


class WorkbookTarget(Target):
    def __init__(
        self, storage: Storage, path: str, options: FolderOptions, *, is_one_table: bool
    ) -> None:
        """`is_one_table` is for a workbook in a folder, where the stream names the file."""
        self._storage, self._name, self._options = storage, posixpath.basename(path), options
        self._is_one_table = is_one_table
        self.lock = storage.resolved(path)
        self.folder = posixpath.dirname(self.lock)
        if self._name.lower().endswith(".xlsm") or is_compressed(self._name):
            raise SettingsError(f"A file such as {self._name!r} is only read. Write .xlsx.")

    def _stored(self) -> AbstractContextManager[Document | None]:
        return stored_document(self._storage, self.lock, self._name, XLSX)

    def unnamed_sheet(self) -> str:
        """The only sheet that there is, or else one named after the file."""
        with self._stored() as document:
            names = _sheets_of(document)
        return names[0] if len(names) == 1 else sheet_name_for(documents.stem(self._name))

    def _sheet(self, stream: str) -> str:
        sheet = self.unnamed_sheet() if self._is_one_table else stream
        require_sheet_name(sheet)
        return sheet

    def _table(self, stream: str) -> pa.Table | None:
        sheet = self._sheet(stream)
        with self._stored() as document:
            if document is None or sheet not in reading.all_sheets(document):
                return None
            layout = FormatOptions(format="xlsx", header=self._options.header)
            return next(documents.read(document, layout, Scan(sheet), QuietNotes()))

    def describe(self, stream: str) -> pa.Schema | None:
        table = self._table(stream)
        return of_any_type(table.column_names) if table is not None and table.columns else None

    def has_rows(self, stream: str) -> bool:
        return bool(self._table(stream))

    def stage(self, streams: Mapping[str, Staged], publication: Publication) -> None:
        sheets = {self._sheet(stream): staged for stream, staged in streams.items()}
        self._storage.sweep_beside(self.lock)
        with self._stored() as document:
            existing = _sheets_of(document)
            if dropped := [name for name in existing if name not in sheets]:
                raise SettingsError(
                    f"This write would drop the other sheets of {self._name!r} "
                    f"({', '.join(dropped)}). Write every sheet in one transaction(), "
                    "or write to another file."
                )
            with publication.file(self.lock) as file, WorkbookEncoder(file) as book:
                for name in dict.fromkeys([*existing, *sheets]):
                    keeps = name in existing and not sheets[name].replaces
                    self._write_sheet(book, name, sheets[name], document if keeps else None)
                book.close()

    def _write_sheet(
        self, book: WorkbookEncoder, name: str, staged: Staged, kept: Document | None
    ) -> None:
        stored = []
        if kept is not None:
            require_whole_files(self._options)
            stored = [reading.rewritable_table(kept, name, self._options)]
        names = staged.schema_with(stored[0].schema if stored else None).names
        book.sheet(name, names, header=self._options.header is True)
        if not (stored or staged.rows):
            book.write(staged.schema.empty_table())
        for table in staged.after(stored, self._options):
            book.write(with_columns(table, names))


def _sheets_of(document: Document | None) -> list[str]:
    """A file that is not a workbook has none to lose. Only a replace gets this far with one."""
    try:
        return [] if document is None else reading.all_sheets(document)
    except reading.NotAWorkbookError:
        return []
