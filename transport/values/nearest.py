"""Recognises floats printed in full, as by `%.17g` or `%.18e`, without a Python call for each."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

type Floats = NDArray[np.float64]

POWERS_OF_TEN = np.array([float(10**power) for power in range(23)])
"""Those that a float holds exactly."""
_MOST_DIGITS = 19


def are_printed_floats(text: pa.Array) -> NDArray[np.bool_]:
    """Which numbers surely are their nearest float, printed to their own length.

    The digits as an integer are compared with the float times a power of ten, a product that
    Dekker's method gives exactly. Past 19 digits or 22 decimal places the answer is False.
    """
    size, exponents = np.abs(text.cast(pa.float64()).to_numpy()), np.zeros(len(text), np.int64)
    text = pc.ascii_lower(text.cast(pa.string()))
    if pc.any(pc.match_substring(text, "e")).as_py():
        parts = pc.split_pattern(pc.binary_join_element_wise(text, "e0", ""), "e")
        text, written = pc.list_element(parts, 0), pc.list_element(parts, 1)
        exponents = written.cast(pa.float64()).to_numpy().clip(-999, 999).astype(np.int64)
    point = pc.find_substring(text, ".").to_numpy()
    places = np.where(point < 0, 0, pc.binary_length(text).to_numpy() - point - 1) - exponents
    digits = pc.ascii_ltrim(pc.replace_substring(text, ".", ""), "+-0")
    lengths = pc.binary_length(digits).to_numpy()
    decided = np.isfinite(size) & (lengths > 0) & (lengths <= _MOST_DIGITS)
    decided &= (places >= 0) & (places < len(POWERS_OF_TEN))
    whole = pc.if_else(decided, digits, "0").cast(pa.uint64()).to_numpy()
    product, error = _exact_product(np.where(decided, size, 0), POWERS_OF_TEN[places * decided])
    gap = (whole - product.astype(np.uint64)).view(np.int64)
    printed: NDArray[np.bool_] = np.abs(gap - (product - np.floor(product)) - error) < 0.4999
    printed &= decided
    return printed


def _exact_product(first: Floats, second: Floats) -> tuple[Floats, Floats]:
    (first_high, first_low), (second_high, second_low) = _halves(first), _halves(second)
    product = first * second
    error = first_high * second_high - product + first_high * second_low + first_low * second_high
    return product, error + first_low * second_low


def _halves(numbers: Floats) -> tuple[Floats, Floats]:
    spread = numbers * (2**27 + 1)
    high = spread - (spread - numbers)
    return high, numbers - high
