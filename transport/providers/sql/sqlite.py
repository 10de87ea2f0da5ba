"""SQLite, through SQLAlchemy."""

from collections.abc import Generator, Sequence
from pathlib import Path

import pyarrow as pa
import sqlalchemy as sa

from transport.catalog import Stream
from transport.contract import (
    BATCH_ROWS,
    Batch,
    Event,
    Notes,
    Plan,
    Scan,
    Sink,
    Source,
    State,
    StateDocument,
)
from transport.errors import NotFoundError, suggestion
from transport.providers.sql import SqliteOptions
from transport.query import Query
from transport.values.casting import try_cast
from transport.values.describing import stream_of
from transport.values.kinds import kind, parse_type
from transport.values.objects import column_from_objects
from transport.values.text import to_text

_NATIVE = {"integer": "BIGINT", "float": "DOUBLE", "boolean": "BOOLEAN", "bytes": "BLOB"}
_KINDS = {
    "BIGINT": "integer",
    "INTEGER": "integer",
    "INT": "integer",
    "DOUBLE": "float",
    "REAL": "float",
    "BOOLEAN": "boolean",
    "BLOB": "bytes",
}


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _connect(path: str) -> sa.Connection:
    url = sa.URL.create("sqlite", database=path)
    return sa.create_engine(
        url,
        poolclass=sa.NullPool,
        isolation_level="AUTOCOMMIT",
        connect_args={"check_same_thread": False},
    ).connect()


def _declared(column: pa.Field) -> str:
    name = kind(column.type)
    return f"{_quoted(column.name)} {_NATIVE.get(name, 'TEXT' if name in {'text', 'null', 'other'} else f'{name}_TEXT')}"


def _columns(connection: sa.Connection, table: str) -> tuple[pa.Schema, list[str]]:
    rows = connection.exec_driver_sql(
        "select name, type, pk from pragma_table_info(?)", (table,)
    ).all()
    kinds = [
        _KINDS.get(
            t.upper(),
            t.removesuffix("_TEXT").replace("nested", "json") if t.endswith("_TEXT") else "text",
        )
        for _, t, _ in rows
    ]
    schema = pa.schema((row[0], parse_type(name)) for row, name in zip(rows, kinds, strict=True))
    return schema, [name for name, _, position in sorted(rows, key=lambda row: row[2]) if position]


class SqliteSource(Source):
    drifts = True

    def __init__(self, options: SqliteOptions) -> None:
        self._path = options.database

    def _connect(self) -> sa.Connection:
        if not Path(self._path).exists():
            raise NotFoundError(f"There is no file {self._path!r}. Check the path.")
        connection = _connect(self._path)
        connection.exec_driver_sql("pragma query_only = on")
        return connection

    def names(self) -> list[str]:
        with self._connect() as connection:
            return sa.inspect(connection).get_table_names()

    def describe(self, stream: str) -> Stream:
        with self._connect() as connection:
            return stream_of(stream, *_columns(connection, stream))

    def read(
        self, scans: Sequence[Scan], state: StateDocument | None, notes: Notes
    ) -> Generator[Event]:
        with self._connect() as connection:
            for scan in scans:
                schema, key = _columns(connection, "" if scan.query else scan.stream)
                if not (scan.query or schema.names):
                    raise NotFoundError(
                        f"There is no table {scan.stream!r}. {suggestion(scan.stream, self.names())}"
                    )
                text, values = (scan.query or Query(f"select * from {_quoted(scan.stream)}")).bind(
                    lambda _: "?"
                )
                result = connection.exec_driver_sql(text, tuple(values))
                names = list(result.keys())
                while True:
                    rows = result.fetchmany(BATCH_ROWS)
                    columns = [
                        column_from_objects([row[i] for row in rows], n)
                        for i, n in enumerate(names)
                    ]
                    for index, column in enumerate(schema):
                        if (typed := try_cast(columns[index], column.type)) is not None:
                            columns[index] = typed
                    yield Batch(scan.stream, pa.table(columns, names), tuple(key))
                    if len(rows) < BATCH_ROWS:
                        break


class SqliteSink(Sink):
    def __init__(self, options: SqliteOptions) -> None:
        self._path = options.database
        self._open: sa.Connection | None = None
        self._plans: dict[str, Plan] = {}

    @property
    def _connection(self) -> sa.Connection:
        if self._open is None:
            self._open = _connect(self._path)
            self._open.exec_driver_sql("begin immediate")
        return self._open

    def describe(self, stream: str) -> pa.Schema | None:
        return _columns(self._connection, stream)[0] or None

    def has_rows(self, stream: str) -> bool:
        return bool(
            self._connection.exec_driver_sql(f"select 1 from {_quoted(stream)} limit 1").all()
        )

    def prepare(self, plan: Plan) -> None:
        self._plans[plan.stream], table, run = (
            plan,
            _quoted(plan.stream),
            self._connection.exec_driver_sql,
        )
        if plan.create:
            key = [f"primary key ({', '.join(map(_quoted, plan.key))})"] if plan.key else []
            run(f"drop table if exists {table}")
            run(f"create table {table} ({', '.join([*map(_declared, plan.schema), *key])})")
        for name in plan.added:
            run(f"alter table {table} add column {_declared(plan.schema.field(name))}")

    def write(self, batch: Batch) -> None:
        names = [_quoted(name) for name in batch.data.column_names]
        columns = [
            (c if kind(c.type) in _NATIVE else to_text(c)).to_pylist() for c in batch.data.columns
        ]
        sql = f"insert into {_quoted(batch.stream)} ({', '.join(names)}) values ({', '.join('?' * len(names))})"
        if self._plans[batch.stream].mode == "upsert":
            sql += f" on conflict do update set {', '.join(f'{n} = excluded.{n}' for n in names)}"
        self._connection.exec_driver_sql(sql, list(zip(*columns, strict=True)))

    def execute(self, query: Query) -> int:
        text, values = query.bind(lambda _: "?")
        return self._connection.exec_driver_sql(text, tuple(values)).rowcount

    def commit(self, state: State | None) -> None:
        self._connection.exec_driver_sql("commit")
        self.close()

    def close(self) -> None:
        if self._open is not None:
            self._open.close()
            self._open = None
