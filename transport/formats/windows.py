"""Several independent readers of one open file."""

import io
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, BinaryIO, cast

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer


def windows_on(file: BinaryIO, size: int) -> Callable[[], BinaryIO]:
    """Opens readers of a file's first bytes, each with a position of its own."""
    lock = threading.Lock()
    return lambda: cast(BinaryIO, io.BufferedReader(_Window(file, size, lock), 1 << 16))


class _Window(io.RawIOBase):
    def __init__(self, file: BinaryIO, size: int, lock: threading.Lock) -> None:
        self._file, self._size, self._lock = cast(io.RawIOBase, file), size, lock
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(offset + (0, self._position, self._size)[whence], 0)
        return self._position

    def readinto(self, buffer: WriteableBuffer) -> int:
        wanted = memoryview(buffer)[: max(self._size - self._position, 0)]
        with self._lock:
            self._file.seek(self._position)
            count = self._file.readinto(wanted) or 0
        self._position += count
        return count

    def readall(self) -> bytes:
        with self._lock:
            self._file.seek(self._position)
            content = self._file.read(max(self._size - self._position, 0)) or b""
        self._position += len(content)
        return content
