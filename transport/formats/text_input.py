"""A text document as UTF-8 bytes, with errors that name the line."""

import codecs
import lzma
import zlib
from collections.abc import Generator
from compression.zstd import ZstdError
from gzip import BadGzipFile

import numpy as np

from transport.errors import DataError
from transport.formats.base import MAX_RECORD_BYTES, Document
from transport.formats.compression import is_compressed

_DAMAGE = (EOFError, BadGzipFile, zlib.error, lzma.LZMAError, ZstdError)


def utf8_chunks(
    document: Document, encoding: str, size: int, first_size: int | None = None
) -> Generator[bytes]:
    """The text without its BOM. UTF-8 is passed on unchecked, since the parsers check it."""
    chunks = _chunks(document, size, first_size or size)
    if encoding not in {"utf-8", "utf-8-sig"}:
        chunks = _recoded(chunks, document.name, encoding)
    start = b""
    for chunk in chunks:
        start += chunk
        if len(start) >= len(codecs.BOM_UTF8):
            break
    yield start.removeprefix(codecs.BOM_UTF8)
    yield from chunks


def _chunks(document: Document, size: int, wanted: int) -> Generator[bytes]:
    compressed, line = is_compressed(document.name), 1
    with document.open() as file:
        read = file.read1 if compressed else file.read  # type: ignore[attr-defined]
        chunk = b"start"
        while chunk:
            parts = []
            try:
                # One read that fails gives nothing, and then the line could not be named.
                while wanted > 0 and (chunk := read(wanted)):
                    parts.append(chunk)
                    wanted -= len(chunk)
                    line += chunk.count(b"\n") if compressed else 0
            except (*_DAMAGE, OSError) as error:
                # bz2 reports damage as an OSError with no number.
                if not isinstance(error, _DAMAGE) and (error.errno or not compressed):
                    raise
                raise DataError(
                    f"{document.name!r} is cut off or damaged at line {line}, or is not "
                    "compressed as its name says. Copy or export it again."
                ) from None
            if parts:
                yield b"".join(parts)
            wanted = size


def _recoded(chunks: Generator[bytes], name: str, encoding: str) -> Generator[bytes]:
    decoder, line = codecs.getincrementaldecoder(encoding)(), 1
    try:
        for chunk in chunks:
            recoded = decoder.decode(chunk).encode()
            line += recoded.count(b"\n")
            yield recoded
        yield decoder.decode(b"", final=True).encode()
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            line += error.object[: error.start].count(b"\n")
        raise undecodable(name, line, encoding) from None


def require_utf8(data: bytes, name: str, first_line: int) -> None:
    try:
        data.decode()
    except UnicodeDecodeError as error:
        raise undecodable(name, first_line + count_lines(data[: error.start])) from None


def undecodable(name: str, line: int, encoding: str = "utf-8") -> DataError:
    return DataError(
        f"Line {line} of {name!r} is not {encoding.upper()} text. Give encoding=, such as "
        "'cp1252' or 'utf-16' for a file saved on Windows, or format= if it is not text."
    )


def require_record_size(size: int, name: str, line: int, causes: str) -> None:
    if size > MAX_RECORD_BYTES:
        raise DataError(
            f"The record at line {line} of {name!r} is longer than the limit of "
            f"{MAX_RECORD_BYTES // 2**20} MB. Look there for {causes}."
        )


def count_lines(data: bytes) -> int:
    """The line ends, of any kind."""
    content = np.frombuffer(data, np.uint8)
    feeds = content == ord("\n")
    count = np.count_nonzero(feeds)
    if b"\r" in data:
        returns = content == ord("\r")
        count += np.count_nonzero(returns) - np.count_nonzero(returns[:-1] & feeds[1:])
    return int(count)
