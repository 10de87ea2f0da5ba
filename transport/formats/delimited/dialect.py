"""Works out the separator, the header and the title lines from the start of a file."""

import functools
import itertools
import operator
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

from transport.errors import DataError, SettingsError
from transport.formats import layout
from transport.formats.base import Document, FormatOptions
from transport.formats.text_input import (
    count_lines,
    require_record_size,
    require_utf8,
    undecodable,
    utf8_chunks,
)

DELIMITERS = ",;\t|"
_SAMPLE_BYTES = 2**16
_SAMPLE_ROWS = 50
_LEAST_ROWS = 12
_MOST_SAMPLE_BYTES = 2**22
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n|\Z)")
_LINE_END = re.compile(rb"\r\n|\r|\n")
_HINT = re.compile(r'"?sep=([^\r\n"])"?[,;\t|]*(?:\r\n|\r|\n|\Z)', re.IGNORECASE)
_QUOTED = re.compile(r'(?<![^,;\t|\r\n ])"(?:[^"]++|"")*+"(?![^,;\t|\r\n ])')
_QUOTED_OR_OPEN = re.compile(rb'(?<![^,;\t|\r\n])"(?:[^"]++|"")*+(")?')
_COMMA_NUMBER = re.compile(r"\s*-?[\d.]+(,\d+)?\s*")


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    header: tuple[str, ...] = ()
    """A cell for each field of a row. Those that the file does not name are blank."""
    start: int = 0
    """Where the rows begin, in bytes of UTF-8."""
    first_line: int = 1
    titles: int = 0
    """How many lines were recognised as standing above the header."""
    padding: str = ""
    """A separator with the spaces that every line has round it, if there are any."""
    spare_field: bool = False
    """The rows end in a separator, and the header does not."""
    line_end: str = "\n"
    sample: tuple[Sequence[str], ...] = ()
    table_start: int = 0
    """Where the header begins, or the rows if there is none."""
    other_header: int | None = None
    """The line that is the header if the one taken for it is a title."""
    is_small: bool = False


class _Row(NamedTuple):
    cells: list[str]
    start: int
    end: int
    well_quoted: bool


def dialect_of(document: Document, options: FormatOptions, usual_delimiter: str) -> Dialect:
    area = layout.cell_range(options.cell_range) if options.cell_range else None
    above = options.skip_rows if area is None else area.first_row + (options.skip_rows or 0)
    text, skipped_bytes, is_whole = _sample(document, options.encoding, above or 0)
    hint = _HINT.match(text)
    begin = hint.end() if hint else 0
    delimiter = options.delimiter or (hint[1] if hint and hint[1].isascii() else None)
    delimiter = delimiter or _likeliest(text, usual_delimiter, has_header=options.header is True)
    rows = _rows(text, begin, delimiter)
    filled = [
        i for i, row in enumerate(rows) if "".join(row.cells).strip() or '"' in _raw(text, row)
    ]
    if not filled:
        names = options.header if isinstance(options.header, list) else ()
        return Dialect(delimiter, tuple(names), skipped_bytes + len(text.encode()))
    top = filled[0] if options.header is True else 0
    other_header = None
    if options.header is True and above is None and _may_be_titled(text, rows, top, options):
        cells = [row.cells for row in rows]
        top = layout.header_position(cells)
        if (other := layout.other_header(cells, top)) is not None:
            other_header = count_lines(text[: rows[other].start].encode()) + 1
    body = [rows[i] for i in filled if i >= top + (options.header is True)]
    first = rows[top] if options.header is True else body[0]
    line = 1 + (above or 0) + count_lines(text[: first.start].encode())
    if "\0" in _raw(text, first) and not _raw(text, first).count('"'):
        raise undecodable(document.name, line, options.encoding)
    if options.header is True and not first.well_quoted and _opens_only(first.cells):
        raise unclosed_quote(document.name, line)
    header, spare_field = _header(first.cells, [row.cells for row in body], options, area)
    start = first.end if options.header is True else begin
    ending = re.search(r"(\r\n|\r|\n)\Z", _raw(text, first))
    return Dialect(
        delimiter,
        header,
        skipped_bytes + len(text[:start].encode()),
        1 + (above or 0) + count_lines(text[:start].encode()),
        count_lines(text[begin : first.start].encode()) if top > filled[0] else 0,
        _padding([_raw(text, row) for row in (first, *body)], len(first.cells), delimiter),
        spare_field,
        ending[0] if ending else "\n",
        tuple(row.cells for row in body),
        skipped_bytes + len(text[: min(first.start, start)].encode()),
        other_header,
        is_whole and len(text) < _SAMPLE_BYTES,
    )


def _may_be_titled(text: str, rows: Sequence[_Row], top: int, options: FormatOptions) -> bool:
    """Not if the first row has a name from `types`, or is a lone name in quotes, as we write it."""
    cells, widest = rows[top].cells, max(layout.extent(row.cells) for row in rows[: top + 10])
    typed = options.types if isinstance(options.types, dict) else {}
    is_named = layout.extent(cells) == widest and any(cell.strip() in typed for cell in cells)
    is_quoted = text[rows[top].start] == '"' and all(len(row.cells) == 1 for row in rows)
    return bool(layout.extent(cells)) and not (is_named or is_quoted)


def unclosed_quote(name: str, line: int) -> DataError:
    return DataError(
        f"Line {line} of {name!r} opens a quote that is never closed. "
        "Close it or remove it. If the file was cut off, copy or export it again."
    )


def _opens_only(cells: Sequence[str]) -> bool:
    return any(cell.startswith('"') and cell.count('"') == 1 for cell in cells)


def _raw(text: str, row: _Row) -> str:
    return text[row.start : row.end]


def _sample(document: Document, encoding: str, skipped_lines: int) -> tuple[str, int, bool]:
    """Whole lines from after those to skip, the size of the skipped ones, and if that is all."""
    data, skipped_bytes, line, cut = b"", 0, 1, 0
    with closing(utf8_chunks(document, encoding, _MOST_SAMPLE_BYTES, 4 * _SAMPLE_BYTES)) as chunks:
        for chunk in chunks:
            data += chunk
            whole = data.removesuffix(b"\r")
            ends = list(itertools.islice(_LINE_END.finditer(whole), skipped_lines + 1 - line))
            if ends:
                data, skipped_bytes = data[ends[-1].end() :], skipped_bytes + ends[-1].end()
                line += len(ends)
            if line > skipped_lines and (cut := _enough(data)):
                data = _before_open_quote(data[:cut])
                break
            require_record_size(len(data), document.name, line, "missing line ends")
    if line + bool(data) <= skipped_lines and (data or skipped_bytes):
        raise SettingsError(
            f"{document.name!r} has fewer lines than skip_rows= or cell_range= skips."
        )
    if line <= skipped_lines:
        data, skipped_bytes = b"", skipped_bytes + len(data)
    require_utf8(data, document.name, line)
    return data.decode(), skipped_bytes, not cut


def _before_open_quote(data: bytes) -> bytes:
    """The sample without a last row that it cuts off in the middle of a quoted field."""
    row_start = position = 0
    for field in _QUOTED_OR_OPEN.finditer(data) if b'"' in data else ():
        line_ends = (data.rfind(end, position, field.start()) + 1 for end in (b"\n", b"\r"))
        row_start, position = max(row_start, *line_ends), field.end()
        if field[1] is None and data[:row_start].strip():
            return data[:row_start]
    return data


def _enough(data: bytes) -> int:
    """How much of the data makes a sample, or 0 if it takes more."""
    blank = len(data) - len(data.lstrip(b"\r\n"))
    first_lines = itertools.islice(_LINE_END.finditer(data, blank), _LEAST_ROWS - 1, None)
    least = next((end.start() for end in first_lines), len(data))
    end = _LINE_END.search(data, blank + max(_SAMPLE_BYTES, min(least, _MOST_SAMPLE_BYTES)))
    # A CR at the very end may be half of a CRLF.
    return end.end() if end and end.end() < len(data) else 0


@functools.cache
def _field(delimiter: str) -> re.Pattern[str]:
    mark = re.escape(delimiter)
    spaces = "" if delimiter == " " else " *"
    quoted = rf'({spaces})"((?:[^"]++|"")*+)"{spaces}'
    return re.compile(rf"(?:{quoted}|([^{mark}\r\n]*))({mark}|\r\n|\r|\n|\Z)")


def _rows(text: str, position: int, delimiter: str) -> list[_Row]:
    """The first rows. A faulty quote is taken as text here, and reported when the rows are read."""
    rows: list[_Row] = []
    filled = 0
    while position < len(text) and filled < _SAMPLE_ROWS:
        line = _LINE.match(text, position)
        assert line is not None
        if '"' in line[0]:
            row = _quoted_row(text, position, delimiter)
        else:
            row = _Row(line[0].rstrip("\r\n").split(delimiter), position, line.end(), True)
        rows.append(row)
        filled += any(row.cells)
        position = row.end
    return rows


def _quoted_row(text: str, start: int, delimiter: str) -> _Row:
    cells, well_quoted = [], True
    for field in _field(delimiter).finditer(text, start):
        _, quoted, bare, ending = field.groups()
        cells.append(bare if quoted is None else quoted.replace('""', '"'))
        well_quoted &= quoted is not None or not bare.strip().startswith('"')
        if ending != delimiter:
            break
    return _Row(cells, start, field.end(), well_quoted)


def _likeliest(text: str, usual: str, *, has_header: bool) -> str:
    """The separator that gives the most rows the same number of fields."""
    unquoted = _QUOTED.sub("x", text) if '"' in text else text
    lines = [line for line in re.split(r"[\r\n]+", unquoted, maxsplit=_SAMPLE_ROWS) if line.strip()]
    ranks = dict(_ranked(lines := lines[:_SAMPLE_ROWS], usual))
    lone_name = has_header and lines and not any(mark in lines[0] for mark in DELIMITERS)
    if lone_name and "," in unquoted and all(map(_COMMA_NUMBER.fullmatch, lines[1:])):
        return ";"
    return max(ranks, key=ranks.__getitem__, default=usual)


def _ranked(lines: list[str], usual: str) -> Iterator[tuple[str, tuple[int, bool, bool, int]]]:
    for delimiter in filter("".join(lines).__contains__, DELIMITERS):
        counts = [line.count(delimiter) for line in lines]
        if not (from_first := list(itertools.dropwhile(operator.not_, counts))):
            continue
        marks, rows = Counter(filter(None, counts)).most_common(1)[0]
        if counts[0] or (rows > 1 and rows * 2 > len(from_first)):
            decimal_commas = delimiter == "," and not re.search(r"\D,|,\D", lines[-1])
            yield delimiter, (rows, delimiter == usual != ",", not decimal_commas, marks)


def _header(
    first: list[str], body: list[list[str]], options: FormatOptions, area: layout.CellRange | None
) -> tuple[tuple[str, ...], bool]:
    layout.require_column_count(len(first))
    if options.header is False:
        return ("",) * len(first), False
    if options.header is not True:
        before = [""] * (area.first_column if area else 0)
        after = len(first) - len(before) - len(options.header)
        inside = first[: area.last_column if area else None]
        if after < 0 or layout.extent(inside) > len(before) + len(options.header):
            raise SettingsError(
                f"header= has {len(options.header)} names, and the rows have "
                f"{len(inside) - len(before)} fields."
            )
        return (*before, *options.header, *[""] * after), False
    usual = Counter(map(len, body)).most_common(1)[0][0] if body else len(first)
    if usual == len(first) + 1 and not any(row[-1].strip() for row in body if len(row) == usual):
        return tuple(first), True
    return tuple(first[:usual] if layout.extent(first) <= usual else first), False


def _padding(lines: Sequence[str], fields: int, delimiter: str) -> str:
    if fields > 1 and delimiter != " ":
        for padded in (f" {delimiter} ", f"{delimiter} "):
            if padded in lines[0] and all(_is_padded(line, padded, delimiter) for line in lines):
                return padded
    return ""


def _is_padded(line: str, padded: str, delimiter: str) -> bool:
    """Whether every separator has its spaces, but for those beside an empty or quoted field."""
    outside_quotes = " ".join(line.rstrip("\r\n").split('"')[::2])
    fields = outside_quotes.split(delimiter)
    after = all(field.startswith(" ") for field in fields[1:] if field)
    return after and (padded[0] != " " or all(f.endswith(" ") for f in fields[:-1] if f))
