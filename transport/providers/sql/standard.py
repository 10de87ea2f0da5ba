"""Any other database, as far as SQLAlchemy's dialect and standard SQL reach."""

import datetime as dt
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from transport.contract import MAX_LENGTH
from transport.errors import SettingsError, TransportError
from transport.providers.sql import merging
from transport.providers.sql.decoding import Decoder, distinct_names, fetched
from transport.providers.sql.encoding import slices, sql_text
from transport.providers.sql.link import Link, replace_marks
from transport.providers.sql.options import SqlOptions
from transport.providers.sql.relations import Relation, Rows, Table, fact, stored_field
from transport.providers.sql.session import Access, Session
from transport.providers.sql.standard_dialects import TRAITS, Traits
from transport.providers.sql.storing import usual_type
from transport.query import STANDARD, Syntax
from transport.values.casting import try_cast
from transport.values.kinds import ANY_DECIMAL, Column, decimal_type, kind

_ARROW = {
    bool: pa.bool_(),
    int: pa.int64(),
    float: pa.float64(),
    bytes: pa.large_binary(),
    dt.date: pa.date32(),
    dt.time: pa.time64("us"),
    dt.timedelta: pa.duration("us"),
}
_SQLALCHEMY: dict[str, sa.types.TypeEngine[Any]] = {
    "boolean": sa.Boolean(),
    "integer": sa.BigInteger(),
    "float": sa.Double(),
    "bytes": sa.LargeBinary(),
    "date": sa.Date(),
    "time": sa.Time(),
    "timestamp": sa.DateTime(),
    "timestamptz": sa.DateTime(timezone=True),
}
_KEY_LENGTH = 400


class StandardSession(Session):
    adds_key_later = False
    caseless_columns = True

    def __init__(
        self, link: Link, options: SqlOptions, access: Access, connection: sa.Connection
    ) -> None:
        super().__init__(link, options, access)
        self._connection, self._dialect = connection, connection.dialect
        self._traits = TRAITS.get(self._dialect.name, Traits())
        self._cursor: Any = None
        self.transactional_ddl = self._traits.transactional_ddl
        self.longest_name = self._dialect.max_identifier_length
        self.most_values = self._traits.most_values
        if self._dialect.name == "mssql":
            self.syntax = Syntax(quoted=STANDARD.quoted + r"|\[[^\]]*\]")
        self._temporaries: list[Table] = []
        sa.event.listen(connection, "before_cursor_execute", self._note_cursor)

    def _note_cursor(self, _: object, cursor: Any, *__: object) -> None:
        self._cursor = cursor

    def begin(self) -> None:
        if self._connection.get_execution_options().get("isolation_level") == "AUTOCOMMIT" or (
            getattr(self._dialect, "_on_connect_isolation_level", None) == "AUTOCOMMIT"
        ):
            raise SettingsError("The engine is in autocommit. Give one that has transactions.")
        if self.access is not Access.WRITE and self._traits.read_only:
            self.run("set transaction read only")

    def commit(self) -> None:
        self._connection.commit()

    def rollback(self) -> None:
        self._connection.rollback()
        for table in [] if self.transactional_ddl else self._temporaries:
            with suppress(*self.link.errors):
                self.drop(table)
                self.commit()
        self._temporaries = []

    def cancel(self) -> None:
        for holder in (self._cursor, self.link.raw, getattr(self.link.raw, "_conn", None)):
            with suppress(Exception):
                holder.cancel()  # type: ignore[union-attr]

    def _result(self, sql: str, values: Sequence[Any], **options: Any) -> sa.CursorResult[Any]:
        text = replace_marks(sql.replace(":", "\\:"), lambda index: f" :p{index} ")
        bound: list[sa.BindParameter[Any]] = [
            sa.bindparam(f"p{index}", value) for index, value in enumerate(values)
        ]
        return self._connection.execute(sa.text(text).bindparams(*bound), execution_options=options)

    def run(self, sql: str, values: Sequence[Any] = ()) -> int:
        return max(self._result(sql, values).rowcount, 0)

    def ask(self, sql: str, *values: Any) -> list[Any]:
        return list(self._result(sql, values).all())

    def parameter(self, value: Any) -> Any:
        if self._dialect.driver != "pymssql":
            return value
        # It prints a datetime to the millisecond, and takes bytes for text where it can.
        if isinstance(value, dt.date | dt.time):
            return value.isoformat()
        return bytearray(value) if isinstance(value, bytes) else value

    def failure(self, error: Exception) -> TransportError:
        # SQLAlchemy's own message lists the bound values.
        return super().failure(getattr(error, "orig", None) or error)

    def quote(self, name: str) -> str:
        preparer = self._dialect.identifier_preparer
        quoted = preparer.quote(name)
        return quoted.replace("%%", "%") if preparer._double_percents else quoted

    def default_schema(self) -> str | None:
        return self.options.schema or self._dialect.default_schema_name

    def tables(self) -> list[Table]:
        inspector, schema = sa.inspect(self._connection), self.options.schema
        names = [*inspector.get_table_names(schema), *inspector.get_view_names(schema)]
        return [Table(None, name) for name in sorted(set(names))]

    def relation(self, table: Table) -> Relation | None:
        inspector = sa.inspect(self._connection)
        if not inspector.has_table(table.name, table.schema):
            return None
        fields = [
            self._field(c["name"], c["type"])
            for c in inspector.get_columns(table.name, table.schema)
        ]
        key = inspector.get_pk_constraint(table.name, table.schema) or {}
        return Relation(
            self.quoted(table), pa.schema(fields), tuple(key.get("constrained_columns") or ())
        )

    def _field(self, name: str, declared: Any) -> pa.Field:
        declared = declared() if isinstance(declared, type) else declared
        native = type(declared).__name__.lower()
        python: Any = object
        with suppress(NotImplementedError):
            python = declared.python_type
        if isinstance(declared, sa.Float):
            single = isinstance(declared, sa.REAL) or 0 < (declared.precision or 0) <= 24
            return stored_field(name, pa.float32() if single else pa.float64(), native)
        if python is Decimal or native.endswith("money"):
            digits = getattr(declared, "precision", None)
            sized = decimal_type(digits, declared.scale or 0) if digits else ANY_DECIMAL
            return stored_field(name, sized, native)
        if python is dt.datetime or native == "datetimeoffset":
            zoned = getattr(declared, "timezone", False) or native in self._traits.zoned
            digits = self._traits.second_digits.get(native, getattr(declared, "precision", None))
            return stored_field(
                name, pa.timestamp("us", "UTC" if zoned else None), native, digits=digits
            )
        if python in _ARROW:
            return stored_field(name, _ARROW[python], native)
        length = getattr(declared, "length", None)
        return stored_field(
            name, pa.large_string(), native, max_length=length, unknown=python is not str or None
        )

    def select(self, expressions: str, source: str, limit: int | None) -> str:
        if limit is not None and self._dialect.name == "mssql":
            return f"select top {limit} {expressions} from {source}"
        if limit is not None and self._traits.fetch_first:
            return f"select {expressions} from {source} fetch first {limit} rows only"
        return super().select(expressions, source, limit)

    def decoder(self, column: pa.Field, *, as_text: bool) -> Decoder:
        def declared(values: Column) -> Column | None:
            return try_cast(values, column.type)

        name = self.quote(column.name)
        if fact(column, "unknown") or kind(column.type) == "null" or column.type == ANY_DECIMAL:
            return Decoder(name, loose=True)
        return Decoder(name, (declared,), loose=as_text)

    def fetch(self, sql: str, values: Sequence[Any], fields: Sequence[pa.Field]) -> Rows:
        result = self._result(sql, values, stream_results=bool(fields))
        if not result.returns_rows:
            raise SettingsError("The statement gives no rows. Use a writer's execute().")
        names = distinct_names(result.keys())
        return Rows(fields or [pa.field(name, pa.null()) for name in names], fetched(result, names))

    def fetch_as_typed(self, sql: str, values: Sequence[Any]) -> Rows:
        return self.fetch(sql, values, ())

    def storable(self, column: pa.Field) -> pa.Field:
        data_type = usual_type(column.type)
        own = kind(data_type)
        if own == "null" or (own == "decimal" and data_type.precision <= 38):
            return column.with_type(data_type)
        if own not in _SQLALCHEMY or own in self._traits.lacks:
            return column.with_type(pa.large_string())
        return column.with_type(pa.int64() if own == "integer" else data_type)

    def _type(self, column: pa.Field) -> sa.types.TypeEngine[Any]:
        if kind(column.type) == "decimal":
            return sa.Numeric(column.type.precision, column.type.scale)
        if kind(column.type) == "integer":
            return sa.BigInteger()
        length = int((column.metadata or {}).get(MAX_LENGTH, 0))
        return _SQLALCHEMY.get(
            kind(column.type), sa.Unicode(length) if length else sa.UnicodeText()
        )

    def type_sql(self, column: pa.Field) -> str:
        bounded = MAX_LENGTH in (column.metadata or {}) and self._traits.keys
        special = (
            None if bounded else self._traits.types.get(kind(column.type).replace("null", "text"))
        )
        if kind(column.type) == "decimal" and self._dialect.name == "bigquery":
            return f"BIGNUMERIC({column.type.precision}, {column.type.scale})"
        return special or self._type(column).compile(self._dialect)

    def annotate(self, table: Table, column: pa.Field, *, retyped: bool = False) -> None:
        """A column that is still all null at the commit stays text."""

    def create(self, table: Table, schema: pa.Schema, key: Sequence[str] = ()) -> None:
        key = key if self._traits.keys else ()
        parts = []
        for column in schema:
            if column.name in key and kind(column.type) == "text" and not column.metadata:
                column = column.with_metadata({MAX_LENGTH: str(_KEY_LENGTH // len(key))})
            parts.append(self.definition(column) + " not null" * (column.name in key))
        parts += [f"primary key ({self.listed(key)})"] if key else []
        self.run(f"create table {self.quoted(table)} ({', '.join(parts)})")

    def create_like(self, table: Table, model: Table) -> None:
        self.run(
            f"create table {self.quoted(table)} as select * from {self.quoted(model)} where 1 = 0"
        )

    def add_column(self, table: Table, column: pa.Field) -> None:
        add = self._traits.add_column.format(self.definition(column))
        self.run(f"alter table {self.quoted(table)} {add}")

    def retype(self, table: Table, old: pa.Field, new: pa.Field) -> None:
        if kind(old.type) == "null":
            self.run(f"alter table {self.quoted(table)} drop column {self.quote(old.name)}")
            self.add_column(table, new)
            return
        change = self._traits.retype.format(self.quote(new.name), self.type_sql(new))
        self.run(f"alter table {self.quoted(table)} {change}")

    def rename(self, table: Table, to: Table) -> None:
        if self._dialect.name == "mssql":
            self.run("exec sp_rename \0, \0", [self.quoted(table), to.name])
        elif self._dialect.name == "databricks":
            self.run(f"alter table {self.quoted(table)} rename to {self.quoted(to)}")
        else:
            super().rename(table, to)

    def swap(self, swaps: Sequence[tuple[Table, Table, bool]]) -> None:
        """The old table is dropped last, in case each step commits by itself."""
        for staging, table, exists in swaps:
            retired = Table(staging.schema, f"{staging.name}_old")
            if exists:
                self.rename(table, retired)
            self.rename(staging, table)
            if exists:
                self.drop(retired)

    def clear(self, table: Table) -> None:
        inspector = sa.inspect(self._connection)
        keys = inspector.get_multi_foreign_keys(table.schema) if self._traits.keys else {}
        dependents = [
            [name]
            for (_, name), references in keys.items()
            for reference in references
            if reference["referred_table"] == table.name != name
            and reference.get("options", {})
            .get("ondelete", "")
            .upper()
            .startswith(("CASCADE", "SET"))
        ]
        self.refuse_cascade(table, dependents)
        super().clear(table)

    def insert(self, table: Table, data: pa.Table, schema: pa.Schema) -> None:
        for part in slices(data):
            columns = [
                (sql_text(values) if kind(values.type) == "json" else values).to_pylist()
                for values in part.columns
            ]
            columns = [list(map(self.parameter, values)) for values in columns]
            self.insert_values(table, schema.names, columns)

    def temporary(self, like: Table, schema: pa.Schema, key: Sequence[str]) -> Table:
        """An ordinary table, since no two databases agree on temporary ones."""
        table = Table(like.schema, self.temporary_name().name)
        self.create(table, schema)
        self._temporaries.append(table)
        return table

    def drop_temporary(self, table: Table) -> None:
        self.drop(table)
        self._temporaries.remove(table)

    def differs(self, column: pa.Field) -> str:
        old, new = (f"{alias}.{self.quote(column.name)}" for alias in "ts")
        unequal = f"{old} <> {new}"
        if kind(column.type) == "text" and self._dialect.name == "mssql":
            # The usual collations ignore case and trailing spaces.
            exact = "cast(cast({} as nvarchar(max)) as varbinary(max))"
            unequal = f"{exact.format(old)} <> {exact.format(new)}"
        one_null = "({} is null and {} is not null)"
        return f"{unequal} or {one_null.format(old, new)} or {one_null.format(new, old)}"

    def merge(self, table: Table, staged: Table, schema: pa.Schema, key: Sequence[str]) -> None:
        if self._traits.merges:
            self.run(
                merging.statement(self, table, staged, schema, key)
                + ";" * (self._dialect.name == "mssql")
            )
        else:
            super().merge(table, staged, schema, key)
