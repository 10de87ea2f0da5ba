"""Cuts flat records that all have the same keys into columns, with no Python object for each.

What lies between the values is compared with the first record's, and each value is checked by
itself, so nothing is accepted that a JSON parser would read otherwise.
"""

from collections.abc import Sequence

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from transport.formats.singer.runs import Run
from transport.formats.text_bytes import Vector, bytes_at, unpacked
from transport.values.json_values import encode
from transport.values.numbers import FLOAT_DIGITS

_decode_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_decode_strings = msgspec.json.Decoder(str).decode_lines
_NULL = pa.scalar(b"null", pa.large_binary())
# One pass of a parser is quicker than several passes over long text.
_LONG_VALUE = 200
_BOOLEANS = (b"true", b"false")
_QUOTE = ord('"')


def value_columns(runs: Sequence[Run]) -> dict[str, pa.Array]:
    """The JSON text of each key's values, unchecked. ValueError if the records are not alike."""
    first = bytes(runs[0].text[runs[0].starts[0] : runs[0].ends[0]])
    members = _decode_members(first)
    _require(members and not any(bytes(value)[:1] in b"[{" for value in members.values()))
    _require(len(first) < _LONG_VALUE * len(members))
    keys = [encode(name) + b":" for name in members]
    space = b" " if first.startswith(b"{%b " % keys[0]) else b""
    between = [(b"," + space if n else b"{") + key + space for n, key in enumerate(keys)]
    parts = [(_values(run, between, len(space)), len(run)) for run in runs]
    return {
        name: pa.concat_arrays([values.slice(n * rows, rows) for values, rows in parts])
        for n, name in enumerate(members)
    }


def _values(run: Run, between: list[bytes], space: int) -> pa.Array:
    """Every value of the run, column after column."""
    letters, rows, width = np.frombuffer(run.text, np.uint8), len(run), len(between)
    is_key_end = letters[:-1] == _QUOTE
    is_key_end &= letters[1:] == ord(":")
    key_ends = np.flatnonzero(is_key_end).reshape(rows, -1)
    skipped = np.searchsorted(key_ends[0], run.starts[0])
    starts = key_ends[:, skipped : skipped + width] + (len(b'":') + space)
    # A row is cut into what comes before each value, the value, and last what follows the record.
    edges = np.empty((rows, 2 * width + 1), np.int64)
    edges[:, 1::2] = starts
    np.subtract(starts, np.array([len(text) for text in between]), out=edges[:, :-1:2])
    edges[:, -1] = run.ends - 1
    bounds = edges.ravel()
    _require((edges[:, 0] == run.starts).all() and (bounds[:-1] < bounds[1:]).all())
    _require((letters[edges[:, -1]] == ord("}")).all())
    buffers = [None, pa.py_buffer(bounds), pa.py_buffer(run.text)]
    pieces = pa.Array.from_buffers(pa.large_binary(), len(bounds) - 1, buffers)
    places = np.arange(0, len(bounds), edges.shape[1]), np.arange(0, 2 * width, 2)
    found = pc.take(pieces, np.add.outer(*places).ravel(), boundscheck=False)
    _require(unpacked(found.view(pa.large_string()))[0].tobytes() == b"".join(between) * rows)
    return pc.take(pieces, np.add.outer(places[1] + 1, places[0]).ravel(), boundscheck=False)


def holds_strings(values: pa.Array) -> bool:
    return bool(unpacked(values.view(pa.large_string()))[0].min() <= _QUOTE)


def scalars(values: pa.Array, data_type: pa.DataType) -> pa.Array:
    """JSON values as booleans, strings or numbers. Numbers that might lose a digit stay text."""
    content, bounds = unpacked(values.view(pa.large_string()))
    initials = content[bounds[:-1]]
    if (is_null := initials == ord("n")).any():
        present = pa.array(~is_null)
        _require(pc.equal(values, _NULL).true_count == np.count_nonzero(is_null))
        if not present.true_count:
            return pa.nulls(len(values))
        places = pa.array(np.cumsum(~is_null) - 1, mask=is_null)
        return scalars(values.filter(present), data_type).take(places)
    if data_type == pa.bool_():
        truths, falsehoods = (pc.equal(values, pa.scalar(w, values.type)) for w in _BOOLEANS)
        _require(truths.true_count + falsehoods.true_count == len(values))
        return truths
    if data_type == pa.string():
        return _strings(values, content, bounds, initials)
    _require_numbers(content, bounds, initials)
    if data_type == pa.float64():
        # Every byte of a number but an exponent's letter sorts no higher than the digits.
        is_exact = content.max() <= ord("9") and np.diff(bounds).max() <= FLOAT_DIGITS
    else:
        is_exact = pa.types.is_integer(data_type)
    return values.cast(data_type if is_exact else pa.string())


def _strings(values: pa.Array, content: Vector, bounds: Vector, initials: Vector) -> pa.Array:
    _require((initials == _QUOTE).all())
    if ord("\\") in content:
        listed = pa.LargeListArray.from_arrays([0, len(values)], values)
        lines = pc.binary_join(listed, pa.scalar(b"\n", values.type))[0].as_buffer()
        _require(len(strings := _decode_strings(lines)) == len(values))
        return pa.array(strings, pa.string())
    _require(np.diff(bounds).min() > 1 and (content[bounds[1:] - 1] == _QUOTE).all())
    _require(np.count_nonzero(content == _QUOTE) == 2 * len(values) and content.min() >= ord(" "))
    inner = pc.binary_slice(values, 1, -1).cast(pa.binary())
    return inner.view(pa.string()) if content.max() < 0x80 else inner.cast(pa.string())


def _require_numbers(content: Vector, bounds: Vector, initials: Vector) -> None:
    """Refuses what a cast would take and JSON does not, such as 007, 0x1F, .5 and inf."""
    firsts = bounds[:-1] + (initials == ord("-"))
    leading = bytes_at(content, firsts) - ord("0")
    _require(leading.max() <= 9 and (content[bounds[1:] - 1] - ord("0")).max() <= 9)
    after_zero = firsts[(leading == 0) & (firsts + 1 < bounds[1:])] + 1
    _require(not content[after_zero].tobytes().strip(b".eE"))
    _require(content.max() <= ord("9") or b".e" not in content.tobytes().lower())


def _require(holds: object) -> None:
    if not holds:
        raise ValueError("the records do not form a grid")
