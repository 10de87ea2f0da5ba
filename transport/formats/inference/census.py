"""Why a column that is nearly all numbers or dates stays text."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from transport.formats.inference.moments import MONTH_NAME
from transport.formats.layout import NULL_WORDS
from transport.formats.text_bytes import bytes_at, unpacked

type Place = Callable[[], str]

_MOST_STRAYS = 100
_SAMPLE = 256
_MAY_START_NULL = np.isin(np.arange(256), [ord(word[0]) for word in NULL_WORDS])
_MAY_START_VALUE = np.isin(np.arange(256), list(" \t\u00a0+-.,0123456789".encode()))
_ALWAYS_FEW = 2
_FEW_ONE_IN = 20
_DAY = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/]\d\d?[-/]\d\d(\d\d)?|\d\d\.\d\d\.\d\d|\d\d?\.\d\d?\.\d{4}"
    rf"|\d\d?[-/ ]?{MONTH_NAME}[-/ ]?\d\d(\d\d)?"
)
_LOOKS = {
    "dates": rf"^({_DAY})([T ]\d\d?:\d\d.*)?$",
    "numbers": r"^([-+]?[\d.,]*\d([eE][-+]?\d+)?|0[xX][[:xdigit:]]+)$",
}
_SPECIAL = {
    "dates": r":\d\d.*(Z|UTC|GMT|[-+]\d\d(:?\d\d)?)$",
    "numbers": r"^(\+|-?0[\dxX])|^\d+[eE]\d+$|\..*\.|,.*,|\d{39}",
}
"""Zoned times, and numbers that are spelled like codes."""


@dataclass
class Census:
    """Counts the values that look like one kind, until too many do not."""

    kind: str
    alike: int = 0
    special: int = 0
    strays: int = 0
    first_stray: Place | None = None

    @property
    def is_open(self) -> bool:
        return self.strays <= _MOST_STRAYS

    def add(self, text: pa.Array, place: Callable[[int], str]) -> None:
        if not self.is_open:
            return
        alike = pc.match_substring_regex(text, _LOOKS[self.kind])
        if alike.false_count and self.first_stray is None:
            self.first_stray = functools.partial(place, pc.index(alike, False).as_py())
        self.strays += alike.false_count
        self.alike += alike.true_count
        if alike.true_count and self.is_open:
            self.special += pc.match_substring_regex(text, _SPECIAL[self.kind]).true_count

    def has_few_strays(self) -> bool:
        few = self.strays <= _ALWAYS_FEW or self.strays * _FEW_ONE_IN <= self.alike
        coded = self.kind == "numbers" and self.special
        return self.is_open and few and 0 < self.strays < self.alike and not coded

    def is_unanimous(self) -> bool:
        return self.alike > 0 and not self.strays

    def cause(self) -> tuple[str, bool]:
        """Why values that all look alike are text, and whether the user must look at it."""
        if self.kind == "numbers" and self.special:
            return (
                "as numbers its values would lose a leading zero, a sign or their spelling",
                False,
            )
        if self.kind == "numbers":
            return (
                "its numbers are too large or differ in their decimal mark (decimal=)",
                True,
            )
        if 0 < self.special < self.alike:
            return "it mixes times that have a zone with times that have none", True
        return (
            "no one reading fits all its dates: a year has two digits, a date does not exist, or "
            "the order of day and month changes. Give date_format= or null_values="
        ), True


class Censuses:
    """A census of dates and one of numbers, which cost next to nothing on plain words."""

    def __init__(self, cleaned: Callable[[pa.Array], pa.Array]) -> None:
        self._cleaned = cleaned
        self._all = [Census("dates"), Census("numbers")]
        self._put_off: tuple[pa.Array, Callable[[int], str]] | None = None
        self._is_first = True

    def __iter__(self) -> Iterator[Census]:
        return iter(self._all)

    def add(self, raw: pa.Array, place: Callable[[int], str]) -> None:
        if not any(census.is_open for census in self._all):
            return
        is_first, self._is_first = self._is_first, False
        content, bounds = unpacked(raw[:_SAMPLE])
        initials = bytes_at(content, bounds[:-1][bounds[:-1] < bounds[1:]])
        if is_first and not _MAY_START_VALUE[initials].any():
            if len(raw) <= _SAMPLE:
                self._put_off = raw, place
                return
            if np.count_nonzero(~_MAY_START_NULL[initials]) > _MOST_STRAYS:
                for census in self._all:
                    census.strays, census.first_stray = len(raw), self._first(raw, place)
                return
        self.complete()
        self._count(raw[:_SAMPLE], place)
        self._count(raw[_SAMPLE:], lambda row: place(_SAMPLE + row))

    def complete(self) -> list[Census]:
        """Count the words of the first piece too, which matter only beside other values."""
        if self._put_off:
            self._count(*self._put_off)
            self._put_off = None
        return self._all

    def _first(self, raw: pa.Array, place: Callable[[int], str]) -> Place:
        sample = pa.concat_arrays([raw[:_SAMPLE]])
        return lambda: place(pc.index(self._cleaned(sample).is_valid(), True).as_py())

    def _count(self, raw: pa.Array, place: Callable[[int], str]) -> None:
        if len(raw) and any(census.is_open for census in self._all):
            cleaned = self._cleaned(raw)
            for census in self._all:
                census.add(cleaned, place)
