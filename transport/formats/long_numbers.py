"""Finds, without parsing it, whether JSON text holds a number that a float would change."""

import re

import numpy as np
import pyarrow as pa

from transport.values.numbers import FLOAT_DIGITS, exact_floats, float_keeps

_WITH_EXPONENT = re.compile(rb"\d+(\.\d+)?[eE][-+]?\d{1,9}")
_TINY_EXPONENT = re.compile(rb"-\d{3,}[,}\s]")
_BEFORE_A_NUMBER = np.frombuffer(b":- \t\r\n", np.uint8)
_BITS = [f"{byte:08b}" for byte in range(256)]
_LEADING_ONES = np.array([8 - len(bits.lstrip("1")) for bits in _BITS])
_TRAILING_ONES = np.array([8 - len(bits.rstrip("1")) for bits in _BITS])
_CACHED_BYTES = 1 << 18


def floats_keep_digits(objects: bytes) -> bool:
    """For objects with no arrays in them. Digits inside a string may give a false no."""
    letters = np.frombuffer(objects, np.uint8)
    starts, ends = _long_runs(letters)
    is_number = np.isin(letters[starts - 1], _BEFORE_A_NUMBER)
    starts, ends = starts[is_number], ends[is_number]
    has_exponent = letters[ends] | 0x20 == ord("e")
    for start in starts[has_exponent].tolist():
        if (found := _WITH_EXPONENT.match(objects, start)) and not float_keeps(found[0].decode()):
            return False
    if has_exponent.all():
        return True
    numbers = spans(objects, starts[~has_exponent], ends[~has_exponent])
    try:
        return exact_floats(pa.chunked_array([numbers])) is not None
    except pa.ArrowInvalid:
        return False


def may_underflow(objects: bytes) -> bool:
    """Whether some number is so small that a float may hold it as zero, or with fewer digits."""
    letters = np.frombuffer(objects, np.uint8)
    signs = np.flatnonzero(letters == ord("-"))
    signs = signs[letters[signs - 1] | 0x20 == ord("e")]
    return any(_TINY_EXPONENT.match(objects, sign) for sign in signs.tolist())


def _long_runs(letters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each run of more than 15 digits and points starts and ends.

    With a bit for each letter, such a run fills at least one whole byte.
    """
    blank = np.zeros(1, np.uint8)
    parts = (letters[at : at + _CACHED_BYTES] for at in range(0, len(letters), _CACHED_BYTES))
    packed = (np.packbits(part - ord(".") <= ord("9") - ord(".")) for part in parts)
    bits = np.concatenate([blank, *packed, blank])
    full = bits == 0xFF
    edges = np.flatnonzero(full[1:] != full[:-1])
    before, last = edges[::2], edges[1::2]
    starts = 8 * before - _TRAILING_ONES[bits[before]]
    ends = 8 * last + _LEADING_ONES[bits[last + 1]]
    long = ends - starts > FLOAT_DIGITS
    return starts[long], ends[long]


def spans(text: bytes | memoryview, starts: np.ndarray, ends: np.ndarray) -> pa.Array:
    """These parts of the text, which are in order and do not overlap."""
    edges = np.column_stack([starts, ends]).ravel().astype(np.int64)
    buffers = [None, pa.py_buffer(edges), pa.py_buffer(text)]
    pieces = pa.Array.from_buffers(pa.large_string(), len(edges) - 1, buffers)
    return pieces.take(np.arange(0, len(pieces), 2))
