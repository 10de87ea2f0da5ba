"""Finds the long runs of lines that differ only in their record, without parsing them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np

from transport.formats.text_bytes import Vector

_TIME_EXTRACTED = re.compile(rb'"time_extracted": ?"[^"\\]*"')
_SHORTEST_AVERAGE_RUN = 50


@dataclass(frozen=True, eq=False)
class Run:
    """Records that have not been checked, where they lie in some text."""

    text: memoryview
    starts: Vector
    ends: Vector

    @classmethod
    def of(cls, records: Sequence[Any]) -> Self:
        lengths = np.fromiter(map(len, records), np.int64, len(records))
        ends = lengths.cumsum()
        return cls(memoryview(b"".join(records)), ends - lengths, ends)

    def __len__(self) -> int:
        return len(self.starts)

    def __iter__(self) -> Iterator[memoryview]:
        return map(self.text.__getitem__, map(slice, self.starts.tolist(), self.ends.tolist()))


def runs(lines: bytes | memoryview, head: bytes, tail: bytes) -> Iterator[Run | memoryview]:
    """The lines in order: as runs where each has an object between this head and tail."""
    view, letters = memoryview(lines), np.frombuffer(lines, np.uint8)
    ends = np.flatnonzero(letters == ord("\n")) + 1
    starts = np.concatenate([[0], ends[:-1]])
    fits = ends - starts >= len(head) + len(tail) + 2
    fits &= _found_at(view, starts, head + b"{")
    fits &= _found_at(view, ends - len(tail) - 1, b"}" + tail)
    edges = [0, *(np.flatnonzero(fits[1:] != fits[:-1]) + 1).tolist(), len(ends)]
    if len(edges) * _SHORTEST_AVERAGE_RUN > len(ends) or ends[-1] < len(letters):
        yield view
        return
    for first, after in pairwise(edges):
        text = view[(start := starts[first]) : ends[after - 1]]
        if fits[first]:
            opened, closed = starts[first:after] + len(head), ends[first:after] - len(tail)
            yield Run(text, opened - start, closed - start)
        else:
            yield text


def _found_at(lines: memoryview, places: Vector, text: bytes) -> Vector:
    """Where the lines spell the text, with any digits in its `time_extracted`."""
    windows: Vector = np.ndarray(len(lines) - len(text) + 1, f"V{len(text)}", lines, strides=(1,))
    letters = windows[places.clip(0, len(windows) - 1)].view(np.uint8)
    least, leeway = bytearray(text), bytearray(len(text))
    if stamp := _TIME_EXTRACTED.search(text):
        for at in range(*stamp.span()):
            if text[at : at + 1].isdigit():
                least[at], leeway[at] = ord("0"), 9
    lows, spreads = (np.frombuffer(row * len(places), np.uint8) for row in (least, leeway))
    found = np.ones(len(places), bool)
    found[np.flatnonzero(letters - lows > spreads) // len(text)] = False
    return found
