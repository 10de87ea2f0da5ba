"""Prints rows to standard output once they are committed."""

import sys

from transport.contract import State
from transport.formats.json_records import json_lines
from transport.listing import aligned
from transport.providers.console import ConsoleOptions
from transport.providers.staging import SendingSink


class ConsoleSink(SendingSink):
    def __init__(self, options: ConsoleOptions) -> None:
        self._options = options
        super().__init__()

    def unnamed_stream(self) -> str:
        return "console"

    def commit(self, state: State | None) -> None:
        for batch in self._staging.batches():
            if self._options.format == "table":
                sys.stdout.writelines(f"{line}\n" for line in aligned([batch.data]))
            else:
                sys.stdout.write(json_lines(batch.data).decode())
        sys.stdout.flush()
        self._staging.clear()
