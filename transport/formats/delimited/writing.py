"""Writes delimited text, quoting only where a reader needs it."""

import codecs
import functools
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import BinaryIO, Self

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from transport.errors import DataError
from transport.formats.base import FormatOptions
from transport.formats.delimited.blocks import null_rows_mark
from transport.formats.delimited.dialect import DELIMITERS
from transport.formats.inference.moments import formatted_reading
from transport.formats.parallel import in_parallel
from transport.formats.spelling import joined_bytes, slices, spelled
from transport.formats.text_bytes import bytes_at, holds_any, unpacked
from transport.formats.text_output import TextOutput
from transport.values.kinds import MOMENTS, NUMBERS, Column, kind

_FORMULA = r"^([\t\r\n]|[\s\x{a0}]*[-=+@\x{ff1d}\x{ff0b}\x{ff0d}\x{ff20}])"
_NEGATIVE = r"^-(\d[\d.,]*([eE][-+]?\d+)?|inf|P[\dDTHMS.]+)$"
"""A number or a duration, which no spreadsheet runs."""
_LIKE_A_GROUP = r"^-?[1-9]\d{0,2}\.\d{3}$"
_TEXT_KINDS = {"text", "json", "nested", "other", "bytes", "duration"}
_PLAIN_DELIMITERS = DELIMITERS + "~^"
_ROWS_AT_ONCE = 4096


@dataclass(frozen=True)
class Style:
    delimiter: str
    decimal: str = "."
    line_end: str = "\n"
    day_orders: Mapping[str, str] = field(default_factory=dict)
    """For a column, a regex replacement that reorders year, month and day."""
    spare_field: bool = False
    padding: str = ""
    """The separator with its spaces, if the file has any."""
    avoids_groups: bool = False
    """Write 2.125 as 2.1250, which a file that has the other decimal mark cannot take for 2125."""
    preamble: bytes = b""
    """A BOM and title lines, to write above the header."""
    opening: str | None = None
    """What to write before the first row, in place of a header, to continue a file."""

    @classmethod
    def new(cls, options: FormatOptions, usual_delimiter: str) -> Self:
        usual = ";" if options.decimal == usual_delimiter else usual_delimiter
        return cls(options.delimiter or usual, options.decimal or ".")


class DelimitedEncoder:
    def __init__(
        self, file: BinaryIO, schema: pa.Schema, options: FormatOptions, style: Style
    ) -> None:
        self._options, self._style = options, style
        self._output = TextOutput(file, options.encoding, continues=style.opening is not None)
        self._ends_in_null_row = False
        # Where nothing else shows the separator, any of the usual ones could be taken for it.
        alone = len(schema) == 1 or options.for_spreadsheet or options.header is not True
        self._special = f'"\r\n{style.delimiter}{style.padding[:1]}{DELIMITERS if alone else ""}'
        self._unquoted = csv.WriteOptions(
            include_header=False,
            batch_size=_ROWS_AT_ONCE,
            delimiter=style.delimiter,
            eol=style.line_end,
            quoting_style="none",
        )
        if style.opening is not None:
            self._output.write(style.opening.encode())
            return
        wants_bom = options.for_spreadsheet and options.encoding == "utf-8"
        if wants_bom and not style.preamble.startswith(codecs.BOM_UTF8):
            self._output.write(codecs.BOM_UTF8)
        self._output.write(style.preamble)
        if options.header is True and len(schema):
            names = pa.array(schema.names, pa.string())
            # Unquoted, a lone name of several words could be taken for a title.
            special = self._special + DELIMITERS + (" #:" if len(schema) == 1 else "")
            header = _quoted(self._disarmed(names), special).to_pylist()
            self._output.write((style.delimiter.join(header) + style.line_end).encode())

    def write(self, table: pa.Table) -> None:
        if not len(table):
            return
        if not table.num_columns:
            raise DataError("Rows with no columns cannot be written as delimited text.")
        for lines in in_parallel(self._lines, slices(table)):
            self._output.write(lines, table)
        self._ends_in_null_row = not any(column[-1].is_valid for column in table.columns)

    def close(self) -> None:
        if self._ends_in_null_row:
            self._output.write(null_rows_mark(self._style.line_end))
        self._output.close()

    def _lines(self, table: pa.Table) -> memoryview:
        style = self._style
        fields = list(map(self._fields, table.column_names, table.columns))
        if len(fields) > 1 and not (style.spare_field or style.padding):
            # Twice as fast as joining, but it refuses any field that has quotes.
            with suppress(pa.ArrowInvalid):
                lines = pa.BufferOutputStream()
                csv.write_csv(pa.table(fields, table.column_names), lines, self._unquoted)
                return memoryview(lines.getvalue()).cast("B")
        join = functools.partial(pc.binary_join_element_wise, null_handling="replace")
        separator = style.padding or style.delimiter
        fields[-1] = join(fields[-1], separator * style.spare_field + style.line_end, "")
        return joined_bytes(join(*fields, separator))

    def _fields(self, name: str, column: Column) -> pa.Array:
        style, family = self._style, kind(column.type)
        pattern = self._options.date_format
        pattern = pattern.get(name) if isinstance(pattern, dict) else pattern
        if pattern and family in MOMENTS:
            return _quoted(_formatted(column, pattern, name), self._special)
        text = spelled(column)
        if family in _TEXT_KINDS:
            return _quoted(self._disarmed(text), self._special)
        if family in NUMBERS and style.avoids_groups:
            text = pc.replace_substring_regex(text, _LIKE_A_GROUP, r"\00")
        if family in NUMBERS and style.decimal != ".":
            return _quoted(pc.replace_substring(text, ".", style.decimal), self._special)
        if family in MOMENTS and name in style.day_orders:
            text = pc.replace_substring(text, "T", " ")
            text = pc.replace_substring_regex(text, r"^(\d+)-(\d+)-(\d+)", style.day_orders[name])
        return text if style.delimiter in _PLAIN_DELIMITERS else _quoted(text, self._special)

    def _disarmed(self, text: pa.Array) -> pa.Array:
        if not self._options.for_spreadsheet:
            return text
        disarmed = pc.replace_substring_regex(text, _FORMULA, r"'\1", max_replacements=1)
        return pc.if_else(pc.match_substring_regex(text, _NEGATIVE), text, disarmed)


def _quoted(text: pa.Array, special: str) -> pa.Array:
    """Also quotes empty text, to tell it from null, and text that starts like padding or a BOM."""
    content, bounds = unpacked(text)
    if text.null_count == len(text):
        return text
    needed = bounds[1:] == bounds[:-1]
    if len(content):
        first = bytes_at(content, bounds[:-1])
        needed |= (first <= ord(" ")) | (first == codecs.BOM_UTF8[0])
    if text.null_count:
        needed &= text.is_valid().to_numpy(zero_copy_only=False)
    mask = pa.array(needed)
    if holds_any(content, special.encode()):
        listed = "".join(f"\\x{ord(character):02x}" for character in special)
        mask = pc.or_(mask, pc.match_substring_regex(text, f"[{listed}]"))
    elif not needed.any():
        return text
    escaped = pc.replace_substring(text, '"', '""') if holds_any(content, b'"') else text
    quoted = pc.binary_join_element_wise('"', escaped, '"', "")
    return pc.if_else(mask, quoted, text) if mask.false_count else quoted


def _formatted(column: Column, pattern: str, name: str) -> pa.Array:
    """In the user's `date_format`, which must keep all of each value."""
    encoded = column.combine_chunks().dictionary_encode()
    moments = encoded.dictionary
    text = pa.array([moment.strftime(pattern) for moment in moments.to_pylist()], pa.string())
    back = formatted_reading(pattern).convert(text)
    instants = pa.timestamp("ns" if getattr(moments.type, "unit", None) == "ns" else "us")
    if back is None or not back.values.cast(instants).equals(moments.cast(instants)):
        raise DataError(
            f"Column {name!r} would lose part of its values in date_format={pattern!r}. "
            "Give a fuller pattern, or none for ISO 8601."
        )
    return text.take(encoded.indices)
