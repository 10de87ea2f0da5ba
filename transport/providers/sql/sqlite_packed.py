"""Reads a whole SQLite table with no Python object for most values.

SQLite packs a stretch of each column into one JSON array, which Arrow parses against the declared
type. A column that does not fit, and every float, is fetched a row at a time instead.
"""

import sqlite3
from collections.abc import Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from itertools import chain

import pyarrow as pa
import pyarrow.json

from transport.contract import BATCH_ROWS
from transport.providers.sql import sqlite_values
from transport.providers.sql.decoding import BATCH_BYTES
from transport.providers.sql.session import Session, fact, native_type
from transport.values.kinds import Column, kind

FIRST_ROWS = 500


def last_of_first_rows(session: Session, table: str) -> int | None:
    """The rowid that ends the first stretch, if the table has rowids and rows beyond it."""
    with suppress(sqlite3.OperationalError):
        session.ask("select json_group_array(1)")
        found = session.ask(f"select _rowid_ from {table} order by 1 limit 1 offset {FIRST_ROWS}")
        # A column of that name would hide the rowid.
        names = [
            column[0].lower()
            for column in session.link.raw.execute(f"select * from {table} limit 0").description
        ]
        if found and type(found[0][0]) is int and "_rowid_" not in names:
            return int(found[0][0])
    return None


def batches(
    session: Session, table: str, fields: Sequence[pa.Field], last: int
) -> Generator[list[Column]]:
    packed = {c.name: packing for c in fields if (packing := _packing(c)) is not None}
    first, rows = -(2**63), FIRST_ROWS
    with ThreadPoolExecutor(1) as parser:
        while True:
            stretch = f"from {table} not indexed where _rowid_ between {first} and {last}"
            count, documents = _documents(session, list(packed), stretch)
            parsing: Future[dict[str, Column]] = parser.submit(_parsed, documents, packed, count)
            columns = _by_rows(session, [c.name for c in fields if c.name not in packed], stretch)
            columns |= parsing.result()
            misfits = [name for name in packed if name not in columns]
            columns |= _by_rows(session, misfits, stretch)
            for name in misfits:
                del packed[name]
            yield [columns[column.name] for column in fields]
            row_bytes = sum(column.nbytes for column in columns.values()) // rows + 1
            rows = max(1, min(BATCH_BYTES // row_bytes, BATCH_ROWS // 2, rows * 10))
            ((first, last),) = session.ask(
                f"select min(r), max(r) from (select _rowid_ as r from {table} "
                f"where _rowid_ > {last} order by 1 limit {rows})"
            )
            if first is None:
                return


def _packing(column: pa.Field) -> pa.DataType | None:
    own = kind(column.type)
    if fact(column, "any_type") or own in {"float", "bytes"}:
        return None
    if own == "decimal" and sqlite_values.affinity(native_type(column)) != "text":
        return None
    return pa.int64() if own in {"integer", "boolean"} else pa.string()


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
            table = pyarrow.json.read_json(
                pa.BufferReader(b'{"v":%b}' % document),
                pyarrow.json.ReadOptions(use_threads=False, block_size=len(document) + 16),
                pyarrow.json.ParseOptions(pa.schema({"v": pa.list_(types[name])})),
            )
            values = table["v"].chunk(0).values
            values.validate(full=True)
            if len(values) == count:
                columns[name] = pa.chunked_array([values])
    return columns


def _by_rows(session: Session, names: list[str], stretch: str) -> dict[str, Column]:
    if not names:
        return {}
    flat = list(
        chain.from_iterable(session.link.raw.execute(f"select {session.listed(names)} {stretch}"))
    )
    return {n: sqlite_values.column(flat[i :: len(names)], n) for i, n in enumerate(names)}
