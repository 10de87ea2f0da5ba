"""Files on this machine."""

import errno
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO

from transport.errors import StoreError
from transport.formats.windows import windows_on
from transport.providers.files.appending import committed_size
from transport.providers.files.storage import STAGED_SUFFIX, Entry, Opener, Storage, beside


class Disk(Storage):
    appends = True

    def __init__(self, path: str, timeout: float) -> None:
        self.path, self._timeout = path, timeout

    def entry(self, path: str) -> Entry | None:
        try:
            return "folder" if stat.S_ISDIR(Path(path).stat().st_mode) else "file"
        except FileNotFoundError, NotADirectoryError:
            return None

    def children(self, folder: str) -> dict[str, Entry]:
        with os.scandir(folder) as found:
            return {child.name: "folder" if child.is_dir() else "file" for child in found}

    @contextmanager
    def opened(self, path: str, *, in_ranges: bool = False) -> Iterator[Opener]:
        with Path(path).open("rb") as file:
            if file.seekable():
                yield windows_on(file, committed_size(self.resolved(path), file))
                return
            with TemporaryFile() as copy:
                shutil.copyfileobj(file, copy)
                yield windows_on(copy, copy.tell())

    @contextmanager
    def creating(self, path: str, like: str) -> Iterator[BinaryIO]:
        model = Path(like)
        exists = model.exists()
        if exists and not model.is_file():
            raise StoreError(f"{like!r} is not an ordinary file, so it cannot be replaced.")
        if exists and not os.access(like, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), like)
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        mode = 0o600 if exists else 0o666
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            if exists:
                _copy_permissions(model, Path(path))
            yield file
            file.flush()
            os.fsync(file.fileno())

    def move(self, origin: str, path: str) -> None:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(origin).replace(path)
        # Some systems cannot open or sync a folder. The rename has happened either way.
        with suppress(OSError):
            folder = os.open(Path(path).parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)

    def remove(self, path: str) -> None:
        Path(path).unlink(missing_ok=True)

    def prune(self, folder: str) -> None:
        with suppress(OSError):
            Path(folder).rmdir()

    @contextmanager
    def writing(self, path: str) -> Iterator[None]:
        from filelock import FileLock, Timeout

        name = Path(beside(path, ".lock"))
        try:
            held = FileLock(name, self._timeout, mode=0o666).acquire(poll_interval=0.01)
        except Timeout:
            raise StoreError(
                f"Another writer has held {path!r} for {self._timeout:g} seconds. "
                "Try again, or give a longer timeout=."
            ) from None
        with held:
            try:
                yield
            finally:
                # Removed while it is held, so that a waiter sees that its copy has no name.
                with suppress(OSError):
                    name.unlink()

    def sweep(self, folder: str, pattern: str) -> None:
        for leftover in Path(folder).glob(pattern + STAGED_SUFFIX):
            with suppress(OSError):
                leftover.unlink()

    def version(self, path: str) -> object:
        found = Path(path).stat()
        return found.st_ino, found.st_size, found.st_mtime_ns

    def resolved(self, path: str) -> str:
        return Path(path).resolve().as_posix()


def _copy_permissions(model: Path, copy: Path) -> None:
    old = model.stat()
    if hasattr(os, "chown"):
        for owner in (old.st_uid, -1):
            with suppress(OSError):
                os.chown(copy, owner, old.st_gid)
                break
    # This copies access control lists too, which are extended attributes.
    shutil.copystat(model, copy)
    os.utime(copy)
    if copy.stat().st_gid != old.st_gid:
        # The rights of the old group must not pass to another.
        copy.chmod(stat.S_IMODE(old.st_mode) & (0o707 | (old.st_mode & 0o007) << 3))
