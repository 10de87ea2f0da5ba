"""One spelling for each identifier, and the keyed pseudonym made from it."""

from decimal import Decimal
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from transport.plugins.builtins.keys import Key
from transport.plugins.builtins.rules import (
    Rule,
    UnfitError,
    each_distinct,
    each_type,
    on_distinct,
    require,
    trimmed,
)
from transport.values.kinds import Column, kind
from transport.values.numbers import LARGEST_FLOAT_INTEGER
from transport.values.text import to_text

PSEUDONYM_DIGITS = 32


def pseudonymize(column: str, key: Key) -> Rule:
    def apply(values: Column) -> Column:
        return on_distinct(identifiers(values), partial(pseudonyms, key), pa.large_string())

    return Rule("pseudonymize", column, apply, key=key)


def pseudonyms(key: Key, spellings: Column) -> Column:
    """The pseudonym of each of `identifiers`' results, none of which may be null."""
    digits = key.signatures(spellings)[:, : PSEUDONYM_DIGITS // 2].tobytes().hex()
    buffers = [None, pa.py_buffer(digits.encode())]
    fixed = pa.Array.from_buffers(pa.binary(PSEUDONYM_DIGITS), len(spellings), buffers)
    return pa.chunked_array([fixed.cast(pa.large_binary())])


def identifiers(column: Column) -> Column:
    """Bytes that are equal wherever two sources mean one identifier. A blank is null."""
    return each_type(column, lambda typed: _spelling(typed).cast(pa.large_binary()))


def _spelling(column: Column) -> Column:
    match kind(column.type):
        case "bytes":
            return column
        case "text":
            text = trimmed(column)
            is_ascii = pc.all(pc.string_is_ascii(text)).as_py()
            return text if is_ascii else pc.utf8_normalize(text, "NFC")
        case "float":
            require(
                pc.less(pc.abs(column), float(LARGEST_FLOAT_INTEGER)),
                "a float this large has lost digits. Read the column as text or as integers",
            )
            if pc.all(pc.equal(column, pc.floor(column))).as_py():
                return to_text(column.cast(pa.int64()))
            text = each_distinct(column, lambda n: f"{Decimal(repr(n + 0.0)):f}", pa.string())
            return _without_trailing_zeros(text)
        case "decimal" | "time":
            return _without_trailing_zeros(to_text(column))
        case "timestamp" | "timestamptz":
            text = _without_trailing_zeros(to_text(column))
            return pc.replace_substring_regex(text, "T00:00:00$", "")
        case "json" | "nested" | "other" if column.null_count < len(column):
            raise UnfitError("an object or a list is not an identifier. Use `flatten` first")
    return to_text(column)


def _without_trailing_zeros(text: Column) -> Column:
    return pc.replace_substring_regex(text, r"(?:\.0+|(\.\d*[1-9])0+)(Z?)$", r"\1\2")
