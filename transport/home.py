"""The folder of stored files: private, written atomically, and locked while being changed."""

import os
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from transport.errors import SettingsError

_LOCK_SECONDS = 60
_TEAM_BITS = stat.S_IWGRP | stat.S_ISGID


@dataclass(frozen=True)
class Home:
    """The user's own folder, or one that a team shares."""

    root: Path
    shared: bool = False

    def folder(self, *parts: str) -> Path:
        """A folder inside this one, made if need be."""
        self.root.parent.mkdir(parents=True, exist_ok=True)
        for depth in range(len(parts) + 1):
            path = self.root.joinpath(*parts[:depth])
            if self.shared and path.exists():
                continue
            path.mkdir(mode=0o700, exist_ok=True)
            path.chmod(self._folder_mode if depth or not self.shared else 0o755)
        return path

    def write(self, name: str, content: bytes) -> None:
        """Replace a file, given by its path inside this folder, all at once."""
        *parents, leaf = Path(name).parts
        folder = self.folder(*parents)
        with tempfile.NamedTemporaryFile(dir=folder, prefix=".new-", delete=False) as staged:
            try:
                staged.write(content)
                staged.flush()
                os.fchmod(staged.fileno(), self._file_mode)
                os.fsync(staged.fileno())
                Path(staged.name).replace(folder / leaf)
            finally:
                Path(staged.name).unlink(missing_ok=True)

    @contextmanager
    def lock(self, name: str, seconds: float = _LOCK_SECONDS) -> Iterator[None]:
        """Hold a lock between processes. Raises `TimeoutError` if it stays taken."""
        with FileLock(self.folder("locks") / name, timeout=seconds, mode=self._file_mode):
            yield

    @property
    def _folder_mode(self) -> int:
        """A group that may write to a team's folder may write to what is made in it."""
        return self.root.stat().st_mode & _TEAM_BITS | 0o755 if self.shared else 0o700

    @property
    def _file_mode(self) -> int:
        return self._folder_mode & 0o666


def own() -> Home:
    return Home(Path(os.getenv("DATA_TRANSPORT_REGISTRY_PATH") or "~/.data-transport").expanduser())


def searched() -> list[Home]:
    """The user's folder, then the shared ones."""
    listed = os.getenv("DATA_TRANSPORT_SHARED_PATH", "").split(os.pathsep)
    return [own(), *(Home(Path(path).expanduser(), shared=True) for path in listed if path)]


def writable(*, shared: bool) -> Home:
    """The folder that an `-add` or `-remove` command changes."""
    homes = searched()
    if shared and len(homes) == 1:
        raise SettingsError("Set DATA_TRANSPORT_SHARED_PATH to the folder that your team shares.")
    return homes[1 if shared else 0]
