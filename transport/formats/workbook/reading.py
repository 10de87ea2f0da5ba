"""Chooses a sheet, and finds the table in it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any
from xml.etree.ElementTree import ParseError
from xml.parsers.expat import ExpatError

import pyarrow as pa
from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    CellError,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from transport.contract import Notes, Scan
from transport.errors import DataError, SettingsError
from transport.formats import layout
from transport.formats.archive import chosen_stream
from transport.formats.base import Document, FormatOptions
from transport.formats.inference import typed_table
from transport.formats.quiet_notes import QuietNotes
from transport.formats.workbook import columns
from transport.formats.workbook.survey import (
    Survey,
    column_letters,
    listed_sheets,
    require_safe_to_open,
    surveyed,
)
from transport.formats.workbook.written import Written, as_written
from transport.values.kinds import MOMENTS, NUMBERS, Column, kind, parse_type

type Row = Sequence[Any]

_ROWS_TO_FIND_HEADER = 100
_CELLS_NAMED = 5


class NotAWorkbookError(DataError):
    """As against one that is locked or past a limit, whose sheets are worth keeping."""


@dataclass(frozen=True)
class _Grid:
    """Cells, and where they stand in their sheet."""

    rows: list[Row]
    numbers: Sequence[int]
    """The number that a spreadsheet shows beside each row."""
    first_column: int

    def part(self, rows: slice) -> _Grid:
        return replace(self, rows=self.rows[rows], numbers=self.numbers[rows])

    def cell_name(self, row: int, column: int) -> str:
        return f"{column_letters(self.first_column + column)}{self.numbers[row]}"


@contextmanager
def _opened(document: Document) -> Iterator[CalamineWorkbook]:
    try:
        require_safe_to_open(document)
        with document.open() as file, CalamineWorkbook.from_filelike(file) as book:
            yield book
    except PasswordError:
        raise DataError(f"{document.name!r} has a password. Save a copy without one.") from None
    except CalamineError, ExpatError, ParseError:
        raise NotAWorkbookError(
            f"{document.name!r} is damaged, cut off, locked with a password or not a workbook. "
            "If it is text under a workbook's name, give format='csv'."
        ) from None


def _worksheets(book: CalamineWorkbook) -> list[str]:
    return [sheet.name for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]


def streams(document: Document, options: FormatOptions) -> list[str]:
    with _opened(document) as book:
        return _worksheets(book)


def all_sheets(document: Document) -> list[str]:
    """Sheets of every kind, such as those that hold only a chart."""
    with _opened(document) as book:
        return book.sheet_names


def default_sheet(document: Document) -> str:
    """The sheet to read when none is named."""
    # Most workbooks have one sheet, and opening one means loading all of its shared text.
    if len(names := listed_sheets(document)) == 1:
        return names[0]
    with _opened(document) as book:
        return _chosen(book, "", document)


def _chosen(book: CalamineWorkbook, wanted: str, document: Document) -> str:
    """A sheet by name or position. With neither, the only one that shows any cell."""
    names = _worksheets(book)
    if wanted not in names and wanted.isdecimal() and int(wanted) < len(names):
        return names[int(wanted)]
    if wanted or len(names) < 2:
        return chosen_stream(names, wanted, document, "sheet")
    hidden = {s.name for s in book.sheets_metadata if s.visible != SheetVisibleEnum.Visible}
    shown = [name for name in names if name not in hidden] or names
    filled = [name for name in shown[1:] if _has_cells(book, name, document)]
    if not filled or _has_cells(book, shown[0], document):
        filled.insert(0, shown[0])
    return chosen_stream(filled, "", document, "sheet")


def _has_cells(book: CalamineWorkbook, name: str, document: Document) -> bool:
    surveyed(document, name)
    return book.get_sheet_by_name(name, load_merged_cells=False).start is not None


def _loaded(document: Document, wanted: str) -> tuple[str, _Grid, Survey]:
    with _opened(document) as book:
        name = _chosen(book, wanted, document)
        survey = surveyed(document, name)
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        rows: list[Any] = sheet.to_python(preserve_errors=True, empty_as_none=True)
        top, left = sheet.start or (0, 0)
    return name, _Grid(rows, range(top + 1, top + 1 + len(rows)), left), survey


def read(
    document: Document, options: FormatOptions, scan: Scan, notes: Notes
) -> Iterator[pa.Table]:
    name, grid, survey = _loaded(document, scan.stream)
    yield _Sheet(document, name, options, notes).table(grid, survey)


def rewritable_table(document: Document, sheet: str, options: FormatOptions) -> pa.Table:
    """A sheet's table, provided that writing it again would give back all that the sheet holds."""
    name, grid, survey = _loaded(document, sheet)
    plain_options = FormatOptions(header=options.header)
    reading = _Sheet(document, name, plain_options, QuietNotes())
    table = reading.table(grid, survey)
    losses = reading.left_out + ["formulas"] * survey.has_formulas
    losses += ["comments, charts or macros"] * survey.has_attachments
    if losses:
        raise SettingsError(
            f"Adding to sheet {name!r} means writing {document.name!r} anew, which would lose its "
            f"{losses[0]}. Write to another file, or give if_exists='replace'."
        )
    return table


class _Sheet:
    """Finds the table in one sheet."""

    def __init__(self, document: Document, name: str, options: FormatOptions, notes: Notes) -> None:
        self._options, self._notes = options, notes
        self._place = f"Sheet {name!r} of {document.name!r}"
        self._written = as_written(document, name)
        self._errors: list[str] = []
        self.left_out: list[str] = []

    def table(self, grid: _Grid, survey: Survey) -> pa.Table:
        grid = self._within_range(grid)
        header, grid = self._split_at_header(grid)
        grid = self._data_rows(grid, header)
        by_column = list(zip(*grid.rows, strict=True)) or [()] * len(header)
        kept = [
            index
            for index, cells in enumerate(by_column)
            if header[index] or cells.count(None) < len(cells) or self._options.header is False
        ]
        names = self._names([header[index] for index in kept])
        data = [
            self._column(grid, i, by_column[i], name) for i, name in zip(kept, names, strict=True)
        ]
        self._warn_of_missing_values(survey)
        table = pa.table(data, names)
        return typed_table(table, self._options, self._notes, infer=False)

    def _within_range(self, grid: _Grid) -> _Grid:
        if self._options.cell_range is None or not grid.rows:
            return grid
        wanted = layout.cell_range(self._options.cell_range)
        grid = grid.part(_shifted(wanted.first_row, wanted.last_row, grid.numbers[0] - 1))
        across = _shifted(wanted.first_column, wanted.last_column, grid.first_column)
        rows = [row[across] for row in grid.rows]
        return _Grid(rows, grid.numbers, grid.first_column + across.start)

    def _split_at_header(self, grid: _Grid) -> tuple[list[str], _Grid]:
        options = self._options
        if options.skip_rows is not None and grid.rows:
            top = layout.cell_range(options.cell_range).first_row if options.cell_range else 0
            grid = grid.part(_shifted(top + options.skip_rows, None, grid.numbers[0] - 1))
        grid = grid.part(
            slice(next((i for i, r in enumerate(grid.rows) if not _blank(r)), 0), None)
        )
        if not grid.rows or options.header is not True:
            width = len(grid.rows[0]) if grid.rows else 0
            if isinstance(options.header, list) and width not in {0, len(options.header)}:
                raise SettingsError(
                    f"{self._place} has {width} columns, and header= names {len(options.header)}."
                )
            return options.header if isinstance(options.header, list) else [""] * width, grid
        head = [list(map(columns.cell_text, row)) for row in grid.rows[:_ROWS_TO_FIND_HEADER]]
        settled = (
            options.skip_rows is not None or options.cell_range or self._is_as_written(head[0])
        )
        if position := 0 if settled else layout.header_position(head):
            above = grid.numbers[position] - 1
            self.left_out.append("title rows")
            self._notes.add(f"{self._place}: skipped {above} row(s) above the header (skip_rows=).")
        if not settled and (other := layout.other_header(head, position)) is not None:
            place = f"{self._place}: row {grid.numbers[position]}"
            self._notes.warn(layout.title_warning(place, grid.numbers[other] - 1))
        return head[position], grid.part(slice(position + 1, None))

    def _is_as_written(self, header: list[str]) -> bool:
        return self._written is not None and header == list(self._written.types)

    def _names(self, header: list[str]) -> list[str]:
        return header if self._is_as_written(header) else layout.column_names(header)

    def _data_rows(self, grid: _Grid, header: list[str]) -> _Grid:
        written: Written | None = self._written if self._is_as_written(header) else None
        if written and len(grid.rows) + written.null_rows_at_end == written.rows:
            rows = grid.rows + [[None] * len(header)] * written.null_rows_at_end
            grid = _Grid(rows, range(2, 2 + len(rows)), 0)
        elif len(header) > 1 and (blank := _blank_positions(grid.rows)):
            kept = [index for index in range(len(grid.rows)) if index not in blank]
            grid = replace(
                grid, rows=[grid.rows[i] for i in kept], numbers=[grid.numbers[i] for i in kept]
            )
        if footer := self._options.skip_footer:
            grid = grid.part(slice(-footer))
        last = list(map(columns.cell_text, grid.rows[-1])) if len(grid.rows) > 1 else None
        if last and not written and layout.is_totals_row(last):
            self._notes.warn(
                f"{self._place}: row {grid.numbers[-1]} looks like a totals row, and was kept. "
                "skip_footer=1 leaves it out."
            )
        return grid

    def _column(self, grid: _Grid, index: int, cells: Sequence[Any], name: str) -> Column:
        options, classes = self._options, columns.classes_of(cells)
        if CellError in classes:
            failed = {row: cell for row, cell in enumerate(cells) if type(cell) is CellError}
            self._errors += [f"{grid.cell_name(r, index)} ({c.value})" for r, c in failed.items()]
            cells = [None if row in failed else cell for row, cell in enumerate(cells)]
            classes = columns.classes_of(cells)
        given = "text" if options.types == "text" else dict(options.types or {}).get(name)
        if given is not None and kind(parse_type(given)) == "text":
            return columns.as_text(cells)
        stored = self._written.types.get(name) if self._written else None
        if stored is not None and (column := columns.restored(cells, classes, stored)) is not None:
            return column
        if str in classes and len(classes) > 1:
            nulls = set(options.null_values or ())
            cells = [None if type(c) is str and (c in nulls or not c.strip()) else c for c in cells]
            classes = columns.classes_of(cells)
        if (column := columns.uniform(cells, classes)) is not None:
            if classes == {str} and given is None:
                self._note_if_disguised(name, column)
            return column
        if given is not None:
            return columns.as_text(cells)
        column = columns.mixed(cells, classes)
        if kind(column.type) == "text":
            self.left_out.append(f"dates among other values in column {name!r}")
        rare = Counter(type(cell) for cell in cells if cell is not None).most_common()[-1][0]
        row = next(row for row, cell in enumerate(cells) if type(cell) is rare)
        self._notes.warn(
            f"{self._place}: column {name!r} mixes kinds of value, as in "
            f"{grid.cell_name(row, index)}. All were kept. null_values= or types= settles it."
        )
        return column

    def _note_if_disguised(self, name: str, text: Column) -> None:
        sample = pa.table({name: text[:_ROWS_TO_FIND_HEADER]})
        seeming = kind(typed_table(sample, FormatOptions(), QuietNotes())[name].type)
        if seeming in {*NUMBERS, *MOMENTS} and not self._options.date_format:
            self._notes.add(
                f"{self._place}: column {name!r} stays text, because its cells are stored as text. "
                f"types={{{name!r}: {seeming!r}}} converts it."
            )

    def _warn_of_missing_values(self, survey: Survey) -> None:
        if self._errors:
            self.left_out.append("error cells")
            self._notes.warn(
                f"{self._place}: error cells were read as null: {_some(self._errors)}."
            )
        if survey.without_value:
            self._notes.warn(
                f"{self._place}: formulas with no stored value were read as null: "
                f"{_some(survey.without_value)}. Calculate and save it in a spreadsheet."
            )


def _blank(row: Row) -> bool:
    return all(cell is None or cell == "" for cell in row)


def _blank_positions(rows: list[Row]) -> set[int]:
    return {index for index, row in enumerate(rows) if not row[0] and _blank(row)}


def _shifted(start: int, stop: int | None, origin: int) -> slice:
    return slice(max(start - origin, 0), None if stop is None else max(stop - origin, 0))


def _some(cells: list[str]) -> str:
    more = len(cells) - _CELLS_NAMED
    return ", ".join(cells[:_CELLS_NAMED]) + (f" and {more:,} more" if more > 0 else "")
