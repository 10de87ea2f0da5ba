"""Columns as the text that CSV and JSON carry, with no Python object for each value."""

import datetime as dt
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from transport.formats.text_bytes import Vector, single, unpacked
from transport.values.json_values import encode
from transport.values.kinds import Column, kind, plain, storage
from transport.values.text import to_text

_SLICE_BYTES = 2**21
_BYTES_PER_COLUMN = 2**15
_MOST_SLICE_ROWS = 2**16
_ARROW_USES_EXPONENT = 1e10
_PYTHON_USES_EXPONENT = 1e16
_MANY = 1000
_SHORT_SCALE = 10_000
_UNITS = ("s", "ms", "us", "ns")
_DAY = 86_400
_FIRST_DAY, _LAST_DAY = ((day - dt.date(1970, 1, 1)).days for day in (dt.date.min, dt.date.max))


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
    if len(floats) >= _MANY and (text := _short_floats(floats, values, size)) is not None:
        return text
    respelled = (size == np.floor(size)) | (size >= _ARROW_USES_EXPONENT)
    respelled &= size < _PYTHON_USES_EXPONENT
    if not respelled.any():
        return floats.cast(pa.string())
    listed = pa.array([encode(values[respelled].tolist())[1:-1]], pa.string())
    text = pc.split_pattern(listed, ",").values
    if len(text) == len(floats):
        return text
    return pc.replace_with_mask(floats.cast(pa.string()), pa.array(respelled), text)


def _short_floats(floats: pa.Array, values: Vector, size: Vector) -> pa.Array | None:
    """Measurements and money have few decimals, and are spelled faster as two integers."""
    nulls = floats.is_null().to_numpy(zero_copy_only=False) if floats.null_count else None
    size = size if nulls is None else np.where(nulls, 0, size)
    if floats.type != pa.float64() or not size.max() < _ARROW_USES_EXPONENT:
        return None
    scaled = np.rint(size * _SHORT_SCALE)
    if not (scaled / _SHORT_SCALE == size).all():
        return None
    whole = size.astype(np.int64)
    fractions = _short_fractions().take(scaled.astype(np.int64) - whole * _SHORT_SCALE)
    parts = [pa.array(whole, mask=nulls).cast(pa.string()), fractions]
    if (negative := np.signbit(values)).any():
        parts.insert(0, pa.array(["", "-"]).take(negative.view(np.int8)))
    return pc.binary_join_element_wise(*parts, "")


@functools.cache
def _short_fractions() -> pa.Array:
    return pa.array(["." + (f"{n:04}".rstrip("0") or "0") for n in range(_SHORT_SCALE)])


def _timestamps(moments: pa.Array) -> pa.Array | None:
    """Looks each part up in a table. None if the dates are too far apart for that to pay."""
    ticks = moments.drop_null().view(pa.int64()).to_numpy()
    if not len(ticks):
        return None
    groups = _UNITS.index(moments.type.unit)
    seconds = ticks // 1000**groups
    days = seconds // _DAY
    first, last = int(days.min()), int(days.max())
    if last - first > max(len(days), _MANY) or first < _FIRST_DAY or last > _LAST_DAY:
        return None
    dates = pa.array(np.arange(first, last + 1, dtype=np.int32)).cast(pa.date32()).cast(pa.string())
    clock = seconds - days * _DAY
    minutes = clock // 60
    parts = [unpacked(dates)[0].view("V10").take(days - first), _minutes().take(minutes)]
    parts.append(_digits(2).take(clock - minutes * 60))
    zone = [np.void(b"Z")] if moments.type.tz else []
    fraction = ticks - seconds * 1000**groups
    if fraction.any():
        shifted = (fraction // 1000**place for place in reversed(range(groups)))
        digits = [_digits(3).take(part - part // 1000 * 1000) for part in shifted]
        text = _side_by_side([*parts, np.void(b"."), *digits, *zone])
        if not fraction.all():
            text = pc.if_else(pa.array(fraction == 0), _side_by_side(parts + zone), text)
    else:
        text = _side_by_side(parts + zone)
    if not moments.null_count:
        return text
    return pc.replace_with_mask(pa.nulls(len(moments), pa.string()), moments.is_valid(), text)


@functools.cache
def _minutes() -> Vector:
    return np.array([b"T%02d:%02d:" % divmod(minute, 60) for minute in range(_DAY // 60)]).view(
        "V7"
    )


@functools.cache
def _digits(count: int) -> Vector:
    return np.array([b"%0*d" % (count, number) for number in range(10**count)]).view(f"V{count}")


def _side_by_side(parts: list[Any]) -> pa.Array:
    rows = np.empty(len(parts[0]), [("", part.dtype) for part in parts])
    for name, part in zip(rows.dtype.names or (), parts, strict=True):
        rows[name] = part
    bounds = np.arange(0, rows.nbytes + 1, rows.itemsize, dtype=np.int32)
    content = pa.py_buffer(rows.view(np.uint8))
    return pa.StringArray.from_buffers(len(rows), pa.py_buffer(bounds), content)
