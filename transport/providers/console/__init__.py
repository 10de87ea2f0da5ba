"""A writer that prints."""

from typing import Literal

from transport.contract import Provider
from transport.options import Options


class ConsoleOptions(Options):
    format: Literal["table", "jsonl"] = "table"
    """Aligned columns to read, or a JSON object a line for another program."""


CONSOLE = Provider(
    "console",
    "Prints rows",
    ConsoleOptions,
    sink="transport.providers.console.sink:ConsoleSink",
    modes=("append",),
    tested="real",
)
