"""The search for the first reading that fits every piece of one column."""

import base64
import binascii
import re
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from transport.errors import DataError
from transport.formats.base import FormatOptions
from transport.formats.inference import numbers
from transport.formats.inference.census import Censuses
from transport.formats.inference.moments import ISO_READINGS, formatted_reading, spelled_readings
from transport.formats.inference.reading import (
    CERTAIN,
    DOUBTFUL,
    NOTEWORTHY,
    Fit,
    Reading,
    cast_or_none,
)
from transport.formats.layout import NULL_WORDS
from transport.formats.text_bytes import holds_any, single, unpacked
from transport.values.casting import cast_exact
from transport.values.kinds import ANY_DECIMAL, MOMENTS, NUMBERS, Column, kind, parse_type

_NAN_WORDS = ("NaN", "nan", "NAN")
_SPACES = " \t\u00a0"
_NULL_WORD_SEEN = "a word for null"
_FIRST_VALUES = 4


@dataclass(frozen=True)
class Conventions:
    """What a format's text may stand for."""

    infers: Literal["everything", "iso", "nothing"]
    delimiter: str = ","
    mixes_origins: bool = False
    """The files differ in separator, so one's decimal mark says nothing of another's 1.234."""


def _booleans(text: pa.Array) -> Fit | None:
    values = None if holds_any(unpacked(text)[0], b"01") else cast_or_none(text, pa.bool_())
    return None if values is None else Fit(values)


_BOOLEANS = Reading(pa.bool_(), re.compile("(true|false)$", re.IGNORECASE), _booleans)


class _Text:
    """One piece of a column. Most pieces are clean, so cleaning waits until a reading fails."""

    def __init__(self, raw: pa.Array, null_words: frozenset[str] | None) -> None:
        self.raw, self._null_words = raw, null_words
        self._has_null_words = False

    @cached_property
    def cleaned(self) -> pa.Array:
        """Without spaces round the values, and with null for the words that mean it."""
        if self._null_words is None:
            return self.raw
        trimmed = pc.utf8_trim(self.raw, _SPACES)
        is_null = pc.is_in(trimmed, pa.array(self._null_words, pa.string()))
        if not is_null.true_count:
            return self.raw if trimmed.equals(self.raw) else trimmed
        self._has_null_words = bool(pc.max(pc.binary_length(trimmed.filter(is_null))).as_py())
        return pc.if_else(is_null, None, trimmed)

    def first(self) -> str | None:
        for value in self.raw[:_FIRST_VALUES].to_pylist():
            if value is not None and self._null_words is None:
                return str(value)
            if value and value.strip(_SPACES) not in (self._null_words or ()):
                return str(value.strip(_SPACES))
        if self.raw.null_count == len(self.raw):
            return None
        if self.raw.null_count:
            return _Text(self.raw.drop_null(), self._null_words).first()
        return next(iter(self.cleaned.drop_null()[:1].to_pylist()), None)

    def read_by(self, reading: Reading) -> Fit | None:
        if "cleaned" not in vars(self):
            fit = reading.convert(self.raw)
            if fit is not None or self.cleaned is self.raw:
                return fit
        fit = reading.convert(self.cleaned)
        if fit is None or not self._has_null_words:
            return fit
        return Fit(self.with_nan(fit.values), fit.facts | {_NULL_WORD_SEEN})

    def with_nan(self, values: pa.Array) -> pa.Array:
        if values.type != pa.float64():
            return values
        is_nan = pc.is_in(pc.utf8_trim(self.raw, _SPACES), pa.array(_NAN_WORDS))
        return pc.if_else(is_nan, float("nan"), values)

    def facts_of_blank(self) -> frozenset[Hashable]:
        return frozenset({_NULL_WORD_SEEN} if self._has_null_words else ())


@dataclass(frozen=True)
class Attempt:
    """One piece under the first reading that fits it, from some position on."""

    position: int | None
    """None if the piece has no values, so that any reading fits."""
    values: pa.Array
    """Still the text, if the position is None or past the last reading."""
    facts: frozenset[Hashable] = frozenset()


class Search:
    """A reading is passed over only when a piece rules it out, so the pieces' size is immaterial.

    If that happens after other pieces have been read, the search is `stale`: it needs them again.
    """

    def __init__(self, name: str, options: FormatOptions, conventions: Conventions) -> None:
        self.name = name
        self.target = given_type(name, options)
        self._conventions = conventions
        self._readings = _readings(name, self.target, options, conventions)
        self._null_words: frozenset[str] | None = None
        if conventions.infers == "everything" or self.target is not None:
            words = (*NULL_WORDS, *_NAN_WORDS) if options.null_values is None else ()
            self._null_words = frozenset({"", *words})
        self._must_fit = isinstance(options.date_format, dict) and name in options.date_format
        self.position = 0
        self.stale = False
        self.is_blank = True
        self._doubt: str | None = None
        self._spellings: numbers.Spellings | None = None
        self.restart()

    def restart(self) -> None:
        self.stale = False
        self._has_values = False
        self._facts: set[Hashable] = set()
        self._censuses = Censuses(lambda raw: _Text(raw, self._null_words).cleaned)
        self._explains = bool(self._readings and self._null_words and self._doubt is None)

    @property
    def _reading(self) -> Reading | None:
        return self._readings[self.position] if self.position < len(self._readings) else None

    def attempt(self, raw: pa.Array) -> Attempt:
        """Changes nothing, so that it can run on any thread."""
        start = self.position
        if start == len(self._readings):
            return Attempt(start, raw)
        text = _Text(raw, self._null_words)
        if (first := text.first()) is None:
            return Attempt(None, raw, text.facts_of_blank())
        for position, reading in enumerate(self._readings[start:], start):
            if reading.shape.match(first) and (fit := text.read_by(reading)):
                return Attempt(position, fit.values, fit.facts)
        return Attempt(len(self._readings), raw)

    def absorb(self, attempt: Attempt, raw: pa.Array, place: Callable[[int], str]) -> Attempt:
        self.is_blank &= raw.null_count == len(raw)
        if attempt.position is not None and attempt.position < self.position:
            attempt = self.attempt(raw)
        self._facts |= attempt.facts
        if attempt.position is None:
            return attempt
        self.stale |= self._has_values and attempt.position > self.position
        self.position, self._has_values = attempt.position, True
        if self._reading is None and self._explains:
            self._censuses.add(raw, place)
        elif self._reading is not None and self._spellings is not None:
            self._spellings.add(_Text(raw, self._null_words).cleaned)
        return attempt

    def conclude(self) -> None:
        """After a pass over every piece: settle what only the whole column can show."""
        if self.stale or (reading := self._reading) is None:
            return
        facts = frozenset(self._facts)
        doubtful = DOUBTFUL in facts and CERTAIN not in facts
        if not self._has_values:
            self.position = len(self._readings)
        elif (
            doubtful
            or (reading.type is None and numbers.decimal_for(facts) is None)
            or (reading.type == pa.float64() and numbers.only_infinities(facts))
        ):
            self._doubt = reading.doubt if doubtful else None
            self.position, self.stale = len(self._readings), True
        elif self.target is None and self._spellings is None and numbers.may_spell_twice(facts):
            self._spellings, self.stale = numbers.Spellings(), True

    @cached_property
    def _type(self) -> pa.DataType:
        if (reading := self._reading) is None:
            return pa.string()
        return reading.type or numbers.decimal_for(frozenset(self._facts))

    def finish(self, attempt: Attempt, first_row: int) -> Column:
        """A piece in the column's final type."""
        values = attempt.values
        if attempt.position is None and self._reading is not None:
            values = _Text(values, self._null_words).with_nan(pa.nulls(len(values), self._type))
        elif attempt.position not in {None, self.position}:
            raise DataError(f"Column {self.name!r} changed while it was read. Read it again.")
        elif values.type != self._type:
            values = values.cast(self._type)
        if self.target is None or (self.target == ANY_DECIMAL and self._reading is not None):
            return pa.chunked_array([values])
        if self._reading is None and kind(self.target) not in {"text", "json", "bytes"}:
            values = _Text(values, self._null_words).cleaned
        if kind(self.target) == "bytes" and self._conventions.infers != "nothing":
            values = _from_base64(values, self.name, first_row)
        return cast_exact(pa.chunked_array([values]), self.target, self.name, first_row=first_row)

    def require_fit(self) -> None:
        """Fail if the user asked for numbers or dates, and the column is not."""
        if self._reading is not None or not self._has_values or not self._readings:
            return
        if self.target is None and not self._must_fit:
            return
        kind_wanted = "numbers" if self.target and kind(self.target) in NUMBERS else "dates"
        problem = self._doubt
        census = next((c for c in self._censuses.complete() if c.kind == kind_wanted), None)
        if census and census.first_stray:
            problem = (
                f"{census.first_stray()} holds something else. Correct it or give null_values="
            )
        elif self._must_fit:
            problem = "a value does not fit date_format=. Correct one of them"
        if problem:
            raise DataError(f"Column {self.name!r} cannot be read as {kind_wanted}: {problem}.")

    def strays(self) -> tuple[str, str] | None:
        """Where the first value is that keeps the column text, and what the others are."""
        for census in self._censuses if self.target is None else ():
            if census.first_stray and census.has_few_strays():
                return census.first_stray(), census.kind
        return None

    def remarks(self) -> list[tuple[str, bool]]:
        """What was decided, each with whether the user must look at it."""
        column = f"Column {self.name!r}"
        if (reading := self._reading) is None:
            causes = [(self._doubt, True)] if self._doubt else []
            causes += [census.cause() for census in self._censuses if census.is_unanimous()]
            shown = causes[:1] if self.target is None else []
            return [(f"{column} stays text: {cause}.", serious) for cause, serious in shown]
        remarks = []
        if NOTEWORTHY in self._facts:
            remarks.append((f"{column} was read as {reading.about}.", False))
        if _NULL_WORD_SEEN in self._facts:
            remarks.append((f"{column}: words such as NA were read as null (null_values=).", False))
        if self._spellings is not None and self._spellings.collide():
            codes = (
                f"{column} was read as numbers, but some differ only in final zeros, so they may "
                f"be codes. To keep them apart, give types={{{self.name!r}: 'text'}}."
            )
            remarks.append((codes, True))
        return remarks


def given_type(name: str, options: FormatOptions) -> pa.DataType | None:
    if isinstance(options.types, dict) and name in options.types:
        return parse_type(options.types[name])
    return pa.string() if options.types == "text" else None


def _readings(
    name: str, target: pa.DataType | None, options: FormatOptions, conventions: Conventions
) -> tuple[Reading, ...]:
    pattern = options.date_format
    pattern = pattern.get(name) if isinstance(pattern, dict) else pattern
    moments = (formatted_reading(pattern),) if pattern else ()
    wanted = None if target is None else kind(target)
    if pattern and isinstance(options.date_format, dict) and wanted in {None, *MOMENTS}:
        return moments
    if wanted is None and conventions.infers != "everything":
        return moments + (ISO_READINGS if conventions.infers == "iso" else ())
    others = ISO_READINGS + (() if pattern else spelled_readings(options.dayfirst))
    if wanted in MOMENTS:
        return moments + others
    quantities = numbers.number_readings(
        options.decimal,
        options.thousands,
        conventions.delimiter,
        guesses_groups=not conventions.mixes_origins,
        lenient=wanted is not None,
        floats=wanted in {None, "float"},
    )
    if wanted == "float":
        return tuple(reading for reading in quantities if reading.type == pa.float64())
    if wanted in NUMBERS:
        return tuple(r for r in quantities if wanted == "integer" or r.type is None)
    return () if wanted else (*moments, *quantities, _BOOLEANS, *others)


def _from_base64(text: pa.Array, name: str, first_row: int) -> pa.Array:
    decoded = []
    for row, value in enumerate(text.to_pylist(), first_row + 1):
        try:
            decoded.append(None if value is None else base64.b64decode(value, validate=True))
        except binascii.Error, ValueError:
            raise DataError(
                f"Column {name!r}, row {row}: bytes must be written as base64. Read it as text."
            ) from None
    return single(pa.chunked_array([decoded], pa.binary()))
