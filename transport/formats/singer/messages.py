"""Bytes as Singer messages, a block of lines at a time."""

import codecs
import json
import math
import os
import re
import select
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

import msgspec

from transport.errors import DataError
from transport.formats.singer.runs import Run, runs
from transport.redaction import scrubbed_logger
from transport.values.json_values import encode
from transport.values.numbers import parse_number

LONGEST_LINE = 256 << 20
BLOCK_BYTES = 1 << 20
_TICK_MILLISECONDS = 100
_STRAY_LINES_LOGGED = 20
_HOLDS_A_MESSAGE = re.compile(rb'"type"\s*:\s*"(RECORD|BATCH)"|"record"\s*:\s*\{', re.IGNORECASE)
_CONSTANTS = {"NaN": None, "Infinity": "Infinity", "-Infinity": "-Infinity"}
_SMALLEST_MERGED = 1 << 16
_LINE = re.compile(rb"[^\n]{1,4000}\n")
_BEFORE_A_RECORD = re.compile(rb'\{[^{\\]*"record": ?')
_UNREADABLE = (ValueError, ArithmeticError, RecursionError)

log = scrubbed_logger("transport.singer")


class Message(msgspec.Struct, gc=False):
    """Any message, with its large parts still as JSON text."""

    type: Any = None
    stream: Any = None
    record: msgspec.Raw = msgspec.Raw()
    version: Any = None
    time_extracted: msgspec.Raw = msgspec.Raw(b"null")
    value: msgspec.Raw = msgspec.Raw(b"null")
    schema: msgspec.Raw = msgspec.Raw(b"null")
    key_properties: Any = None
    encoding: Any = None
    manifest: Any = None


_decode_lines = msgspec.json.Decoder(Message).decode_lines


def blocks_of(descriptor: int, keep_waiting: Callable[[], bool] = lambda: True) -> Iterator[bytes]:
    """What arrives on a file or pipe, with an empty block whenever nothing has for a moment."""
    poller = select.poll()
    poller.register(descriptor, select.POLLIN)
    while True:
        if not poller.poll(_TICK_MILLISECONDS):
            if not keep_waiting():
                return
            yield b""
        elif block := os.read(descriptor, BLOCK_BYTES):
            yield block
        else:
            return


def widen_pipe(descriptor: int) -> None:
    """Let a pipe hold a whole block, where the system can, so that neither end waits as often."""
    import fcntl

    with suppress(AttributeError, OSError):
        fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, BLOCK_BYTES)


def whole_lines(blocks: Iterable[bytes]) -> Iterator[bytes | memoryview]:
    """The same bytes, cut only after a line feed. Empty blocks pass through."""
    unfinished = bytearray()
    for block in blocks:
        end = block.rfind(b"\n") + 1
        start = block.find(b"\n") + 1 if unfinished else 0
        if start:
            yield b"".join([unfinished, block[:start]])
            unfinished.clear()
        if end > start or not block:
            yield memoryview(block)[start:end]
        unfinished += block[end:]
        if len(unfinished) > LONGEST_LINE:
            raise DataError(
                f"A line is longer than {LONGEST_LINE >> 20} MB, the most that is read."
            )
    if unfinished:
        yield bytes(unfinished)


class Parser:
    """Parses the lines of one stream of messages."""

    def __init__(self) -> None:
        self.count = 0
        self.stray_lines = 0

    def merged_messages(self, lines: bytes | memoryview) -> Iterator[Message]:
        """As `messages`, but one RECORD may stand for many, with a run of records."""
        first = _LINE.match(lines) if len(lines) >= _SMALLEST_MERGED else None
        model = None
        with suppress(*_UNREADABLE):
            (model,) = _decode_lines(first[0] if first else b"")
        if not (first and model and model.type == "RECORD" and len(model.record) > 1):
            yield from self.messages(lines)
            return
        head, _, tail = first[0].partition(model.record)
        if not _BEFORE_A_RECORD.fullmatch(head):
            yield from self.messages(lines)
            return
        for run in runs(lines, head, tail):
            if isinstance(run, Run):
                self.count += len(run)
                yield msgspec.structs.replace(model, record=run)
            else:
                yield from self.messages(run)

    def messages(self, lines: bytes | memoryview) -> Iterable[Message]:
        try:
            found = _decode_lines(lines)
        except _UNREADABLE:
            return self._line_by_line(bytes(lines))
        self.count += len(found)
        return found

    def _line_by_line(self, lines: bytes) -> Iterator[Message]:
        for line in lines.split(b"\n"):
            line = line.removeprefix(codecs.BOM_UTF8).strip()
            if line.startswith(b"{") or _HOLDS_A_MESSAGE.search(line):
                for message in self._of_line(line):
                    self.count += 1
                    yield message
            elif line:
                self.stray_lines += 1
                if self.stray_lines <= _STRAY_LINES_LOGGED:
                    log.warning("Not a Singer message: %r", line.decode(errors="replace"))

    def _of_line(self, line: bytes) -> list[Message]:
        with suppress(*_UNREADABLE):
            return _decode_lines(line)
        try:
            fields = parse_leniently(line)
            (message,) = _decode_lines(encode(fields))
        except RecursionError:
            problem = "is nested too deeply to read"
        except _UNREADABLE:
            problem = "is not valid JSON in UTF-8, or is cut off"
        else:
            if isinstance(record := fields.get("record"), dict):
                message.record = with_infinities(record)
            return [message]
        raise DataError(f"Singer message {self.count + 1:,} {problem}. Check the tap's output.")


def parse_leniently(line: bytes) -> Any:
    """JSON as Python's own encoder writes it. NaN is null, and an infinity is its name."""
    return json.loads(line.decode(), parse_float=parse_number, parse_constant=_CONSTANTS.get)


def with_infinities(record: Any) -> Any:
    """A record from `parse_leniently`, with its infinite fields as floats."""
    if not isinstance(record, dict):
        return record
    signs = {id(_CONSTANTS["Infinity"]): math.inf, id(_CONSTANTS["-Infinity"]): -math.inf}
    return {name: signs.get(id(value), value) for name, value in record.items()}
