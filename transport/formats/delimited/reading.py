"""Parses blocks of delimited text into columns of text, for inference to type."""

import codecs
import functools
import itertools
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
from pyarrow import csv

from transport.contract import Notes, Scan
from transport.errors import DataError, SettingsError
from transport.formats import layout
from transport.formats.base import Document, FormatOptions
from transport.formats.delimited.blocks import Block, Records, blocks, filler, records
from transport.formats.delimited.dialect import Dialect, dialect_of
from transport.formats.delimited.gathering import Gathering
from transport.formats.inference import Conventions, Piece, typed_pieces
from transport.formats.parallel import in_parallel
from transport.formats.text_bytes import Vector
from transport.formats.text_input import count_lines, require_utf8

_GATHERED_FILES = 64
_AS_TEXT = {
    "default_column_type": pa.string(),
    "null_values": [""],
    "strings_can_be_null": True,
    "quoted_strings_can_be_null": False,
}


def read_together(
    documents: Sequence[Document],
    options: FormatOptions,
    scan: Scan,
    notes: Notes,
    usual_delimiter: str,
) -> Iterator[tuple[int, pa.Table]]:
    def opened(position: int) -> _File:
        document = documents[position]
        return _File(document, position, options, dialect_of(document, options, usual_delimiter))

    files = []
    for file in in_parallel(opened, range(len(documents))):
        file.report(notes)
        files.append(file)
    delimiters = {file.delimiter for file in files if file.shows_delimiter} or {files[0].delimiter}
    # The semicolon leaves the most in doubt, and the comma the next most.
    delimiter = next((mark for mark in ";," if mark in delimiters), "\t")

    runs = list(_runs(files))
    gathered = {run[0]: Gathering(run) for run in runs if len(run) > 1}

    def pieces() -> Iterator[Callable[[], Piece]]:
        for run in runs:
            if gathering := gathered.get(run[0]):
                tasks = [list(files[position].tasks(notes)) for position in run]
                yield functools.partial(gathering.piece, tasks)
            else:
                yield from files[run[0]].tasks(notes)

    conventions = Conventions("everything", delimiter, mixes_origins=len(delimiters) > 1)
    for position, table in typed_pieces(pieces, options, conventions, scan, notes):
        yield from gathered[position].parted(table) if position in gathered else [(position, table)]


def _runs(files: Sequence[_File]) -> Iterator[tuple[int, ...]]:
    """Positions: of small neighbours with the same header together, and of any other file alone."""
    for header, alike in itertools.groupby(range(len(files)), lambda n: files[n].header_if_small):
        yield from itertools.batched(alike, _GATHERED_FILES if header else 1, strict=False)


def require_whole_last_row(document: Document, options: FormatOptions, dialect: Dialect) -> None:
    [last] = deque(_File(document, 0, options, dialect).tasks(None), maxlen=1)
    last()


class _File:
    def __init__(
        self, document: Document, position: int, options: FormatOptions, dialect: Dialect
    ) -> None:
        self._document, self._position, self._options = document, position, options
        self._first_row = dialect.sample[0] if dialect.sample else ()
        self._dialect = replace(dialect, sample=())
        self.delimiter = dialect.delimiter
        self.shows_delimiter = len(dialect.header) > 1
        self.header_if_small = dialect.header if dialect.is_small else None
        self._width = len(dialect.header) + dialect.spare_field
        area = layout.cell_range(options.cell_range) if options.cell_range else layout.CellRange()
        self._kept = range(len(dialect.header))[area.first_column : area.last_column]
        if dialect.header and not self._kept:
            raise SettingsError(f"cell_range= lies to the right of all of {document.name!r}.")
        header = [dialect.header[index] for index in self._kept]
        self._names = layout.column_names(header)
        named = layout.extent(header)
        if options.header is False:
            named = len(header) - 1
        margin = next((i for i, name in enumerate(header) if name.strip()), 0)
        self._unnamed = (*self._names[:margin], *self._names[max(named, 1) :])

    def report(self, notes: Notes) -> None:
        dialect, name = self._dialect, self._document.name
        if dialect.delimiter != "," and self._options.delimiter is None:
            notes.add(f"The separator is {dialect.delimiter!r} (delimiter=).")
        if not dialect.header:
            notes.add(f"{name!r} is empty.")
        if dialect.padding:
            notes.add("The spaces beside each separator were left out.")
        if dialect.titles:
            notes.add(
                f"Skipped {dialect.titles} title line(s) above the header of {name!r} (skip_rows=)."
            )
        for index, given in zip(self._kept, self._names, strict=True):
            if (cell := dialect.header[index].strip()) and cell != given:
                notes.add(f"The header repeats {cell!r}, so one such column is named {given!r}.")
        if dialect.other_header:
            place = f"Line {dialect.first_line - 1} of {name!r}"
            notes.warn(layout.title_warning(place, dialect.other_header - 1))
        assumed = "header" not in self._options.model_fields_set
        if assumed and layout.is_data_row(dialect.header, self._first_row):
            notes.warn(
                f"Line {dialect.first_line - 1} of {name!r} was taken as the header, but looks "
                "like data. Give header=False, a list of names, or header=True if it is right."
            )

    def tasks(self, notes: Notes | None) -> Iterator[Callable[[], Piece]]:
        last = None
        for last in self._blocks():
            yield functools.partial(self._piece, last)
        if last is None:
            yield functools.partial(self._piece, Block(b"", self._dialect.first_line))
        elif notes is not None:
            self._report_totals(last, notes)

    def _blocks(self) -> Iterator[Block]:
        return blocks(self._document, self._options, self._dialect)

    def _report_totals(self, block: Block, notes: Notes) -> None:
        ending = block.data[-(2**12) :].decode(errors="replace").rstrip("\r\n")
        cells = (
            ending.replace("\r", "\n").rpartition("\n")[2].replace('"', "").split(self.delimiter)
        )
        if len(cells) >= self._width and layout.is_totals_row(cells):
            line = block.line + count_lines(block.data.rstrip(b"\r\n"))
            notes.warn(
                f"Line {line} of {self._document.name!r} looks like a row of totals, and was "
                "kept. To leave it out, give skip_footer=1."
            )

    def _piece(self, block: Block) -> Piece:
        skipped: tuple[str, ...] = ()
        try:
            table = self._parsed(block.data)
            is_sound = not self._dialect.spare_field or table[-1].null_count == len(table)
        except pa.ArrowInvalid:
            is_sound = False
        if not is_sound:
            require_utf8(block.data, self._document.name, block.line)
            rows = records(block, self.delimiter)
            kept, bad = self._sorted_out(block, rows)
            skipped = tuple(map(self._place, rows.lines[bad]))
            content = np.frombuffer(block.data, np.uint8)
            data = content[np.repeat(kept, rows.ends - rows.starts)].tobytes()
            table = self._parsed(data, pad=True)
        table = table.select(self._kept).rename_columns(self._names)
        place = functools.partial(self._place_of_row, block.line)
        return Piece(table, place, self._position, self._unnamed, skipped)

    def _parsed(self, data: bytes, *, pad: bool = False) -> pa.Table:
        names = [str(index) for index in range(self._width)]
        if not data:
            return pa.schema((name, pa.string()) for name in names).empty_table()
        if data.startswith(codecs.BOM_UTF8):
            data = codecs.BOM_UTF8 + data  # Arrow removes one, and this one is part of a value.
        if not data.endswith((b"\n", b"\r")):
            # Arrow then has no need to look for the last row, which newlines_in_values is for.
            data += b"\n"
        return csv.read_csv(
            pa.BufferReader(data),
            csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
            csv.ParseOptions(
                delimiter=self.delimiter,
                quote_char='"' if b'"' in data else False,
                ignore_empty_lines=self._width > 1,
                pad_short_rows=pad,
            ),
            csv.ConvertOptions(check_utf8=not data.isascii(), **_AS_TEXT),
        )

    def _sorted_out(self, block: Block, rows: Records) -> tuple[Vector, Vector]:
        """Which records are rows and which are to be skipped, or an error if none may be."""
        named, spare = len(self._dialect.header), self._dialect.spare_field
        kept = ~rows.empty if self._width > 1 else np.ones(len(rows.starts), bool)
        bad = np.zeros_like(kept)
        suspects = kept & ((rows.fields != named) if spare else (rows.fields != self._width))
        for index in np.flatnonzero(suspects):
            record, fields = block.data[rows.starts[index] : rows.ends[index]], rows.fields[index]
            bare_end = record.rstrip(b" \r\n").endswith(self.delimiter.encode())
            if not record.strip(filler(self.delimiter)) and fields != self._width:
                kept[index] = False
            elif (spare and fields == self._width and bare_end) or (
                fields < named and self._options.bad_rows == "pad"
            ):
                continue
            elif self._options.bad_rows == "skip":
                kept[index], bad[index] = False, True
            else:
                raise self._malformed(int(rows.lines[index]), int(fields))
        return kept, bad

    def _malformed(self, line: int, fields: int) -> DataError:
        named = len(self._dialect.header)
        remedies = ["bad_rows='skip' leaves such rows out"]
        if fields < named:
            remedies += ["bad_rows='pad' fills them with nulls", "skip_footer= drops a footer"]
        else:
            remedies.insert(0, f"Quote any value that holds {self.delimiter!r}")
        if line <= self._dialect.first_line + 1:
            remedies.append("skip_rows= and delimiter= say where the header is and how it splits")
        return DataError(
            f"Line {line} of {self._document.name!r} has {fields} field(s), and the table has "
            f"{named} column(s). {'; '.join(remedies)}."
        )

    def _place(self, line: int) -> str:
        return f"line {line} of {self._document.name!r}"

    def _place_of_row(self, block_line: int, row: int) -> str:
        if block_line not in self._row_lines:
            block = next(block for block in self._blocks() if block.line == block_line)
            rows = records(block, self.delimiter)
            self._row_lines[block_line] = rows.lines[self._sorted_out(block, rows)[0]]
        return self._place(self._row_lines[block_line][row])

    @functools.cached_property
    def _row_lines(self) -> dict[int, Vector]:
        """Only warnings need these, so the block is read again rather than kept."""
        return {}
