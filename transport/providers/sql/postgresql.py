"""PostgreSQL. psycopg describes, binds and writes; ADBC reads."""

import hashlib
import re
from collections.abc import Generator, Mapping, Sequence
from contextlib import closing, suppress
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from transport.errors import SettingsError, TransportError
from transport.providers.sql import (
    advice,
    merging,
    postgresql_binding,
    postgresql_catalog,
    postgresql_copy,
    postgresql_types,
)
from transport.providers.sql.decoding import Decoder, fetched
from transport.providers.sql.link import MARK, Link
from transport.providers.sql.options import ServerOptions, SqlOptions
from transport.providers.sql.postgresql_types import TEXTS, base_of
from transport.providers.sql.relations import Operand, Relation, Rows, Table
from transport.providers.sql.session import Access, Session, without_values
from transport.providers.sql.storing import usual_type
from transport.query import DOLLAR_QUOTED, Query, Syntax
from transport.values.json_values import encode
from transport.values.kinds import Column, kind

if TYPE_CHECKING:
    from transport.providers.sql.postgresql_arrow import ArrowConnection

_JSON_OID = 114
_READING_SETTINGS = (
    "set local datestyle = iso; set local intervalstyle = iso_8601; "
    # Once a query has run, the transaction can no longer be made writable.
    "set local extra_float_digits = 3; select 1"
)


def connect(options: ServerOptions, access: Access) -> Session:
    import psycopg

    address = options.parts("dbname")
    if options.url:
        url = options.address()
        address = {**url.translate_connect_args(username="user", database="dbname"), **url.query}
    arguments = {
        "connect_timeout": options.connect_timeout,
        "fallback_application_name": "transport",
        **address,
        **options.driver_arguments(),
        "client_encoding": "UTF8",
    }
    try:
        raw = psycopg.connect(**arguments, autocommit=True, prepare_threshold=None)
    except psycopg.Error as error:
        raise advice.connection_failure(options.location(), error) from None
    # ADBC has its own libpq, with other defaults, and must reach this very server.
    arguments |= {"host": raw.info.host, "port": raw.info.port, "user": raw.info.user}
    link = Link(raw, (psycopg.Error,), raw.close, psycopg.paramstyle)
    return PostgresqlSession(link, options, access, arguments)


class PostgresqlSession(Session):
    syntax = Syntax(DOLLAR_QUOTED, arrays=True, in_nothing=("= any('{}')", "<> all('{}')"))
    values_clause = "overriding system value values"
    longest_name = 63

    def __init__(
        self,
        link: Link,
        options: SqlOptions,
        access: Access,
        arguments: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(link, options, access)
        link.raw.autocommit = True
        self.reusable = True
        self._arguments = arguments or {}
        self._arrow: ArrowConnection | None = None
        self.snapshot: str | None = None
        """An exported snapshot, which this session's transactions are to read from."""
        self._together: list[str] = []
        """Tables that this transaction is to read from one snapshot."""
        self._paused = False
        self._psycopg = hasattr(link.raw, "pgconn")

    def begin(self) -> None:
        self._paused = False
        sql = self._begin_reading(fetches=not self.link.native)
        if self.access is Access.WRITE:
            sql = (
                "begin isolation level read committed; set local extra_float_digits = 3; "
                f"set local lock_timeout = '{self.options.lock_timeout}s'"
            )
        self.run(sql + self._search_path())

    def _begin_reading(self, *, fetches: bool) -> str:
        """`fetches` says that the rows come through this connection."""
        isolation, first = "repeatable read", ""
        if self.snapshot:
            first = f"set transaction snapshot '{self.snapshot}'; "
        elif self._together and fetches:
            # A table that was rebuilt after the snapshot was taken would look empty.
            first = f"lock table {', '.join(self._together)} in access share mode; "
        else:
            isolation = "read committed"
        return f"begin isolation level {isolation} read only; {first}{_READING_SETTINGS}"

    def _search_path(self) -> str:
        schema = self.options.schema
        return f"; set local search_path = {self.quote(schema)}, public" if schema else ""

    def cursor(self) -> Any:
        if self._paused:
            self.begin()
        return self.link.raw.cursor()

    def rollback(self) -> None:
        self._together = []
        if self._arrow is not None and self._arrow.in_transaction:
            self._arrow.run("rollback")
            self._arrow.in_transaction = False
        if not self._paused:
            self.run("rollback")

    def close(self) -> None:
        self._close_arrow()
        super().close()

    def _close_arrow(self) -> None:
        arrow, self._arrow = self._arrow, None
        if arrow is not None:
            with suppress(Exception):
                arrow.close()

    def cancel(self) -> None:
        if (arrow := self._arrow) is not None:
            arrow.cancel()
        with suppress(AttributeError, *self.link.errors):
            getattr(self.link.raw, "cancel_safe", self.link.raw.cancel)()

    def parameter(self, value: Any) -> Any:
        return encode(value).decode() if isinstance(value, dict) else value

    def runs_alone(self, query: Query) -> bool:
        alone = r"(?i)\s*(create|drop|reindex)\s+(database|(unique\s+)?\w+\s+concurrently)\b"
        return super().runs_alone(query) or re.match(alone, query.text) is not None

    def execute(self, query: Query) -> int:
        if not query.params:
            return super().execute(query)
        return sum(self.run(*self.bound(part)) for part in query.statements(self.syntax))

    def failure(self, error: Exception) -> TransportError:
        details = getattr(error, "diag", None)
        if details is None or not details.sqlstate:
            return super().failure(error)
        state, message = details.sqlstate, details.message_primary
        if state.startswith(("22", "P0")):
            message = _without_input(message)
        if column := re.search(
            r"^COPY .*?, line \d+, column (.+?)(: |$)", details.context or "", re.MULTILINE
        ):
            message += f", in column {column[1]!r}"
        if state in {"42703", "42P01", "42883"} and details.message_hint:
            message += f". {details.message_hint}"
        if state == "55P03":
            message += ". Let the other transaction finish, or raise lock_timeout="
        if state == "2BP01":
            message += ". Drop the views and foreign keys on it, or keep its columns as they are"
        return self.refusal(message, of_data=state.startswith(("22", "23")))

    def default_schema(self) -> str | None:
        return self.options.schema or self.ask("select current_schema()::text")[0][0]

    def read_together(self, streams: Sequence[str]) -> None:
        self._together = postgresql_catalog.lockable(self, list(map(self.locate, streams)))
        if not self.link.native:
            self.run("rollback")
            self.begin()

    def tables(self) -> list[Table]:
        return postgresql_catalog.tables(self)

    def relation(self, table: Table) -> Relation | None:
        too_long = len(table.name.encode()) > self.longest_name
        return None if too_long else postgresql_catalog.relation(self, table)

    def subquery(self, sql: str, values: Sequence[Any]) -> Relation | None:
        if Query(sql).verb(self.syntax) in {"show", "explain"}:
            return None
        if not (found := self._described(sql, values)):
            raise SettingsError("The statement gives no rows. Use a writer's execute().")
        schema = postgresql_catalog.result_schema(self, found)
        return Relation(f"({sql}\n) as q ({self.listed(schema.names)})", schema, values=values)

    def _described(self, sql: str, values: Sequence[Any]) -> list[tuple[str, int, int]]:
        """Each result column's name, type and modifier. The query is not run."""
        if self._psycopg:
            result = postgresql_binding.prepared(self, sql, values)[0]
            columns = range(result.nfields)
            return [(result.fname(i).decode(), result.ftype(i), result.fmod(i)) for i in columns]
        self._refuse_semicolon(sql)
        with closing(self.cursor()) as cursor:
            self.link.execute(cursor, f"select * from ({sql}\n) as q limit 0", values)
            return [(column[0], column[1], -1) for column in cursor.description]

    def _refuse_semicolon(self, sql: str) -> None:
        """Drivers other than psycopg send text in which the server accepts several statements."""
        if ";" in sql:
            raise SettingsError(
                "With this driver a query may hold no semicolon. Bind it as a value."
            )

    def operand(self, column: pa.Field) -> Operand | None:
        name, base = self.quote(column.name), base_of(column)
        if base in {"text", "varchar"}:
            return Operand(f'{name} collate "C"', indexed=name)
        if base == "float8":
            # NaN is the greatest number here.
            return Operand(name, surplus=True)
        if base == "bool":
            return Operand(name)
        if kind(column.type) == "text" and base not in {*TEXTS, "inet"}:
            return Operand(f'{name}::text collate "C"')
        return None if base in {"money", "oid"} else super().operand(column)

    def decoder(self, column: pa.Field, *, as_text: bool) -> Decoder:
        name = self.quote(column.name)
        return postgresql_types.decoder(column, name, binary=self.link.native, as_text=as_text)

    def fetch(self, sql: str, values: Sequence[Any], fields: Sequence[pa.Field]) -> Rows:
        if self.link.native:
            return Rows(fields, self._arrow_batches(sql, values))
        name = self.temporary_name().name
        if self._psycopg:
            postgresql_binding.prepared(self, sql, values)
        self.ask(_locking(sql), *values)
        self.run(f"declare {name} no scroll cursor for {sql}", values)
        return Rows(fields, fetched(_ServerCursor(self, name), [column.name for column in fields]))

    def _arrow_batches(self, sql: str, values: Sequence[Any]) -> Generator[list[Column]]:
        from transport.providers.sql import postgresql_arrow

        sql, settings = postgresql_binding.through_settings(self, sql, values)
        # A lock held here, with an ALTER waiting behind it, would block the other connection.
        if not self._paused:
            self.run("rollback")
            self._paused = True
        try:
            arrow = self._reading_connection()
            for group in settings:
                arrow.run(*group)
            arrow.run(_locking(sql))
            yield from arrow.batches(sql)
        except BaseException as error:
            self.cancel()
            self._close_arrow()
            if not isinstance(error, (*postgresql_arrow.ERRORS, OSError, pa.ArrowException)):
                raise
            found = re.search(r"(?:ERROR|FATAL): +(.*)", str(error))
            message = found[1] if found else str(error).partition("\n")[0]
            raise self.refusal(_without_input(message)) from None

    def _reading_connection(self) -> ArrowConnection:
        from transport.providers.sql.postgresql_arrow import ERRORS, ArrowConnection

        begin = self._begin_reading(fetches=True) + self._search_path()
        if self._arrow is not None and not self._arrow.in_transaction:
            try:
                self._arrow.run(begin)
            except ERRORS:
                self._close_arrow()
        if self._arrow is None:
            self._arrow = ArrowConnection(self._arguments)
            self._arrow.run(begin)
        self._arrow.in_transaction = True
        return self._arrow

    def fetch_as_typed(self, sql: str, values: Sequence[Any]) -> Rows:
        if self._psycopg:
            postgresql_binding.prepared(self, sql, values)
        else:
            self._refuse_semicolon(sql)
        cursor = self.link.execute(self.cursor(), sql, values)
        names = [column[0] for column in cursor.description]
        fields = [
            postgresql_types.field(
                c[0], "json" if c[1] == _JSON_OID else "text", -1, "", writing=False
            )
            for c in cursor.description
        ]
        return Rows(fields, fetched(cursor, names))

    def estimated_rows(self, table: Table) -> int | None:
        sql = f"select reltuples::int8 from pg_class where oid = to_regclass({MARK})"
        ((rows,),) = self.ask(sql, self.quoted(table))
        return rows if rows > 0 else None

    def storable(self, column: pa.Field) -> pa.Field:
        return column if column.type == pa.float32() else column.with_type(usual_type(column.type))

    def type_sql(self, column: pa.Field) -> str:
        return postgresql_types.declared_type(column)

    def try_lock(self, name: str, seconds: int) -> bool:
        number = int.from_bytes(hashlib.sha256(f"transport {name}".encode()).digest()[:7])
        if self.ask(f"select pg_try_advisory_xact_lock({number})")[0][0]:
            return True
        self.run("savepoint waiting")
        self.run(f"set local lock_timeout = '{seconds}s'")
        try:
            self.ask(f"select pg_advisory_xact_lock({number})::text")
        except self.link.errors as error:
            if getattr(getattr(error, "diag", None), "sqlstate", None) != "55P03":
                raise
            self.run("rollback to waiting")
            return False
        self.run(f"set local lock_timeout = '{self.options.lock_timeout}s'")
        return True

    def create(self, table: Table, schema: pa.Schema, key: Sequence[str] = ()) -> None:
        if table.schema and not self.ask(
            f"select 1 from pg_namespace where nspname = {MARK}", table.schema
        ):
            self.lock(Table(None, f"{table.schema}."))
            self.run(f"create schema if not exists {self.quote(table.schema)}")
        super().create(table, schema, key)

    def swap(self, swaps: Sequence[tuple[Table, Table, bool]]) -> None:
        for staging, table, exists in swaps:
            # The search path may have found the table in another schema than new ones go to.
            homes = self.ask(
                f"select relnamespace::regnamespace::text, oid = to_regclass({MARK}) "
                f"from pg_class where oid in (to_regclass({MARK}), to_regclass({MARK})) order by 2",
                *map(self.quoted, (table, staging, table)),
            )
            super().swap([(staging, table, exists)])
            if homes[0][0] != homes[-1][0]:
                self.run(f"alter table {self.quoted(table)} set schema {homes[-1][0]}")

    def clear(self, table: Table) -> None:
        dependents = self.ask(
            "select conrelid::regclass::text from pg_constraint "
            f"where confrelid = to_regclass({MARK}) "
            "and conrelid <> confrelid and confdeltype in ('c', 'n', 'd')",
            self.quoted(table),
        )
        self.refuse_cascade(table, dependents)
        super().clear(table)

    def converted(self, old: pa.Field, new: pa.Field) -> str:
        return postgresql_types.converted(self.quote(old.name), old, new)

    def insert(self, table: Table, data: pa.Table, schema: pa.Schema) -> None:
        postgresql_copy.refuse_nul(data)
        if not self.link.native:
            texts = map(postgresql_copy.as_text, data.columns, schema)
            self.insert_values(table, schema.names, [text.to_pylist() for text in texts])
            return
        binary = postgresql_copy.has_binary_form(schema)
        rows = postgresql_copy.binary_rows if binary else postgresql_copy.text_rows
        sql = f"copy {self.quoted(table)} ({self.listed(schema.names)}) from stdin"
        with self.cursor() as cursor, cursor.copy(sql + " (format binary)" * binary) as copy:
            for block in rows(data, schema):
                copy.write(block)

    def analyze(self, table: Table, key: Sequence[str]) -> None:
        self.run(f"analyze {self.quoted(table)} ({self.listed(key)})")

    def differs(self, column: pa.Field) -> str:
        name, base = self.quote(column.name), base_of(column)
        if base in postgresql_types.BINARY and base not in TEXTS:
            return super().differs(column)
        return f't.{name}::text collate "C" is distinct from s.{name}::text collate "C"'

    def merge(self, table: Table, staged: Table, schema: pa.Schema, key: Sequence[str]) -> None:
        self.run("set local work_mem = '64MB'")
        self.run("set local jit = off")
        plain_table = self.ask(
            f"select 1 from pg_class where oid = to_regclass({MARK}) and relkind in ('r', 'p') "
            "and not relhasrules and current_setting('server_version_num')::int >= 150000",
            self.quoted(table),
        )
        if plain_table:
            self.run(merging.statement(self, table, staged, schema, key))
        else:
            super().merge(table, staged, schema, key)


def _locking(sql: str) -> str:
    """Takes a query's locks. If its snapshot came first, a replaced table would look empty."""
    return f"explain {sql}"


class _ServerCursor:
    """A declared cursor, with the part of DB-API that `fetched` uses."""

    def __init__(self, session: Session, name: str) -> None:
        self._session, self._name = session, name

    def fetchmany(self, size: int) -> list[Any]:
        return self._session.ask(f"fetch {size} from {self._name}")

    def close(self) -> None:
        """The end of the transaction closes it."""


def _without_input(message: str) -> str:
    return without_values(message) if '"' in message else message
