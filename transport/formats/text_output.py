"""Puts UTF-8 bytes into a document of any encoding, and reads the end of one."""

import codecs
from typing import BinaryIO

import pyarrow as pa

from transport.errors import DataError
from transport.formats.base import Document
from transport.formats.compression import is_compressed
from transport.values.text import to_text

_ENDING_BYTES = 2**16


class TextOutput:
    def __init__(self, file: BinaryIO, encoding: str, *, continues: bool = False) -> None:
        self._file, self._encoding = file, encoding
        self._encoder = codecs.getincrementalencoder(encoding)()
        if continues:
            self._encoder.encode("")  # This takes the BOM, if the encoding has one.

    def write(self, text: bytes | memoryview, source: pa.Table | None = None) -> None:
        if self._encoding == "utf-8":
            self._file.write(text)
            return
        try:
            self._file.write(self._encoder.encode(str(text, "utf-8")))
        except UnicodeEncodeError:
            raise DataError(
                f"{self._unencodable(source)} has a character that {self._encoding} lacks. "
                "Write with encoding='utf-8'."
            ) from None

    def _unencodable(self, table: pa.Table | None) -> str:
        for name in table.column_names if table else ():
            for row, value in enumerate(to_text(table[name]).to_pylist(), 1):  # type: ignore[index]
                try:
                    (value or "").encode(self._encoding)
                except UnicodeEncodeError:
                    return f"Column {name!r}, row {row}"
        return "A column's name"

    def close(self) -> None:
        self._file.flush()


def ending_of(document: Document, encoding: str) -> tuple[bytes, int] | None:
    """The last bytes and the size, or None if the encoding's line ends are not ASCII's."""
    if "\r\n".encode(encoding).removeprefix(codecs.BOM_UTF8) != b"\r\n":
        return None
    with document.open() as file:
        if not is_compressed(document.name):
            size = file.seek(0, 2)
            file.seek(max(size - _ENDING_BYTES, 0))
            return file.read(), size
        tail, size = b"", 0
        while chunk := file.read(16 * _ENDING_BYTES):
            tail, size = (tail + chunk)[-_ENDING_BYTES:], size + len(chunk)
        return tail, size
