"""SQLite, through the standard library.

A driver with its own copy of SQLite would be faster, but two copies in one process release each
other's file locks, which corrupts databases.
"""

import datetime as dt
import re
import sqlite3
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from transport.errors import NotFoundError, SettingsError, StoreError, TransportError
from transport.providers.sql import sqlite_moments, sqlite_packed, sqlite_values
from transport.providers.sql.decoding import Decoder, distinct_names, fetched
from transport.providers.sql.definitions import redeclared
from transport.providers.sql.encoding import slices
from transport.providers.sql.link import MARK, Link
from transport.providers.sql.new_files import UncommittedFile
from transport.providers.sql.options import IN_MEMORY, SQLITE_WAIT_SECONDS, FileOptions, SqlOptions
from transport.providers.sql.relations import Operand, Relation, Rows, Table, fact, native_type
from transport.providers.sql.session import OWN_PREFIX, UNTYPED, Access, Session
from transport.query import STANDARD, Query, Syntax
from transport.values.kinds import MOMENTS, kind

_CACHE_KILOBYTES = 64 << 10
_SAMPLED_ROWS = 50
_KEY_TYPES = f"select type from pragma_table_info({MARK}) where pk"
_WHOLE_TABLE = re.compile(r'\s*select\s*\*\s*from\s+("?)(\w+)\1\s*', re.IGNORECASE)
_READING = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION}
_READING |= {sqlite3.SQLITE_RECURSIVE}
_DESCRIBING = re.compile(r"(table|index|foreign_key)_\w+|(integrity|quick)_check", re.IGNORECASE)


def require_file(options: FileOptions, access: Access) -> None:
    path = options.path()
    if options.location() == IN_MEMORY:
        if access is Access.WRITE:
            raise SettingsError("Rows written to :memory: would be lost. Give a file's path.")
    elif access is Access.WRITE:
        path.parent.mkdir(parents=True, exist_ok=True)
    elif not path.is_file():
        raise NotFoundError(f"There is no file {options.location()!r}. Check the path.")


def connect(options: FileOptions, access: Access) -> Session:
    require_file(options, access)
    if access is not Access.WRITE:
        # A read-only connection could not roll back the journal of a writer that was killed.
        raw = _opened(options, "rw")
        return SqliteSession(Link(raw, (sqlite3.Error,), raw.close), options, access)
    with ExitStack() as undo:
        file = UncommittedFile(options.path().resolve())
        undo.callback(file.keep)
        raw = _opened(options, "rwc")
        undo.pop_all()
    close = partial(file.close, partial(_is_empty, raw, options.path()), raw.close)
    session = SqliteSession(Link(raw, (sqlite3.Error,), close), options, access)
    session.on_commit = file.keep
    return session


def _opened(options: FileOptions, mode: str) -> sqlite3.Connection:
    raw: sqlite3.Connection = sqlite3.connect(
        IN_MEMORY if options.location() == IN_MEMORY else f"{options.path().as_uri()}?mode={mode}",
        **{"timeout": SQLITE_WAIT_SECONDS, **options.driver_options},
        uri=True,
        isolation_level=None,
        check_same_thread=False,
    )
    return raw


def _is_empty(raw: sqlite3.Connection, path: Path) -> bool:
    """Getting the lock shows that no other program is writing to it."""
    with suppress(sqlite3.Error, OSError):
        raw.execute("pragma busy_timeout = 0")
        raw.execute("begin immediate")
        return not path.stat().st_size
    return False


class SqliteSession(Session):
    syntax = Syntax(quoted=STANDARD.quoted + r"|\[[^\]]*\]")
    replaces_in_place = True
    adds_key_later = False
    locks_file = True
    ignores_case = caseless_columns = True

    def __init__(self, link: Link, options: SqlOptions, access: Access) -> None:
        super().__init__(link, options, access)
        self.most_values = link.raw.getlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER)
        self._cancelled = False

    def run(self, sql: str, values: Sequence[Any] = ()) -> int:
        deadline = time.monotonic() + self.options.lock_timeout
        while True:
            try:
                return super().run(sql, values)
            except sqlite3.OperationalError as error:
                busy = getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY")
                if not busy or self._cancelled or time.monotonic() > deadline:
                    raise
            time.sleep(0.01)

    def begin(self) -> None:
        self._cancelled = False
        if self.link.raw.in_transaction:
            raise SettingsError("The engine's connection is in a transaction. Commit it first.")
        if self.access is Access.WRITE:
            if self.link.native:
                # Readers are locked out from the moment that changed pages outgrow the cache.
                self.run(f"pragma cache_size = -{_CACHE_KILOBYTES}")
            self.run("begin immediate")
        else:
            self.run("begin")
            self.run("pragma query_only = on")
            # The first read takes the lock that the others need.
            self.run("select 1 from sqlite_master limit 1")

    def rollback(self) -> None:
        self.link.raw.set_authorizer(None)
        if self.link.raw.in_transaction:
            self.run("rollback")
        self.run("pragma query_only = off")

    def cancel(self) -> None:
        self._cancelled = True
        with suppress(sqlite3.Error):
            self.link.raw.interrupt()

    def parameter(self, value: Any) -> Any:
        return sqlite_values.parameter(value)

    def runs_alone(self, query: Query) -> bool:
        return query.verb(self.syntax) in {"vacuum", "pragma"}

    def execute(self, query: Query) -> int:
        changed, pending = 0, ""
        for statement in query.statements(self.syntax):
            # The body of a trigger holds semicolons.
            pending += statement.text + "\n;"
            if sqlite3.complete_statement(pending):
                changed += self.run(*self.bound(Query(pending, query.params)))
                pending = ""
        return changed + (self.run(pending) if pending else 0)

    def failure(self, error: Exception) -> TransportError:
        message = re.sub(r"(?s) with text .*", "", str(error))
        if "locked" in message:
            message += ". Let the other reader or writer finish, or raise lock_timeout="
        return self.refusal(message, of_data=isinstance(error, sqlite3.IntegrityError))

    def locate(self, stream: str) -> Table:
        name = stream.removeprefix("main.")
        self.check_name(name)
        return Table(None, name)

    def default_schema(self) -> str | None:
        return "main"

    def tables(self) -> list[Table]:
        rows = self.ask(
            "select name from sqlite_master where type in ('table', 'view') "
            "and substr(name, 1, 7) <> 'sqlite_' order by name"
        )
        return [Table(None, name) for (name,) in rows]

    def relation(self, table: Table) -> Relation | None:
        rows = self.ask(
            f"select name, type, pk from pragma_table_xinfo({MARK}) where hidden <> 1", table.name
        )
        if not rows:
            return None
        collated = self.ask(
            f"select 1 from sqlite_master where name = {MARK} collate nocase "
            "and (type = 'view' or sql like '%collate%')",
            table.name,
        )
        fields = []
        for name, declared, _ in rows:
            column = sqlite_values.field(name, declared, collated=bool(collated))
            if kind(column.type) in {"timestamp", "timestamptz"}:
                some = f"select {self.quote(name)} from {self.quoted(table)} limit {_SAMPLED_ROWS}"
                column = sqlite_moments.as_spelled(column, [value for (value,) in self.ask(some)])
            fields.append(self.with_untyped(table, column, None if declared else UNTYPED))
        key = tuple(name for name, _, position in sorted(rows, key=lambda row: row[2]) if position)
        return Relation(self.quoted(table), pa.schema(fields), key, table)

    def estimated_rows(self, table: Table) -> int | None:
        with suppress(sqlite3.OperationalError):
            name = self.quoted(table)
            ends = f"select (select max(_rowid_) from {name}) - (select min(_rowid_) from {name})"
            # Rowids that are the user's own numbers say nothing of the count.
            if not any(row[0].upper() == "INTEGER" for row in self.ask(_KEY_TYPES, table.name)):
                ((span,),) = self.ask(ends)
                return span + 1 if isinstance(span, int) else None
        return None

    def subquery(self, sql: str, values: Sequence[Any]) -> Relation | None:
        """A query for all of a table is read as the table is, which is faster."""
        whole = _WHOLE_TABLE.fullmatch(sql)
        relation = self.relation(Table(None, whole[2])) if whole else None
        return relation and Relation(relation.sql, relation.schema)

    def operand(self, column: pa.Field) -> Operand | None:
        name = self.quote(column.name)
        if kind(column.type) == "text" and sqlite_values.affinity(native_type(column)) == "text":
            # An explicit collation stops SQLite from using an index on each side of an OR.
            return (
                Operand(f"{name} collate binary", name)
                if fact(column, "collated")
                else Operand(name)
            )
        return Operand(name) if kind(column.type) in {"integer", "float"} else None

    def bound_on(
        self, column: pa.Field, sign: str, value: Any, *, cursor: bool
    ) -> tuple[str, list[Any]] | None:
        name = self.quote(column.name)
        if cursor and isinstance(value, int | float) and not isinstance(value, bool):
            textual = sqlite_values.affinity(native_type(column)) == "text"
            return None if textual else (f"{name} {sign} {MARK}", [value])
        if kind(column.type) not in MOMENTS or not isinstance(value, dt.date):
            return None
        # Times are text, in several spellings and offsets, so only whole days can be compared.
        day = value.toordinal() + (-2 if sign == ">=" else 3)
        if not 1 <= day <= dt.date.max.toordinal():
            return None
        not_iso = "" if cursor else f" or {name} not glob '[0-9][0-9][0-9][0-9]-*'"
        return f"{name} {sign} {MARK}{not_iso}", [dt.date.fromordinal(day).isoformat()]

    def decoder(self, column: pa.Field, *, as_text: bool) -> Decoder:
        return Decoder(self.quote(column.name), sqlite_values.conversions(column), loose=True)

    def fetch(self, sql: str, values: Sequence[Any], fields: Sequence[pa.Field]) -> Rows:
        cursor = self.link.execute(self.cursor(), sql, values)
        return Rows(fields, fetched(cursor, [c.name for c in fields], sqlite_values.column))

    def fetch_all(self, relation: Relation, fields: Sequence[pa.Field]) -> Rows | None:
        last = sqlite_packed.last_of_first_rows(self, relation.sql)
        if last is None or not (packed := sqlite_packed.worth_packing(self, relation.sql, fields)):
            return None
        return Rows(fields, sqlite_packed.batches(self, relation.sql, fields, packed, last))

    def fetch_as_typed(self, sql: str, values: Sequence[Any]) -> Rows:
        declared = self._declared_types(sql)
        self.link.raw.set_authorizer(_only_reading)
        cursor = self.link.execute(self.cursor(), sql, values)
        if cursor.description is None:
            raise SettingsError("The statement gives no rows. Use a writer's execute().")
        names = distinct_names(column[0] for column in cursor.description)
        types = declared if len(declared) == len(names) else [""] * len(names)
        fields = list(map(sqlite_values.field, names, types))
        return Rows(fields, fetched(cursor, names, sqlite_values.column))

    def _declared_types(self, sql: str) -> list[str]:
        """The driver does not tell a result's declared types, but a view of the query does."""
        view = self.temporary_name()
        self.link.raw.set_authorizer(None)
        self.run("pragma query_only = off")
        try:
            self.run(f"create temp view {self.quoted(view)} as {sql.replace(MARK, 'null')}")
            return [
                row[0] for row in self.ask(f"select type from pragma_table_info({MARK})", view.name)
            ]
        except sqlite3.OperationalError:
            return []
        finally:
            self.run(f"drop view if exists temp.{self.quoted(view)}")
            self.run("pragma query_only = on")

    def storable(self, column: pa.Field) -> pa.Field:
        return sqlite_values.storable(column)

    def type_sql(self, column: pa.Field) -> str:
        return sqlite_values.declared_type(column)

    def annotate(self, table: Table, column: pa.Field, *, retyped: bool = False) -> None:
        """A column with no declared type needs no comment to say so."""

    def clear(self, table: Table) -> None:
        if self.ask("pragma foreign_keys")[0][0]:
            dependents = self.ask(
                "select m.name from sqlite_master m, pragma_foreign_key_list(m.name) k "
                f'where k."table" = {MARK} collate nocase and m.name <> k."table" '
                "and k.on_delete not in ('NO ACTION', 'RESTRICT')",
                table.name,
            )
            self.refuse_cascade(table, dependents)
        self.run(f"delete from {self.quoted(table)}")

    def retype(self, table: Table, old: pa.Field, new: pa.Field) -> None:
        """SQLite cannot alter a column, so the table is copied under an edited definition."""
        if native_type(old).upper() == self.type_sql(new):
            return
        if self.ask("pragma foreign_keys")[0][0]:
            raise StoreError(
                f"SQLite cannot change the type of {old.name!r} while the engine enforces "
                "foreign keys. Use the sqlite provider."
            )
        definition, *attached = self.ask(
            f"select sql from sqlite_master where tbl_name = {MARK} collate nocase "
            "and sql is not null order by type <> 'table'",
            table.name,
        )
        columns = self.ask(f"select name, hidden, type from pragma_table_xinfo({MARK})", table.name)
        names = [name for name, hidden, _ in columns if not hidden]
        position = [name for name, *_ in columns].index(old.name)
        body = redeclared(
            self.syntax, definition[0], position, columns[position][2], self.type_sql(new)
        )
        copy = Table(None, f"{OWN_PREFIX}copy")
        self.run(f"create table {self.quoted(copy)} {body}")
        self.link.raw.create_function("transport_retyped", 1, sqlite_values.retyping(old, new))
        values = [
            f"transport_retyped({self.quote(n)})" if n == old.name else self.quote(n) for n in names
        ]
        self.run(
            f"insert into {self.quoted(copy)} ({self.listed(names)}) "
            f"select {', '.join(values)} from {self.quoted(table)}"
        )
        # Otherwise the rename fails on each view of the dropped table.
        self.run("pragma legacy_alter_table = on")
        self.swap([(copy, table, True)])
        self.run("pragma legacy_alter_table = off")
        for (sql,) in attached:
            self.run(sql)

    def insert(self, table: Table, data: pa.Table, schema: pa.Schema) -> None:
        for part in slices(data):
            columns = list(map(sqlite_values.bindable, part.columns, schema))
            self.insert_values(table, schema.names, columns)

    def analyze(self, table: Table, key: Sequence[str]) -> None:
        index = self.quote(f"{table.name}_key")
        self.run(f"create index {index} on {self.quoted(table)} ({self.listed(key)})")

    def differs(self, column: pa.Field) -> str:
        name = self.quote(column.name)
        return f"t.{name} is not s.{name} collate binary"


def _only_reading(action: int, first: str | None, second: str | None, *_: object) -> int:
    if action == sqlite3.SQLITE_PRAGMA:
        allowed = second is None or _DESCRIBING.fullmatch(first or "") is not None
    else:
        # Table-valued functions declare themselves through an update of the schema table.
        allowed = action in _READING or first == "sqlite_master"
    return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY
