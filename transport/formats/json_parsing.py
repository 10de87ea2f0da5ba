"""Decodes a block of JSON records. The three parsers differ only in speed and in what they take."""

import json
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.json

from transport.errors import DataError
from transport.formats.json_blocks import Block
from transport.formats.json_records import too_deep
from transport.formats.long_numbers import floats_keep_digits, may_underflow
from transport.formats.text_input import count_lines, require_utf8
from transport.values.json_values import decode, encode
from transport.values.numbers import parse_number

_FLAT_TYPES = {pa.int64(), pa.float64(), pa.string(), pa.bool_(), pa.null()}
_NOT_SPACE = re.compile(r"[^ \t\r\n]")
_OBJECT_FIRST = re.compile(rb"\s*\{")
_decode_sequence = msgspec.json.Decoder(float_hook=parse_number).decode_lines


class _RepeatedKeyError(Exception):
    pass


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs) and any(value != found[key] for key, value in pairs):
        raise _RepeatedKeyError(Counter(key for key, _ in pairs).most_common(1)[0][0])
    return found


# It also takes the NaN and Infinity that Python writes, and says where it fails.
_CAREFUL = json.JSONDecoder(parse_float=parse_number, object_pairs_hook=_object)


def flat_table(block: Block, schema: pa.Schema) -> pa.Table | None:
    """The records, if they are objects that keep to a schema of plain values."""
    if not len(schema) or not _FLAT_TYPES.issuperset(schema.types):
        return None
    objects = block.data
    if block.in_array:
        if block.commas is None:
            return None
        content = np.frombuffer(objects, np.uint8).copy()
        content[[0, -1]] = content[block.commas] = ord("\n")
        objects = content.tobytes()
    if not _OBJECT_FIRST.match(objects):
        return None
    try:
        table = pyarrow.json.read_json(
            pa.BufferReader(objects + b"\n"),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(objects) + 2),
            pyarrow.json.ParseOptions(schema, unexpected_field_behavior="error"),
        )
        table.validate(full=True)
    except pa.ArrowException:
        return None
    if block.commas is not None and len(table) != len(block.commas) + 1:
        return None
    if pa.float64() in schema.types and (not floats_keep_digits(objects) or may_underflow(objects)):
        return None
    return table


@dataclass
class Decoder:
    """Gives a block's records as Python objects."""

    name: str
    lines: bool
    skips_bad_lines: bool
    skipped: list[int] = field(default_factory=list)

    def records(self, block: Block) -> list[Any]:
        found = _quickly(block)
        if found is None and block.in_array:
            found, *more = self._carefully(block)
            if more:
                raise DataError(
                    f"{self.name!r} has more after its array ends. If each line is a record, "
                    "give format='jsonl'."
                )
        if found is None:
            found = self._good_lines(block) if self.skips_bad_lines else self._carefully(block)
        if block.beside_comma and not found:
            raise self._malformed(block, block.line, "a comma has no record beside it")
        return found

    def _good_lines(self, block: Block) -> list[Any]:
        require_utf8(block.data, self.name, block.line)
        values = []
        for line, text in enumerate(block.data.splitlines(), block.line):
            try:
                values += self._carefully(Block(text, line))
            except DataError:
                self.skipped.append(line)
        return values

    def _carefully(self, block: Block) -> list[Any]:
        require_utf8(block.data, self.name, block.line)
        text, values, position = block.data.decode(), [], 0

        def line_at(position: int) -> int:
            return block.line + count_lines(text[:position].encode())

        while start := _NOT_SPACE.search(text, position):
            try:
                value, position = _CAREFUL.raw_decode(text, start.start())
            except RecursionError:
                raise too_deep(repr(self.name)) from None
            except _RepeatedKeyError as error:
                raise DataError(
                    f"An object at or after line {line_at(start.start())} of {self.name!r} has two "
                    f"values for the key {error.args[0]!r}, and one would be lost. Rename one."
                ) from None
            except (ValueError, ArithmeticError) as error:
                at = min(getattr(error, "pos", start.start()), len(text.rstrip()))
                at = start.start() if self.lines and not block.in_array else at
                problem = getattr(error, "msg", "a number has too many digits")
                problem = problem.removesuffix(" at").removesuffix(" starting")
                raise self._malformed(block, line_at(at), problem) from None
            values.append(value)
        return values

    def _malformed(self, block: Block, line: int, problem: str) -> DataError:
        skippable = self.lines and not block.in_array
        return DataError(
            f"Line {line} of {self.name!r} is not valid JSON, or is cut off "
            f"({problem[0].lower()}{problem[1:]}). Correct it"
            + (", or give bad_rows='skip'." if skippable else ".")
        )


def _quickly(block: Block) -> list[Any] | None:
    with suppress(msgspec.MsgspecError, ValueError, ArithmeticError, RecursionError):
        records: list[Any] = (decode if block.in_array else _decode_sequence)(block.data)
        # Of a repeated key only the last value is kept, and then fewer keys are written back.
        if encode(records).count(b'":') >= block.data.count(b'":'):
            return records
    return None
