"""Prints what a command returned."""

import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

    from transport.reader import Reader

_WIDEST_CELL = 60


@dataclass(frozen=True)
class Rows:
    """A read that has not been made yet: the shell streams it, and a magic takes its frame."""

    reader: Reader
    output: str


def show(result: Any) -> None:
    if isinstance(result, Rows):
        _stream(result)
    elif type(result).__name__ == "DataFrame":
        sys.stdout.write(table_text(result) + "\n")
    elif result is not None:
        sys.stdout.write(f"{result}\n")
    sys.stdout.flush()


def table_text(frame: pd.DataFrame) -> str:
    """A listing in aligned columns, with nothing cut."""
    from transport.frames import to_table

    return "\n".join(_aligned([to_table(frame, as_text=list(map(str, frame)))], widest=None))


def _stream(rows: Rows) -> None:
    from transport.formats import documents
    from transport.formats.base import FormatOptions

    tables = rows.reader.batches()
    if rows.output == "table":
        sys.stdout.writelines(f"{line}\n" for line in _aligned(tables, _WIDEST_CELL))
        return
    first = next(tables)
    encoder = documents.encoder(
        "", sys.stdout.buffer, first.schema, FormatOptions(format=rows.output)
    )
    encoder.write(first)
    for table in tables:
        encoder.write(table)
    encoder.close()


def _aligned(tables: Iterable[pa.Table], widest: int | None) -> Iterator[str]:
    """The first table sets the widths. A longer cell pushes its line out, and is never cut."""
    from transport.values.text import to_text

    widths: list[int] = []
    for table in tables:
        columns = [[_printable(v) for v in to_text(column).to_pylist()] for column in table.columns]
        rows = list(zip(*columns, strict=True))
        if not widths:
            names = [_printable(name) for name in table.column_names]
            longest = [max(map(len, [n, *cells])) for n, cells in zip(names, columns, strict=True)]
            widths = [min(width, widest or width) for width in longest]
            rows = [tuple(names), tuple("-" * width for width in widths), *rows]
        for row in rows:
            yield "  ".join(map(str.ljust, row, widths)).rstrip()


def _printable(text: str | None) -> str:
    """Control characters are spelled out, so that data cannot drive the terminal."""
    if text is None:
        return ""
    return text if text.isprintable() else repr(text)[1:-1]
