"""Where bytes live, apart from their format."""

import glob
import posixpath
import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import BinaryIO, Literal

from transport.providers.files.settings import FolderOptions

type Opener = Callable[[], BinaryIO]
type Entry = Literal["file", "folder"]

STAGED_SUFFIX = ".staged"
_MARK_BYTES = 6


class Storage(ABC):
    """A file system. Its paths are separated by `/`."""

    path: str
    """What the settings point at. It ends with `/` only if they say that it is a folder."""
    appends = False
    """A file can be lengthened in place."""
    holds_objects = False
    """An upload appears all at once, there are no true folders, and ranges are cheap."""

    @abstractmethod
    def entry(self, path: str) -> Entry | None:
        """What is at a path, if anything."""

    @abstractmethod
    def version(self, path: str) -> object:
        """Differs once the file has changed."""

    @abstractmethod
    def children(self, folder: str) -> dict[str, Entry]:
        """The names in a folder, hidden ones included."""

    @abstractmethod
    def opened(self, path: str, *, in_ranges: bool = False) -> AbstractContextManager[Opener]:
        """Opens one state of a file, any number of times. `in_ranges` fetches only what is read."""

    @abstractmethod
    def creating(self, path: str, like: str) -> AbstractContextManager[BinaryIO]:
        """A new file, durable when the block ends, with the permissions of `like` if it exists."""

    @abstractmethod
    def move(self, origin: str, path: str) -> None:
        """Put one file in another's place, all at once."""

    @abstractmethod
    def remove(self, path: str) -> None:
        """Remove a file, if it is there."""

    @abstractmethod
    def prune(self, folder: str) -> None:
        """Remove a folder, if it is empty."""

    @abstractmethod
    def writing(self, path: str) -> AbstractContextManager[None]:
        """Keeps other writers from a file or folder, as far as this file system can."""

    def resolved(self, path: str) -> str:
        """The file that a write to this path changes."""
        return path

    def sweep(self, folder: str, pattern: str) -> None:
        """Remove what crashed writers staged under names like this. The caller holds their lock."""

    def sweep_beside(self, path: str) -> None:
        folder, hidden = posixpath.split(beside(path, "."))
        self.sweep(folder, glob.escape(hidden) + "[0-9a-f]" * 2 * _MARK_BYTES)

    def close(self) -> None:
        """Release connections. The storage may be used again afterwards."""


def storage_for(options: FolderOptions) -> Storage:
    address = options.address()
    if address.protocol == "file":
        from transport.providers.files.disk import Disk

        return Disk(address.path, options.timeout)
    from transport.providers.files.remote import Remote

    return Remote(address)


def beside(path: str, suffix: str) -> str:
    """A hidden name in a file's own folder, short enough for any file system."""
    folder, name = posixpath.split(path)
    return posixpath.join(folder, f".{name.encode()[:200].decode(errors='ignore')}{suffix}")


def staging_name(path: str) -> str:
    return beside(path, f".{secrets.token_hex(_MARK_BYTES)}{STAGED_SUFFIX}")
