"""Prints rows to standard output once they are committed."""

import sys

import pyarrow as pa
import pyarrow.compute as pc

from transport.contract import Batch, Plan, Sink, State
from transport.formats.json_records import json_lines
from transport.providers.console import ConsoleOptions
from transport.providers.staging import Staging
from transport.values.text import to_text


class ConsoleSink(Sink):
    schemaless = True

    def __init__(self, options: ConsoleOptions) -> None:
        self._options = options
        self._staging = Staging()

    def unnamed_stream(self) -> str:
        return "console"

    def describe(self, stream: str) -> None:
        return None

    def prepare(self, plan: Plan) -> None:
        pass

    def write(self, batch: Batch) -> None:
        self._staging.write(batch)

    def commit(self, state: State | None) -> None:
        as_table = self._options.format == "table"
        for batch in self._staging.batches():
            sys.stdout.write(_aligned(batch.data) if as_table else json_lines(batch.data).decode())
        sys.stdout.flush()
        self._staging.clear()

    def close(self) -> None:
        self._staging.clear()


def _aligned(table: pa.Table) -> str:
    columns = []
    for name, column in zip(table.column_names, table.columns, strict=True):
        cells = [name, *pc.fill_null(to_text(column), "").to_pylist()]
        # Control characters are spelt out, so that a value cannot drive the terminal.
        cells = [cell if cell.isprintable() else repr(cell)[1:-1] for cell in cells]
        width = max(map(len, cells))
        columns.append([cell.ljust(width) for cell in cells])
    return "".join("  ".join(row).rstrip() + "\n" for row in zip(*columns, strict=True))
