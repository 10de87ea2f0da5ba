"""webdav4's file system, with what it gets wrong put right."""

import posixpath
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from webdav4.client import Client, ResourceAlreadyExists, ResourceConflict
from webdav4.fsspec import WebdavFileSystem


class _QuotingClient(Client):  # type: ignore[misc]
    def join_url(self, path: str, add_trailing_slash: bool = False) -> Any:
        """webdav4 would take `%2F` in a name for a slash, and refuse `#` and `?`."""
        whole = posixpath.join(self.base_url.path, path.strip("/")).rstrip("/")
        return self.base_url.copy_with(path=quote(whole + "/" * add_trailing_slash) or "/")


class Webdav(WebdavFileSystem):  # type: ignore[misc]
    def __init__(self, base_url: str, **arguments: Any) -> None:
        super().__init__(base_url, client=_QuotingClient(base_url, **arguments))

    def makedirs(self, path: str, exist_ok: bool = False) -> None:
        """Goes up only as far as it must, since the server's root may not be ours to ask about."""
        if not path.strip("/"):
            return
        with suppress(ResourceAlreadyExists):
            try:
                self.client.mkdir(path)
            except ResourceConflict:
                self.makedirs(posixpath.dirname(path))
                self.client.mkdir(path)

    def mv(self, path1: str, path2: str, *_: Any, **__: Any) -> None:
        """webdav4 would copy and delete, and refuse to overwrite."""
        self.client.move(path1, path2, overwrite=True)

    def disconnect(self) -> None:
        self.client.http.close()
