"""JSON records to tables, and tables to lines of JSON."""

import functools
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from transport.contract import Notes, Scan
from transport.errors import DataError
from transport.formats.base import MAX_NESTING, FormatOptions
from transport.formats.inference import Conventions, Piece, typed_pieces
from transport.formats.layout import require_column_count
from transport.formats.parallel import in_parallel
from transport.formats.spelling import joined_bytes, slices, spelled
from transport.formats.text_bytes import holds_any, single, unpacked
from transport.values.json_values import encode
from transport.values.kinds import Column, kind, plain, storage
from transport.values.objects import table_from_records
from transport.values.settling import common_schema, in_schema
from transport.values.spool import Spool
from transport.values.text import to_json

GROUP_ROWS = 10_000
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"')
_ESCAPES = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r", "\t": "\\t"}


def tables_from_records(
    pages: Iterable[Sequence[Any]], options: FormatOptions, scan: Scan, notes: Notes
) -> Iterator[pa.Table]:
    """Decoded JSON records as at least one table, all in one schema. Stops at no limit itself.

    A record that is not an object is the column `value`.
    """
    tables = ((0, table_of(group)) for group in _regrouped(pages))
    return (table for _, table in in_one_schema(tables, options, scan, notes))


def _regrouped(pages: Iterable[Sequence[Any]]) -> Iterator[Sequence[Any]]:
    """Groups of about one size, since small pages would each pay a table's overhead."""
    group: list[Any] = []
    for page in pages:
        group += page
        if len(group) >= GROUP_ROWS:
            yield group
            group = []
    yield group


def table_of(records: Sequence[Any]) -> pa.Table:
    if set(map(type, records)) - {dict}:
        records = [r if isinstance(r, dict) else {} if r is None else {"value": r} for r in records]
    require_column_count(len(set(itertools.chain.from_iterable(records))))
    try:
        table = table_from_records(records)
    except RecursionError:
        raise too_deep("A record") from None
    for name, column in zip(table.column_names, table.columns, strict=True):
        if kind(column.type) == "json":
            _require_nesting(storage(column), name)
    return table if table.num_columns else pa.table({"": pa.nulls(len(records))}).select([])


def too_deep(subject: str) -> DataError:
    return DataError(
        f"{subject} nests deeper than the limit of {MAX_NESTING} levels. Flatten it at its source."
    )


def _require_nesting(documents: Column, name: str) -> None:
    long = documents.filter(pc.greater(pc.binary_length(documents), 2 * MAX_NESTING))
    brackets = pc.add(pc.count_substring(long, "{"), pc.count_substring(long, "["))
    for document in long.filter(pc.greater(brackets, MAX_NESTING)).to_pylist():
        content = np.frombuffer(_STRING.sub("", document).encode(), np.uint8)
        steps = np.isin(content, list(b"[{")).astype(np.int8) - np.isin(content, list(b"]}"))
        if steps.cumsum().max(initial=0) > MAX_NESTING:
            raise too_deep(f"Column {name!r}")


def in_one_schema(
    tables: Iterable[tuple[int, pa.Table]], options: FormatOptions, scan: Scan, notes: Notes
) -> Iterator[tuple[int, pa.Table]]:
    """Tables of JSON values, each with its document's position, typed as if they were one."""
    with ExitStack() as stack:
        spool = None if scan.whole else stack.enter_context(Spool())
        held: list[pa.Table] = []
        positions: list[int] = []
        for position, table in tables:
            if len(table) or not positions:
                positions.append(position)
                (held.append if spool is None else spool.add)(table)
        stored = held if spool is None else spool
        schema = common_schema(stored)

        def piece(position: int, table: pa.Table) -> Piece:
            return Piece(in_schema(table, schema) if len(schema) else table, document=position)

        def pieces() -> Iterator[Callable[[], Piece]]:
            return (functools.partial(piece, *pair) for pair in zip(positions, stored, strict=True))

        # The caller may flatten these tables, so the columns that it wants may not exist yet.
        everything = replace(scan, columns=None, exclude=())
        yield from typed_pieces(pieces, options, Conventions("iso"), everything, notes)


def json_lines(table: pa.Table, prefix: bytes = b"", suffix: bytes = b"") -> bytes:
    """A line for each row: a JSON object between the prefix and the suffix."""
    return b"".join(json_line_blocks(table, prefix, suffix))


def json_line_blocks(
    table: pa.Table, prefix: bytes = b"", suffix: bytes = b""
) -> Iterator[bytes | memoryview]:
    """`json_lines`, a few megabytes at a time."""
    if not table.num_columns:
        return iter([b"%s{}%s\n" % (prefix, suffix) * len(table)])
    keys = [encode(name) + b":" for name in table.column_names]

    def lines(part: pa.Table) -> memoryview:
        pieces, literal = [], prefix + b"{"
        for key, column in zip(keys, part.columns, strict=True):
            values, quote = _json_values(column)
            pieces += [pa.scalar(literal + key + quote, pa.string()), values]
            literal = quote + b","
        pieces.append(pa.scalar(literal[:-1] + b"}" + suffix + b"\n", pa.string()))
        joined = pc.binary_join_element_wise(
            *pieces, "", null_handling="replace", null_replacement="null"
        )
        return joined_bytes(joined)

    return in_parallel(lines, slices(table))


def _json_values(column: Column) -> tuple[pa.Array, bytes]:
    """Each value's JSON, and the quote that is still to be put round every one."""
    column = plain(column)
    match kind(column.type):
        case "integer" | "boolean" | "decimal" | "null":
            return spelled(column), b""
        case "float":
            finite = pc.is_finite(column)
            column = column if pc.all(finite).as_py() else pc.if_else(finite, column, None)
            return spelled(column), b""
        case "json" | "nested" | "other":
            documents = single(storage(to_json(column))).cast(pa.string())
            if holds_any(unpacked(documents)[0], b"\r\n"):
                documents = pc.replace_substring_regex(documents, "[\r\n]+", " ")
            return documents, b""
    text = _escaped(spelled(column))
    if text.null_count:
        return pc.binary_join_element_wise('"', text, '"', ""), b""
    return text, b'"'


def _escaped(text: pa.Array) -> pa.Array:
    content, _ = unpacked(text)
    has_controls = len(content) and content.min() < ord(" ")
    if not (has_controls or holds_any(content, b'"\\')):
        return text
    found = content.tobytes()
    controls = {chr(code): f"\\u{code:04x}" for code in range(ord(" "))} if has_controls else {}
    for character, escape in (_ESCAPES | controls | _ESCAPES).items():
        if character.encode() in found:
            text = pc.replace_substring(text, character, escape)
    return text
