"""Cuts a JSON document of any size into blocks of whole records."""

import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from transport.formats.base import MAX_NESTING, Document
from transport.formats.json_records import too_deep
from transport.formats.text_bytes import Vector
from transport.formats.text_input import count_lines, require_record_size, undecodable, utf8_chunks

BLOCK_BYTES = 2**21
_FIRST_BLOCK_SHARE = 8
_SPACE = b" \t\r\n"
_NEARBY = 64
_STEPS = np.zeros(256, np.int8)
_STEPS[list(b"[{")], _STEPS[list(b"]}")] = 1, -1
_STRUCTURE = bytes(byte in b'[]{},"' for byte in range(256))
_UNCLOSED = "an unclosed bracket or quote. If one object wraps all the rows, save it as JSON Lines"


@dataclass(frozen=True)
class Block:
    data: bytes
    line: int
    in_array: bool = False
    """The data is an array of the records. Otherwise they follow one another."""
    commas: Vector | None = None
    """Where the commas between an array's records are, if that is known."""
    beside_comma: bool = False
    """The document's array was cut at a comma here, so the block may not be empty."""


def blocks(document: Document, encoding: str, *, lines: bool) -> Iterator[Block]:
    first_size = BLOCK_BYTES // _FIRST_BLOCK_SHARE + 1
    chunks = utf8_chunks(document, encoding, BLOCK_BYTES, first_size)
    start = b""
    for chunk in chunks:
        start += chunk
        if len(start.lstrip(_SPACE)) > max(first_size // 2, 1):
            break
    if b"\0" in start[:2]:
        raise undecodable(document.name, 1, encoding)
    content = start.lstrip(_SPACE)
    if not content.startswith(b"[") or (lines and re.match(rb"[^\n]*\]\s*\n\s*\S", content)):
        return _of_sequence(itertools.chain([start], chunks), document.name)
    line = 1 + count_lines(start[: len(start) - len(content)])
    return _of_array(itertools.chain([content], chunks), document.name, line)


def _of_sequence(chunks: Iterable[bytes], name: str) -> Iterator[Block]:
    rest, line = b"", 1
    for chunk in chunks:
        rest += chunk
        if cut := _record_boundary(rest, max(len(rest) - len(chunk) - _NEARBY, 0)):
            yield Block(whole := rest[:cut], line)
            rest, line = rest[cut:], line + count_lines(whole)
        require_record_size(len(rest), name, line, _UNCLOSED)
    yield Block(rest, line)


def _record_boundary(data: bytes, start: int) -> int:
    """Within one JSON value a comma or colon stands between two others, never just a line end."""
    line_end, end = b"\n" if data.find(b"\n", start) >= 0 else b"\r", len(data)
    while (end := data.rfind(line_end, start, end)) > 0:
        before = data[max(end - _NEARBY, 0) : end].rstrip(_SPACE)[-1:]
        after = data[end : end + _NEARBY].lstrip(_SPACE)[:1]
        if before and after and before not in b"[{,:" and after not in b"]},:":
            return end + 1
    return 0


def _of_array(chunks: Iterable[bytes], name: str, line: int) -> Iterator[Block]:
    rest, waiting, was_cut = b"", BLOCK_BYTES // _FIRST_BLOCK_SHARE // 2, False
    for chunk in chunks:
        rest += chunk
        require_record_size(len(rest), name, line, _UNCLOSED)
        if len(rest) < waiting:
            continue
        commas = _top_commas(rest, name)
        # Looking again only when the data has doubled keeps one huge record linear.
        waiting = 0 if len(commas) else 2 * len(rest)
        if len(commas):
            whole, was_cut = rest[: commas[-1]] + b"]", True
            yield Block(whole, line, True, commas[:-1], was_cut)
            rest, line = b"[" + rest[len(whole) :], line + count_lines(whole)
    yield Block(rest, line, True, None, was_cut)


def _top_commas(data: bytes, name: str) -> Vector:
    if b"\\" in data:
        data = data.replace(b"\\\\", b"__").replace(b'\\"', b"__")
    positions = np.flatnonzero(np.frombuffer(data.translate(_STRUCTURE), bool))
    marks = np.frombuffer(data, np.uint8)[positions]
    outside = ~np.logical_xor.accumulate(marks == ord('"'))
    depths = np.cumsum(_STEPS[marks] * outside, dtype=np.int32)
    if depths.max(initial=0) > MAX_NESTING + 2:
        raise too_deep(repr(name))
    inside_array = np.minimum.accumulate(depths) > 0
    commas: Vector = positions[(marks == ord(",")) & outside & (depths == 1) & inside_array]
    return commas
