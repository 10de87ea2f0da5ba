"""Prints what a command returned."""

import itertools
import sys
from contextlib import closing, redirect_stdout
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from transport.reader import Reader


@dataclass(frozen=True)
class Rows:
    """A read that has not been made yet: the shell streams it, and a magic takes its frame."""

    reader: Reader
    output: str


class Message(str):
    """A command's answer in words, shown without quotes in a notebook too."""

    def __repr__(self) -> str:
        return str(self)


def show(result: Any) -> None:
    if isinstance(result, Rows):
        _stream(result)
    elif type(result).__name__ == "DataFrame":
        from transport.listing import frame_text

        sys.stdout.write(frame_text(result) + "\n")
    elif result is not None:
        sys.stdout.write(f"{result}\n")
    sys.stdout.flush()


def _stream(rows: Rows) -> None:
    """Whatever a plugin prints goes to stderr, so that stdout holds nothing but rows."""
    from transport.formats import documents
    from transport.formats.base import FormatOptions
    from transport.listing import aligned

    stdout = sys.stdout
    with redirect_stdout(sys.stderr), closing(rows.reader.batches()) as tables:
        if rows.output == "table":
            stdout.writelines(f"{line}\n" for line in aligned(tables))
            return
        first, options = next(tables), FormatOptions(format=rows.output)
        encoder = documents.encoder("", stdout.buffer, first.schema, options)
        for table in itertools.chain([first], tables):
            encoder.write(table)
        encoder.close()
