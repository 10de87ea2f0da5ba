"""Tables as aligned text."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import pyarrow as pa

from transport.markup import printable
from transport.values.text import to_text

if TYPE_CHECKING:
    import pandas as pd

_WIDEST_COLUMN = 60


def frame_text(frame: pd.DataFrame) -> str:
    from transport.frames import to_table

    table = to_table(frame, as_text=list(map(str, frame.columns)))
    return "\n".join(aligned([table]))


def aligned(tables: Iterable[pa.Table]) -> Iterator[str]:
    """The first table sets the widths. A longer cell pushes its line out, and is never cut."""
    widths: list[int] = []
    for table in tables:
        columns = [
            [printable(v or "") for v in to_text(column).to_pylist()] for column in table.columns
        ]
        rows = list(zip(*columns, strict=True))
        if not widths:
            names = [printable(name) for name in table.column_names]
            longest = [max(map(len, [n, *cells])) for n, cells in zip(names, columns, strict=True)]
            widths = [min(width, _WIDEST_COLUMN) for width in longest]
            rows = [tuple(names), tuple("-" * width for width in widths), *rows]
        for row in rows:
            yield "  ".join(map(str.ljust, row, widths)).rstrip()
