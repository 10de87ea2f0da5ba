"""Decodes a JSON document of any size, a block of records at a time."""

import itertools
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
import numpy as np

from transport.errors import DataError
from transport.formats.base import MAX_NESTING, Document, FormatOptions
from transport.formats.json_records import too_deep
from transport.formats.text_bytes import Vector
from transport.formats.text_input import require_record_size, require_utf8, undecodable, utf8_chunks
from transport.values.json_values import decode
from transport.values.numbers import parse_number

BLOCK_BYTES = 2**21
_SPACE = b" \t\r\n"
_decode_sequence = msgspec.json.Decoder(float_hook=parse_number).decode_lines
# It also takes the NaN and Infinity that Python writes, and says on which line it fails.
_LENIENT = json.JSONDecoder(parse_float=parse_number)
_NOT_SPACE = re.compile(r"[^ \t\r\n]")
_STEPS = np.zeros(256, np.int8)
_STEPS[list(b"[{")], _STEPS[list(b"]}")] = 1, -1
_STRUCTURE = bytes(byte in b'[]{},"' for byte in range(256))
_UNCLOSED = (
    "an unclosed bracket or quote. If one object wraps all the rows, save them as JSON Lines"
)


class Parser:
    """Reads one array of records, or records that follow one another."""

    def __init__(self, document: Document, options: FormatOptions, *, lines: bool) -> None:
        self._document, self._options, self._lines = document, options, lines
        self._line = 1
        self.skipped: list[int] = []
        self.is_array = False

    def pages(self) -> Iterator[list[Any]]:
        chunks = utf8_chunks(self._document, self._options.encoding, BLOCK_BYTES)
        start = b""
        for chunk in chunks:
            start += chunk
            if len(start.lstrip(_SPACE)) >= BLOCK_BYTES // 8:
                break
        if b"\0" in start[:2]:
            raise undecodable(self._document.name, 1, self._options.encoding)
        content = start.lstrip(_SPACE)
        self.is_array = content.startswith(b"[") and not (
            self._lines and re.match(rb"[^\n]*\]\s*\n\s*\S", content)
        )
        if not self.is_array:
            return self._sequence(itertools.chain([start], chunks))
        self._line += start.count(b"\n", 0, len(start) - len(content))
        return self._array(itertools.chain([content[1:]], chunks))

    def _sequence(self, chunks: Iterable[bytes]) -> Iterator[list[Any]]:
        rest = b""
        for chunk in chunks:
            rest += chunk
            if cut := self._record_boundary(rest):
                yield self._values(rest[:cut])
                self._line += rest.count(b"\n", 0, cut)
                rest = rest[cut:]
            require_record_size(len(rest), self._document.name, self._line, _UNCLOSED)
        yield self._values(rest)

    def _record_boundary(self, data: bytes) -> int:
        """Within one JSON value a comma or colon stands between two others, never a line end."""
        end = len(data)
        while (feed := data.rfind(b"\n", 0, end)) > 0:
            before = data[max(feed - 64, 0) : feed].rstrip(_SPACE)[-1:]
            after = data[feed : feed + 64].lstrip(_SPACE)[:1]
            if before and after and before not in b"[{,:" and after not in b"]},:":
                return feed + 1
            end = feed
            if len(data) - end > BLOCK_BYTES + 64:
                break
        return 0

    def _array(self, chunks: Iterable[bytes]) -> Iterator[list[Any]]:
        rest, waiting, after_comma = b"", 0, False
        for chunk in chunks:
            rest += chunk
            require_record_size(len(rest), self._document.name, self._line, _UNCLOSED)
            # Looking again only when the data has doubled keeps one huge record linear.
            if len(rest) < max(waiting, BLOCK_BYTES // 2):
                continue
            commas = self._top_commas(rest)
            waiting = 0 if len(commas) else 2 * len(rest)
            if len(commas):
                cut = int(commas[-1])
                yield self._items(rest[:cut] + b"]", required=True)
                self._line += rest.count(b"\n", 0, cut)
                rest, after_comma = rest[cut + 1 :], True
        yield self._items(rest, required=after_comma)

    def _top_commas(self, data: bytes) -> Vector:
        if b"\\" in data:
            data = data.replace(b"\\\\", b"__").replace(b'\\"', b"__")
        positions = np.flatnonzero(np.frombuffer(data.translate(_STRUCTURE), bool))
        marks = np.frombuffer(data, np.uint8)[positions]
        outside = ~np.logical_xor.accumulate(marks == ord('"'))
        depths = np.cumsum(_STEPS[marks] * outside, dtype=np.int32)
        if depths.max(initial=0) > MAX_NESTING + 1:
            raise too_deep(repr(self._document.name))
        inside_array = np.minimum.accumulate(depths) >= 0
        return positions[(marks == ord(",")) & outside & (depths == 0) & inside_array]

    def _items(self, data: bytes, *, required: bool) -> list[Any]:
        try:
            items: list[Any] = decode(b"[" + data)
        except msgspec.MsgspecError, UnicodeDecodeError, RecursionError:
            arrays = self._leniently(b"[" + data, self._line)
            if len(arrays) > 1:
                raise DataError(
                    f"{self._document.name!r} has more after its array ends. If each line is a "
                    "record, give format='jsonl'."
                ) from None
            items = arrays[0]
        if required and not items:
            raise self._malformed(self._line, "a comma has no record beside it")
        return items

    def _values(self, data: bytes) -> list[Any]:
        try:
            values: list[Any] = _decode_sequence(data)
        except msgspec.MsgspecError, UnicodeDecodeError, RecursionError:
            if self._options.bad_rows != "skip" or not self._lines:
                return self._leniently(data, self._line)
            require_utf8(data, self._document.name, self._line)
            values = []
            for line, text in enumerate(data.split(b"\n"), self._line):
                try:
                    values += self._leniently(text, line)
                except DataError:
                    self.skipped.append(line)
        return values

    def _leniently(self, data: bytes, first_line: int) -> list[Any]:
        require_utf8(data, self._document.name, first_line)
        text, values, position = data.decode(), [], 0
        while start := _NOT_SPACE.search(text, position):
            try:
                value, position = _LENIENT.raw_decode(text, start.start())
            except RecursionError:
                raise too_deep(repr(self._document.name)) from None
            except ValueError as error:
                at = min(getattr(error, "pos", start.start()), len(text.rstrip()))
                at = start.start() if self._lines and not self.is_array else at
                problem = getattr(error, "msg", "a number has too many digits")
                problem = problem.removesuffix(" at").removesuffix(" starting")
                raise self._malformed(first_line + text.count("\n", 0, at), problem) from None
            values.append(value)
        return values

    def _malformed(self, line: int, problem: str) -> DataError:
        skippable = self._lines and not self.is_array
        return DataError(
            f"Line {line} of {self._document.name!r} is not valid JSON, or is cut off "
            f"({problem[0].lower()}{problem[1:]}). Correct it"
            + (", or give bad_rows='skip'." if skippable else ".")
        )
