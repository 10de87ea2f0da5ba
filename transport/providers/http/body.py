"""Receives a response's body whole, in bounded memory."""

import gzip
import io
import shutil
import tempfile
import threading
import weakref
import zlib
from collections.abc import Buffer
from compression import zstd
from typing import Any, BinaryIO

import requests

from transport.errors import StoreError

IN_MEMORY = 16 * 2**20
DAMAGE = (EOFError, zlib.error, zstd.ZstdError, gzip.BadGzipFile)
"""What a cut-off or corrupt compressed body raises."""


class Body:
    """Bytes in memory or, when large, in a private file that has no name."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(IN_MEMORY)  # noqa: SIM115
        self._lock = threading.Lock()
        self.size = 0
        weakref.finalize(self, self._file.close)

    def extend(self, source: Any) -> None:
        self._file.seek(self.size)
        shutil.copyfileobj(source, self._file, 2**20)
        self.size = self._file.tell()

    def read(self, size: int = -1, start: int = 0) -> bytes:
        with self._lock:
            self._file.seek(start)
            return self._file.read(size)

    def open(self) -> BinaryIO:
        """A file with a position of its own."""
        if self.size <= IN_MEMORY:
            return io.BytesIO(self.read())
        return io.BufferedReader(_View(self), 2**20)


class _View(io.RawIOBase):
    def __init__(self, body: Body) -> None:
        self._body, self._position = body, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = offset + (0, self._position, self._body.size)[whence]
        return self._position

    def readinto(self, buffer: Buffer) -> int:
        space = memoryview(buffer)
        data = self._body.read(len(space), self._position)
        space[: len(data)] = data
        self._position += len(data)
        return len(data)


def received(response: requests.Response) -> Body:
    """The decoded body. It is decompressed here, as urllib3 accepts a gzip stream with no end."""
    body, source = Body(), response.raw
    if response._content_consumed:  # type: ignore[attr-defined]
        body.extend(io.BytesIO(response.content))
        return body
    codings = response.headers.get("Content-Encoding", "").lower().replace(",", " ").split()
    for coding in reversed(codings):
        match coding:
            case "gzip" | "x-gzip":
                source = gzip.GzipFile(fileobj=source)
            case "zstd":
                source = zstd.ZstdFile(source)
            case "deflate":
                source = io.BytesIO(zlib.decompress(source.read()))
            case "br":
                raise StoreError("Brotli responses are not read. Drop br from Accept-Encoding.")
    body.extend(source)
    return body
