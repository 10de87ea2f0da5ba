"""Why a column that is nearly all numbers or dates stays text."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from transport.formats.inference.moments import MONTH_NAME

type Place = Callable[[], str]

_MOST_STRAYS = 100
_ALWAYS_FEW = 2
_FEW_ONE_IN = 20
_DAY = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/]\d\d?[-/]\d\d(\d\d)?|\d\d\.\d\d\.\d\d|\d\d?\.\d\d?\.\d{4}"
    rf"|\d\d?[-/ ]?{MONTH_NAME}[-/ ]?\d\d(\d\d)?|{MONTH_NAME} \d\d?,? \d{{4}}"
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
            return "its numbers do not share one decimal mark. Give decimal= or types=", True
        if 0 < self.special < self.alike:
            return "it mixes times that have a zone with times that have none", True
        return (
            "no one reading fits all its dates: a year has two digits, a date does not exist, or "
            "the order of day and month changes. Give date_format= or null_values="
        ), True
