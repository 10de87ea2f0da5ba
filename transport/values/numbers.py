"""Numbers written as text, and whether a float can hold them."""

from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from transport.values.kinds import MAX_DECIMAL_DIGITS, Column, decimal_type
from transport.values.nearest import POWERS_OF_TEN, are_printed_floats

FLOAT_DIGITS = 15
"""Any number of this many digits survives the trip through a float."""
LARGEST_FLOAT_INTEGER = 2**53
_QUICKER_ONE_BY_ONE = 100
# From here up, 15 digits would cut into the cents.
_TOO_LARGE_FOR_NOISE = 1e13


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
    if len(unusual) > _QUICKER_ONE_BY_ONE:
        unusual = unusual.filter(~are_printed_floats(unusual.combine_chunks()))
    return floats if all(map(float_keeps, pc.unique(unusual).to_pylist())) else None


def at_scale(floats: Column, scale: int, *, rounding: bool) -> Column:
    """Doubles such as 1.1 * 3 without their noise: digits past both the scale and the 15th.

    If all of them then fit the scale, they may come back as decimals.
    """
    if not 0 <= scale < len(POWERS_OF_TEN):
        return floats
    scaled = pc.multiply(floats, 10.0**scale)
    units, size = pc.round(scaled), pc.abs(scaled)
    rounded, countable = pc.divide(units, 10.0**scale), pc.less(size, 10.0 ** (FLOAT_DIGITS - 1))
    fits = pc.equal(rounded, floats)
    if not pc.all(fits).as_py():
        last_digit = pc.power(10.0, pc.subtract(pc.floor(pc.log10(size)), FLOAT_DIGITS - 1))
        noise = 0.25 if rounding else pc.divide(last_digit, 2.0)
        fits = pc.or_(fits, pc.less(pc.abs(pc.subtract(scaled, units)), noise))
    fits = pc.and_(fits, countable)
    if pc.all(fits).as_py():
        whole, decimals = units.cast(pa.int64()).cast(pa.decimal128(38)), pa.decimal128(38, scale)
        return pa.chunked_array([chunk.view(decimals) for chunk in whole.chunks], decimals)
    floats = pc.if_else(fits, rounded, floats)
    too_fine = pc.match_substring_regex(floats.cast(pa.string()), rf"\.\d{{{scale + 1}}}|e-")
    noisy = pc.and_(pc.and_not(too_fine, countable), pc.less(pc.abs(floats), _TOO_LARGE_FOR_NOISE))
    short = [float(f"{value:.{FLOAT_DIGITS}g}") for value in floats.filter(noisy).to_pylist()]
    return pc.replace_with_mask(floats, noisy.combine_chunks(), pa.array(short, floats.type))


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
