"""DuckDB, through its own API and Arrow."""

import logging
import re
import threading
import time
from collections.abc import Generator, Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from transport.contract import BATCH_ROWS
from transport.errors import SettingsError, StoreError, TransportError
from transport.providers.sql.decoding import Decoder, any_decimal, cast_to, distinct_names
from transport.providers.sql.definitions import redeclared
from transport.providers.sql.link import MARK, Link
from transport.providers.sql.new_files import UncommittedFile
from transport.providers.sql.options import IN_MEMORY, FileOptions
from transport.providers.sql.relations import (
    Operand,
    Relation,
    Rows,
    Table,
    native_type,
    stored_field,
)
from transport.providers.sql.session import OWN_PREFIX, Access, Session, without_values
from transport.providers.sql.sqlite import require_file
from transport.providers.sql.storing import usual_type
from transport.query import DOLLAR_QUOTED, Query, Syntax
from transport.values.kinds import JSON, Column, decimal_type, kind, storage

_TYPES = {
    "BOOLEAN": pa.bool_(),
    "TINYINT": pa.int8(),
    "SMALLINT": pa.int16(),
    "INTEGER": pa.int32(),
    "BIGINT": pa.int64(),
    "UTINYINT": pa.uint8(),
    "USMALLINT": pa.uint16(),
    "UINTEGER": pa.uint32(),
    "UBIGINT": pa.uint64(),
    "FLOAT": pa.float32(),
    "DOUBLE": pa.float64(),
    "VARCHAR": pa.large_string(),
    "BLOB": pa.large_binary(),
    "DATE": pa.date32(),
    "TIME": pa.time64("us"),
    "TIMESTAMP": pa.timestamp("us"),
    "TIMESTAMP_S": pa.timestamp("s"),
    "TIMESTAMP_MS": pa.timestamp("ms"),
    "TIMESTAMP_NS": pa.timestamp("ns"),
    "TIMESTAMP WITH TIME ZONE": pa.timestamp("us", "UTC"),
    "INTERVAL": pa.duration("us"),
    "JSON": JSON,
}
_NAMES = {data_type: name for name, data_type in _TYPES.items()}
_HUGE = {"HUGEINT", "UHUGEINT", "BIGNUM"}
_NESTED = re.compile(r"^(STRUCT|MAP|UNION|VARIANT)|\]$")
_INEXACT_IN_ARROW = re.compile(r"HUGEINT|BIGNUM|INTERVAL|\bTIME WITH|\bBIT\b|UNION|VARIANT|JSON")
_DESCRIBING_PRAGMA = re.compile(
    r"pragma\s+(table_info|show|database_|storage_info|version)", re.IGNORECASE
)
_HAS_MONTHS = 2**63 - 1
_QUIET_SECONDS = 1

_writers: dict[Path, threading.Lock] = {}
"""Transactions in one process would fail on meeting each other, so they take turns."""


def connect(options: FileOptions, access: Access) -> Session:
    require_file(options, access)
    path = options.path().resolve()
    with ExitStack() as undo:
        if access is Access.WRITE:
            turn = _writers.setdefault(path, threading.Lock())
            if not turn.acquire(timeout=options.lock_timeout):
                raise StoreError(f"Another writer holds {options.location()}. Let it finish.")
            undo.callback(turn.release)
            file = UncommittedFile(path)
            undo.callback(file.keep)
            raw = _opened(options, access)
            undo.callback(file.close, partial(_is_empty, raw), raw.close)
        else:
            raw = undo.enter_context(_opened(options, access))
        raw.execute("set autoinstall_known_extensions = false")
        raw.execute("set python_enable_replacements = false; set enable_progress_bar = false")
        session = DuckdbSession(Link(raw, (duckdb.Error,), undo.pop_all().close), options, access)
    if access is Access.WRITE:
        session.on_commit = file.keep
    return session


def _is_empty(raw: duckdb.DuckDBPyConnection) -> bool:
    """Another process may have made the file, and filled it, while this one waited to open it."""
    with suppress(duckdb.Error), raw.cursor() as fresh:
        return not fresh.execute("select 1 from information_schema.tables limit 1").fetchall()
    return False


def _opened(options: FileOptions, access: Access) -> duckdb.DuckDBPyConnection:
    """A process opens a file in one mode at a time, and other processes share only to read.

    So a whole read prefers read-only mode, and a stream, beside which the caller may write,
    prefers the other. Both run in a read-only transaction.
    """
    if options.location() == IN_MEMORY:
        return duckdb.connect(config=options.driver_options)
    modes = {Access.READ: (True, False), Access.STREAM: (False, True), Access.WRITE: (False,)}
    patience = options.lock_timeout if access is Access.WRITE else options.connect_timeout
    started, told = time.monotonic(), False
    while True:
        for read_only in modes[access]:
            try:
                return duckdb.connect(options.path(), read_only, options.driver_options)
            except duckdb.Error as error:
                reason = str(error)
        if not re.search(r"\block\b|different configuration|already attached", reason):
            raise StoreError(f"Could not open {options.location()}: {reason}")
        process = re.search(r"\(PID \d+\)", reason)
        holder = f"program {process[0]}, such as a notebook" if process else "connection"
        busy = f"{options.location()} is in use by another {holder}."
        waited = time.monotonic() - started
        if waited > patience:
            raise StoreError(f"{busy} Close it there, and run this again.")
        if waited > _QUIET_SECONDS and not told:
            logging.getLogger("transport").warning("%s Waiting up to %d s for it.", busy, patience)
            told = True
        time.sleep(0.05)


class DuckdbSession(Session):
    syntax = Syntax(DOLLAR_QUOTED, arrays=True)
    replaces_in_place = True
    adds_key_later = False
    ignores_case = caseless_columns = True

    def begin(self) -> None:
        self.run("begin transaction" + " read only" * (self.access is not Access.WRITE))
        schema = self.options.schema
        if schema and self.ask(f"from duckdb_schemas() where schema_name = {MARK}", schema):
            self.run(f"use {self.quote(schema)}")

    def cancel(self) -> None:
        with suppress(duckdb.Error):
            self.link.raw.interrupt()

    def run(self, sql: str, values: Sequence[Any] = ()) -> int:
        result = self.link.execute(self.link.raw, sql, values)
        counted = [column[0] for column in result.description or ()] == ["Count"]
        return int((counted and (row := result.fetchone()) and row[0]) or 0)

    def ask(self, sql: str, *values: Any) -> list[Any]:
        return list(self.link.execute(self.link.raw, sql, values).fetchall())

    def execute(self, query: Query) -> int:
        return sum(self.run(*self.bound(part)) for part in query.statements(self.syntax))

    def failure(self, error: Exception) -> TransportError:
        message = str(error).partition("\n\nLINE ")[0]
        of_data = isinstance(error, duckdb.DataError | duckdb.IntegrityError) or bool(
            re.search("constraint|duplicate key", message, re.IGNORECASE)
        )
        if of_data or isinstance(error, duckdb.InvalidInputException):
            message = re.sub(r"(?<=value )\S+|(?<=key ).*", "…", without_values(message))
        return self.refusal(message, of_data=of_data)

    def tables(self) -> list[Table]:
        rows = self.ask(
            "select table_schema, table_name from information_schema.tables "
            "where table_catalog = current_database() order by table_schema <> 'main', 1, 2"
        )
        if chosen := self.options.schema:
            return [Table(None, name) for schema, name in rows if schema == chosen]
        return [Table(None if schema == "main" else schema, name) for schema, name in rows]

    def relation(self, table: Table) -> Relation | None:
        # Asking for a table that is absent would make DuckDB try its name as a file's.
        here = (
            f"where database_name = current_database() and lower(schema_name) = lower({MARK}) "
            f"and lower(table_name) = lower({MARK})"
        )
        place = table.schema or "main", table.name
        rows = self.ask(
            f"select column_name, data_type, comment from duckdb_columns() {here} "
            "order by column_index",
            *place,
        )
        if not rows:
            return None
        fields = [self.with_untyped(table, self._field(*row[:2]), row[2]) for row in rows]
        keys = self.ask(
            f"select constraint_column_names from duckdb_constraints() {here} "
            "and constraint_type = 'PRIMARY KEY'",
            *place,
        )
        return Relation(
            self.quoted(table), pa.schema(fields), tuple(keys[0][0]) if keys else (), table
        )

    def estimated_rows(self, table: Table) -> int | None:
        found = self.ask(
            "select estimated_size from duckdb_tables() where database_name = current_database() "
            f"and schema_name = {MARK} and table_name = {MARK}",
            table.schema or "main",
            table.name,
        )
        return found[0][0] if found else None

    def _field(self, name: str, declared: str) -> pa.Field:
        data_type = _TYPES.get(declared, pa.large_string())
        if digits := re.fullmatch(r"DECIMAL\((\d+), ?(\d+)\)", declared):
            data_type = decimal_type(int(digits[1]), int(digits[2]))
        elif declared in _HUGE:
            data_type = pa.decimal128(38, 0)
        elif _NESTED.search(declared) and _INEXACT_IN_ARROW.search(declared):
            data_type = JSON
        elif _NESTED.search(declared):
            data_type = self.link.raw.sql(f"select null::{declared}").to_arrow_table()[0].type
        return stored_field(name, data_type, declared)

    def subquery(self, sql: str, values: Sequence[Any]) -> Relation | None:
        self._require_reading(sql)
        if Query(sql).verb(self.syntax) not in {"select", "with", "from", "values", "table"}:
            return None
        rows = self.ask(f"describe {sql}", *values)
        names = distinct_names(row[0] for row in rows)
        fields = [self._field(name, row[1]) for name, row in zip(names, rows, strict=True)]
        aliases = [f"c{position}" for position in range(len(names))]
        renamed = ", ".join(f"{a} as {self.quote(n)}" for a, n in zip(aliases, names, strict=True))
        source = f"(select {renamed} from ({sql}\n) as q ({', '.join(aliases)}))"
        return Relation(source, pa.schema(fields), values=values)

    def _require_reading(self, sql: str) -> None:
        """A read-only transaction does not stop COPY from writing over a file."""
        kinds = duckdb.StatementType
        for statement in self.link.raw.extract_statements(self.link.placeholders(sql)):
            if statement.type == kinds.EXPLAIN:
                explain = r"(?is)^.*?\bexplain\s*(analy[sz]e|\((analy|format)[^)]*\))?"
                self._require_reading(re.sub(explain, "", sql, count=1))
            elif statement.type not in {kinds.SELECT, kinds.MULTI} and not (
                _DESCRIBING_PRAGMA.match(sql.strip())
            ):
                raise SettingsError("A reader is read-only. Use a writer's execute().")

    def operand(self, column: pa.Field) -> Operand | None:
        name, declared = self.quote(column.name), native_type(column)
        if declared == "VARCHAR":
            return Operand(f'{name} collate "binary"')
        if declared in {"DOUBLE", "BOOLEAN"}:
            return Operand(name, surplus=declared == "DOUBLE")
        return None if declared in _HUGE else super().operand(column)

    def decoder(self, column: pa.Field, *, as_text: bool) -> Decoder:
        name, declared = self.quote(column.name), native_type(column)
        if not declared or kind(column.type) == "nested":
            return Decoder(name)
        if as_text or kind(column.type) == "text":
            return Decoder(f"{name}::varchar", (cast_to(pa.large_string()),))
        if declared in _HUGE:
            return Decoder(f"{name}::varchar", (cast_to(pa.int64()), any_decimal), loose=True)
        if declared == "INTERVAL":
            months = f"datepart('year', {name}) <> 0 or datepart('month', {name}) <> 0"
            value = f"case when {months} then {_HAS_MONTHS} else epoch_us({name}) end"
            return Decoder(value, (_durations,))
        if kind(column.type) == "json":
            return Decoder(f"to_json({name})::varchar", (cast_to(JSON),))
        if declared in {"TIMESTAMP_S", "TIMESTAMP_MS"}:
            return Decoder(f"{name}::timestamp", (cast_to(pa.timestamp("us")),))
        return Decoder(name, (cast_to(column.type),))

    def fetch(self, sql: str, values: Sequence[Any], fields: Sequence[pa.Field]) -> Rows:
        result = self.link.raw.sql(self.link.placeholders(sql), params=list(values) or None)
        reader = result.to_arrow_reader(BATCH_ROWS)
        return Rows(fields or list(reader.schema), self._batches(reader))

    def _batches(self, reader: pa.RecordBatchReader) -> Generator[list[Column]]:
        empty = True
        with closing(reader):
            try:
                for batch in reader:
                    empty = False
                    yield [pa.chunked_array([column]) for column in batch.columns]
            except OSError as error:
                raise self.failure(duckdb.InvalidInputException(str(error))) from None
        if empty:
            yield reader.schema.empty_table().columns

    def fetch_as_typed(self, sql: str, values: Sequence[Any]) -> Rows:
        return self.fetch(sql, values, ())

    def storable(self, column: pa.Field) -> pa.Field:
        if column.type in _NAMES and column.type not in (pa.timestamp("s"), pa.timestamp("ms")):
            small = kind(column.type) == "integer" and column.type.bit_width < 32
            return column.with_type(pa.int32()) if small else column
        data_type = usual_type(column.type)
        if kind(data_type) == "decimal":
            fits = data_type.precision <= 38
            data_type = decimal_type(data_type.precision, data_type.scale) if fits else None
        return column.with_type(data_type or pa.large_string())

    def type_sql(self, column: pa.Field) -> str:
        if kind(column.type) == "decimal":
            return f"DECIMAL({column.type.precision}, {column.type.scale})"
        return _NAMES.get(column.type, "VARCHAR")

    def create(self, table: Table, schema: pa.Schema, key: Sequence[str] = ()) -> None:
        if table.schema:
            self.run(f"create schema if not exists {self.quote(table.schema)}")
        super().create(table, schema, key)

    def retype(self, table: Table, old: pa.Field, new: pa.Field) -> None:
        """DuckDB cannot alter a key's type, nor safely a table with rows that are uncommitted."""
        relation = self.relation(table)
        assert relation is not None
        place = table.schema or "main", table.name
        here = f"where lower(schema_name) = lower({MARK}) and lower(table_name) = lower({MARK})"
        ((definition,),) = self.ask(f"select sql from duckdb_tables() {here}", *place)
        indexes = self.ask(f"select sql from duckdb_indexes() {here}", *place)
        comments = self.ask(f"select column_name, comment from duckdb_columns() {here}", *place)
        value = "null" if kind(old.type) == "null" else self.converted(old, new)
        copy, declared = self.temporary_name(), self.type_sql(new)
        self.run(
            f"create temporary table {self.quoted(copy)} as select * replace "
            f"(cast({value} as {declared}) as {self.quote(old.name)}) from {self.quoted(table)}"
        )
        self.drop(table)
        position = relation.schema.get_field_index(old.name)
        before = native_type(relation.schema.field(position))
        body = redeclared(self.syntax, definition, position, before, declared)
        self.run(f"create table {self.quoted(table)} {body}")
        for (index,) in indexes:
            self.run(index)
        for name, comment in comments:
            if comment and not (name == old.name and kind(old.type) == "null"):
                text = comment.replace("'", "''")
                self.run(f"comment on column {self.quoted(table)}.{self.quote(name)} is '{text}'")
        self.run(f"insert into {self.quoted(table)} from {self.quoted(copy)}")
        self.drop(copy)

    def converted(self, old: pa.Field, new: pa.Field) -> str:
        name = self.quote(old.name)
        match kind(old.type), kind(new.type):
            case "bytes", "text":
                return f"to_base64({name})"
            case (("json" | "nested"), "text"):
                return f"to_json({name}) ->> '$'"
            case "timestamp", "text":
                return f"replace({name}::varchar, ' ', 'T')"
            case "timestamptz", "text":
                return f"replace(make_timestamp(epoch_us({name}))::varchar, ' ', 'T') || 'Z'"
        return name

    def insert(self, table: Table, data: pa.Table, schema: pa.Schema) -> None:
        columns = [storage(c) if kind(c.type) == "json" else c for c in data.columns]
        names = [f"c{position}" for position in range(len(columns))]
        values = [
            f"{name}::json" if kind(column.type) == "json" else name
            for name, column in zip(names, schema, strict=True)
        ]
        view = f"{OWN_PREFIX}incoming"
        self.link.raw.register(view, pa.table(columns, names))
        self.run(
            f"insert into {self.quoted(table)} ({self.listed(schema.names)}) "
            f"select {', '.join(values)} from {view}"
        )
        self.link.raw.unregister(view)

    def differs(self, column: pa.Field) -> str:
        name = self.quote(column.name)
        if kind(column.type) == "text":
            return f"encode(t.{name}::varchar) is distinct from encode(s.{name}::varchar)"
        return super().differs(column)


def _durations(micros: Column) -> Column | None:
    return None if pc.max(micros).as_py() == _HAS_MONTHS else micros.cast(pa.duration("us"))
