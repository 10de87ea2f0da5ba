"""Columns as the text that CSV and JSON carry, with no Python object for each value."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from transport.formats.text_bytes import single, unpacked
from transport.values.json_values import encode
from transport.values.kinds import Column, kind, plain, storage
from transport.values.text import to_text

_SLICE_BYTES = 2**21
_BYTES_PER_COLUMN = 2**15
_MOST_SLICE_ROWS = 2**16
_ARROW_USES_EXPONENT = 1e10
_PYTHON_USES_EXPONENT = 1e16
_SECONDS_END = len("2024-01-31T10:00:00")


def slices(table: pa.Table) -> Iterator[pa.Table]:
    """Parts that are small enough to stay in the processor's cache while they are joined."""
    size = max(_SLICE_BYTES, table.num_columns * _BYTES_PER_COLUMN)
    rows = min(len(table) * size // max(table.nbytes, 1) + 1, _MOST_SLICE_ROWS)
    return (table.slice(start, rows) for start in range(0, len(table), rows))


def joined_bytes(text: pa.Array) -> memoryview:
    return unpacked(text)[0].data


def spelled(column: Column) -> pa.Array:
    """As `to_text`, but a whole float keeps its `.0`, so that it is read back as a float."""
    column = plain(column)
    match kind(column.type):
        case "float":
            return _floats(single(column))
        case "timestamp" | "timestamptz" if (text := _timestamps(single(column))) is not None:
            return text
        case "json" if not pc.any(pc.starts_with(storage(column), '"')).as_py():
            return single(storage(column)).cast(pa.string())
    return single(to_text(column)).cast(pa.string())


def _floats(floats: pa.Array) -> pa.Array:
    values = floats.to_numpy(zero_copy_only=False)
    size = np.abs(values)
    respelled = (size == np.floor(size)) | (size >= _ARROW_USES_EXPONENT)
    respelled &= size < _PYTHON_USES_EXPONENT
    if not respelled.any():
        return floats.cast(pa.string())
    listed = pa.array([encode(values[respelled].tolist())[1:-1]], pa.string())
    text = pc.split_pattern(listed, ",").values
    if len(text) == len(floats):
        return text
    return pc.replace_with_mask(floats.cast(pa.string()), pa.array(respelled), text)


def _timestamps(moments: pa.Array) -> pa.Array | None:
    """Edits Arrow's text as a grid of bytes. None if a year does not have four digits."""
    zoned, unit = bool(moments.type.tz), moments.type.unit
    present = moments.drop_null()
    content, bounds = unpacked(present.cast(pa.timestamp(unit)).cast(pa.string()))
    width = _SECONDS_END + {"s": 0, "ms": 4, "us": 7, "ns": 10}[unit]
    if not len(present) or (np.diff(bounds) != width).any():
        return None
    per_second = 10 ** max(width - _SECONDS_END - 1, 0)
    whole = present.view(pa.int64()).to_numpy() % per_second == 0
    grid = content.reshape(-1, width)
    text = _from_grid(grid[:, :_SECONDS_END] if whole.all() else grid, zoned)
    if whole.any() and not whole.all():
        text = pc.if_else(pa.array(whole), _from_grid(grid[:, :_SECONDS_END], zoned), text)
    if not moments.null_count:
        return text
    return pc.replace_with_mask(pa.nulls(len(moments), pa.string()), moments.is_valid(), text)


def _from_grid(grid: np.ndarray, zoned: bool) -> pa.Array:
    rows, width = grid.shape
    edited = np.full((rows, width + zoned), ord("Z"), np.uint8)
    edited[:, :width] = grid
    edited[:, len("2024-01-31")] = ord("T")
    bounds = np.arange(0, edited.size + 1, width + zoned, dtype=np.int32)
    return pa.StringArray.from_buffers(rows, pa.py_buffer(bounds), pa.py_buffer(edited))
