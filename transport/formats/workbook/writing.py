"""Writes xlsx. Text is always a text cell, and so is a value that a number cell would change."""

import datetime as dt
import math
import re
import tempfile
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any, BinaryIO, Self

import pyarrow as pa
import xlsxwriter
from xlsxwriter.exceptions import FileCreateError

from transport.errors import DataError, SettingsError
from transport.formats.workbook.written import Written, as_properties
from transport.values.json_values import decode
from transport.values.kinds import JSON, Column, kind, plain, storage
from transport.values.numbers import FLOAT_DIGITS
from transport.values.text import to_text
from transport.values.unify import wider_type

MAX_ROWS = 1_048_576
MAX_COLUMNS = 16_384
MAX_CELL_CHARACTERS = 32_767
_NAME_LENGTH = 31
_NOT_IN_NAMES = re.compile(r"[\[\]:*?/\\\x00-\x1f]|^'|'$")
_ROWS_AT_ONCE = 5_000
_DAY = dt.timedelta(days=1)
_EPOCH = dt.datetime(1899, 12, 30)  # noqa: DTZ001
# Spreadsheets disagree about earlier days, because Excel holds that 1900 was a leap year.
_FIRST_DAY = dt.datetime(1900, 3, 1)  # noqa: DTZ001
_PATTERNS = {
    "date": "yyyy-mm-dd",
    "timestamp": "yyyy-mm-dd hh:mm:ss",
    "time": "hh:mm:ss",
    "duration": "[h]:mm:ss",
}


class _AllDigits(float):
    """XlsxWriter prints 16 digits, and some floats need 17."""

    def __format__(self, _: str) -> str:
        return repr(self).removesuffix(".0")


def sheet_name_for(name: str) -> str:
    """The nearest name that a sheet may have."""
    return _NOT_IN_NAMES.sub("_", name[:_NAME_LENGTH]) or "Sheet1"


def require_sheet_name(name: str) -> None:
    if sheet_name_for(name) != name:
        raise SettingsError(
            f"{name!r} cannot name a sheet, which has at most {_NAME_LENGTH} characters and none "
            "of [ ] : * ? / \\. Give another table=."
        )


class WorkbookEncoder:
    """Call `sheet`, then `write` its tables, whose types may differ, and so on for the next."""

    def __init__(self, file: BinaryIO) -> None:
        self._scratch = tempfile.TemporaryDirectory()
        settings = {"constant_memory": True, "tmpdir": self._scratch.name}
        self._book = xlsxwriter.Workbook(file, settings | {"use_zip64": True})
        self._styles = {k: self._book.add_format({"num_format": p}) for k, p in _PATTERNS.items()}
        self._bold = self._book.add_format({"bold": True})
        self._types: dict[str, dict[str, pa.DataType | None]] = {}
        self._rows: dict[str, tuple[int, int]] = {}

    def sheet(self, name: str, columns: Sequence[str], *, header: bool = True) -> None:
        require_sheet_name(name)
        if name.casefold() in map(str.casefold, self._types):
            raise SettingsError(f"Two sheets would be named {name!r}. Give another table=.")
        if len(columns) > MAX_COLUMNS:
            raise DataError(f"A sheet holds {MAX_COLUMNS:,} columns. Write Parquet or CSV.")
        self._sheet = self._book.add_worksheet(name)
        self._types[name] = dict.fromkeys(columns, pa.null())
        self._row = self._first_row = int(header)
        self._rows[name] = 0, 0
        for index, column in enumerate(columns):
            self._sheet.set_column(index, index, min(max(len(column) + 2, 19), 60))
            if header:
                self._sheet.write_string(0, index, column, self._bold)
        if header:
            self._sheet.freeze_panes(1, 0)

    def write(self, table: pa.Table) -> None:
        if self._row + len(table) > MAX_ROWS:
            raise DataError(f"A sheet holds {MAX_ROWS - 1:,} rows. Write Parquet or CSV.")
        names, columns = table.column_names, [plain(column) for column in table.columns]
        types = self._types[self._sheet.name]
        for name, column in zip(names, columns, strict=True):
            types[name] = None if types[name] is None else wider_type(types[name], column.type)
        styles = [self._styles.get(kind(column.type)) for column in columns]
        rows, null_rows = self._rows[self._sheet.name]
        for start in range(0, len(table), _ROWS_AT_ONCE):
            cells = [_cells(column[start : start + _ROWS_AT_ONCE]) for column in columns]
            for row in zip(*cells, strict=True):
                self._write_row(row, styles, names)
                null_rows = null_rows + 1 if row.count(None) == len(row) else 0
        self._rows[self._sheet.name] = rows + len(table), null_rows

    def _write_row(self, cells: Sequence[Any], styles: Sequence[Any], names: list[str]) -> None:
        sheet, row = self._sheet, self._row
        for index, cell in enumerate(cells):
            if type(cell) is str:
                if sheet.write_string(row, index, cell):
                    raise DataError(
                        f"Column {names[index]!r}, row {row - self._first_row + 1}: a cell holds "
                        f"{MAX_CELL_CHARACTERS:,} characters. Shorten it, or write Parquet or CSV."
                    )
            elif type(cell) is bool:
                sheet.write_boolean(row, index, cell)
            elif cell is not None:
                sheet.write_number(row, index, _AllDigits(cell), styles[index])
        self._row += 1

    def close(self) -> None:
        sheets = {name: Written(types, *self._rows[name]) for name, types in self._types.items()}
        for name, text in as_properties(sheets).items():
            self._book.set_custom_property(name, text, "text")
        try:
            self._book.close()
        except FileCreateError as error:
            raise error.args[0] from None
        finally:
            self.__exit__()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Remove the rows that wait in scratch files, whether or not the workbook was finished."""
        for sheet in self._book.worksheets():
            sheet._opt_close()
        self._scratch.cleanup()


def _cells(column: Column) -> list[Any]:
    """Each value as a number, a boolean or a text."""
    own = kind(column.type)
    if own in {"text", "boolean", "null"}:
        values: list[Any] = column.to_pylist()
        return values
    if column.type == JSON:
        return [text and _json_cell(text) for text in storage(column).to_pylist()]
    if (as_number := _AS_NUMBER.get(own)) is None:
        return _cells(to_text(column))
    texts = to_text(column).to_pylist()
    values = texts if own in {"float", "decimal"} else column.to_pylist()
    numbers = [None if value is None else as_number(value) for value in values]
    return [text if number is None else number for number, text in zip(numbers, texts, strict=True)]


def _json_cell(text: str) -> Any:
    value = decode(text)
    if isinstance(value, str | bool | float):
        return value
    return value if isinstance(value, int) and _integer(value) is not None else text


def _integer(value: int) -> int | None:
    return value if abs(value) < 10**FLOAT_DIGITS else None


def _float(text: str) -> float | None:
    return number if math.isfinite(number := float(text)) else None


def _decimal(text: str) -> float | None:
    return float(text) if Decimal(f"{float(text):.{FLOAT_DIGITS}g}") == Decimal(text) else None


def _days(span: dt.timedelta) -> float | None:
    """Cells keep time to the millisecond."""
    finer = span.microseconds % 1000 or getattr(span, "nanoseconds", 0)
    return None if finer or span.days < 0 else span / _DAY


def _timestamp(moment: dt.datetime) -> float | None:
    if getattr(moment, "nanosecond", 0) or moment < _FIRST_DAY:
        return None
    return _days(dt.datetime.combine(moment.date(), moment.time()) - _EPOCH)


_AS_NUMBER: dict[str, Callable[[Any], float | None]] = {
    "integer": _integer,
    "float": _float,
    "decimal": _decimal,
    "date": lambda day: _timestamp(dt.datetime.combine(day, dt.time())),
    "timestamp": _timestamp,
    "time": lambda time: _days(dt.datetime.combine(_EPOCH, time) - _EPOCH),
    "duration": _days,
}
