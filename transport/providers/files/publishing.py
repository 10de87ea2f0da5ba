"""Makes staged files visible, together.

One file is renamed into place. A change to several files of a table is first written to a journal
in the table's folder: readers see the folder as the journal describes it, and the next writer
finishes whatever a crash has left undone.
"""

import json
import posixpath
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import BinaryIO

from transport.errors import StoreError
from transport.providers.files import appending
from transport.providers.files.storage import Storage, staging_name

_JOURNAL_SUFFIX = ".transport-commit"
_VERSION = 1


@dataclass(frozen=True)
class Change:
    """The files that one table gains and loses."""

    moves: dict[str, str] = field(default_factory=dict)
    """Each new file's final path, and the hidden one where it waits."""
    removals: list[str] = field(default_factory=list)


class Publication:
    """What one commit changes in one table. The caller holds the table's lock."""

    def __init__(self, storage: Storage, folder: str, *, direct: bool = False) -> None:
        """`direct` is for a commit of one file to a store where an upload appears all at once."""
        self._storage, self._folder, self._direct = storage, folder, direct
        self.change = Change()
        self._appended: str | None = None
        self._applied = False

    @contextmanager
    def file(self, path: str, like: str | None = None) -> Iterator[BinaryIO]:
        """Stage a whole file, with the permissions of the one that it replaces, or of `like`."""
        staged = path if self._direct else self.change.moves.setdefault(path, staging_name(path))
        with self._storage.creating(staged, like or path) as file:
            yield file

    @contextmanager
    def tail(self, path: str) -> Iterator[BinaryIO]:
        """Stage bytes for the end of a file on disk."""
        self._appended = path
        with self._storage.creating(appending.journal_of(path), path) as journal:
            journal.write(appending.journal_heading(path))
            yield journal

    def extend(self) -> None:
        """The step that needs disk space, and that `discard` can still take back."""
        if self._appended:
            self._applied = True
            appending.apply(self._appended)

    def publish(self) -> None:
        storage, change = self._storage, self.change
        self._applied = False
        if len(change.moves) + len(change.removals) > 1:
            journal = posixpath.join(self._folder, f".{secrets.token_hex(6)}{_JOURNAL_SUFFIX}")
            content = _encoded(change, self._folder)
            with self.file(journal) as file:
                file.write(content)
            try:
                storage.move(change.moves[journal], journal)
            except BaseException:
                # If the move took effect after all, the staged files are now the table.
                if storage.entry(journal):
                    self.change = Change()
                raise
            del change.moves[journal]
            self.change = Change()
            _carry_out(storage, change, self._folder)
            storage.remove(journal)
        else:
            for path, staged in change.moves.items():
                storage.move(staged, path)
            self.change = Change()

    def discard(self) -> None:
        """Remove whatever is not published."""
        if self._appended:
            if self._applied:
                appending.undo(self._appended)
            self._storage.remove(appending.journal_of(self._appended))
        for staged in self.change.moves.values():
            # The failure that led here matters more, and a hidden leftover does no harm.
            with suppress(Exception):
                self._storage.remove(staged)
                _prune_up(self._storage, staged, self._folder)


def journals(folder: str, names: Iterable[str]) -> list[str]:
    """The paths of the journals among a folder's names."""
    return [posixpath.join(folder, name) for name in names if name.endswith(_JOURNAL_SUFFIX)]


def pending(storage: Storage, path: str) -> Change:
    """The change in a journal."""
    folder = posixpath.dirname(path)
    try:
        with storage.opened(path) as opener, opener() as file:
            journal = json.load(file)
    except FileNotFoundError:
        return Change()
    if journal["version"] != _VERSION:
        raise StoreError(f"{path!r} is from a newer version of transport. Upgrade it.")

    def inside(name: str) -> str:
        if posixpath.isabs(name) or ".." in name.split("/"):
            raise StoreError(f"{path!r} names a file outside its folder. Remove it.")
        return posixpath.join(folder, name)

    moves = {inside(final): inside(staged) for final, staged in journal["moves"].items()}
    return Change(moves, [inside(name) for name in journal["removals"]])


def finish(storage: Storage, folder: str) -> None:
    """Carry out the journals that crashed writers have left in a folder."""
    for journal in journals(folder, storage.children(folder) if storage.entry(folder) else ()):
        _carry_out(storage, pending(storage, journal), folder)
        storage.remove(journal)


def _encoded(change: Change, folder: str) -> bytes:
    def relative(path: str) -> str:
        return path.removeprefix(folder).lstrip("/")

    moves = {relative(final): relative(staged) for final, staged in change.moves.items()}
    removals = [relative(path) for path in change.removals]
    return json.dumps({"version": _VERSION, "moves": moves, "removals": removals}).encode()


def _carry_out(storage: Storage, change: Change, folder: str) -> None:
    for path, staged in change.moves.items():
        try:
            storage.move(staged, path)
        except Exception:
            # Whoever else carried out the journal has moved it.
            if storage.entry(staged) or not storage.entry(path):
                raise
    for path in change.removals:
        storage.remove(path)
        _prune_up(storage, path, folder)


def _prune_up(storage: Storage, path: str, top: str) -> None:
    while len(path := posixpath.dirname(path)) > len(top):
        storage.prune(path)
