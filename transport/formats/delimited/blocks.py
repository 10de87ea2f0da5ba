"""Cuts delimited text into blocks of whole rows, all quoted as RFC 4180 asks.

Arrow's parser lets an unclosed quote swallow the rows after it, drops the quotes of `"Big" box`,
and loses a byte of a quoted CRLF that straddles one of its own blocks. It is given nothing else.
"""

import functools
import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from transport.formats.base import Document, FormatOptions
from transport.formats.delimited.dialect import Dialect, unclosed_quote
from transport.formats.layout import cell_range
from transport.formats.text_bytes import Vector, bytes_at
from transport.formats.text_input import count_lines, require_record_size, utf8_chunks

BLOCK_BYTES = 2**22
_BYTES_PER_COLUMN = 2**15
_LARGEST_BLOCK_MULTIPLE = 4
_QUOTE, _FEED, _RETURN = b'"\n\r'
_LINE_END = re.compile(rb"\r\n|\r|\n|\Z")


@dataclass(frozen=True)
class Block:
    data: bytes
    line: int


@dataclass(frozen=True)
class Records:
    """For each record of a block, blank ones included."""

    starts: Vector
    ends: Vector
    fields: Vector
    lines: Vector
    empty: Vector


def blocks(document: Document, options: FormatOptions, dialect: Dialect) -> Iterator[Block]:
    """The rows between the header and whatever follows the table."""
    least = len(dialect.header) * _BYTES_PER_COLUMN
    size = min(max(least, BLOCK_BYTES), BLOCK_BYTES * _LARGEST_BLOCK_MULTIPLE)
    # A short first block gives a second thread work in a file of a few megabytes.
    first_size = min(max(least, size // 4), size)
    chunks = _after(utf8_chunks(document, options.encoding, size, first_size), dialect.start)
    found = _whole_rows(chunks, document.name, dialect)
    if options.cell_range and (last_line := cell_range(options.cell_range).last_row):
        found = _up_to(found, last_line, dialect)
    found = _without_filler(found, dialect)
    if options.skip_footer:
        found = _without_filler(_without_footer(found, options.skip_footer, dialect), dialect)
    return found


def _after(chunks: Iterable[bytes], size: int) -> Iterator[bytes]:
    for chunk in chunks:
        if size < len(chunk):
            yield chunk[size:]
        size = max(size - len(chunk), 0)


def _whole_rows(chunks: Iterable[bytes], name: str, dialect: Dialect) -> Iterator[Block]:
    rest, line = b"", dialect.first_line
    for chunk in chunks:
        feed = chunk.rfind(b"\n") + 1
        # A CR at the very end may be half of a CRLF.
        cut = max(feed, chunk.rfind(b"\r", feed, len(chunk) - 1) + 1)
        if cut:
            whole, rest = _quoted_rows(rest + memoryview(chunk)[:cut], name, line, dialect)
            if whole:
                yield Block(whole, line)
                line += count_lines(whole)
        rest += chunk[cut:]
        require_record_size(len(rest), name, line, "an unclosed quote or missing line ends")
    if rest:
        whole, rest = _quoted_rows(rest, name, line, dialect)
        if whole:
            yield Block(whole, line)
        if rest:
            opening = np.flatnonzero(_opening_quotes(rest))[-1]
            raise unclosed_quote(name, line + count_lines(whole + rest[:opening]))


def _opening_quotes(data: bytes) -> Vector:
    content = np.frombuffer(b"\n" + data, np.uint8)
    quotes = content[1:] == _QUOTE
    return quotes & (np.cumsum(quotes) % 2 == 1) & (content[:-1] != _QUOTE)


def _quoted_rows(data: bytes, name: str, line: int, dialect: Dialect) -> tuple[bytes, bytes]:
    """The whole rows, and the start of a row whose quote is still open."""
    rest = b""
    if b'"' in data:
        content = np.frombuffer(data, np.uint8)
        quotes = np.flatnonzero(content == _QUOTE)
        if not _well_quoted(content, quotes, dialect.delimiter):
            data = _requoted(data, name, line, dialect)
            content = np.frombuffer(data, np.uint8)
            quotes = np.flatnonzero(content == _QUOTE)
        if len(quotes) % 2:
            cut = _last_row_end(data, quotes)
            data, rest = data[:cut], data[cut:]
    return (_unpadded(data, dialect) if dialect.padding else data), rest


def _last_row_end(data: bytes, quotes: Vector) -> int:
    for opening in range(len(quotes) - 1, -1, -2):
        start, end = quotes[opening - 1] if opening else 0, quotes[opening]
        if cut := max(data.rfind(b"\n", start, end), data.rfind(b"\r", start, end)) + 1:
            return cut
    return 0


def _well_quoted(content: Vector, quotes: Vector, delimiter: str) -> bool:
    allowed = np.zeros(256, bool)
    allowed[[_QUOTE, _FEED, _RETURN, ord(delimiter)]] = True
    before, after = bytes_at(content, quotes[::2] - 1), bytes_at(content, quotes[1::2] + 1)
    return bool(allowed[before].all() and allowed[after].all())


@functools.cache
def _field_with_quote(delimiter: str, padded: bool) -> re.Pattern[bytes]:
    ends = re.escape(delimiter) + r"\r\n"
    before, after = " *" if padded else "", "" if delimiter == " " else " *"
    quoted = rf'{before}("(?:[^"]++|"")*+)(?:("){after}(?![^{ends}])|("[^{ends}]*)|\Z)'
    return re.compile(rf'(?<![^{ends}])(?:{quoted}|([^"{ends}]*+"[^{ends}]*))'.encode())


def _requoted(data: bytes, name: str, line: int, dialect: Dialect) -> bytes:
    """Quote each field whose quotes are part of its text."""

    def requote(field: re.Match[bytes]) -> bytes:
        opened, closing, trailing, bare = field.groups(b"")
        if not (trailing or bare):
            return opened + closing
        if b"\n" in opened or b"\r" in opened:
            raise unclosed_quote(name, line + count_lines(data[: field.start()]))
        return b'"%s"' % (opened + trailing + bare).replace(b'"', b'""')

    return _field_with_quote(dialect.delimiter, bool(dialect.padding)).sub(requote, data)


def _unpadded(data: bytes, dialect: Dialect) -> bytes:
    mark = dialect.delimiter.encode()
    padded = re.compile((b" *%s *" if dialect.padding[0] == " " else b"%s +") % re.escape(mark))
    parts = data.split(b'"')
    parts[::2] = padded.sub(mark.replace(b"\\", b"\\\\"), b'"'.join(parts[::2])).split(b'"')
    return b'"'.join(parts)


def records(block: Block, delimiter: str) -> Records:
    content = np.frombuffer(block.data, np.uint8)
    quotes = np.flatnonzero(content == _QUOTE)
    feeds = content == _FEED
    lone_returns = (content == _RETURN) & ~np.append(feeds[1:], False)
    line_ends = np.flatnonzero(feeds | lone_returns) + 1
    ends = line_ends[np.searchsorted(quotes, line_ends) % 2 == 0]
    if not len(ends) or ends[-1] < len(content):
        ends = np.append(ends, len(content))
    starts = np.append(0, ends[:-1])
    marks = np.flatnonzero(content == ord(delimiter))
    marks = marks[np.searchsorted(quotes, marks) % 2 == 0]
    fields = np.searchsorted(marks, ends) - np.searchsorted(marks, starts) + 1
    lines = block.line + np.searchsorted(line_ends, starts, side="right")
    return Records(starts, ends, fields, lines, np.isin(content[starts], (_FEED, _RETURN)))


def filler(delimiter: str) -> bytes:
    """What empty rows are made of. DOS ended a file with the last of these."""
    return delimiter.encode() + b" \t\r\n\x1a"


def rows_end(data: bytes, delimiter: str) -> int:
    """Where the last row that is not filler ends, with its line end."""
    last_line = data[-(2**10) :]
    tail = last_line if last_line.strip(filler(delimiter)) else data
    if not (kept := len(tail.rstrip(filler(delimiter)))):
        return 0
    line_end = _LINE_END.search(data, len(data) - len(tail) + kept)
    assert line_end is not None
    return line_end.end()


def null_rows_mark(line_end: str) -> bytes:
    """Ends a file whose last rows are all null, to tell them from a spreadsheet's empty rows.

    It is a blank line with the other kind of line end, which other programs pass over.
    """
    return b"\n" if line_end == "\r\n" else b"\r\n"


def null_rows(tail: bytes, line_end: str) -> bytes:
    """The part of a file's final filler that is rows."""
    rows = tail.removesuffix(null_rows_mark(line_end))
    endings = set(_LINE_END.findall(rows)) - {b""}
    marked = rows != tail and rows.endswith(line_end.encode()) and endings == {line_end.encode()}
    return rows if marked else b""


def _without_filler(found: Iterable[Block], dialect: Dialect) -> Iterator[Block]:
    held: list[Block] = []
    for block in found:
        if end := rows_end(block.data, dialect.delimiter):
            yield from held
            held = []
            yield Block(block.data[:end], block.line)
        if end < len(block.data):
            held.append(Block(block.data[end:], block.line + count_lines(block.data[:end])))
    if rows := null_rows(b"".join(block.data for block in held), dialect.line_end):
        yield Block(rows, held[0].line)


def _up_to(found: Iterable[Block], last_line: int, dialect: Dialect) -> Iterator[Block]:
    for block in found:
        rows = records(block, dialect.delimiter)
        if (beyond := rows.starts[rows.lines > last_line]).size:
            yield Block(block.data[: beyond[0]], block.line)
            return
        yield block


def _without_footer(found: Iterable[Block], count: int, dialect: Dialect) -> Iterator[Block]:
    held: deque[tuple[Block, Vector]] = deque()
    for block in found:
        content = np.frombuffer(block.data, np.uint8)
        starts = records(block, dialect.delimiter).starts
        is_content = ~np.isin(content, list(filler(dialect.delimiter)))
        held.append((block, starts[np.logical_or.reduceat(is_content, starts)]))
        while sum(len(later) for _, later in held) - len(held[0][1]) >= count:
            yield held.popleft()[0]
    if held and (kept := sum(len(starts) for _, starts in held) - count) > 0:
        block, starts = held[0]
        yield Block(block.data[: starts[kept]], block.line)
