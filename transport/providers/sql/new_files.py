"""Removes a database file that a write made and then committed nothing to."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path


class UncommittedFile:
    """Made before a writer connects.

    Rows written to a file that was removed after it was opened would be lost. So each writer
    shares a lock on the folder until its first commit, and only one that can have the lock alone
    removes anything. Where a folder cannot be locked, the empty file stays.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._folder: int | None = None
        with suppress(OSError):
            self._folder = os.open(path.parent, os.O_RDONLY)
        self._lock(alone=False)
        self._new = not path.exists()

    def keep(self) -> None:
        if self._folder is not None:
            os.close(self._folder)
        self._folder = None

    def close(self, is_empty: Callable[[], bool], disconnect: Callable[[], None]) -> None:
        try:
            unused = self._new and self._lock(alone=True) and is_empty()
            disconnect()
            if unused:
                self._path.unlink(missing_ok=True)
        finally:
            self.keep()

    def _lock(self, *, alone: bool) -> bool:
        if self._folder is None:
            return False
        import fcntl

        try:
            fcntl.flock(self._folder, fcntl.LOCK_EX | fcntl.LOCK_NB if alone else fcntl.LOCK_SH)
        except OSError:
            return False
        return True
