"""Reads a whole SQLite table with no Python object for most values.

SQLite packs a stretch of each column into one JSON array, which Arrow parses against the declared
type. A column that does not fit is fetched a row at a time instead.
"""

import sqlite3
from collections.abc import Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from transport.providers.sql import sqlite_values
from transport.providers.sql.decoding import BATCH_BYTES, alternate_pieces
from transport.providers.sql.relations import fact, native_type
from transport.providers.sql.session import Session
from transport.values.kinds import Column, kind

FIRST_ROWS = 500
_MOST_ROWS = 30_000
_SAMPLED_ROWS = 20
_LONG_TEXT = 150


def last_of_first_rows(session: Session, table: str) -> int | None:
    """The rowid that ends the first stretch, if the table has rowids and rows beyond it."""
    with suppress(sqlite3.OperationalError):
        if session.ask("select hex(json_group_array(1))") != [(b"[1]".hex().upper(),)]:
            # The file's text is not UTF-8.
            return None
        found = session.ask(f"select _rowid_ from {table} order by 1 limit 1 offset {FIRST_ROWS}")
        # A column of that name would hide the rowid.
        names = [
            column[0].lower()
            for column in session.link.raw.execute(f"select * from {table} limit 0").description
        ]
        if found and type(found[0][0]) is int and "_rowid_" not in names:
            return int(found[0][0])
    return None


def worth_packing(
    session: Session, table: str, fields: Sequence[pa.Field]
) -> dict[str, pa.DataType]:
    """The columns to pack, unless they are too few to pay for a second pass over the rows."""
    floats = _prints_floats_exactly(session)
    packed = {c.name: t for c in fields if (t := _packing(c, floats=floats)) is not None}
    for name in _long(session, table, [c.name for c in fields if kind(c.type) == "text"]):
        packed.pop(name, None)
    return packed if len(packed) > 2 or len(packed) == len(fields) else {}


def batches(
    session: Session,
    table: str,
    fields: Sequence[pa.Field],
    packed: dict[str, pa.DataType],
    last: int,
) -> Generator[list[Column]]:
    """One stretch is parsed on another thread while SQLite packs the next."""

    def finished(stretch: str, parsing: Future[dict[str, Column]]) -> list[Column]:
        columns = parsing.result()
        others = [column.name for column in fields if column.name not in columns]
        columns |= _by_rows(session, others, stretch)
        for name in others:
            packed.pop(name, None)
        return [columns[column.name] for column in fields]

    first, rows = -(2**63), FIRST_ROWS
    behind: tuple[str, Future[dict[str, Column]]] | None = None
    with ThreadPoolExecutor(1) as parser:
        while first is not None:
            stretch = f"from {table} not indexed where _rowid_ between {first} and {last}"
            count, documents = _documents(session, list(packed), stretch)
            ahead = stretch, parser.submit(_parsed, documents, dict(packed), count)
            if behind is not None:
                columns = finished(*behind)
                yield columns
                row_bytes = sum(column.nbytes for column in columns) // max(len(columns[0]), 1)
                rows = max(1, min(BATCH_BYTES // (row_bytes + 1), _MOST_ROWS, rows * 10))
            behind = ahead
            ((first, last),) = session.ask(
                f"select min(r), max(r) from (select _rowid_ as r from {table} "
                f"where _rowid_ > {last} order by 1 limit {rows})"
            )
        yield finished(*ahead)


def _prints_floats_exactly(session: Session) -> bool:
    """Earlier releases print 15 digits, and a connection can be told to."""
    ((document,),) = session.ask("select json_group_array(0.1 + 0.2)")
    return sqlite3.sqlite_version_info >= (3, 53) and document == f"[{0.1 + 0.2}]"


def _long(session: Session, table: str, names: list[str]) -> list[str]:
    """The columns whose text takes longer to escape and parse than to fetch by rows."""
    if not names:
        return []
    lengths = ", ".join(f"avg(length({name}))" for name in map(session.quote, names))
    (found,) = session.ask(f"select {lengths} from (select * from {table} limit {_SAMPLED_ROWS})")
    return [name for name, length in zip(names, found, strict=True) if (length or 0) > _LONG_TEXT]


def _packing(column: pa.Field, *, floats: bool) -> pa.DataType | None:
    own = kind(column.type)
    if own == "float":
        return pa.float64() if floats else None
    if fact(column, "any_type") or own in {"bytes", "json"}:
        return None
    if own == "decimal" and sqlite_values.affinity(native_type(column)) != "text":
        return None
    return pa.int64() if own in {"integer", "boolean"} else pa.large_string()


def _documents(session: Session, names: list[str], stretch: str) -> tuple[int, dict[str, bytes]]:
    # Newer releases would read a blob as JSON. Leaving it out makes the array too short.
    arrays = [
        f", cast(json_group_array({name}) filter (where {name} < x'' or {name} is null) as blob)"
        for name in map(session.quote, names)
    ]
    ((count, *documents),) = session.ask(f"select count(*){''.join(arrays)} {stretch}")
    return count, dict(zip(names, documents, strict=True))


def _parsed(
    documents: dict[str, bytes], types: dict[str, pa.DataType], count: int
) -> dict[str, Column]:
    columns = {}
    for name, document in documents.items():
        with suppress(pa.ArrowInvalid):
            values = _array(document, types[name], count)
            if len(values) == count:
                columns[name] = pa.chunked_array([values])
    return columns


def _array(document: bytes, data_type: pa.DataType, count: int) -> pa.Array:
    """Numbers, and text with no null or escape, are split without a JSON parser."""
    raw = np.frombuffer(document, np.uint8)
    if kind(data_type) != "text":
        items = pc.split_pattern(pa.array([document[1:-1]], pa.binary()), ",").values
        if b"null" in document:
            items = pc.if_else(pc.equal(items, pa.scalar(b"null")), None, items)
        return items.cast(data_type)
    if b"\\" not in document and len(quotes := np.flatnonzero(raw == ord('"'))) == 2 * count > 0:
        quotes[::2] += 1
        return alternate_pieces(document, quotes).cast(data_type)
    table = pyarrow.json.read_json(
        pa.BufferReader(b'{"v":%b}' % document),
        pyarrow.json.ReadOptions(use_threads=False, block_size=len(document) + 16),
        pyarrow.json.ParseOptions(pa.schema({"v": pa.list_(data_type)})),
    )
    values = table["v"].chunk(0).values
    values.validate(full=True)
    return values


def _by_rows(session: Session, names: list[str], stretch: str) -> dict[str, Column]:
    if not names:
        return {}
    flat = list(
        chain.from_iterable(session.link.raw.execute(f"select {session.listed(names)} {stretch}"))
    )
    return {n: sqlite_values.column(flat[i :: len(names)], n) for i, n in enumerate(names)}
