"""The files that a BATCH message lists."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import unquote

import msgspec
import pyarrow as pa

from transport.contract import BATCH_ROWS
from transport.errors import DataError, NotFoundError
from transport.formats.singer.messages import (
    BLOCK_BYTES,
    whole_lines,
)
from transport.formats.singer.records import Record

_GZIP = b"\x1f\x8b"
_decode_lines = msgspec.json.Decoder(msgspec.Raw).decode_lines


def contents(url: str, encoding: Any) -> Iterator[tuple[list[Record], int] | pa.Table]:
    """A Parquet file in tables, or a JSON Lines file in lists of records, each with its size."""
    file_format = str(encoding.get("format") if isinstance(encoding, dict) else encoding).lower()
    if file_format not in {"jsonl", "parquet"}:
        raise DataError(f"A BATCH is in the format {file_format!r}. Use 'jsonl' or 'parquet'.")
    try:
        with _opened(url) as file:
            yield from _tables(file) if file_format == "parquet" else _records(file)
    except FileNotFoundError:
        raise NotFoundError(f"The BATCH file {url} does not exist on this machine.") from None
    except EOFError, ValueError, RecursionError, gzip.BadGzipFile, zlib.error:
        raise DataError(f"The BATCH file {url} is cut off, or is not {file_format}.") from None


@contextmanager
def _opened(url: str) -> Iterator[Any]:
    path = url.removeprefix("file://")
    if "://" in path:
        import fsspec

        file: BinaryIO = fsspec.open(url).open()
    else:
        # Some taps escape the path in the URL, and the SDK does not.
        file = Path(path if Path(path).exists() else unquote(path)).open("rb")  # noqa: SIM115
    with closing(file):
        # The SDK compresses files that it labels as uncompressed.
        is_compressed = file.read(len(_GZIP)) == _GZIP
        file.seek(0)
        yield gzip.GzipFile(fileobj=file) if is_compressed else file


def _tables(file: BinaryIO) -> Iterator[pa.Table]:
    import pyarrow.parquet as pq

    for batch in pq.ParquetFile(file).iter_batches(BATCH_ROWS):
        yield pa.table(batch)


def _records(file: BinaryIO) -> Iterator[tuple[list[Record], int]]:
    for lines in whole_lines(iter(partial(file.read, BLOCK_BYTES), b"")):
        try:
            records: list[Record] = list(_decode_lines(lines))
        except msgspec.DecodeError:
            records = [line for line in bytes(lines).split(b"\n") if line.strip()]
        yield records, len(lines)
