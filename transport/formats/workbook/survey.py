"""Looks through a workbook's XML before calamine loads it.

calamine builds a sheet as one dense grid and aborts the process if that does not fit in memory. It
also gives a formula with no stored value as an empty cell.
"""

import posixpath
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from xml.etree import ElementTree
from xml.parsers import expat

from transport.errors import DataError
from transport.formats import archive
from transport.formats.base import Document

MAX_CELLS = 50_000_000
"""In the rectangle round a sheet's values, whether or not they are empty."""
MAX_TEXT_BYTES = 2 * 2**30

_BLOCK_BYTES = 1 << 20
_WIDE_CELL = re.compile(rb' r="([A-Z]{2,})\d+"[^>]*(?<!/)>')
_REFERENCE = re.compile(rb' r="([A-Z]+)(\d+)"')
_FORMULA = re.compile(rb"f(?<=[<:]f)[ >/]")
_UNCALCULATED = re.compile(
    rb' r="([A-Z]+\d+)"(?![^>]*t="str")[^>]*>\s*<(?:\w+:)?f\b[^>]*(?:/>|>[^<]*</[\w:]+>)\s*'
    rb"(?:<(?:\w+:)?v ?/>|<(?:\w+:)?v></[\w:]+>)?\s*</(?:\w+:)?c>"
)
_SHARED_USE = re.compile(rb't="s"[^>]*>\s*<(?:\w+:)?v>(\d+)')
_ATTACHMENTS = re.compile(r"comments|drawings/|pivot|vbaProject")


@dataclass
class Survey:
    """What calamine does not tell about a sheet."""

    without_value: list[str] = field(default_factory=list)
    """Cells whose formula failed, or was never calculated."""
    has_formulas: bool = False
    has_attachments: bool = False
    """The workbook holds comments, charts, pictures, pivot tables or macros."""


def column_letters(index: int) -> str:
    return (column_letters(index // 26 - 1) if index >= 26 else "") + chr(ord("A") + index % 26)


def require_safe_to_open(document: Document) -> None:
    """Check what calamine loads along with the list of sheets."""
    with document.open() as file:
        if not zipfile.is_zipfile(file):
            return
    with archive.opened(document, "a workbook") as package:
        archive.require_modest(package.filelist, document)
        for part in package.filelist:
            if "worksheets/" not in part.filename and part.filename.endswith((".xml", ".rels")):
                _require_text(part.file_size, document)
                # Reading it to its end proves the size that it declares.
                with package.open(part) as content:
                    while content.read(_BLOCK_BYTES):
                        pass
        if "content.xml" in package.NameToInfo:
            _OpenDocumentSurvey(document).of(package)


def listed_sheets(document: Document) -> list[str]:
    """The sheets of an xlsx file, found quickly. Nothing for any other file."""
    try:
        with document.open() as file, zipfile.ZipFile(file) as package:
            book = ElementTree.fromstring(package.open("xl/workbook.xml").read(4 * _BLOCK_BYTES))
    except KeyError, RuntimeError, zipfile.BadZipFile, zlib.error, ElementTree.ParseError:
        return []
    return [sheet.get("name", "") for sheet in book.iterfind(".//{*}sheet")]


def surveyed(document: Document, sheet: str) -> Survey:
    """A sheet of the old binary format has fewer cells than the limit, and stores every value."""
    with document.open() as file:
        if not zipfile.is_zipfile(file):
            return Survey()
    with archive.opened(document, "a workbook") as package:
        if "content.xml" in package.NameToInfo:
            return _OpenDocumentSurvey(document).of(package)[sheet]
        return _office_survey(package, sheet, document)


def _require_cells(rows: int, columns: int, sheet: str, document: Document) -> None:
    if rows * columns > MAX_CELLS:
        raise DataError(
            f"Sheet {sheet!r} of {document.name!r} reaches {column_letters(columns - 1)}{rows}, "
            f"past the limit of {MAX_CELLS:,} cells. Clear any stray cell, or save it as CSV."
        )


def _require_text(size: int, document: Document) -> None:
    if size > MAX_TEXT_BYTES:
        raise DataError(
            f"The text in {document.name!r} would expand past the limit of "
            f"{MAX_TEXT_BYTES / 2**30:g} GB. Save it as CSV."
        )


def _office_survey(package: zipfile.ZipFile, sheet: str, document: Document) -> Survey:
    survey = Survey(has_attachments=any(map(_ATTACHMENTS.search, package.NameToInfo)))
    part = _part_of(package, sheet)
    shared = [name for name in package.NameToInfo if name.lower().endswith("sharedstrings.xml")]
    lengths = list(map(len, package.read(shared[0]).split(b"si>"))) if shared else [0]
    # Each use of a shared text becomes a copy. No cell takes fewer than 20 bytes of XML.
    counts_text = max(lengths) * part.file_size // 20 > MAX_TEXT_BYTES
    rows, columns, text = 0, 26, 0
    for block in _whole_rows(package, part):
        for letters in set(_WIDE_CELL.findall(block)):
            columns = max(columns, _column_number(letters))
        last_value = max(block.rfind(b"</c>"), block.rfind(b":c>") if b"</c>" not in block else 0)
        if last := _REFERENCE.match(block, max(block.rfind(b' r="', 0, max(last_value, 0)), 0)):
            rows = max(rows, int(last[2]))
        _require_cells(rows, columns, sheet, document)
        if _FORMULA.search(block):
            survey.has_formulas = True
            survey.without_value += [cell.decode() for cell in _UNCALCULATED.findall(block)]
        if counts_text:
            for index, uses in Counter(_SHARED_USE.findall(block)).items():
                text += uses * sum(lengths[2 * int(index) + 1 : 2 * int(index) + 2])
            _require_text(text, document)
    return survey


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(letters[::-1]))


def _part_of(package: zipfile.ZipFile, sheet: str) -> zipfile.ZipInfo:
    parts = {part.filename.lower().replace("\\", "/"): part for part in package.filelist}
    book = ElementTree.fromstring(package.read(parts["xl/workbook.xml"]))
    links = ElementTree.fromstring(package.read(parts["xl/_rels/workbook.xml.rels"]))
    entry = next(found for found in book.iterfind(".//{*}sheet") if found.get("name") == sheet)
    link = next(value for name, value in entry.items() if name.endswith("}id"))
    target = next(found.get("Target", "") for found in links if found.get("Id") == link)
    return parts[posixpath.normpath(posixpath.join("/xl", target)).lstrip("/").lower()]


def _whole_rows(package: zipfile.ZipFile, part: zipfile.ZipInfo) -> Iterator[bytes]:
    rest = b""
    # zlib releases the GIL, so the next block is unpacked while this one is searched.
    with package.open(part) as content, ThreadPoolExecutor(1) as unpacker:
        coming = unpacker.submit(content.read, _BLOCK_BYTES)
        while block := coming.result():
            coming = unpacker.submit(content.read, _BLOCK_BYTES)
            end = block.rfind(b"row>") + 1
            yield rest + block[:end] if end else rest
            rest = block[end:]
    yield rest


class _OpenDocumentSurvey:
    """In this format one element may stand for millions of rows or columns."""

    def __init__(self, document: Document) -> None:
        self._document = document
        self._surveys: dict[str, Survey] = {}
        self._sheet = ""
        self._row = self._rows_ahead = self._column = self._width = self._copies = self._text = 0

    def of(self, package: zipfile.ZipFile) -> dict[str, Survey]:
        parser = expat.ParserCreate()
        parser.StartElementHandler = self._start
        parser.CharacterDataHandler = lambda text: self._count_text(len(text))
        with package.open("content.xml") as content:
            parser.ParseFile(content)
        return self._surveys

    def _count_text(self, size: int) -> None:
        self._text += size * self._copies
        _require_text(self._text, self._document)

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        match tag:
            case "table:table":
                self._sheet = attributes.get("table:name", "")
                self._surveys[self._sheet] = Survey()
                self._row = self._rows_ahead = self._width = 0
            case "table:table-row":
                self._row, self._column = self._row + self._rows_ahead, 0
                self._rows_ahead = int(attributes.get("table:number-rows-repeated", 1))
            case "table:table-cell" | "table:covered-table-cell":
                self._cell(attributes)
            case "text:s":
                self._count_text(int(attributes.get("text:c", 1)))

    def _cell(self, attributes: dict[str, str]) -> None:
        repeats = int(attributes.get("table:number-columns-repeated", 1))
        has_value = "office:value-type" in attributes
        self._copies = repeats * self._rows_ahead if has_value else 0
        failed = attributes.get("calcext:value-type") == "error"
        if failed or ("table:formula" in attributes and not has_value):
            cell = f"{column_letters(self._column)}{self._row + 1}"
            self._surveys[self._sheet].without_value.append(cell)
        self._column += repeats
        if has_value:
            self._width = max(self._width, self._column)
            _require_cells(self._row + self._rows_ahead, self._width, self._sheet, self._document)
