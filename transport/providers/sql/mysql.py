"""MySQL and MariaDB."""

import hashlib
import re
from collections.abc import Generator, Sequence
from contextlib import closing, suppress
from typing import Any

import pyarrow as pa

from transport.contract import MAX_LENGTH
from transport.errors import SettingsError, StoreError, TransportError
from transport.providers.sql import (
    merging,
    mysql_connecting,
    mysql_results,
    mysql_statements,
    mysql_types,
)
from transport.providers.sql.decoding import Decoder, fetched
from transport.providers.sql.encoding import hexadecimal, slices, tab_separated
from transport.providers.sql.link import MARK, Link
from transport.providers.sql.options import ServerOptions, SqlOptions
from transport.providers.sql.relations import Operand, Relation, Rows, Table, fact, native_type
from transport.providers.sql.session import Access, Session
from transport.query import Query, Syntax
from transport.values.json_values import encode
from transport.values.kinds import Column, kind

_NO_SUCH_TABLE = {1049, 1103, 1146}
_LOAD_REFUSED = {1148, 3948, 4166}
_OF_DATA = {1048, 1062, 1263, 1264, 1265, 1292, 1364, 1366, 1367, 1406, 1411, 1451, 1452}
_OF_DATA |= {1586, 1644, 1690, 3140, 3819, 4025}
_UNSAFE_FOR_BINLOG = 1592
_KEY_BYTES = 3072
_MODES = "STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,NO_ENGINE_SUBSTITUTION"
_FEW_ROWS = 20


def connect(options: ServerOptions, access: Access) -> Session:
    return MysqlSession(mysql_connecting.linked(options, access), options, access)


class MysqlSession(Session):
    syntax = Syntax(
        quoted=r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|`[^`]*`""",
        comment=r"(?:--(?=\s|$)|\#)[^\n]*|/\*(?!M?!).*?\*/",
    )
    transactional_ddl = False
    adds_key_later = False
    caseless_columns = True
    longest_name = 64

    def __init__(self, link: Link, options: SqlOptions, access: Access) -> None:
        super().__init__(link, options, access)
        self.reusable = True
        self._pymysql = hasattr(link.raw, "_read_packet")
        self._loads = link.native
        self._locked = False
        self._id = self._temporaries = 0
        self._columns: list[Any] = []
        """What the server said of the last query that `subquery` saw."""
        self._collation = ""

    def begin(self) -> None:
        if not self._id:
            self._set_up()
        self.run("start transaction" + " read only" * (self.access is not Access.WRITE))

    def _set_up(self) -> None:
        ((self._id, version, mode),) = self.ask("select connection_id(), version(), @@sql_mode")
        self._collation = "utf8mb4_nopad_bin" if "MariaDB" in version else "utf8mb4_0900_bin"
        self.run("set time_zone = '+00:00', net_write_timeout = 86400, autocommit = 0")
        if self.options.schema:
            self.run(f"use {self.quote(self.options.schema)}")
        if self.access is not Access.WRITE:
            self.run("set session transaction read only")
            return
        kept = [m for m in mode.split(",") if m and m != "EMPTY_STRING_IS_NULL"]
        wait = self.options.lock_timeout
        self.run(
            f"set sql_mode = {MARK}, lock_wait_timeout = {wait}, innodb_lock_wait_timeout = {wait}",
            [",".join([*kept, _MODES])],
        )

    def commit(self) -> None:
        super().commit()
        self._unlock()

    def rollback(self) -> None:
        if self._temporaries:
            self.reusable = False
        super().rollback()
        self._unlock()

    def _unlock(self) -> None:
        if self._locked:
            self.ask("select release_all_locks()")
            self._locked = False

    def close(self) -> None:
        if not getattr(self.link.raw, "open", True):
            # The server goes on with a statement whose client has gone.
            self.cancel()
        super().close()

    def cancel(self) -> None:
        if self._id and self.link.another:
            with suppress(Exception), closing(self.link.another()) as other:
                other.cursor().execute(f"kill query {int(self._id)}")

    def parameter(self, value: Any) -> Any:
        if getattr(value, "tzinfo", None) and hasattr(value, "astimezone"):
            return (value - value.utcoffset()).replace(tzinfo=None)
        return encode(value).decode() if isinstance(value, dict) else value

    def execute(self, query: Query) -> int:
        verb = query.verb(self.syntax)
        # The body of a routine or trigger holds semicolons.
        whole = verb in {"create", "begin"} and re.search(r"(?i)\bbegin\b", query.text)
        parts = [query] if whole else query.statements(self.syntax)
        return sum(self.run(*self.bound(part)) for part in parts)

    def failure(self, error: Exception) -> TransportError:
        if len(error.args) != 2:
            return super().failure(error)
        return self._refusal(*error.args)

    def _refusal(self, code: int, message: str) -> TransportError:
        message = re.sub(r"(?s)(entry|value:?|near) '.*'(?= for | at line|$)", r"\1 …", message)
        if code == 1205:
            message += ". Let the other transaction finish, or raise lock_timeout="
        return self.refusal(message, of_data=code in _OF_DATA)

    def quote(self, name: str) -> str:
        return "`" + name.replace("`", "``") + "`"

    def name_length(self, name: str) -> int:
        return len(name)

    def default_schema(self) -> str | None:
        return self.options.schema or self.ask("select database()")[0][0]

    def tables(self) -> list[Table]:
        rows = self.ask(
            "select table_schema, table_name, database() from information_schema.tables "
            "where table_schema = database() or (database() is null and table_schema not in "
            "('mysql', 'sys', 'information_schema', 'performance_schema')) order by 1, 2"
        )
        return [Table(None if current else schema, name) for schema, name, current in rows]

    def relation(self, table: Table) -> Relation | None:
        try:
            rows = self.ask(f"show full columns from {self.quoted(table)}")
        except self.link.errors as error:
            if error.args[0] in _NO_SUCH_TABLE or (error.args[0] == 1046 and "." in table.name):
                return None
            raise
        definition = ""
        if any(row[1:3] == ("longtext", "utf8mb4_bin") for row in rows):
            # MariaDB's JSON is text with a check.
            with suppress(*self.link.errors):
                definition = self.ask(f"show create table {self.quoted(table)}")[0][1]
        fields = []
        for name, declared, _, nullable, *_, comment in rows:
            declared = "json" if f"json_valid({self.quote(name)})" in definition else declared
            column = mysql_types.field(
                name,
                declared,
                comment,
                writing=self.access is Access.WRITE,
                required=nullable == "NO",
            )
            fields.append(self.with_untyped(table, column, comment))
        key = [row[0] for row in rows if row[4] == "PRI"]
        if len(key) > 1:
            parts = self.ask(f"show keys from {self.quoted(table)} where key_name = 'PRIMARY'")
            key = [row[4] for row in parts] or key
        return Relation(self.quoted(table), pa.schema(fields), tuple(key), table)

    def subquery(self, sql: str, values: Sequence[Any]) -> Relation | None:
        if re.search(r"(?i)\b(outfile|dumpfile)\b", self.syntax.code_of(sql)):
            raise SettingsError("A reader is read-only, so it writes no file on the server.")
        self._columns = mysql_results.described(self, sql, values)
        return mysql_results.with_floats(self, sql, values, self._columns)

    def estimated_rows(self, table: Table) -> int | None:
        found = self.ask(
            "select table_rows from information_schema.tables "
            f"where table_schema = coalesce({MARK}, database()) and table_name = {MARK}",
            table.schema,
            table.name,
        )
        return found[0][0] if found else None

    def operand(self, column: pa.Field) -> Operand | None:
        name, base = self.quote(column.name), fact(column, "base") or ""
        if base == "varchar" or base.endswith("text"):
            return Operand(
                f"convert({name} using utf8mb4) collate {self._collation}", name, ascii_index=True
            )
        if base == "double":
            return Operand(name)
        if native_type(column) == "tinyint(1)" or base in {"bit", "year"}:
            return None
        return super().operand(column)

    def decoder(self, column: pa.Field, *, as_text: bool) -> Decoder:
        return mysql_types.decoder(column, self.quote(column.name), as_text=as_text)

    def fetch(self, sql: str, values: Sequence[Any], fields: Sequence[pa.Field]) -> Rows:
        if self.link.native:
            from transport.providers.sql import mysql_wire

            columns = mysql_wire.start_query(
                self.link.raw, mysql_results.statement_text(self, sql, values)
            )
            batches = mysql_wire.batches(self.link.raw, len(columns))
            return Rows(
                fields or list(map(mysql_results.field_of, columns)), self._abandonable(batches)
            )
        cursor = self.link.execute(self.link.streaming_cursor(), sql, values)
        if cursor.description is None:
            raise SettingsError("The statement gives no rows. Use a writer's execute().")
        if not fields and self._pymysql:
            fields = list(map(mysql_results.field_of, cursor._result.fields))
        elif not fields:
            fields = [
                mysql_types.result_field(c[0], c[1], c[4], c[5], 0, 0) for c in cursor.description
            ]
        names = [column.name for column in fields]
        return Rows(fields, fetched(cursor, names, mysql_types.wire_column, self.cancel))

    def _abandonable(self, batches: Generator[list[Column]]) -> Generator[list[Column]]:
        try:
            yield from batches
        except BaseException:
            # The rest of the result is still on its way, so the connection is of no more use.
            self.link.raw._force_close()
            raise

    def fetch_as_typed(self, sql: str, values: Sequence[Any]) -> Rows:
        selects = Query(sql).verb(self.syntax) in {"select", "with"}
        return self.fetch(sql, values, mysql_results.typed(self, self._columns) if selects else ())

    def storable(self, column: pa.Field) -> pa.Field:
        return mysql_types.storable(column)

    def type_sql(self, column: pa.Field) -> str:
        return mysql_types.declared_type(column, self._collation)

    def definition(self, column: pa.Field) -> str:
        comment = mysql_types.COMMENTS.get(kind(column.type))
        return super().definition(column) + (f" comment '{comment}'" if comment else "")

    def annotate(self, table: Table, column: pa.Field, *, retyped: bool = False) -> None:
        """The comment is part of the definition."""

    def require_rollback(self, table: Table) -> None:
        if found := self.ask(
            "select engine from information_schema.tables join information_schema.engines "
            f"using (engine) where table_schema = coalesce({MARK}, database()) "
            f"and table_name = {MARK} and transactions = 'NO'",
            table.schema,
            table.name,
        ):
            raise StoreError(
                f"{str(table)!r} is stored by {found[0][0]}, which cannot undo a write that fails "
                f"halfway. First run: alter table {self.quoted(table)} engine = InnoDB"
            )

    def try_lock(self, name: str, seconds: int) -> bool:
        digest = hashlib.sha256(name.encode()).hexdigest()
        self._locked = True
        lock = f"md5(concat(coalesce(database(), ''), '{digest}'))"
        return bool(self.ask(f"select get_lock({lock}, {seconds})")[0][0])

    def create(self, table: Table, schema: pa.Schema, key: Sequence[str] = ()) -> None:
        long = [name for name in key if kind(schema.field(name).type) in {"text", "bytes", "null"}]
        for name in long:
            # An index needs a bounded length, of four bytes a character.
            column, room = schema.field(name), (_KEY_BYTES - 32 * len(key)) // 4 // len(long)
            bounded = column.with_metadata({MAX_LENGTH: str(room), **(column.metadata or {})})
            schema = schema.set(schema.get_field_index(name), bounded)
        super().create(table, schema, key)

    def retype(self, table: Table, old: pa.Field, new: pa.Field) -> None:
        if kind(old.type) in {"bytes", "duration"} and kind(new.type) == "text":
            raise SettingsError(f"Column {old.name!r} cannot be made text here. Alter it by hand.")
        definition = self.ask(f"show create table {self.quoted(table)}")[0][1]
        self.run(mysql_statements.modify(self, table, definition, old, new, self._collation))

    def swap(self, swaps: Sequence[tuple[Table, Table, bool]]) -> None:
        """One RENAME is atomic. It commits what came before."""
        steps, retired = [], []
        for staging, table, exists in swaps:
            if exists:
                self.refuse_cascade(table, self._dependents(table, "1 = 1"))
                retired.append(Table(staging.schema, f"{staging.name}_old"))
                steps.append((table, retired[-1]))
            steps.append((staging, table))
        self.run("rename table " + ", ".join(" to ".join(map(self.quoted, s)) for s in steps))
        for table in retired:
            self.drop(table)

    def _dependents(self, table: Table, condition: str) -> list[Any]:
        return self.ask(
            "select table_name from information_schema.referential_constraints where "
            f"unique_constraint_schema = coalesce({MARK}, database()) and {condition} "
            f"and constraint_schema = coalesce({MARK}, database()) "
            f"and referenced_table_name = {MARK} and table_name <> referenced_table_name",
            table.schema,
            table.schema,
            table.name,
        )

    def clear(self, table: Table) -> None:
        self.refuse_cascade(
            table, self._dependents(table, "delete_rule in ('CASCADE', 'SET NULL')")
        )
        super().clear(table)

    def insert(self, table: Table, data: pa.Table, schema: pa.Schema) -> None:
        if self._loads and len(data) > _FEW_ROWS and self._load(table, data, schema):
            return
        for part in slices(data):
            columns = [
                (
                    values if fact(column, "base") == "bit" else mysql_types.as_text(values, column)
                ).to_pylist()
                for values, column in zip(part.columns, schema, strict=True)
            ]
            self.insert_values(table, schema.names, columns)

    def _load(self, table: Table, data: pa.Table, schema: pa.Schema) -> bool:
        """LOAD DATA, unless the server forbids it."""
        from transport.providers.sql import mysql_wire

        sql = mysql_statements.load(self, table, schema)

        def encoded(part: pa.Table) -> memoryview:
            texts = map(mysql_types.as_text, part.columns, schema)
            return tab_separated([hexadecimal(t) if kind(t.type) == "bytes" else t for t in texts])

        try:
            warnings = mysql_wire.load(self.link.raw, sql, map(encoded, slices(data)))
        except self.link.errors as error:
            if error.args[0] not in _LOAD_REFUSED:
                raise
            self._loads = False
            return False
        # With LOCAL the server skips or alters the rows that do not fit, and only warns.
        for _, code, message in self.ask("show warnings") if warnings else ():
            if code != _UNSAFE_FOR_BINLOG:
                raise self._refusal(code, message)
        return True

    def temporary(self, like: Table, schema: pa.Schema, key: Sequence[str]) -> Table:
        table, stored = self.temporary_name(), self.relation(like)
        assert stored is not None
        self._temporaries += 1
        self.run(mysql_statements.temporary(self, table, stored, schema, key))
        return table

    def drop_temporary(self, table: Table) -> None:
        self.run(f"drop temporary table {self.quoted(table)}")
        self._temporaries -= 1

    def keep_last(self, staged: Table, key: Sequence[str], order: str) -> None:
        # MySQL cannot name a temporary table twice in one statement.
        earlier = self.temporary_name()
        self._temporaries += 1
        self.run(
            f"create temporary table {self.quoted(earlier)} (primary key ({order})) "
            + merging.superseded(self, staged, key, order)
        )
        name = self.quoted(staged)
        self.run(f"delete {name} from {name} join {self.quoted(earlier)} using ({order})")
        self.drop_temporary(earlier)

    def differs(self, column: pa.Field) -> str:
        value = "cast({} as binary)" if kind(column.type) in {"text", "json"} else "{}"
        old, new = (value.format(f"{alias}.{self.quote(column.name)}") for alias in "ts")
        return f"not ({old} <=> {new})"

    def merge(self, table: Table, staged: Table, schema: pa.Schema, key: Sequence[str]) -> None:
        target, source, same = self.quoted(table), self.quoted(staged), merging.same_key(self, key)
        if changes := merging.changes(self, schema, key, "t."):
            self.run(
                f"update {target} t join {source} s on {same} set {changes[0]} where {changes[1]}"
            )
        self.run(f"delete s from {source} s join {target} t on {same}")
        columns = self.listed(schema.names)
        # An INSERT that omits a required column is refused even if it has no rows.
        if self.has_rows(staged):
            self.run(f"insert into {target} ({columns}) select {columns} from {source}")

    def delete_keys(self, table: Table, keys: Table, key: Sequence[str], *, listed: bool) -> None:
        missing = "" if listed else f" where s.{self.quote(key[0])} is null"
        self.run(
            f"delete t from {self.quoted(table)} t {'' if listed else 'left '}join "
            f"{self.quoted(keys)} s on {merging.same_key(self, key)}{missing}"
        )
