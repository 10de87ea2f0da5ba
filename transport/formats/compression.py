"""gzip, bzip2, xz and zstd, chosen by a name's last extension."""

import importlib
from collections.abc import Callable
from pathlib import PurePath
from typing import Any, BinaryIO

import pyarrow as pa

from transport.formats.base import Document, Encoder

_MODULES = {".gz": "gzip", ".gzip": "gzip", ".bz2": "bz2", ".xz": "lzma"}
_MODULES |= dict.fromkeys((".zst", ".zstd"), "compression.zstd")
_GZIP_LEVEL = 6


def _module(name: str) -> Any:
    found = _MODULES.get(PurePath(name).suffix.lower())
    return found and importlib.import_module(found)


def is_compressed(name: str) -> bool:
    return PurePath(name).suffix.lower() in _MODULES


def uncompressed_name(name: str) -> str:
    return name.rpartition(".")[0] if is_compressed(name) else name


def decompressed(document: Document) -> Document:
    """The same document, whose `open` gives the bytes inside the compression."""
    if (module := _module(document.name)) is None:
        return document

    def open_inside() -> BinaryIO:
        beneath = document.open()
        file = module.open(beneath, "rb")
        close_inside = file.close

        def close() -> None:
            with beneath:
                close_inside()

        file.close = close
        return file  # type: ignore[no-any-return]

    return Document(document.name, open_inside)


def compressing(name: str, file: BinaryIO, encoder: Callable[[BinaryIO], Encoder]) -> Encoder:
    """An encoder whose bytes reach the file in the compression that the name asks for."""
    if (module := _module(name)) is None:
        return encoder(file)
    if module.__name__ == "gzip":
        # With no name and no time in the header, the same rows give the same bytes.
        inside = module.GzipFile("", "wb", _GZIP_LEVEL, file, mtime=0)
    else:
        inside = module.open(file, "wb")
    return _Compressing(encoder(inside), inside)


class _Compressing:
    def __init__(self, encoder: Encoder, file: BinaryIO) -> None:
        self._encoder, self._file = encoder, file

    def write(self, table: pa.Table) -> None:
        self._encoder.write(table)

    def close(self) -> None:
        self._encoder.close()
        self._file.close()
