"""Finds how an existing file spells its rows, so that more can be added in place."""

import functools
import re
from codecs import BOM_UTF8
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

from transport.errors import SettingsError
from transport.formats import layout
from transport.formats.base import Continuation, Document, FormatOptions
from transport.formats.delimited.blocks import null_rows, rows_end
from transport.formats.delimited.dialect import Dialect, dialect_of
from transport.formats.delimited.reading import require_whole_last_row
from transport.formats.delimited.writing import DelimitedEncoder, Style
from transport.formats.text_input import utf8_chunks
from transport.formats.text_output import ending_of

_SHOWS_POINT = re.compile(r"-?([\d,]+\.(\d\d?|\d{4,})|(0|\d{4,}|\d+,[\d,]+)\.\d+|\d+(,\d{3}){2,})")
_SHOWS_COMMA = re.compile(r"-?\d{1,3}(\.\d{3})+,\d+")
_HINTS_AT_COMMA = re.compile(r"-?([\d.]+,\d+|\d{1,3}(\.\d{3}){2,})")
_ONE_GROUP = re.compile(r"-?[1-9]\d{0,2},\d{3}")
_DATE = re.compile(r"\s*(\d\d?)([-/.])(\d\d?)\2\d{4}\b")


def continuation(
    document: Document, options: FormatOptions, usual_delimiter: str
) -> Continuation | None:
    if options.skip_footer or options.cell_range:
        raise SettingsError(
            f"Rows added to {document.name!r} would lie outside skip_footer= or cell_range=. "
            "Write them to another file."
        )
    dialect = dialect_of(document, options, usual_delimiter)
    if not dialect.header:
        return None
    header, spare_field = dialect.header, dialect.spare_field
    unnamed_last = options.header is not False and len(header) > 1 and not header[-1].strip()
    if unnamed_last and not any("".join(row[len(header) - 1 :]).strip() for row in dialect.sample):
        header, spare_field = header[:-1], True
    names = tuple(layout.column_names(header))
    tail, size = ending_of(document, options.encoding) or (b"", 0)
    mark, is_sure = _decimal_mark(dialect, tail, options)
    style = Style(
        dialect.delimiter,
        mark,
        dialect.line_end,
        _day_orders(names, dialect.sample, options.dayfirst),
        avoids_groups=not is_sure,
    )
    titled = replace(style, preamble=_preamble(document, options, dialect))
    anew = functools.partial(DelimitedEncoder, options=options, style=titled)
    if not (end := rows_end(tail, dialect.delimiter)):
        return Continuation(names, None, anew)
    end += len(null_rows(tail[end:], dialect.line_end))
    # Blank lines between rows are passed over, except in a file of one column.
    harmless = end == len(tail) or (len(dialect.header) > 1 and not tail[end:].strip(b"\r\n"))
    opening = "" if tail[:end].endswith((b"\n", b"\r")) else dialect.line_end
    if opening:
        require_whole_last_row(document, options, dialect)
    continued = replace(style, spare_field=spare_field, opening=opening, padding=dialect.padding)
    encoder = functools.partial(DelimitedEncoder, options=options, style=continued)
    return Continuation(names, encoder, anew, None if harmless else size - len(tail) + end)


def _preamble(document: Document, options: FormatOptions, dialect: Dialect) -> bytes:
    with document.open() as file:
        has_bom = options.encoding == "utf-8" and file.read(len(BOM_UTF8)) == BOM_UTF8
    above = b""
    with closing(utf8_chunks(document, options.encoding, dialect.table_start + 1)) as chunks:
        while len(above) < dialect.table_start:
            above += next(chunks)
    return BOM_UTF8 * has_bom + above[: dialect.table_start]


def _decimal_mark(dialect: Dialect, tail: bytes, options: FormatOptions) -> tuple[str, bool]:
    """The mark, and whether the first and last rows leave no doubt of it."""
    if given := options.decimal or {".": ",", ",": "."}.get(options.thousands or ""):
        return given, True
    cells, delimiter = [cell.strip() for row in dialect.sample for cell in row], dialect.delimiter
    if not any(map(_SHOWS_POINT.fullmatch, cells)) and delimiter != "," and b"," in tail:
        cells += re.split(rf' *["\r\n{re.escape(delimiter)}] *', tail.decode("latin-1"))[1:]
    if any(map(_SHOWS_POINT.fullmatch, cells)):
        return ".", True
    hints = list(filter(_HINTS_AT_COMMA.fullmatch, cells))
    if any(map(_SHOWS_COMMA.fullmatch, hints)):
        return ",", True
    if delimiter == ",":
        return ".", not hints
    is_sure = any("," in hint and not _ONE_GROUP.fullmatch(hint) for hint in hints)
    return "," if is_sure or (hints and delimiter == ";") else ".", is_sure


def _day_orders(
    names: Sequence[str], sample: Sequence[Sequence[str]], dayfirst: bool | None
) -> dict[str, str]:
    """Where the sample does not show the order, dates are added as ISO, which fits with either."""
    orders = {}
    for name, cells in zip(names, zip(*sample, strict=False), strict=False):
        dates = list(filter(None, map(_DATE.match, cells)))
        if dates and (dayfirst or (dayfirst is None and any(int(d[1]) > 12 for d in dates))):
            orders[name] = dates[0][2].join((r"\3", r"\2", r"\1"))
        elif dates and (dayfirst is False or any(int(date[3]) > 12 for date in dates)):
            orders[name] = dates[0][2].join((r"\2", r"\3", r"\1"))
    return orders
