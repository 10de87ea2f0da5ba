"""Finds the long runs of lines that differ only in their record, without parsing them."""

import re
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.lib.stride_tricks import sliding_window_view

from transport.formats.singer.long_numbers import spans

_TIME_EXTRACTED = re.compile(rb'"time_extracted": ?"[^"\\]*"')
_SHORTEST_AVERAGE_RUN = 50


def runs(
    lines: bytes | memoryview, head: bytes, tail: bytes
) -> Iterator[tuple[bytes, int] | memoryview]:
    """The lines, in order and in pieces.

    A run of lines that each have an object between this head and tail comes as just the
    objects, one to a line, and their count. Any other lines come as they are.
    """
    view, letters = memoryview(lines), np.frombuffer(lines, np.uint8)
    ends = np.flatnonzero(letters == ord("\n")) + 1
    starts = np.concatenate([[0], ends[:-1]])
    fits = ends - starts >= len(head) + len(tail) + 2
    fits &= _found_at(letters, starts, head + b"{")
    fits &= _found_at(letters, ends - len(tail) - 1, b"}" + tail)
    edges = [0, *(np.flatnonzero(fits[1:] != fits[:-1]) + 1).tolist(), len(ends)]
    if len(edges) * _SHORTEST_AVERAGE_RUN > len(ends) or ends[-1] < len(letters):
        yield view
        return
    for first, after in pairwise(edges):
        if fits[first]:
            objects = spans(lines, starts[first:after] + len(head), ends[first:after] - len(tail))
            listed = pa.LargeListArray.from_arrays([0, len(objects)], objects)
            joined = pc.binary_join(listed, pa.scalar("\n", objects.type))
            yield joined[0].as_buffer().to_pybytes(), len(objects)
        else:
            yield view[starts[first] : ends[after - 1]]


def _found_at(letters: np.ndarray, places: np.ndarray, text: bytes) -> np.ndarray:
    """Where the letters spell the text, with any digits in its `time_extracted`."""
    least = np.frombuffer(text, np.uint8).copy()
    leeway = np.zeros_like(least)
    if stamp := _TIME_EXTRACTED.search(text):
        digits = [at for at in range(*stamp.span()) if text[at : at + 1].isdigit()]
        least[digits], leeway[digits] = ord("0"), 9
    windows = sliding_window_view(letters, len(text))
    differs = windows[places.clip(0, len(windows) - 1)] - least > leeway
    found = np.ones(len(places), bool)
    found[np.flatnonzero(differs) // len(text)] = False
    return found
