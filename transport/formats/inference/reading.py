"""One way to read a column of text, and what trying it shows."""

import re
from collections.abc import Callable, Hashable
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

type Facts = frozenset[Hashable]

DOUBTFUL = "some value could be read another way"
NOTEWORTHY = "some value is spelled as `Reading.about` says"
CERTAIN = "some value rules the other way out"


@dataclass(frozen=True)
class Fit:
    """The values as read. The facts of a column are the union of those of its pieces."""

    values: pa.Array
    facts: Facts = frozenset()


@dataclass(frozen=True)
class Reading:
    type: pa.DataType | None
    """None for a decimal: each piece has its own digits, and the facts give those of the whole."""
    shape: re.Pattern[str]
    """Matches the start of every value that fits, so that one value rules most readings out."""
    convert: Callable[[pa.Array], Fit | None]
    """None unless every value fits."""
    doubt: str | None = None
    """What to tell the user if the column is doubtful and nothing makes it certain."""
    about: str | None = None
    """How the values are spelled, if that deserves a note."""


def all_match(text: pa.Array, pattern: str) -> bool:
    return pc.all(pc.match_substring_regex(text, pattern)).as_py() is not False


def any_match(text: pa.Array, pattern: str) -> bool:
    return bool(pc.match_substring_regex(text, pattern).true_count)


def cast_or_none(text: pa.Array, target: pa.DataType) -> pa.Array | None:
    try:
        return text.cast(target)
    except pa.ArrowInvalid:
        return None
