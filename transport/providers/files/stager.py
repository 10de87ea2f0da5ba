"""Workers write Parquet parts in a hidden subfolder, and the commit moves them into place."""

import posixpath
import re
import secrets
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress

import pyarrow as pa

from transport.contract import Mode, Plan, Stager
from transport.errors import StoreError
from transport.formats.base import FormatOptions
from transport.providers.files import dataset, listing, partitions, publishing
from transport.providers.files.folder_target import PartWriter
from transport.providers.files.settings import FolderOptions
from transport.providers.files.storage import Storage, storage_for

type Files = list[tuple[str, str]]

_RUN = re.compile(r"\.transport-(\d+)-[0-9a-f]+")
_ABANDONED_SECONDS = 7 * 24 * 3600


@contextmanager
def staging(storage: Storage, options: FolderOptions, folder: str, mode: Mode) -> Iterator[Stager]:
    """One write's subfolder, removed when the block ends."""
    existed = storage.entry(folder) is not None
    for name in storage.children(folder) if existed else ():
        if (run := _RUN.fullmatch(name)) and time.time() - int(run[1]) > _ABANDONED_SECONDS:
            _remove_run(storage, folder, posixpath.join(folder, name))
    parts = listing.with_data(listing.files_in(storage, folder), FormatOptions())
    stored = list(partitions.values_of(dataset.newest(parts))) if parts else []
    like = parts[0].path if parts and mode == "replace" else None
    hidden = posixpath.join(folder, f".transport-{int(time.time())}-{secrets.token_hex(6)}")
    try:
        yield _PartStager(options, hidden, list(options.partition_by) or stored, like)
    finally:
        _remove_run(storage, folder, hidden)
        if not existed:
            with suppress(Exception):
                storage.prune(folder)


def _remove_run(storage: Storage, folder: str, hidden: str) -> None:
    # A hidden leftover does no harm, and must not mask the outcome of the write.
    with suppress(Exception):
        # The files of a commit that was cut short are already the table's.
        publishing.finish(storage, folder)
        if storage.entry(hidden):
            _remove_tree(storage, hidden)


def _remove_tree(storage: Storage, folder: str) -> None:
    for name, entry in storage.children(folder).items():
        path = posixpath.join(folder, name)
        if entry == "folder":
            _remove_tree(storage, path)
        else:
            storage.remove(path)
    storage.prune(folder)


def require_visible(storage: Storage, staged: Sequence[Files]) -> None:
    if not all(storage.entry(path) for files in staged for _, path in files):
        raise StoreError(
            "A file that a worker staged is not there, so nothing was written. "
            "Write to S3, or to a folder that this process and every worker share."
        )


class _PartStager(Stager):
    def __init__(
        self, options: FolderOptions, hidden: str, by: list[str], like: str | None
    ) -> None:
        self._options, self._hidden, self._by, self._like = options, hidden, by, like
        self._open: tuple[ExitStack, PartWriter, publishing.Publication] | None = None

    def storable(self, column: pa.Field) -> pa.Field:
        return column

    def write(self, plan: Plan, data: pa.Table) -> None:
        if self._open is None:
            stack, storage = ExitStack(), storage_for(self._options)
            stack.callback(storage.close)
            publication = publishing.Publication(storage, self._hidden)
            # The commit refuses a column that is missing, before it moves any file.
            by = [name for name in self._by if name in plan.schema.names]
            pattern = posixpath.join(self._hidden, "rows.parquet")
            writer = PartWriter(publication, pattern, plan.schema, by, self._options, self._like)
            self._open = stack, writer, publication
        self._open[1].write(data)

    def finish(self) -> Files:
        assert self._open is not None
        _, writer, publication = self._open
        writer.finish()
        return [
            (posixpath.dirname(path).removeprefix(self._hidden).lstrip("/"), staged)
            for path, staged in publication.change.moves.items()
        ]

    def discard(self) -> None:
        if self._open is not None:
            publication = self._open[2]
            self.close()
            publication.discard()
            with closing(storage_for(self._options)) as storage:
                storage.prune(self._hidden)

    def close(self) -> None:
        opened, self._open = self._open, None
        if opened is not None:
            with opened[0]:
                # Told of a failure, a file that is still open is not uploaded.
                opened[1].__exit__(StoreError, StoreError("The partition was abandoned."), None)
