"""What Parquet and Feather share: their columns are typed, and can be read one by one."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa

from transport.contract import Notes, Scan
from transport.errors import DataError
from transport.formats.base import MAX_COLUMNS, Document, FormatOptions
from transport.formats.inference import typed_table
from transport.formats.layout import column_names


class Projection:
    """Turns a document's stored batches into the tables that a scan asks for."""

    def __init__(
        self, document: Document, schema: pa.Schema, options: FormatOptions, scan: Scan
    ) -> None:
        if len(schema) > MAX_COLUMNS:
            raise DataError(f"{document.name!r} has more than {MAX_COLUMNS:,} columns.")
        self._schema, self._options = schema, options
        self._ranges = [
            index for index in _named_ranges(schema) if index["name"] not in schema.names
        ]
        self._repeats = len(set(schema.names)) < len(schema)
        typed = options.types if isinstance(options.types, dict) else {}
        wanted = {*(scan.columns or schema.names), *typed}
        self.columns: list[str] | None = None
        """The stored columns to read. All of them if one is unknown, so that others are offered."""
        if wanted <= set(schema.names) and not self._repeats:
            self.columns = [n for n in schema.names if n in wanted and n not in scan.exclude]
            if len(self.columns) in {0, len(schema)}:
                self.columns = None

    def empty(self, notes: Notes) -> pa.Table:
        table = self._schema.empty_table()
        return self.table(table if self.columns is None else table.select(self.columns), 0, notes)

    def table(self, stored: pa.Table, first_row: int, notes: Notes) -> pa.Table:
        if self._repeats:
            stored = stored.rename_columns(column_names(stored.column_names))
        for index in self._ranges:
            values = index["start"] + index["step"] * np.arange(first_row, first_row + len(stored))
            stored = stored.add_column(0, str(index["name"]), pa.array(values))
        options = self._options
        if options.types or options.null_values or options.date_format:
            return typed_table(stored, options, notes, infer=False)
        return stored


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
