"""The ways to read text as numbers."""

import functools
import re
from collections.abc import Hashable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from transport.formats.inference.reading import (
    CERTAIN,
    DOUBTFUL,
    NOTEWORTHY,
    Facts,
    Fit,
    Reading,
    all_match,
    any_match,
    cast_or_none,
)
from transport.formats.text_bytes import Vector, bytes_at, holds_any, single, unpacked
from transport.values.kinds import MAX_DECIMAL_DIGITS, decimal_type
from transport.values.numbers import FLOAT_DIGITS, exact_floats, fitting_decimal

_COMMA, _MINUS, _POINT, _ZERO, _NINE = b",-.09"
_INFINITY = r"[-+]?(?i:inf|infinity)"
_WHOLE = r"(0|[1-9]\d*)"
# With neither a point nor a signed exponent, 12E3 is more often a code than 12000.
_PLAIN = (
    rf"^(-?{_WHOLE}(\.|[eE][-+]\d{{1,3}})?|[-+]?{_WHOLE}?\.\d+([eE][-+]?\d{{1,3}})?|{_INFINITY})$"
)
_ANY_PLAIN = rf"^([-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{{1,3}})?|{_INFINITY})$"
_ONE_GROUP = r"-?[1-9]\d{0,2}[.,]\d{3}"
_IP_ADDRESS = r"[12]?\d\d?(\.(1\d\d|2[0-4]\d|25[0-5])){3}"
_QUIET_MARKS = "'\u2019\u00a0\u202f\u2009"
_EITHER_MARK = "its numbers can be read with either decimal mark. Give decimal='.' or decimal=','"
_PADDED = "some fraction ends in a zero"
_SAMPLE = 64


@dataclass(frozen=True)
class _Spelling:
    decimal: str
    groups: str = ""
    """The marks that may stand between groups of three digits."""
    doubtful: str | None = None
    """Matches the values that another spelling would read differently."""
    lenient: bool = False
    """The user has said that these are numbers, so 007 and +7 are."""


@functools.cache
def number_readings(
    decimal: str | None,
    thousands: str | None,
    delimiter: str,
    *,
    guesses_groups: bool,
    lenient: bool,
    floats: bool,
) -> tuple[Reading, ...]:
    """From the plainest to the rarest."""
    return tuple(
        reading
        for spelling in _spellings(decimal, thousands, delimiter, guesses_groups, lenient)
        for reading in _readings(spelling)
        if floats or reading.type != pa.float64()
    )


def _spellings(
    decimal: str | None, thousands: str | None, delimiter: str, guesses_groups: bool, lenient: bool
) -> Iterator[_Spelling]:
    decimal = decimal or {".": ",", ",": "."}.get(thousands or "")
    guessing = decimal is None and thousands is None
    if decimal != ",":
        rival = guessing and delimiter == ";"
        yield _Spelling(".", "", _ONE_GROUP if rival else None, lenient)
    for mark, other in (".,", ",."):
        usual = other if guesses_groups or not guessing else ""
        groups = usual + _QUIET_MARKS if thousands is None else thousands
        groups += _QUIET_MARKS[2:] if thousands == " " else ""
        doubtful = f"{_ONE_GROUP}|{_IP_ADDRESS}"
        if mark == delimiter == ",":
            doubtful += r"|-?\d+,\d+"  # In a comma-separated file, "1,2" is as often a list.
        if decimal in {None, mark} and (groups or mark == ","):
            yield _Spelling(mark, groups, doubtful if guessing else None, lenient)


def _readings(spelling: _Spelling) -> Iterator[Reading]:
    whole = re.compile(rf"[-+\u2212]?\d[\d{re.escape(spelling.groups)}]*$")
    shape = re.compile(r"[-+\u2212]?([.,]?\d[-+\d.,eE\s\W]*|(?i:inf|infinity))$")
    about = f"numbers whose decimal mark is {spelling.decimal!r}"
    for data_type in (pa.int64(), pa.uint64(), None):
        convert = functools.partial(_integers, spelling, data_type)
        yield Reading(data_type, whole, convert, spelling.doubtful and _EITHER_MARK, about)
    for data_type, fractions in ((pa.float64(), _floats), (None, _decimals)):
        convert = functools.partial(fractions, spelling)
        yield Reading(data_type, shape, convert, spelling.doubtful and _EITHER_MARK, about)


def _integers(spelling: _Spelling, data_type: pa.DataType | None, text: pa.Array) -> Fit | None:
    if (plain := _in_plain_spelling(spelling, text)) is None:
        return None
    content, _ = unpacked(plain.values)
    if len(content) and (content.max() > _NINE or holds_any(content, b".")):
        return None
    if data_type is None:
        return _with_digits(plain)
    values = cast_or_none(plain.values, data_type)
    return None if values is None else Fit(values, plain.facts)


def _floats(spelling: _Spelling, text: pa.Array) -> Fit | None:
    if (plain := _in_plain_spelling(spelling, text)) is None:
        return None
    content, bounds = unpacked(plain.values)
    has_letters = content.max() > _NINE
    if has_letters or (bounds[1:] - bounds[:-1]).max() > FLOAT_DIGITS:
        values = _long_floats(plain.values)
    else:
        values = cast_or_none(plain.values, pa.float64())
    if values is None:
        return None
    facts = plain.facts | _scale_facts(plain.values, content, bounds)
    if not has_letters or pc.is_finite(values).true_count:
        facts |= {"a finite value"}
    return Fit(values, facts)


def _long_floats(text: pa.Array) -> pa.Array | None:
    """A column of long decimals is ruled out by its first values."""
    try:
        if len(text) > _SAMPLE and exact_floats(pa.chunked_array([text[:_SAMPLE]])) is None:
            return None
        values = exact_floats(pa.chunked_array([text]))
    except pa.ArrowInvalid:
        return None
    return None if values is None else single(values)


def _decimals(spelling: _Spelling, text: pa.Array) -> Fit | None:
    plain = _in_plain_spelling(spelling, text)
    return plain and _with_digits(plain)


def _with_digits(plain: Fit) -> Fit | None:
    if (fitting := fitting_decimal(pa.chunked_array([plain.values]))) is None:
        return None
    if (values := cast_or_none(plain.values, fitting)) is None:
        return None
    digits = {("whole", fitting.precision - fitting.scale), ("scale", fitting.scale)}
    return Fit(values, plain.facts | digits)


def decimal_for(facts: Facts) -> pa.DataType | None:
    """The decimal type that holds every piece, if one does."""
    whole, scale = (max(_numbered(facts, name), default=0) for name in ("whole", "scale"))
    return decimal_type(whole + scale, scale) if whole + scale <= MAX_DECIMAL_DIGITS else None


def only_infinities(facts: Facts) -> bool:
    return "a finite value" not in facts


def _numbered(facts: Facts, name: str) -> list[int]:
    return [fact[1] for fact in facts if isinstance(fact, tuple) and fact[0] == name]


def _in_plain_spelling(spelling: _Spelling, text: pa.Array) -> Fit | None:
    """The text with a point and no groups, unless a value is misspelt or looks like a code."""
    is_respelled = spelling.decimal == "," or spelling.groups
    plain = _respelled(spelling, text) if is_respelled else text
    if plain is None:
        return None
    if not _plainly_numbers(plain):
        if not all_match(plain, _ANY_PLAIN if spelling.lenient else _PLAIN):
            return None
        plain = pc.ascii_ltrim(plain, "+")
    facts = _doubts(spelling.doubtful, text) if spelling.doubtful else frozenset()
    return Fit(plain, facts | {NOTEWORTHY} if is_respelled else facts)


def _respelled(spelling: _Spelling, text: pa.Array) -> pa.Array | None:
    content, _ = unpacked(text)
    simple = len(content) and content.min() >= _COMMA and content.max() <= _NINE
    if not simple or holds_any(content, b"." if spelling.decimal == "," else b","):
        text = pc.replace_substring(text, "\u2212", "-")
        mark = re.escape(spelling.decimal)
        # A plain space also groups phone and account numbers, so it counts only with a fraction.
        forms = [rf"\d*({mark}\d+)?([eE][-+]?\d+)?", rf"\d{{1,3}}( \d{{3}})+{mark}\d+", _INFINITY]
        forms += [rf"\d{{1,3}}([{group}]\d{{3}})+({mark}\d+)?" for group in spelling.groups]
        if not all_match(text, rf"^[-+]?({'|'.join(forms)})$"):
            return None
        for group in {" ", *spelling.groups}:
            text = pc.replace_substring(text, group, "")
    return pc.replace_substring(text, ",", ".") if spelling.decimal == "," else text


def _plainly_numbers(text: pa.Array) -> bool:
    """Whether there are only digits, minus signs and points, and no leading zero."""
    content, bounds = unpacked(text)
    if not len(content) or content.min() < _MINUS or content.max() > _NINE:
        return False
    first = bytes_at(content, bounds[:-1])
    rows = np.flatnonzero(first <= _ZERO)
    lead = bounds[rows] + (first[rows] == _MINUS)
    zero_led = (bytes_at(content, lead) == _ZERO) & (lead + 1 < bounds[rows + 1])
    return not (zero_led & (bytes_at(content, lead + 1) != _POINT)).any()


def _doubts(doubtful: str, text: pa.Array) -> Facts:
    if not holds_any(unpacked(text)[0], b".,"):
        return frozenset()
    for part in (text[:_SAMPLE], text):
        marked = part.filter(pc.match_substring_regex(part, "[.,]"))
        if not all_match(marked, f"^({doubtful})$"):
            return frozenset({CERTAIN})
    return frozenset({DOUBTFUL})


def _scale_facts(text: pa.Array, content: Vector, bounds: Vector) -> set[Hashable]:
    """Enough to tell, for most columns, that no number is written in two ways."""
    ends = bounds[1:][bounds[1:] > bounds[:-1]] if text.null_count else bounds[1:]
    first = content[: ends[0]].tobytes()
    scale = len(first) - first.find(b".") - 1
    uniform = b"." in first and (bytes_at(content, ends - scale - 1) == _POINT).all()
    facts: set[Hashable] = {("fraction", scale if uniform else 0)}
    zeros = ends[bytes_at(content, ends - 1) == _ZERO]
    if (bytes_at(content, zeros - 2) != _POINT).any():
        in_zero = text.filter(pc.ends_with(text, "0"))
        if any_match(in_zero[:_SAMPLE], r"\.\d+0$") or any_match(in_zero, r"\.\d+0$"):
            facts.add(_PADDED)
    return facts


def may_spell_twice(facts: Facts) -> bool:
    scales = _numbered(facts, "fraction")
    return _PADDED in facts and (len(scales) > 1 or scales == [0])


class Spellings:
    """Finds a number that is written in two ways, such as the diagnoses 250.1 and 250.10."""

    # Codes are short, so the distinct ones are few enough to keep.
    _CODE = r"^\d{1,4}[.,]\d{1,3}$"

    def __init__(self) -> None:
        self._seen = pa.array([], pa.string())

    def add(self, text: pa.Array) -> None:
        codes = text.filter(pc.match_substring_regex(text, self._CODE))
        self._seen = pc.unique(single(pa.chunked_array([self._seen, codes])))

    def collide(self) -> bool:
        return len(pc.unique(pc.ascii_rtrim(self._seen, "0"))) < len(self._seen)
