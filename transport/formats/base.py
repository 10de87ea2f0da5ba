"""What every format is given, and what it provides."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO, Protocol

import pyarrow as pa

from transport.contract import Notes, Scan
from transport.options import Options


class FormatOptions(Options):
    """The settings that say how bytes are laid out."""

    format: str | None = None
    """The format, if the name does not tell it."""
    delimiter: str | None = None
    """The character between fields."""
    encoding: str = "utf-8"
    """The encoding of text. Nothing guesses it."""
    types: dict[str, Any] | None = None
    """A type for each named column, in place of the one that its values suggest."""


@dataclass(frozen=True)
class Document:
    """Bytes with a name, whose extensions tell the format and the compression."""

    name: str
    open: Callable[[], BinaryIO]
    """Gives a seekable file at its start. It may be called several times."""


class Encoder(Protocol):
    def write(self, table: pa.Table) -> None: ...

    def close(self) -> None:
        """Finish the document. The file beneath stays open."""


@dataclass(frozen=True)
class Format:
    name: str
    extensions: tuple[str, ...]
    read: Callable[[Document, FormatOptions, Scan, Notes], Iterator[pa.Table]]
    """Yields at least one table, and all in one schema."""
    encoder: Callable[[BinaryIO, pa.Schema, FormatOptions], Encoder]
