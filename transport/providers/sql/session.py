"""One connection to a database, and the SQL that most dialects share."""

import re
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from enum import Enum, auto
from typing import Any

import pyarrow as pa

from transport.errors import DataError, SettingsError, StoreError, TransportError
from transport.providers.sql import advice, merging
from transport.providers.sql.decoding import Decoder, fetched
from transport.providers.sql.link import MARK, Link, marks
from transport.providers.sql.options import SqlOptions
from transport.providers.sql.relations import Operand, Relation, Rows, Table
from transport.query import STANDARD, Query
from transport.values.kinds import kind

OWN_PREFIX = "_transport_"
UNTYPED = "transport: no value yet"
"""The comment on a column that was made from nulls. It takes the type of its first values."""


class Access(Enum):
    READ = auto()
    STREAM = auto()
    """Reading, while the caller may do other things between batches."""
    WRITE = auto()


def without_values(message: str) -> str:
    """A server's message about data, less whatever it quotes."""
    return re.sub(r"""(?s)["'(].*["')]""", "…", message).partition("\n")[0]


class Session(ABC):
    syntax = STANDARD
    transactional_ddl = True
    """Whether CREATE and ALTER leave the transaction open."""
    replaces_in_place = False
    """Whether others can go on reading a table that an open transaction has dropped."""
    adds_key_later = True
    """Whether a new table gets its key after its rows, which is faster."""
    locks_file = False
    """Whether a read in progress keeps writers out."""
    ignores_case = False
    """Whether names that differ only in case are the same name."""
    caseless_columns = False
    """Whether that is so of columns at least."""
    values_clause = "values"
    """What stands before the rows of an INSERT."""
    longest_name: int | None = None
    most_values = 30_000
    """The most values that one statement may bind."""

    def __init__(self, link: Link, options: SqlOptions, access: Access) -> None:
        self.link, self.options, self.access = link, options, access
        self.reusable = False
        """Whether the connection is worth keeping for the next call."""
        self.on_commit: Callable[[], object] = lambda: None

    @abstractmethod
    def begin(self) -> None:
        """Start a transaction, which is read-only unless the access is `WRITE`."""

    def commit(self) -> None:
        self.run("commit")
        self.on_commit()

    def rollback(self) -> None:
        self.run("rollback")

    def close(self) -> None:
        with suppress(Exception):
            self.link.close()

    def cancel(self) -> None:
        """From another thread, stop the running statement."""

    def cursor(self) -> Any:
        return self.link.raw.cursor()

    def run(self, sql: str, values: Sequence[Any] = ()) -> int:
        with closing(self.cursor()) as cursor:
            return max(int(self.link.execute(cursor, sql, values).rowcount), 0)

    def ask(self, sql: str, *values: Any) -> list[Any]:
        with closing(self.cursor()) as cursor:
            return list(self.link.execute(cursor, sql, values).fetchall())

    def bound(self, query: Query) -> tuple[str, list[Any]]:
        text, values = query.bind(lambda _: MARK, self.syntax)
        return text, [self.parameter(value) for value in values]

    def parameter(self, value: Any) -> Any:
        """A value as the driver takes it."""
        return value

    def runs_alone(self, query: Query) -> bool:
        """Whether the database refuses this statement inside a transaction."""
        return query.verb(self.syntax) in {"vacuum", "checkpoint"}

    def execute(self, query: Query) -> int:
        return self.run(*self.bound(query))

    @contextmanager
    def translated(self) -> Iterator[None]:
        try:
            yield
        except self.link.errors as error:
            raise self.failure(error) from None

    def failure(self, error: Exception) -> TransportError:
        """A driver's error as ours, with no row values."""
        if {"DataError", "IntegrityError"} & {base.__name__ for base in type(error).__mro__}:
            return self.refusal(without_values(str(error)), of_data=True)
        return self.refusal(str(error))

    def refusal(self, message: str, *, of_data: bool = False) -> TransportError:
        writing = self.access is Access.WRITE
        text = f"The database {self.options.location()} refused: {message.strip().rstrip('.?!')}."
        if not writing and re.search(
            r"read.?only|not authorized|data-modifying", message, re.IGNORECASE
        ):
            return SettingsError(f"{text} A reader is read-only: use a writer's execute().")
        remedy = advice.remedy(message) or "Correct the data." * of_data
        outcome = "Nothing was written." * (writing and (of_data or "disk" in remedy))
        return (DataError if of_data else StoreError)(
            " ".join(filter(None, [text, outcome, remedy]))
        )

    def quote(self, name: str) -> str:
        return '"' + name.replace('"', '""') + '"'

    def quoted(self, table: Table) -> str:
        return ".".join(map(self.quote, filter(None, [table.schema, table.name])))

    def listed(self, names: Sequence[str], prefix: str = "") -> str:
        return ", ".join(prefix + self.quote(name) for name in names)

    def name_length(self, name: str) -> int:
        return len(name.encode())

    def check_name(self, name: str) -> None:
        if not name or "\0" in name:
            raise DataError(f"{name!r} cannot name a table or column. Rename it.")
        if self.longest_name and self.name_length(name) > self.longest_name:
            raise DataError(
                f"The name {name!r} is longer than the {self.longest_name} bytes that this "
                "database keeps. Shorten it."
            )

    def locate(self, stream: str) -> Table:
        """`a.b` is table b of schema a, unless a table has that very name."""
        whole = Table(self.options.schema, stream)
        schema, _, name = stream.partition(".")
        table = whole if not (schema and name) or self.relation(whole) else Table(schema, name)
        for part in (table.name, table.schema or table.name):
            self.check_name(part)
        return table

    def default_schema(self) -> str | None:
        """The schema in which a bare name is looked for first."""
        return self.options.schema or "main"

    def read_together(self, streams: Sequence[str]) -> None:
        """Show these tables as of one moment, if the transaction does not already."""

    @abstractmethod
    def tables(self) -> list[Table]:
        """Tables and views. Those that need no schema to be found have none."""

    @abstractmethod
    def relation(self, table: Table) -> Relation | None:
        """A table's columns and key, or None if there is no such table."""

    def estimated_rows(self, table: Table) -> int | None:
        """About how many rows a table has, if the database can say without counting."""
        return None

    def subquery(self, sql: str, values: Sequence[Any]) -> Relation | None:
        """A query as something to select from, if its columns can be known beforehand."""
        return None

    def select(self, expressions: str, source: str, limit: int | None) -> str:
        return f"select {expressions} from {source}" + ("" if limit is None else f" limit {limit}")

    def has_rows(self, table: Table) -> bool:
        return bool(self.ask(self.select("1", self.quoted(table), 1)))

    def operand(self, column: pa.Field) -> Operand | None:
        """None if the database cannot be trusted to compare the column."""
        if kind(column.type) in {"integer", "decimal", "date", "timestamp", "timestamptz"}:
            return Operand(self.quote(column.name))
        return None

    def bound_on(
        self, column: pa.Field, sign: str, value: Any, *, cursor: bool
    ) -> tuple[str, list[Any]] | None:
        """A condition that `>=` or `<=` implies, for a column that has no `operand`."""
        return None

    @abstractmethod
    def decoder(self, column: pa.Field, *, as_text: bool) -> Decoder:
        """How a column is selected, and how what arrives becomes its type."""

    def fetch(self, sql: str, values: Sequence[Any], fields: Sequence[pa.Field]) -> Rows:
        """Run a query whose columns are the decoders' expressions for these fields."""
        cursor = self.link.execute(self.cursor(), sql, values)
        return Rows(fields, fetched(cursor, [column.name for column in fields]))

    def fetch_all(self, relation: Relation, fields: Sequence[pa.Field]) -> Rows | None:
        """Every row of a table, if there is a faster way to get them than `fetch`."""
        return None

    @abstractmethod
    def fetch_as_typed(self, sql: str, values: Sequence[Any]) -> Rows:
        """Run a query that is not a `subquery`."""

    @abstractmethod
    def storable(self, column: pa.Field) -> pa.Field:
        """The type in which a new column is stored."""

    @abstractmethod
    def type_sql(self, column: pa.Field) -> str:
        """The declared type of a `storable` column."""

    def definition(self, column: pa.Field) -> str:
        return f"{self.quote(column.name)} {self.type_sql(column)}"

    def try_lock(self, name: str, seconds: int) -> bool:
        """Take a lock of this name until the transaction ends, if the database has such locks."""
        return True

    def require_rollback(self, table: Table) -> None:
        """Refuse a table whose changed rows could not be restored after a failure."""

    def lock(self, table: Table) -> None:
        """Wait for other writers that create, replace or upsert the table."""
        if not self.try_lock(f"table {table.name}", self.options.lock_timeout):
            raise StoreError(
                f"Another writer holds {str(table)!r}. Let it finish, or raise lock_timeout=."
            )

    def create(self, table: Table, schema: pa.Schema, key: Sequence[str] = ()) -> None:
        parts = [self.definition(column) for column in schema]
        parts += [f"primary key ({self.listed(key)})"] if key else []
        self.run(f"create table {self.quoted(table)} ({', '.join(parts)})")
        for column in schema:
            self.annotate(table, column)

    def create_like(self, table: Table, model: Table) -> None:
        self.run(f"create table {self.quoted(table)} like {self.quoted(model)}")

    def annotate(self, table: Table, column: pa.Field, *, retyped: bool = False) -> None:
        if (untyped := kind(column.type) == "null") or retyped:
            comment = f"'{UNTYPED}'" if untyped else "null"
            self.run(
                f"comment on column {self.quoted(table)}.{self.quote(column.name)} is {comment}"
            )

    def with_untyped(self, table: Table, column: pa.Field, comment: str | None) -> pa.Field:
        """The column, or a null-typed one if it was made from nulls and still holds only them."""
        filled = f"{self.quoted(table)} where {self.quote(column.name)} is not null"
        if comment != UNTYPED or self.access is not Access.WRITE:
            return column
        return column if self.ask(self.select("1", filled, 1)) else column.with_type(pa.null())

    def add_key(self, table: Table, key: Sequence[str]) -> None:
        self.run(f"alter table {self.quoted(table)} add primary key ({self.listed(key)})")

    def add_column(self, table: Table, column: pa.Field) -> None:
        self.run(f"alter table {self.quoted(table)} add column {self.definition(column)}")
        self.annotate(table, column)

    def retype(self, table: Table, old: pa.Field, new: pa.Field) -> None:
        declared = self.type_sql(new)
        value = "null" if kind(old.type) == "null" else self.converted(old, new)
        self.run(
            f"alter table {self.quoted(table)} alter column {self.quote(new.name)} "
            f"type {declared} using cast({value} as {declared})"
        )
        if kind(old.type) == "null":
            self.annotate(table, new, retyped=True)

    def converted(self, old: pa.Field, new: pa.Field) -> str:
        """The expression that is cast when a column changes its type."""
        return self.quote(old.name)

    def drop(self, table: Table) -> None:
        self.run(f"drop table {self.quoted(table)}")

    def rename(self, table: Table, to: Table) -> None:
        self.run(f"alter table {self.quoted(table)} rename to {self.quote(to.name)}")

    def swap(self, swaps: Sequence[tuple[Table, Table, bool]]) -> None:
        """Put each staging table in the place of a table, which exists if the flag is set."""
        for staging, table, exists in swaps:
            if exists:
                self.drop(table)
            self.rename(staging, table)

    def clear(self, table: Table) -> None:
        # TRUNCATE would block readers, and show an empty table to those with an older snapshot.
        self.run(f"delete from {self.quoted(table)} where 1 = 1")

    def refuse_cascade(self, table: Table, dependents: Sequence[Any]) -> None:
        if dependents:
            raise DataError(
                f"Replacing the rows of {str(table)!r} would delete or change rows of "
                f"{dependents[0][0]!r}, through its foreign key. Use if_exists='upsert'."
            )

    @abstractmethod
    def insert(self, table: Table, data: pa.Table, schema: pa.Schema) -> None:
        """Add rows. `schema` has the stored field of each of their columns, in order."""

    def insert_values(self, table: Table, names: Sequence[str], columns: Sequence[Any]) -> None:
        """Add rows from lists of Python values, many to a statement."""
        width, count = len(names), len(columns[0])
        flat: list[Any] = [None] * (width * count)
        for position, column in enumerate(columns):
            flat[position::width] = column
        start = f"insert into {self.quoted(table)} ({self.listed(names)}) {self.values_clause} "
        step = width * max(1, min(self.most_values // width, 200))
        row = f"({marks(width)})"
        full = start + ", ".join([row] * (step // width))
        for first in range(0, len(flat), step):
            values = flat[first : first + step]
            sql = full if len(values) == step else start + ", ".join([row] * (len(values) // width))
            self.run(sql, values)

    def temporary_name(self) -> Table:
        return Table(None, f"{OWN_PREFIX}rows_{uuid.uuid4().hex[:16]}")

    def temporary(self, like: Table, schema: pa.Schema, key: Sequence[str]) -> Table:
        """An empty table of this session's own, with some of a table's columns."""
        table = self.temporary_name()
        columns = ", ".join(
            f"cast(null as bigint) as {self.quote(name)}"
            if name.startswith(OWN_PREFIX)
            else self.quote(name)
            for name in schema.names
        )
        self.run(
            f"create temporary table {self.quoted(table)} as "
            f"select {columns} from {self.quoted(like)} where 1 = 0"
        )
        return table

    def drop_temporary(self, table: Table) -> None:
        self.drop(table)

    def analyze(self, table: Table, key: Sequence[str]) -> None:
        """Get a filled temporary table ready to be joined by its key."""

    def differs(self, column: pa.Field) -> str:
        """A condition: the column's value in table `t` is not the one in `s`."""
        name = self.quote(column.name)
        return f"t.{name} is distinct from s.{name}"

    def keep_last(self, staged: Table, key: Sequence[str], order: str) -> None:
        earlier = merging.superseded(self, staged, key, order)
        self.run(f"delete from {self.quoted(staged)} where {order} in ({earlier})")

    def merge(self, table: Table, staged: Table, schema: pa.Schema, key: Sequence[str]) -> None:
        """Update the rows that differ from the staged ones, and add those that are new."""
        target, source, same = self.quoted(table), self.quoted(staged), merging.same_key(self, key)
        if changes := merging.changes(self, schema, key):
            self.run(
                f"update {target} as t set {changes[0]} from {source} as s "
                f"where {same} and ({changes[1]})"
            )
        self.run(
            f"insert into {target} ({self.listed(schema.names)}) "
            f"select {self.listed(schema.names, 's.')} from {source} as s "
            f"left join {target} as t on {same} where t.{self.quote(key[0])} is null"
        )

    def delete_keys(self, table: Table, keys: Table, key: Sequence[str], *, listed: bool) -> None:
        """Remove the rows whose key is in a table, or else those whose key is not."""
        target = self.quoted(table)
        self.run(
            f"delete from {target} where {'' if listed else 'not '}exists "
            f"(select 1 from {self.quoted(keys)} s where {merging.same_key(self, key, target)})"
        )
