"""Where a table stands among the rows of a text file or a sheet, and what its columns are named."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from transport.errors import DataError, SettingsError
from transport.formats.base import MAX_COLUMNS

type Cells = Sequence[str]

NULL_WORDS = ("NA", "N/A", "n/a", "NULL", "null", "Null", "None", "#N/A", "<NA>", "NaT", "\\N")
_VALUE = re.compile(r"[-+]?[.,]?\d[-+\d.,:/ TZeE]*|true|false", re.IGNORECASE)
_PERIOD = re.compile(r"(19|20)\d\d([-/.]\d\d?){0,2}|\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?")
_TOTALS = re.compile(
    r"(grand |sub)?totale?s?|sum|summe|gesamt(summe|ergebnis)?|insgesamt|totaal", re.IGNORECASE
)
_TITLE = re.compile(
    r"^#(?! ?of\b)|: |\b(report|export|extract|list)$"
    r"|^(report|export|extract|list|table) (\d|of |for )"
    r"|\b(exported|generated|created|printed|as of)\b.*\d|\w \w.*\b(19|20)\d\d$",
    re.IGNORECASE,
)
_DATED = re.compile(r"\b(19|20)\d\d\b|\d[-/.:]\d\d")
_RANGE = re.compile(r"([A-Z]{1,4})([1-9]\d*)?(?::([A-Z]{1,4})([1-9]\d*)?)?")
_ROWS_COMPARED = 10


@dataclass(frozen=True)
class CellRange:
    """Positions count from 0, and the last ones are excluded. None is no bound."""

    first_row: int = 0
    last_row: int | None = None
    first_column: int = 0
    last_column: int | None = None


def cell_range(text: str) -> CellRange:
    """`B3:F200`, `B3:F`, `B:F`, or `B3` for everything from that cell on."""
    if found := _RANGE.fullmatch(text.upper().replace("$", "").strip()):
        left, top, right, bottom = found.groups()
        first_row, first_column = int(top or 1) - 1, _column_number(left) - 1
        last_row = int(bottom) if bottom else None
        last_column = _column_number(right) if right else None
        if (last_row or first_row + 1) > first_row and (last_column or 26**5) > first_column:
            return CellRange(first_row, last_row, first_column, last_column)
    raise SettingsError(f"cell_range={text!r} is not a range such as 'B3:F200', 'B3:F' or 'B:F'.")


def _column_number(letters: str) -> int:
    return sum((ord(letter) - 64) * 26**place for place, letter in enumerate(reversed(letters)))


def column_names(cells: Cells) -> list[str]:
    """Distinct names: a blank becomes `column_3`, and a repeat of `a` becomes `a_2`."""
    require_column_count(len(cells))
    given = [cell.strip() for cell in cells]
    taken, used = set(given), Counter[str]()
    names = []
    for position, cell in enumerate(given, 1):
        name = base = cell or f"column_{position}"
        used[base] += 1
        if used[base] > 1 or (not cell and base in taken):
            while (name := f"{base}_{max(used[base], 2)}") in taken:
                used[base] += 1
        taken.add(name)
        names.append(name)
    return names


def require_column_count(count: int) -> None:
    if count > MAX_COLUMNS:
        raise DataError(
            f"The table has {count:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Check that its rows are on separate lines, or reshape it."
        )


def is_totals_row(cells: Cells) -> bool:
    filled = [cell.strip() for cell in cells if cell.strip()]
    labelled = len(filled) > 1 and _TOTALS.fullmatch(filled[0].partition("(")[0].rstrip(": "))
    return bool(labelled) and all(map(_is_value, filled[1:]))


def title_warning(place: str, rows_above_header: int) -> str:
    return (
        f"{place} was taken as the header, but looks like a title. "
        f"Give skip_rows={rows_above_header}, or skip_rows=0 if it is right."
    )


def is_data_row(header: Cells, below: Cells) -> bool:
    """Whether a supposed header has numbers wherever the next row has, and they are no labels."""
    over_values = [
        name.strip() for name, cell in zip(header, below, strict=False) if _is_value(cell)
    ]
    counting = [cell.strip() for cell in header if _is_value(cell)]
    return (
        bool(over_values)
        and all(map(_is_value, over_values))
        and not all(map(_PERIOD.fullmatch, over_values))
        and counting != [str(number) for number in range(len(counting))]
    )


def header_position(rows: Sequence[Cells]) -> int:
    """How many of these first rows stand above the header. When in doubt, only blank ones do."""
    filled = [position for position, row in enumerate(rows) if any(map(str.strip, row))]
    if len(filled) < 2:
        return filled[0] if filled else 0
    if all(len(row) < 2 for row in rows):
        return _lone_header(rows, filled)
    shape = _Shape.of([rows[position] for position in filled])
    best, above = filled[0], list[Cells]()
    for index, position in enumerate(filled):
        row = rows[position]
        below = [rows[later] for later in filled[index + 1 : index + _ROWS_COMPARED]]
        if above and shape.fits(row) and not shape.is_sparse(row) and _could_be_header(row):
            set_apart = position > filled[index - 1] + 1
            if _heads_values(row, below) or _only_titles(
                above, row, below, shape, set_apart=set_apart
            ):
                best = position
        before_blank = position + 1 < len(rows) and not _count(rows[position + 1])
        if not _may_be_title(row, below, shape, before_blank=before_blank):
            break
        above.append(row)
    return best


def other_header(rows: Sequence[Cells], header: int) -> int | None:
    """In one column of text, nothing tells a title from a name. This row would be the name."""
    if any(len(row) > 1 for row in rows):
        return None
    cells = ["".join(row).strip() for row in rows]
    below = next((n for n in range(header + 1, len(cells) - 1) if cells[n]), None)
    if below is None or _is_value(cells[below]) or not _TITLE.search(cells[header]):
        return None
    is_set_apart = below > header + 1 or _is_marked([cells[header]]) or _is_marked([cells[below]])
    if not is_set_apart:
        return None
    return next((n for n in range(below, len(cells)) if _is_lone_name(cells[n])), None)


def _lone_header(rows: Sequence[Cells], filled: list[int]) -> int:
    """In one column, the word just above the numbers or dates, if titles stand above that word.

    A word under a name may as well be a unit or a stray value, so the titles must show themselves.
    """
    cells = [rows[position][0].strip() for position in filled]
    words = [n for n, cell in enumerate(cells) if not _is_value(cell) and cell not in NULL_WORDS]
    last = words[-1] if words else 0
    if not 0 < last < min(_ROWS_COMPARED, len(cells) - 1) or len(words) <= last:
        return filled[0]
    is_set_apart = filled[last] > filled[last - 1] + 1
    titles = [_TITLE.search(cell) or (is_set_apart and " " in cell) for cell in cells[:last]]
    is_titled = all(titles) or (is_set_apart and any(map(_TITLE.search, cells[:last])))
    return filled[last] if is_titled and _is_lone_name(cells[last]) else filled[0]


def _is_lone_name(cell: str) -> bool:
    return bool(cell) and not _TITLE.search(cell)


@dataclass(frozen=True)
class _Shape:
    """What the rows of the table proper have in common."""

    least_cells: int
    cells: int
    most_filled: int

    @classmethod
    def of(cls, rows: Sequence[Cells]) -> _Shape:
        widths = Counter(len(row) for row in rows if len(row) > 1)
        width = max(widths, key=lambda cells: (widths[cells], cells), default=1)
        usual = [row for row in rows if len(row) == width]
        ends_in_separator = not any(row[-1].strip() for row in usual)
        is_full = any(all(map(str.strip, row)) for row in usual)
        return cls(width - ends_in_separator, width, width if is_full else max(map(_count, usual)))

    def fits(self, row: Cells) -> bool:
        return len(row) >= self.least_cells and extent(row) <= self.cells

    def is_sparse(self, row: Cells) -> bool:
        count = _count(row)
        unnamed_index = not row[0].strip() and count == self.most_filled - 1
        return count * 2 <= self.most_filled and not unnamed_index


def _may_be_title(row: Cells, below: Sequence[Cells], shape: _Shape, *, before_blank: bool) -> bool:
    if not shape.fits(row) or shape.is_sparse(row) or row[0].rstrip().endswith(":"):
        return True
    if _could_be_header(row) and _heads_values(row, below[:1]) and not before_blank:
        return False
    sentence = _is_prose(row) and (before_blank or not any(map(_is_prose, below)))
    dated = before_blank and any(map(_is_value, row))
    # As wide as the table, `Q1: age` and `#id` are more often names than remarks.
    stamped = before_blank or row[0].startswith("# ") or any(map(_DATED.search, row))
    return extent(row) < shape.most_filled or (_is_marked(row) and stamped) or sentence or dated


def _only_titles(
    above: Sequence[Cells], row: Cells, below: Sequence[Cells], shape: _Shape, *, set_apart: bool
) -> bool:
    """Whether these rows are titles, judged with no numbers below to tell the header by."""
    if not all(shape.is_sparse(r) or _is_marked(r) or not shape.fits(r) for r in above):
        return False
    if set_apart or any(map(_is_marked, above)) or any(map(_PERIOD.fullmatch, row)):
        return all(not shape.fits(r) or _count(r) < shape.most_filled for r in above)
    # Otherwise it may be one column of text in which the separator was not quoted.
    sentences = any(" " in "".join(title).strip() for title in above)
    padded = shape.most_filled > 2 and all(map(shape.fits, above))
    unlike_rows = bool(below) and set(row).isdisjoint(cell for later in below for cell in later)
    lone_cells = all(_count(title) == 1 for title in above)
    return (sentences or padded or unlike_rows) and lone_cells and not _is_prose(row)


def _is_marked(row: Cells) -> bool:
    return row[0].startswith("#") or ": " in f"{row[0]} "


def _is_prose(row: Cells) -> bool:
    return any(cell.startswith(" ") for cell in row[1:])


def _could_be_header(row: Cells) -> bool:
    return all(_PERIOD.fullmatch(cell.strip()) for cell in row if _is_value(cell))


def _heads_values(row: Cells, below: Sequence[Cells]) -> bool:
    """Whether a word stands over a number or a date."""
    return any(
        _is_value(cell) and name.strip() not in {"", *NULL_WORDS} and not _is_value(name)
        for later in below
        for name, cell in zip(row, later, strict=False)
    )


def _is_value(cell: str) -> bool:
    return _VALUE.fullmatch(cell.strip()) is not None


def _count(row: Cells) -> int:
    return sum(map(bool, map(str.strip, row)))


def extent(row: Cells) -> int:
    """The number of cells up to the last that is not blank."""
    return next((end for end in range(len(row), 0, -1) if row[end - 1].strip()), 0)
