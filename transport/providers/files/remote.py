"""Files on a server, through fsspec."""

import pkgutil
import posixpath
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import fsspec

from transport.errors import SettingsError, StoreError
from transport.formats.windows import windows_on
from transport.providers.files.settings import Address
from transport.providers.files.storage import Entry, Opener, Storage

_OBJECT_STORES = {"s3", "gs", "gcs", "abfs", "abfss", "az"}
_OWN_CLASSES = {"sftp": "sftp:Sftp", "webdav": "webdav:Webdav"}
_PACKAGES = {
    "s3": "s3fs",
    "gs": "gcsfs",
    "gcs": "gcsfs",
    "abfs": "adlfs",
    "abfss": "adlfs",
    "az": "adlfs",
    "sftp": "paramiko",
    "webdav": "webdav4",
}
_VERSION_FIELDS = ("size", "ETag", "etag", "generation", "mtime", "modified", "LastModified")


class Remote(Storage):
    def __init__(self, address: Address) -> None:
        self._protocol, self._arguments = address.protocol, dict(address.arguments)
        self.holds_objects = address.protocol in _OBJECT_STORES
        self._connection: Any = None
        self._versions: dict[str, object] = {}
        try:
            self._class = _file_system_class(address.protocol)
        except ValueError:
            raise SettingsError(f"No file system serves {address.protocol}:// paths.") from None
        except ImportError as error:
            package = _PACKAGES.get(address.protocol)
            remedy = f"Run: pip install {package}" if package else str(error)
            raise SettingsError(f"{address.protocol}:// paths need a driver. {remedy}") from None
        self.path = address.path
        if "://" in address.path:
            self._arguments = self._class._get_kwargs_from_urls(address.path) | self._arguments
            slash = "/" if address.path.endswith("/") else ""
            self.path = self._class._strip_protocol(address.path).rstrip("/") + slash

    @property
    def _files(self) -> Any:
        if self._connection is None:
            # A cached listing would hide what other writers have done.
            fresh = {"use_listings_cache": False} if self.holds_objects else {}
            self._connection = self._class(skip_instance_cache=True, **fresh | self._arguments)
        return self._connection

    def _info(self, path: str) -> dict[str, Any] | None:
        # `exists` and `isdir` would turn a refused password into a missing file.
        try:
            info: dict[str, Any] = self._files.info(path)
        except FileNotFoundError:
            return None
        return info

    def entry(self, path: str) -> Entry | None:
        info = self._info(path)
        return None if info is None else _entry(info)

    def children(self, folder: str) -> dict[str, Entry]:
        listed = {info["name"].strip("/"): info for info in self._files.ls(folder, detail=True)}
        listed.pop(folder.strip("/"), None)
        return {posixpath.basename(name): _entry(info) for name, info in listed.items()}

    @contextmanager
    def opened(self, path: str, *, in_ranges: bool = False) -> Iterator[Opener]:
        if in_ranges and self.holds_objects:
            yield lambda: self._files.open(path, "rb", cache_type="none")
            return
        size = self._files.info(path)["size"]
        with tempfile.TemporaryFile() as copy:
            with self._files.open(path, "rb") as file:
                shutil.copyfileobj(file, copy, 1 << 23)
            if size is not None and copy.tell() != size:
                raise StoreError(f"The download of {path!r} was cut off or changed. Try again.")
            yield windows_on(copy, copy.tell())

    @contextmanager
    def creating(self, path: str, like: str) -> Iterator[BinaryIO]:
        with tempfile.TemporaryDirectory() as private:
            local = Path(private, "upload")
            with local.open("wb") as file:
                yield file
            self._require_unchanged(path)
            if not self.holds_objects and (folder := posixpath.dirname(path)).strip("/"):
                self._files.makedirs(folder, exist_ok=True)
            if self._protocol == "sftp":
                self._files.touch_like(path, like)
            self._files.put_file(str(local), path)

    def move(self, origin: str, path: str) -> None:
        self._require_unchanged(path)
        if self.holds_objects:
            # `mv` would take the brackets in a name for a glob.
            self._files.cp_file(origin, path)
            self.remove(origin)
        else:
            if (folder := posixpath.dirname(path)) != posixpath.dirname(origin):
                self._files.makedirs(folder, exist_ok=True)
            self._files.mv(origin, path)

    def remove(self, path: str) -> None:
        with suppress(FileNotFoundError):
            self._files.rm_file(path)

    def prune(self, folder: str) -> None:
        if not self.holds_objects and self.entry(folder) and not self.children(folder):
            self._files.rmdir(folder)

    @contextmanager
    def writing(self, path: str) -> Iterator[None]:
        """There is no lock to take, so a file that changes meanwhile is not overwritten."""
        self._versions[path] = self.version(path)
        try:
            yield
        finally:
            del self._versions[path]

    def version(self, path: str) -> object:
        info = self._info(path)
        return info and [info.get(name) for name in _VERSION_FIELDS]

    def _require_unchanged(self, path: str) -> None:
        if path in self._versions and self.version(path) != self._versions[path]:
            raise StoreError(
                f"Another writer changed {path!r} during this write, which was dropped. Try again."
            )

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None and self._protocol in _OWN_CLASSES:
            connection.disconnect()


def _file_system_class(protocol: str) -> Any:
    if protocol in _OWN_CLASSES:
        return pkgutil.resolve_name(f"{__package__}.{_OWN_CLASSES[protocol]}")
    return fsspec.get_filesystem_class(protocol)


def _entry(info: dict[str, Any]) -> Entry:
    return "folder" if info["type"] == "directory" else "file"
