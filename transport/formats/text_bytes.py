"""Text arrays as NumPy bytes. A check on these is some twenty times faster than a regex."""

from typing import Any

import numpy as np
import pyarrow as pa

type Vector = np.ndarray[Any, Any]


def single(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def unpacked(text: pa.Array) -> tuple[Vector, Vector]:
    """Every value's bytes end to end, and the `len(text) + 1` positions that bound the values."""
    _, offsets, data = text.buffers()
    if not len(text) or data is None:
        return np.empty(0, np.uint8), np.zeros(len(text) + 1, np.int32)
    width = np.int64 if text.type == pa.large_string() else np.int32
    bounds = np.frombuffer(offsets, width)[text.offset : text.offset + len(text) + 1]
    content = np.frombuffer(data, np.uint8)[bounds[0] : bounds[-1]]
    return content, bounds - bounds[0] if bounds[0] else bounds


def bytes_at(content: Vector, positions: Vector) -> Vector:
    """A position past either end gives the byte at that end."""
    return content.take(positions, mode="clip")


def holds_any(content: Vector, characters: bytes) -> bool:
    raw = content.tobytes()
    return any(character in raw for character in characters)
