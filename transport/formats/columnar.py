"""What Parquet and Feather share: their columns are typed, and can be read one by one."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from transport.contract import Notes, Scan
from transport.errors import DataError
from transport.formats.base import MAX_COLUMNS, Document, FormatOptions
from transport.formats.inference.columns import Conventions
from transport.formats.inference.tables import Piece, typed_pieces
from transport.formats.layout import column_names
from transport.values.spool import Spool


class Projection:
    """Turns a document's stored batches into the tables that a scan asks for."""

    def __init__(
        self, document: Document, schema: pa.Schema, options: FormatOptions, scan: Scan
    ) -> None:
        if len(schema) > MAX_COLUMNS:
            raise DataError(f"{document.name!r} has more than {MAX_COLUMNS:,} columns.")
        self._schema = schema
        self._ranges = [
            index for index in _named_ranges(schema) if index["name"] not in schema.names
        ]
        self._repeats = len(set(schema.names)) < len(schema)
        given = [s for s in (options.types, options.date_format) if isinstance(s, dict)]
        wanted = set(scan.columns or schema.names).union(*given)
        self.columns: list[str] | None = None
        """The stored columns to read. All of them if one is unknown, so that others are offered."""
        if wanted <= set(schema.names) and not self._repeats:
            self.columns = [n for n in schema.names if n in wanted and n not in scan.exclude]
            if len(self.columns) in {0, len(schema)}:
                self.columns = None

    def empty(self) -> pa.Table:
        table = self._schema.empty_table()
        return self.table(table if self.columns is None else table.select(self.columns), 0)

    def table(self, stored: pa.Table, first_row: int) -> pa.Table:
        if self._repeats:
            stored = stored.rename_columns(column_names(stored.column_names))
        for index in self._ranges:
            values = index["start"] + index["step"] * np.arange(first_row, first_row + len(stored))
            stored = stored.add_column(0, str(index["name"]), pa.array(values))
        return stored


def retypes(options: FormatOptions) -> bool:
    return bool(isinstance(options.types, dict) or options.null_values or options.date_format)


def as_asked(
    tables: Iterator[pa.Table], options: FormatOptions, scan: Scan, notes: Notes
) -> Iterator[pa.Table]:
    """Apply `types`, `null_values` and `date_format`, which may need every value to settle."""
    if not retypes(options):
        yield from tables
        return
    with Spool() as spool:
        for table in tables:
            spool.add(table)

        def pieces() -> Iterator[Callable[[], Piece]]:
            return (partial(Piece, table) for table in spool)

        for _, table in typed_pieces(pieces, options, Conventions("nothing"), scan, notes):
            yield table


def _named_ranges(schema: pa.Schema) -> list[dict[str, Any]]:
    """pandas stores an index of evenly spaced integers, such as ids, in the metadata alone."""
    indexes = (schema.pandas_metadata or {}).get("index_columns", ())
    return [index for index in indexes if isinstance(index, dict) and index["name"] is not None]


@contextmanager
def explaining_damage(document: Document, format_name: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        if isinstance(error, MemoryError) or getattr(error, "errno", None):
            raise
        raise DataError(
            f"{document.name!r} is damaged, cut off or not {format_name} ({error}). "
            "Get the file again, or give format=."
        ) from None
