"""Rules that make ages and ZIP codes less exact."""

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from transport.errors import SettingsError
from transport.plugins.builtins.rules import Rule, each_type, nulls, require, trimmed, wrong_type
from transport.values.kinds import NUMBERS, Column, kind
from transport.values.text import to_text

THIN_PREFIXES = {
    2000: "036 059 063 102 203 556 692 790 821 823 830 831 878 879 884 890 893",
    2010: "036 059 102 203 205 369 556 692 821 823 878 879 884 893",
}
"""The ZIP prefixes with 20,000 people or fewer, by the year of the US census."""

_NOT_A_ZIP = "it is not a ZIP code of five or nine digits. Correct it, or set it to null"


def cap_age(column: str, maximum: int = 90) -> Rule:
    if not isinstance(maximum, int) or maximum < 1:
        raise SettingsError("Give 'maximum' as a whole number of years.")

    def capped(ages: Column) -> Column:
        if ages.null_count == len(ages):
            return ages
        if kind(ages.type) == "text":
            ages = trimmed(ages)
            numeric = pc.match_substring_regex(ages, r"^-?\d+(\.\d+)?$")
            require(numeric, "the text is not a number of years. Correct it, or set it to null")
        elif kind(ages.type) not in NUMBERS:
            raise wrong_type(ages, "numbers")
        over = pc.greater_equal(ages.cast(pa.float64(), safe=False), maximum)
        if not pc.any(over).as_py():
            return ages
        return pc.if_else(over, pa.scalar(str(maximum)).cast(ages.type), ages)

    return Rule("cap_age", column, lambda values: each_type(values, capped))


def zip3(column: str, restricted: Iterable[str | int] | None = None) -> Rule:
    if restricted is None:
        restricted = " ".join(THIN_PREFIXES.values()).split()
    listed = [restricted] if isinstance(restricted, str | int) else restricted
    thin = [f"{prefix:03}" if isinstance(prefix, int) else prefix for prefix in listed]
    if not all(isinstance(p, str) and len(p) == 3 and p.isdecimal() for p in thin):
        raise SettingsError("Give 'restricted' as a list of three-digit prefixes, like '036'.")

    def prefixes(codes: Column) -> Column:
        if codes.null_count == len(codes):
            return nulls(codes, pa.large_string())
        if kind(codes.type) in NUMBERS:
            codes = _with_leading_zeros(to_text(codes.cast(pa.int64())))
        elif kind(codes.type) != "text":
            raise wrong_type(codes, "text or whole numbers")
        codes = trimmed(codes)
        require(pc.match_substring_regex(codes, r"^\d{5}([- ]?\d{4})?$"), _NOT_A_ZIP)
        first = pc.utf8_slice_codeunits(codes, 0, 3)
        return pc.if_else(pc.is_in(first, pa.array(thin, first.type)), "000", first)

    return Rule("zip3", column, lambda values: each_type(values, prefixes))


def _with_leading_zeros(digits: Column) -> Column:
    """A code stored as a number has lost up to two zeros: the lowest in use is 00501."""
    long = pc.greater(pc.binary_length(digits), 6)
    return pc.if_else(long, pc.utf8_lpad(digits, 9, "0"), pc.utf8_lpad(digits, 5, "0"))
