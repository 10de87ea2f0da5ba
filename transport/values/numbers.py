"""Numbers written as text, and whether a float can hold them."""

from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from transport.values.kinds import MAX_DECIMAL_DIGITS, Column, decimal_type

FLOAT_DIGITS = 15
"""Any number of this many digits survives the trip through a float."""
LARGEST_FLOAT_INTEGER = 2**53


def float_keeps(text: str) -> bool:
    """Whether a float gives these digits back: as its shortest form, or printed to that length."""
    number, digits = float(text), Decimal(text)
    if repr(number) == text or not digits.is_finite() or Decimal(repr(number)) == digits:
        return True
    return Decimal(f"{number:.{len(digits.as_tuple().digits) - 1}e}") == digits


def parse_number(text: str) -> float | Decimal:
    """A float where that loses nothing, and otherwise a Decimal."""
    short = len(text) <= FLOAT_DIGITS and "e" not in text and "E" not in text
    return float(text) if short or float_keeps(text) else Decimal(text)


def exact_floats(text: Column) -> Column | None:
    """Numbers in text as floats, or None if one of them would lose a digit."""
    floats = text.cast(pa.float64())
    size = pc.abs(floats)
    doubtful = pc.or_(
        pc.greater(pc.binary_length(text), FLOAT_DIGITS),
        pc.or_(pc.less(size, 1e-300), pc.greater(size, 1e300)),
    )
    written = text.filter(doubtful)
    unusual = written.filter(pc.not_equal(written, floats.filter(doubtful).cast(text.type)))
    return floats if all(map(float_keeps, pc.unique(unusual).to_pylist())) else None


def fitting_decimal(text: Column) -> pa.DataType | None:
    """The smallest decimal type that holds these numbers, or None if none does."""
    whole, scale = 1, 0
    has_exponent = pc.match_substring_regex(text, "[a-zA-Z]")
    for number in map(Decimal, pc.unique(text.filter(has_exponent)).to_pylist()):
        if not number.is_finite():
            return None
        whole = max(whole, number.adjusted() + 1)
        scale = max(scale, -int(number.as_tuple().exponent))
    digits = pc.utf8_ltrim(text.filter(pc.invert(has_exponent)), "+-")
    length, point = pc.binary_length(digits), pc.find_substring(digits, ".")
    before = pc.if_else(pc.less(point, 0), length, point)
    whole = max(whole, pc.max(before).as_py() or 0)
    scale = max(scale, (pc.max(pc.subtract(length, before)).as_py() or 0) - 1)
    return decimal_type(whole + scale, scale) if whole + scale <= MAX_DECIMAL_DIGITS else None
