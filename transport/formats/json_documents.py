"""JSON and JSON Lines documents."""

import functools
import itertools
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO, TypeIs

import pyarrow as pa
import pyarrow.compute as pc

from transport.contract import Notes, Scan
from transport.errors import DataError
from transport.formats.base import Continuation, Document, Encoder, Format, FormatOptions
from transport.formats.json_blocks import Block, blocks
from transport.formats.json_parsing import Decoder, flat_table
from transport.formats.json_records import in_one_schema, json_line_blocks, table_of
from transport.formats.parallel import in_parallel
from transport.formats.text_input import utf8_chunks
from transport.formats.text_output import TextOutput, ending_of
from transport.values.kinds import kind, plain

_ABOUT_ROWS = {"meta", "metadata", "links", "schema", "count", "total", "page", "next", "previous"}
"""Keys that describe the rows beside them. Any other may be data, so its object stays whole."""
_LINES_NAMED = 5


def _tables(
    document: Document, options: FormatOptions, notes: Notes, *, lines: bool
) -> Iterator[pa.Table]:
    decoder = Decoder(document.name, lines, lines and options.bad_rows == "skip")
    upcoming = blocks(document, options.encoding, lines=lines)
    first = next(upcoming)
    records = decoder.records(first)
    if len(records) == 1 and not (lines or first.in_array) and isinstance(records[0], dict):
        if (second := next(upcoming, None)) is None:
            records = _rows_in(records[0], notes)
        else:
            upcoming = itertools.chain([second], upcoming)
    yield (sample := table_of(records))

    def table(block: Block) -> pa.Table:
        flat = flat_table(block, sample.schema)
        return table_of(decoder.records(block)) if flat is None else flat

    yield from in_parallel(table, upcoming)
    if decoder.skipped:
        some = ", ".join(map(str, sorted(decoder.skipped)[:_LINES_NAMED]))
        notes.warn(
            f"Left out {len(decoder.skipped):,} malformed line(s) of {document.name!r}, "
            f"beginning with line {some}."
        )


def _rows_in(whole: dict[str, Any], notes: Notes) -> list[Any]:
    """The rows of a document that is one object: those it wraps, or else the object itself."""
    names, rows = whole.get("columns"), whole.get("data")
    if (
        _all_are(names, str)
        and _all_are(rows, list)
        and whole.keys() <= {"columns", "index", "data"}
    ):
        fitting = len(set(names)) == len(names) and all(len(row) == len(names) for row in rows)
        if fitting and whole.get("index", list(range(len(rows)))) == list(range(len(rows))):
            return [dict(zip(names, row, strict=True)) for row in rows]
    lists = [key for key in whole if key not in _ABOUT_ROWS]
    if len(lists) == 1 and _all_are(whole[lists[0]], dict):
        others = ", ".join(repr(key) for key in whole if key != lists[0])
        notes.add(
            f"The rows are those under {lists[0]!r}."
            + (f" To read {others} too, as one row, give format='jsonl'." if others else "")
        )
        return list(whole[lists[0]])
    columns = list(whole.values())
    if columns and _all_are(columns, dict) and columns[0]:
        labels = [str(number) for number in range(len(columns[0]))]
        if all(list(column) == labels for column in columns):
            notes.add("Each key was read as a column, as pandas writes them.")
            return [{name: column[label] for name, column in whole.items()} for label in labels]
    return [whole]


def _all_are(values: Any, wanted: type) -> TypeIs[list[Any]]:
    return isinstance(values, list) and all(isinstance(value, wanted) for value in values)


def _read_together(
    documents: Sequence[Document], options: FormatOptions, scan: Scan, notes: Notes, *, lines: bool
) -> Iterator[tuple[int, pa.Table]]:
    tables = (
        (position, table)
        for position, document in enumerate(documents)
        for table in _tables(document, options, notes, lines=lines)
    )
    return in_one_schema(tables, options, scan, notes)


def _read(
    document: Document, options: FormatOptions, scan: Scan, notes: Notes, *, lines: bool
) -> Iterator[pa.Table]:
    return (table for _, table in _read_together([document], options, scan, notes, lines=lines))


def _require_finite(table: pa.Table) -> None:
    for name, column in zip(table.column_names, table.columns, strict=True):
        if kind(column.type) == "float":
            row = pc.index(pc.is_inf(plain(column)), True).as_py()
            if row >= 0:
                raise DataError(
                    f"Column {name!r}, row {row + 1}: JSON has no infinity. Replace it, give "
                    f"types={{{name!r}: 'text'}}, or write CSV or Parquet."
                )


class _LinesEncoder:
    def __init__(
        self,
        file: BinaryIO,
        schema: pa.Schema,
        options: FormatOptions,
        opening: bytes | None = None,
    ) -> None:
        self._output = TextOutput(file, options.encoding, continues=opening is not None)
        self._output.write(opening or b"")

    def write(self, table: pa.Table) -> None:
        _require_finite(table)
        for block in json_line_blocks(table):
            self._output.write(block, table)

    def close(self) -> None:
        self._output.close()


class _ArrayEncoder:
    def __init__(self, file: BinaryIO, schema: pa.Schema, options: FormatOptions) -> None:
        self._output = TextOutput(file, options.encoding)
        self._output.write(b"[")
        self._before_row = b"\n"

    def write(self, table: pa.Table) -> None:
        _require_finite(table)
        for block in filter(len, json_line_blocks(table, suffix=b",")):
            self._output.write(self._before_row)
            self._output.write(block[: -len(b",\n")], table)
            self._before_row = b",\n"

    def close(self) -> None:
        self._output.write(b"\n]\n")
        self._output.close()


def _continuation(document: Document, options: FormatOptions) -> Continuation | None:
    is_array = next(utf8_chunks(document, options.encoding, 2**10)).lstrip().startswith(b"[")
    anew = functools.partial(_LinesEncoder, options=options)
    if is_array or (ending := ending_of(document, options.encoding)) is None:
        return Continuation(None, None, anew)
    opening = b"" if ending[0][-1:] in b"\n" else b"\n"
    if opening:
        # This fails if the last record is cut off, and then nothing may be added after it.
        [last] = deque(blocks(document, options.encoding, lines=True), maxlen=1)
        Decoder(document.name, lines=True, skips_bad_lines=False).records(last)

    def encoder(file: BinaryIO, schema: pa.Schema) -> Encoder:
        return _LinesEncoder(file, schema, options, opening)

    return Continuation(None, encoder, anew)


JSON = Format(
    "json",
    functools.partial(_read, lines=False),
    _ArrayEncoder,
    read_together=functools.partial(_read_together, lines=False),
)
JSON_LINES = Format(
    "jsonl",
    functools.partial(_read, lines=True),
    _LinesEncoder,
    read_together=functools.partial(_read_together, lines=True),
    continuation=_continuation,
)
