"""Types a table that arrives in pieces, reading them as often as that takes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from transport.contract import Notes, Scan
from transport.errors import DataError, NotFoundError, suggestion
from transport.formats.base import FormatOptions
from transport.formats.inference.columns import Attempt, Conventions, Search, given_type
from transport.formats.layout import require_column_count
from transport.formats.parallel import in_parallel
from transport.formats.text_bytes import single
from transport.values.casting import cast_exact
from transport.values.kinds import ANY_DECIMAL, NUMBERS, Column, kind, plain
from transport.values.text import to_text

_REMEMBERED_BYTES = 32 * 2**20
_NAMED_IN_A_NOTE = 5


@dataclass(frozen=True)
class Piece:
    """Some rows. Pieces may differ in their columns, but not in a column's type."""

    table: pa.Table
    place: Callable[[int], str] | None = None
    """Where a row is, such as `line 7 of 'visits.csv'`. It may be slow."""
    document: int = 0
    unnamed: tuple[str, ...] = ()
    """Columns to leave out if they are empty throughout."""
    skipped: tuple[str, ...] = ()
    """Where the malformed rows were that have been left out."""


type Pieces = Callable[[], Iterable[Callable[[], Piece]]]
"""Gives the same pieces each time, as tasks that may run on other threads."""


@dataclass(frozen=True)
class _Read:
    """What is kept of a piece."""

    document: int
    rows: int
    columns: dict[str, Attempt | Column]


def typed_table(
    table: pa.Table, options: FormatOptions, notes: Notes, infer: bool = True
) -> pa.Table:
    """Apply `types`, `null_values` and `date_format`, and if `infer`, type the other text too."""
    conventions = Conventions("everything" if infer else "nothing")
    if not (infer or options.types or options.null_values or options.date_format):
        return table
    whole = Scan("", whole=True)
    [(_, typed)] = typed_pieces(lambda: [lambda: Piece(table)], options, conventions, whole, notes)
    return typed


def typed_pieces(
    pieces: Pieces, options: FormatOptions, conventions: Conventions, scan: Scan, notes: Notes
) -> Iterator[tuple[int, pa.Table]]:
    """Each piece in the schema of the whole, with its document's position."""
    typing = _Typing(pieces, options, conventions, scan)
    kept: list[_Read] | None = [] if scan.whole and scan.limit is None else None
    typing.settle(kept)
    typing.report(notes)
    first_row = 0
    for read in typing.reread() if kept is None else _drained(kept):
        yield read.document, typing.finish(read, first_row)
        first_row += read.rows


def _drained(reads: list[_Read]) -> Iterator[_Read]:
    reads.reverse()
    while reads:
        yield reads.pop()


class _Typing:
    def __init__(
        self, pieces: Pieces, options: FormatOptions, conventions: Conventions, scan: Scan
    ) -> None:
        self._pieces, self._options, self._conventions = pieces, options, conventions
        self._scan = scan
        self._searches: dict[str, Search] = {}
        self._other_types: dict[str, pa.DataType] = {}
        self._names: dict[str, None] = {}
        self._named: set[str] = set()
        self._unread: set[str] = set()
        self._skipped: list[str] = []
        self._skipped_count = 0
        self._rows: list[int] = []
        self._remembered: list[Piece] | None = None

    def settle(self, kept: list[_Read] | None) -> None:
        self._first_pass(kept)
        while stale := self._stale():
            for index, (piece, texts, read) in enumerate(self._pass(stale)):
                self._absorb(piece, texts, read, sum(self._rows[:index]))
                if kept is not None:
                    kept[index].columns.update(read.columns)
        self._require_given_columns()
        for search in self._searches.values():
            search.require_fit()
        blank = {name for name, search in self._searches.items() if search.is_blank}
        left_out = self._unread | (blank - self._named)
        self._names = {name: None for name in self._names if name not in left_out}

    def _first_pass(self, kept: list[_Read] | None) -> None:
        remembered: list[Piece] = []
        size = first_row = 0
        for piece, texts, read in in_parallel(self._attempt, self._pieces()):
            names = piece.table.column_names
            self._names |= dict.fromkeys(names)
            require_column_count(len(self._names))
            self._named |= set(names).difference(piece.unnamed)
            self._unread |= set(names).difference(read.columns)
            self._skipped += piece.skipped[: _NAMED_IN_A_NOTE - len(self._skipped)]
            self._skipped_count += len(piece.skipped)
            self._absorb(piece, texts, read, first_row)
            self._rows.append(read.rows)
            first_row += read.rows
            if kept is not None:
                kept.append(read)
            size += piece.table.get_total_buffer_size()
            remembered.append(piece)
            if size > _REMEMBERED_BYTES:
                remembered.clear()
        self._remembered = remembered or None

    def _stale(self) -> set[str]:
        for search in self._searches.values():
            search.conclude()
        stale = {name for name, search in self._searches.items() if search.stale}
        for name in stale:
            self._searches[name].restart()
        return stale

    def _pass(self, names: set[str] | None) -> Iterator[tuple[Piece, dict[str, pa.Array], _Read]]:
        """The pieces once more. Rows added to the end meanwhile are left for the next read."""
        tasks: Iterable[Piece | Callable[[], Piece]] = self._remembered or self._pieces()
        done = in_parallel(lambda task: self._attempt(task, names), tasks)
        for rows in self._rows:
            result = next(done, None)
            if result is not None and result[2].rows > rows:
                shorter = replace(result[0], table=result[0].table.slice(0, rows))
                result = self._attempt(shorter, names)
            if result is None or result[2].rows < rows:
                raise DataError("The data changed while it was read. Read it again.")
            yield result

    def reread(self) -> Iterator[_Read]:
        return (read for _, _, read in self._pass(None))

    def _attempt(
        self, task: Piece | Callable[[], Piece], names: set[str] | None = None
    ) -> tuple[Piece, dict[str, pa.Array], _Read]:
        piece = task if isinstance(task, Piece) else task()
        table, wanted = piece.table, self._scan.columns
        if names is None and wanted and set(wanted).issubset(table.column_names):
            names = set(wanted)
        texts, read = {}, _Read(piece.document, len(table), {})
        for name, column in zip(table.column_names, table.columns, strict=True):
            if (names is not None and name not in names) or name in self._scan.exclude:
                continue
            if (text := self._as_text(name, column)) is None:
                read.columns[name] = self._without_null_values(column)
                continue
            if name not in self._searches:
                self._searches.setdefault(name, Search(name, self._options, self._conventions))
            texts[name] = text
            read.columns[name] = self._searches[name].attempt(text)
        return piece, texts, read

    def _as_text(self, name: str, column: Column) -> pa.Array | None:
        if column.type != pa.string():
            patterns = self._options.date_format
            needs_text = given_type(name, self._options) == ANY_DECIMAL or (
                isinstance(patterns, dict) and name in patterns and kind(column.type) == "integer"
            )
            if kind(column.type) != "text" and not needs_text:
                return None
            column = to_text(column).cast(pa.string())
        text = single(column)
        if self._options.null_values:
            listed = pa.array(self._options.null_values, pa.string())
            is_null = pc.or_(pc.is_in(text, listed), pc.is_in(pc.utf8_trim(text, " "), listed))
            text = pc.if_else(is_null, None, text)
        return text

    def _without_null_values(self, column: Column) -> Column:
        if not self._options.null_values or kind(column.type) not in NUMBERS:
            return column
        column, listed = plain(column), []
        for value in self._options.null_values:
            with suppress(pa.ArrowInvalid):
                listed.append(pa.scalar(value).cast(column.type))
        return pc.if_else(pc.is_in(column, pa.array(listed, column.type)), None, column)

    def _absorb(
        self, piece: Piece, texts: dict[str, pa.Array], read: _Read, first_row: int
    ) -> None:
        place = piece.place or (lambda row: f"row {first_row + row + 1}")
        for name, found in read.columns.items():
            if isinstance(found, Attempt):
                read.columns[name] = self._searches[name].absorb(found, texts[name], place)
            else:
                self._other_types[name] = found.type

    def _require_given_columns(self) -> None:
        for setting in ("types", "date_format"):
            given = getattr(self._options, setting)
            for name in given if isinstance(given, dict) and self._names else ():
                if name not in self._names:
                    raise NotFoundError(
                        f"{setting}= names {name!r}, and there is no such column. "
                        + suggestion(name, self._names)
                    )

    def report(self, notes: Notes) -> None:
        if self._skipped:
            notes.warn(
                f"Left out {self._skipped_count:,} malformed row(s): "
                f"{_some(self._skipped, self._skipped_count)}."
            )
        by_place: dict[tuple[str, str], list[str]] = {}
        for search in (self._searches[name] for name in self._names if name in self._searches):
            for remark, serious in search.remarks():
                (notes.warn if serious else notes.add)(remark)
            if found := search.strays():
                by_place.setdefault(found, []).append(repr(search.name))
        for (place, others), names in by_place.items():
            subject = "Column {} stays" if len(names) == 1 else "Columns {} stay"
            notes.warn(
                f"{subject.format(_some(names, len(names)))} text: {place} has something else "
                f"among the {others}. If it means null, give null_values=; if it is a row of "
                "totals or units, give skip_footer=, or skip_rows= with header=."
            )

    def finish(self, read: _Read, first_row: int) -> pa.Table:
        columns = []
        for name in self._names:
            found = read.columns.get(name)
            if name in self._searches:
                found = found or Attempt(None, pa.nulls(read.rows, pa.string()))
                columns.append(self._searches[name].finish(found, first_row))
                continue
            own_type = self._other_types[name]
            if found is None:
                found = pa.chunked_array([pa.nulls(read.rows, own_type)])
            target = given_type(name, self._options) if self._options.types != "text" else None
            columns.append(cast_exact(found, target or own_type, name, first_row=first_row))
        if not columns:
            return pa.table({"": pa.nulls(read.rows)}).select([])
        return pa.table(columns, list(self._names))


def _some(items: Sequence[str], count: int) -> str:
    more = f" and {count - _NAMED_IN_A_NOTE:,} more" if count > _NAMED_IN_A_NOTE else ""
    return ", ".join(items[:_NAMED_IN_A_NOTE]) + more
