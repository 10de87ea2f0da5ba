"""Asks a tap for its catalog."""

import re
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

from transport.errors import DataError, StoreError
from transport.formats.singer.catalog import Document
from transport.formats.singer.messages import LONGEST_LINE, Parser, parse_leniently, whole_lines
from transport.providers.singer.program import Program
from transport.values.json_values import decode

OBSERVED = "observed"
"""Marks a catalog that was pieced together from the messages of a tap with no discovery."""
_OBSERVING_SECONDS = 3
_MESSAGE = re.compile(rb'^\{[^\n]*"type"\s*:\s*"(SCHEMA|RECORD|STATE)"[^\n]*\n', re.MULTILINE)
_NO_SUCH_FLAG = re.compile(
    r"(unrecognized arguments?|no such option):? '?--discover", re.IGNORECASE
)


def discovered(program: Program) -> Document:
    try:
        return _catalog(program, "--discover")
    except StoreError as error:
        if not _NO_SUCH_FLAG.search(str(error)):
            raise
    return _catalog(program)


def _catalog(program: Program, *flags: str) -> Document:
    with program.running(*flags) as run:
        blocks, printed = run.checked_blocks("in discovery"), bytearray()
        for block in blocks:
            printed += block
            if b'"streams"' not in printed[:1000] and _MESSAGE.search(printed[:100_000]):
                streams = list(_observed(chain([bytes(printed)], blocks)))
                return {"streams": streams, OBSERVED: True}
            if len(printed) > LONGEST_LINE:
                raise DataError(
                    f"{program.title} printed a catalog of over {len(printed):,} bytes."
                )
        if (catalog := _catalog_in(bytes(printed))) is None:
            raise run.failure("printed no catalog in discovery")
        return catalog


def _catalog_in(printed: bytes) -> Document | None:
    """The whole output or, where stray lines surround it, the part that is a catalog."""
    starts = [found.start() for found in re.finditer(rb"^\{", printed, re.MULTILINE)][:20]
    end = printed.rfind(b"}") + 1
    for text in chain([printed], (printed[start:end] for start in starts)):
        with suppress(ValueError, RecursionError):
            catalog: Any = parse_leniently(text)
            if isinstance(catalog, dict) and "streams" in catalog:
                return catalog
    return None


def _observed(blocks: Iterable[bytes]) -> Iterator[Document]:
    parser, seen = Parser(), set()
    deadline = time.monotonic() + _OBSERVING_SECONDS
    for lines in whole_lines(blocks):
        for message in parser.messages(lines):
            names_a_stream = isinstance(message.stream, str) and message.stream not in seen
            if names_a_stream and str(message.type).upper() in {"SCHEMA", "RECORD"}:
                seen.add(message.stream)
                schema, key = decode(message.schema), message.key_properties
                yield {"stream": message.stream, "schema": schema or {}, "key_properties": key}
        if seen and time.monotonic() > deadline:
            return
