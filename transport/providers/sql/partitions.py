"""Workers fill a table for each attempt at a partition, and the commit copies from them."""

import pkgutil
import secrets
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from transport.contract import Plan, Stager
from transport.errors import StoreError, TransportError
from transport.providers.sql.link import MARK
from transport.providers.sql.loading import Loader
from transport.providers.sql.mysql import MysqlSession
from transport.providers.sql.options import SqlOptions
from transport.providers.sql.postgresql import PostgresqlSession
from transport.providers.sql.relations import Table, native_type, stored_field
from transport.providers.sql.session import OWN_PREFIX, Access, Session
from transport.providers.sql.targets import check_fractions

_PREFIX = f"{OWN_PREFIX}part_"
_ORDER = stored_field(f"{OWN_PREFIX}order", pa.int64(), "bigint")


@dataclass(frozen=True)
class Filled:
    """A table that a worker has filled."""

    table: Table
    names: list[str]
    rows: int = 0


def are_possible(session: Session) -> bool:
    """An engine cannot be sent to a worker."""
    by_engine = getattr(session.options, "engine", None) is not None
    return isinstance(session, PostgresqlSession | MysqlSession) and not by_engine


def _begun(options: SqlOptions) -> Session:
    session: Session = pkgutil.resolve_name(options.opener)(options, Access.WRITE)
    with session.translated():
        session.begin()
    return session


@contextmanager
def staging(options: SqlOptions, target: Table) -> Iterator[Stager]:
    """One write's tables, dropped when the block ends. A lock shows that the write is alive."""
    run, schema = secrets.token_hex(8), target.schema
    with closing(_begun(options)) as keeper:
        with keeper.translated():
            _make_schema(keeper, schema)
            for abandoned in _runs(keeper, schema):
                _drop(keeper, schema, abandoned)
            if keeper.transactional_ddl:
                keeper.run("set local idle_in_transaction_session_timeout = 0")
            keeper.try_lock(f"run {run}", 1)
        try:
            yield _TableStager(options, schema, run)
        finally:
            # The commit has been decided, and the next write drops whatever is left.
            with suppress(*keeper.link.errors):
                _drop(keeper, schema, run)


def _make_schema(session: Session, schema: str | None) -> None:
    known = f"select 1 from pg_namespace where nspname = {MARK}"
    if schema and isinstance(session, PostgresqlSession) and not session.ask(known, schema):
        session.lock(Table(None, f"{schema}."))
        session.run(f"create schema if not exists {session.quote(schema)}")
        session.commit()
        session.begin()


def _runs(session: Session, schema: str | None) -> dict[str, list[Table]]:
    here = "current_schema()" if isinstance(session, PostgresqlSession) else "database()"
    runs: dict[str, list[Table]] = {}
    for (name,) in session.ask(
        "select table_name from information_schema.tables where "
        f"table_schema = coalesce({MARK}, {here}) and left(table_name, {len(_PREFIX)}) = {MARK}",
        schema,
        _PREFIX,
    ):
        runs.setdefault(name.removeprefix(_PREFIX).partition("_")[0], []).append(
            Table(schema, name)
        )
    return runs


def _drop(session: Session, schema: str | None, run: str) -> None:
    """Drop a write's tables, unless another session holds its lock or they are another user's."""
    with suppress(TransportError, *session.link.errors):
        if session.try_lock(f"run {run}", 1) and (tables := _runs(session, schema).get(run)):
            session.run(f"drop table if exists {', '.join(map(session.quoted, tables))}")
            session.commit()
    session.rollback()
    session.begin()


class _TableStager(Stager):
    def __init__(self, options: SqlOptions, schema: str | None, run: str) -> None:
        self._options, self._schema, self._run = options, schema, run
        self._session: Session | None = None
        self._filled: list[Filled] = []

    def _connected(self) -> Session:
        self._session = self._session or _begun(self._options)
        return self._session

    def storable(self, column: pa.Field) -> pa.Field:
        return self._connected().storable(column)

    def write(self, plan: Plan, data: pa.Table) -> None:
        session, names = self._connected(), data.column_names
        schema = pa.schema(map(plan.schema.field, names))
        check_fractions(data, schema)
        is_new = not self._filled or self._filled[-1].names != names
        if is_new:
            name = f"{_PREFIX}{self._run}_{secrets.token_hex(8)}"
            self._filled.append(Filled(Table(self._schema, name), names))
        filled = self._filled[-1]
        if plan.mode == "upsert":
            order = pa.array(np.arange(filled.rows, filled.rows + len(data)))
            data, schema = data.append_column(_ORDER.name, order), schema.append(_ORDER)
        with session.translated():
            if is_new:
                _create(session, filled.table, schema)
            session.insert(filled.table, data, schema)
        self._filled[-1] = replace(filled, rows=filled.rows + len(data))

    def finish(self) -> list[Filled]:
        session = self._connected()
        with session.translated():
            session.commit()
        return self._filled

    def discard(self) -> None:
        if self._filled:
            session = self._connected()
            with session.translated():
                session.rollback()
                for filled in self._filled:
                    session.run(f"drop table if exists {session.quoted(filled.table)}")
                session.commit()

    def close(self) -> None:
        session, self._session, self._filled = self._session, None, []
        if session is not None:
            session.close()


def _create(session: Session, table: Table, schema: pa.Schema) -> None:
    """Columns have the target's own types, so copying them changes nothing."""
    for name in schema.names:
        session.check_name(name)
    columns = ", ".join(
        f"{session.quote(column.name)} {native_type(column)} null"
        if native_type(column)
        else session.definition(column)
        for column in schema
    )
    if isinstance(session, PostgresqlSession):
        session.run(f"create unlogged table {session.quoted(table)} ({columns})")
    else:
        session.run(f"create table {session.quoted(table)} ({columns}) default charset utf8mb4")


def adopt(session: Session, loader: Loader, plan: Plan, staged: Sequence[list[Filled]]) -> None:
    """Bring the workers' rows into the loader's table, inside the server."""
    loader.forget()
    tables = [filled for partition in staged for filled in partition]
    if plan.mode != "upsert":
        for filled in tables:
            _copy(session, filled, loader.table, filled.names)
        return
    start = 0
    for end, filled in enumerate(tables, 1):
        if end == len(tables) or tables[end].names != filled.names:
            _merge(session, loader.table, plan, tables[start:end])
            start = end
    if plan.delete_missing:
        keys = session.temporary(
            loader.table, pa.schema(map(plan.schema.field, plan.key)), plan.key
        )
        for filled in tables:
            _copy(session, filled, keys, plan.key)
        session.analyze(keys, plan.key)
        session.delete_keys(loader.table, keys, plan.key, listed=False)
        session.drop_temporary(keys)


def _merge(session: Session, table: Table, plan: Plan, alike: Sequence[Filled]) -> None:
    """Of rows that share a key, the last one of the last partition wins."""
    schema = pa.schema(map(plan.schema.field, alike[0].names))
    together, before = session.temporary(table, schema.append(_ORDER), plan.key), 0
    for filled in alike:
        _copy(session, filled, together, filled.names, before)
        before += filled.rows
    session.analyze(together, plan.key)
    session.keep_last(together, plan.key, session.quote(_ORDER.name))
    session.merge(table, together, schema, plan.key)
    session.drop_temporary(together)


def _copy(
    session: Session, filled: Filled, into: Table, names: Sequence[str], before: int | None = None
) -> None:
    """`before` is added to the rows' order, if that is to be copied too."""
    columns = values = session.listed(names)
    if before is not None:
        order = session.quote(_ORDER.name)
        columns, values = f"{columns}, {order}", f"{values}, {order} + {before}"
    source = session.quoted(filled.table)
    identities = "overriding system value " if isinstance(session, PostgresqlSession) else ""
    copied = session.run(
        f"insert into {session.quoted(into)} ({columns}) {identities}select {values} from {source}"
    )
    # A trigger may divert rows, so a shortfall alone proves nothing.
    if copied != filled.rows and session.ask(f"select count(*) from {source}")[0][0] != filled.rows:
        raise StoreError("Rows that a worker staged are gone, so none was written. Try again.")
