"""What every format is given, and what it provides."""

import codecs
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, BinaryIO, Literal, Protocol, Self

from pydantic import Field, NonNegativeInt, StrictBool, field_validator, model_validator

from transport.contract import Notes, Scan
from transport.options import Options

if TYPE_CHECKING:
    import pyarrow as pa

MAX_COLUMNS = 50_000
MAX_RECORD_BYTES = 128 * 2**20
MAX_NESTING = 200

_DELIMITER_NAMES = {"\\t": "\t", "tab": "\t", "comma": ",", "semicolon": ";", "pipe": "|"}


class FormatOptions(Options):
    """The settings that say how bytes are laid out."""

    format: str | None = None
    """The format, if the name does not tell it: csv, tsv, json, jsonl, parquet, xlsx and so on."""
    delimiter: str | None = None
    """The character between fields. By default a comma, semicolon, tab or bar is recognised."""
    encoding: str = "utf-8"
    """The encoding of text. Nothing guesses it."""
    header: StrictBool | list[str] = True
    """False if no row names the columns, or a list of names for a table that has no such row."""
    skip_rows: NonNegativeInt | None = None
    """How many lines stand above the header. By default, title lines are recognised."""
    skip_footer: NonNegativeInt = 0
    """How many rows to leave out at the end, not counting blank ones."""
    cell_range: str | None = None
    """The cells that hold the table and its header, such as `B3:F200`, `B3:F` or `B:F`."""
    bad_rows: Literal["error", "skip", "pad"] = "error"
    """For a malformed row: fail, `skip` it with a warning, or `pad` a short one with nulls."""
    types: dict[str, Any] | Literal["text"] | None = None
    """A type for each named column, in place of the inferred one. `"text"` infers nothing."""
    null_values: list[str] | None = None
    """Text that means null in any column, in place of `NA`, `NULL` and the like among numbers."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark."""
    thousands: Annotated[str, Field(max_length=1, pattern=r"^\D?$")] | None = None
    """The mark between groups of digits, or `""` for none."""
    dayfirst: bool | None = None
    """Whether 03/04/2024 is 3 April (True) or 4 March (False)."""
    date_format: str | dict[str, str] | None = None
    """A `strptime` pattern for dates and times, or one for each named column."""
    for_spreadsheet: bool = False
    """Write CSV with a BOM, and put `'` before text that a spreadsheet would run as a formula."""

    @model_validator(mode="before")
    @classmethod
    def _header_as_in_pandas(cls, settings: Any) -> Any:
        """`header=None` is no header, and `header=2` is the third line."""
        if not isinstance(settings, dict):
            return settings
        match header := settings.get("header", True):
            case None:
                return settings | {"header": False}
            case str() if header.lower() in {"true", "false"}:
                return settings | {"header": header.lower() == "true"}
            case int() if not isinstance(header, bool):
                above = int(settings.get("skip_rows") or 0) + header
                return settings | {"header": True, "skip_rows": above}
        return settings

    @field_validator("delimiter")
    @classmethod
    def _one_character(cls, delimiter: str | None) -> str | None:
        if delimiter is None:
            return None
        delimiter = _DELIMITER_NAMES.get(delimiter, delimiter)
        if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n\0':
            raise ValueError("give one ASCII character that is not a quote or a line end")
        return delimiter

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str) -> str:
        try:
            "".encode(encoding)
        except LookupError:
            raise ValueError("give a text encoding such as utf-8, cp1252 or utf-16") from None
        return codecs.lookup(encoding).name

    @field_validator("null_values", mode="before")
    @classmethod
    def _listed(cls, values: Any) -> Any:
        return [values] if isinstance(values, str | int | float) else values

    @model_validator(mode="after")
    def _distinct_marks(self) -> Self:
        if self.decimal is not None and self.decimal == self.thousands:
            raise ValueError("decimal= and thousands= must differ")
        return self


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
class Continuation:
    """How to add rows to the end of a document, spelled as its own rows are."""

    columns: tuple[str, ...] | None
    """The columns that each table must have, in order. None if a row may have any."""
    encoder: Callable[[BinaryIO, pa.Schema], Encoder] | None
    """Writes only the bytes to add: no header, and a line end first if the last one is missing.

    None if nothing can be added in place.
    """
    anew: Callable[[BinaryIO, pa.Schema], Encoder]
    """Writes a whole document in this one's layout, title lines included, with any columns."""
    cut_at: int | None = None
    """The size to cut the file to first, if it ends in filler that would otherwise become rows."""


type ReadTogether = Callable[
    [Sequence[Document], FormatOptions, Scan, Notes], Iterator[tuple[int, pa.Table]]
]


@dataclass(frozen=True)
class Format:
    """Its functions are given documents and files that are already free of compression."""

    name: str
    read: Callable[[Document, FormatOptions, Scan, Notes], Iterator[pa.Table]]
    """Yields at least one table, and all in one schema. `Scan.stream` picks among `streams`."""
    encoder: Callable[[BinaryIO, pa.Schema, FormatOptions], Encoder] | None = None
    """None if the format is only read."""
    typed: bool = False
    """Whether the document stores each column's type."""
    streams: Callable[[Document, FormatOptions], list[str]] | None = None
    """The names of the tables, if a document may hold several."""
    read_together: ReadTogether | None = None
    """Reads several documents as one table, if their types must be inferred together."""
    continuation: Callable[[Document, FormatOptions], Continuation | None] | None = None
    """For a format that can be appended to in place."""
