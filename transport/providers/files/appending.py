"""Appends in place that a crash cannot leave half done.

The new bytes go first to a journal beside the file, under a line that says where they belong. If
the file ends with only a part of them, readers stop before that part and the next writer removes
it. A file that was changed in any other way since is left as it is.
"""

import json
import os
import shutil
import zlib
from pathlib import Path
from typing import BinaryIO

from transport.errors import StoreError
from transport.providers.files.storage import beside

_VERSION = 1
_ANCHOR_BYTES = 4096
_BLOCK_BYTES = 1 << 20


def journal_of(path: str) -> str:
    return beside(path, ".append")


def journal_heading(path: str) -> bytes:
    """The first line of a journal for the file as it is now."""
    with Path(path).open("rb") as file:
        size = file.seek(0, os.SEEK_END)
        heading = {"version": _VERSION, "size": size, "anchor": _anchor(file, size)}
    return json.dumps(heading).encode() + b"\n"


def apply(path: str) -> None:
    """Copy the journal's bytes to the end of the file."""
    with Path(journal_of(path)).open("rb") as journal, Path(path).open("ab") as file:
        journal.readline()
        shutil.copyfileobj(journal, file, _BLOCK_BYTES)
        file.flush()
        os.fsync(file.fileno())


def undo(path: str) -> None:
    """Take back an append that this process has begun, whether or not it is complete."""
    with Path(journal_of(path)).open("rb") as journal:
        os.truncate(path, json.loads(journal.readline())["size"])


def recover(path: str) -> None:
    """Remove what a crashed append left. The caller holds the file's lock."""
    journal = Path(journal_of(path))
    if not journal.exists():
        return
    if Path(path).exists():
        with Path(path).open("r+b") as file:
            file.truncate(committed_size(path, file))
            os.fsync(file.fileno())
    journal.unlink()


def committed_size(path: str, file: BinaryIO) -> int:
    """The file's size, less any part of an append that is under way or was cut off."""
    size = os.fstat(file.fileno()).st_size
    while True:
        try:
            with Path(journal_of(path)).open("rb") as journal:
                committed = _size_before_partial(journal, file, size)
        except FileNotFoundError:
            committed = size
        # If the size has moved, an append ended or began meanwhile, and its journal was missed.
        if committed < size or (now := os.fstat(file.fileno()).st_size) == size:
            return committed
        size = now


def _size_before_partial(journal: BinaryIO, file: BinaryIO, size: int) -> int:
    line = journal.readline(1024)
    if not line.endswith(b"\n"):
        return size
    heading = json.loads(line)
    if heading["version"] != _VERSION:
        raise StoreError(f"{journal.name!r} is from a newer version of transport. Upgrade it.")
    start: int = heading["size"]
    end = start + os.fstat(journal.fileno()).st_size - len(line)
    if not start < size < end or _anchor(file, start) != heading["anchor"]:
        return size
    for offset in range(start, size, _BLOCK_BYTES):
        count = min(_BLOCK_BYTES, size - offset)
        if file.read(count) != journal.read(count):
            return size
    return start


def _anchor(file: BinaryIO, size: int) -> int:
    """A checksum of the bytes just before `size`, where it leaves the file's position."""
    start = file.seek(max(size - _ANCHOR_BYTES, 0))
    return zlib.crc32(file.read(size - start))
