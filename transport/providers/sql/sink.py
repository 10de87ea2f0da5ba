"""Writes to any SQL database, all or nothing.

Where CREATE and ALTER commit by themselves, nothing is sent until the commit. The tables are then
defined first, and the rows follow in one transaction.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import pyarrow as pa

from transport.contract import Batch, Mode, Plan, Sink, Stager, State, StateDocument
from transport.errors import SettingsError, StoreError
from transport.providers.sql import bookmarks
from transport.providers.sql.connector import Connector, interruptible
from transport.providers.sql.loading import Loader
from transport.providers.sql.options import SqlOptions
from transport.providers.sql.relations import Table
from transport.providers.sql.session import Access, Session
from transport.providers.sql.targets import Target, check_fractions, check_names
from transport.query import Query
from transport.values.spool import Spool

type Step = Callable[[Loader, pa.Table], None]

_NO_ROWS = pa.table({})
_JOB_WAIT_SECONDS = 3
_COMMITTING_VERBS = {"create", "alter", "drop", "rename", "truncate", "grant", "revoke"}


class SqlSink(Sink):
    replace_keeps_table = True
    stores_state = True

    def __init__(self, options: SqlOptions) -> None:
        self._connector, self._schema = Connector(options), options.schema
        self._session: Session | None = None
        self._partitions = ExitStack()
        """Removes what workers have staged."""
        self._reset()

    def _reset(self) -> None:
        self._begun = self._executed = False
        self._streams: dict[str, Target] = {}
        self._targets: dict[Table, Target] = {}
        self._waiting: list[tuple[Target, Step] | None] = []
        self._spool: Spool | None = None
        self._files = ExitStack()
        self._dirty = False
        """Rows have changed that a CREATE or ALTER would commit."""
        self._undo: list[Table] = []
        """Tables to drop if there is no commit."""

    @contextmanager
    def _open(self) -> Iterator[Session]:
        if self._session is None:
            self._session, self._begun = self._connector.begin(Access.WRITE), True
        with self._session.translated():
            if not self._begun:
                self._session.begin()
                self._begun = True
            yield self._session

    def _target(self, session: Session, stream: str) -> Target:
        if stream not in self._streams:
            table = session.locate(stream)
            identity = Table(table.schema, table.name.lower()) if session.ignores_case else table
            if identity not in self._targets:
                relation = session.relation(table)
                if relation is None:
                    # Another writer may be making the table at this moment.
                    interruptible(session, lambda: session.lock(table))
                    relation = session.relation(table)
                stored = relation.schema if relation else None
                loader = Loader(session, table, new=False)
                self._targets[identity] = Target(table, stored, stored, bool(relation), loader)
            self._streams[stream] = self._targets[identity]
        return self._streams[stream]

    def describe(self, stream: str) -> pa.Schema | None:
        with self._open() as session:
            return self._target(session, stream).schema

    def has_rows(self, stream: str) -> bool:
        with self._open() as session:
            target = self._target(session, stream)
            if target.filled is not None:
                return target.filled
            return target.schema is not None and session.has_rows(target.loader.table)

    def storable(self, column: pa.Field) -> pa.Field:
        with self._open() as session:
            return session.storable(column)

    def prepare(self, plan: Plan) -> None:
        with self._open() as session:
            target = self._target(session, plan.stream)
            check_names(session, plan)
            if target.exists and target.plan is None and not plan.create:
                session.require_rollback(target.table)
            if plan.mode != "append":
                interruptible(session, lambda: session.lock(target.table))
            if session.transactional_ddl:
                target.loader.flush()
            target.plan, target.schema = plan, plan.schema
            target.retyped.update(plan.retyped)
            if plan.create or plan.clear:
                self._waiting = [w if w and w[0] is not target else None for w in self._waiting]
                target.create |= plan.create
                target.clear, target.filled = not target.create, False
            if plan.create:
                target.key = plan.key
            if plan.delete_missing and target.seen is None:
                target.seen = self._files.enter_context(Spool())
            if session.transactional_ddl:
                interruptible(session, lambda: self._define(session, target, hidden=False))

    def write(self, batch: Batch) -> None:
        target = self._streams[batch.stream]
        plan = target.plan
        assert plan is not None
        check_fractions(batch.data, target.fields(batch.data.column_names))
        if target.seen is not None:
            target.seen.add(batch.data.select(plan.key))

        def step(loader: Loader, data: pa.Table) -> None:
            if plan.mode == "upsert":
                loader.upsert(data, target.fields(data.column_names), plan.key)
            else:
                loader.append(data, target.fields(data.column_names))

        self._stage(batch.stream, step, batch.data)
        target.filled = True

    def stager(self, stream: str, mode: Mode) -> Stager | None:
        from transport.providers.sql import partitions

        with self._open() as session:
            if not partitions.are_possible(session):
                return None
            table = self._target(session, stream).table
            return self._partitions.enter_context(partitions.staging(session.options, table))

    def adopt(self, stream: str, staged: Sequence[Any]) -> None:
        from transport.providers.sql import partitions

        with self._open() as session:
            target = self._target(session, stream)
            plan, target.seen = target.plan, None
            assert plan is not None
            if not (session.transactional_ddl or self._dirty):
                # InnoDB refuses to read a table that is newer than the transaction's snapshot.
                session.run("commit and chain")

            def step(loader: Loader, _: pa.Table) -> None:
                partitions.adopt(session, loader, plan, staged)

            interruptible(session, lambda: self._stage(stream, step, _NO_ROWS))
            target.filled = True if staged else target.filled

    def delete(self, stream: str, keys: pa.Table) -> None:
        def step(loader: Loader, data: pa.Table) -> None:
            loader.delete([data], self._streams[stream].fields(data.column_names), listed=True)

        self._stage(stream, step, keys)

    def retain(self, stream: str, column: str, value: int) -> None:
        self._stage(stream, lambda loader, _: loader.retain(column, value), _NO_ROWS)

    def _stage(self, stream: str, step: Step, data: pa.Table) -> None:
        with self._open() as session:
            target = self._target(session, stream)
            if session.transactional_ddl:
                step(target.loader, data)
                target.filled = None
                return
            self._spool = self._spool or self._files.enter_context(Spool())
            self._spool.add(data)
            self._waiting.append((target, step))

    def execute(self, query: Query) -> int:
        with self._open() as session:
            return interruptible(session, lambda: self._execute(session, query))

    def _execute(self, session: Session, query: Query) -> int:
        self._send(session, hidden=False)
        if session.transactional_ddl:
            self._finish_tables(session)
        for target in self._targets.values():
            target.loader.forget()
            swapping = target.loader.table != target.table
            if swapping and target.table.name.lower() in query.text.lower():
                raise SettingsError(
                    f"{str(target.table)!r} gets its new columns only at the commit, so a "
                    "statement cannot use it yet. Run the statement after the transaction."
                )
        if self._dirty and query.verb(session.syntax) in _COMMITTING_VERBS:
            raise _would_commit()
        if not (self._executed or self._targets) and session.runs_alone(query):
            session.commit()
            self._begun = False
            return session.execute(query)
        self._executed = True
        changed = session.execute(query)
        self._dirty |= changed > 0 and not session.transactional_ddl
        for identity, target in list(self._targets.items()):
            if target.loader.table == target.table:
                relation = session.relation(target.table)
                target.stored = target.schema = relation.schema if relation else None
                target.exists = relation is not None
                if target.plan is None:
                    del self._targets[identity]
        self._streams = {s: t for s, t in self._streams.items() if t.plan is not None}
        return changed

    def commit(self, state: State | None) -> None:
        if self._session is not None or state is not None:
            with self._open() as session:
                interruptible(session, lambda: self._commit(session, state))

    def _commit(self, session: Session, state: State | None) -> None:
        if state is not None and session.relation(bookmarks.table(session)) is None:
            self._defining(session, bookmarks.create)
        loaded = [target for target in self._targets.values() if target.plan]
        # A new table can appear whole, by a rename, only if nothing else is to commit with it.
        self._send(session, hidden=state is None and len(loaded) == 1 and not self._dirty)
        for target in loaded:
            if target.seen is not None and target.plan is not None:
                keys = map(target.current, target.seen)
                target.loader.delete(keys, target.fields(target.plan.key), listed=False)
        swaps_only = all(target.loader.table != target.table for target in loaded)
        if state is not None and not swaps_only:
            bookmarks.save(session, state)
        self._finish_tables(session)
        if state is not None and swaps_only:
            # A rename may commit by itself, and a bookmark must never be ahead of its rows.
            bookmarks.save(session, state)
        session.commit()
        self._begun, self._dirty, self._undo = False, False, []

    def _send(self, session: Session, *, hidden: bool) -> None:
        """Run the steps that have waited."""
        targets = [target for target in self._targets.values() if target.plan]
        if not session.transactional_ddl:
            for target in targets:
                self._define(session, target, hidden=hidden)
            for target in targets:
                self._clear(session, target)
        waiting, spool, self._waiting, self._spool = self._waiting, self._spool, [], None
        for entry, data in zip(waiting, spool or (), strict=True):
            if entry is not None:
                target, step = entry
                step(target.loader, target.current(data))
                self._dirty = True
        if spool is not None:
            spool.close()
        for target in targets:
            target.loader.flush()
            target.filled = None

    def _clear(self, session: Session, target: Target) -> None:
        if target.clear:
            session.clear(target.loader.table)
            target.clear = False
            self._dirty = not session.transactional_ddl

    def _define(self, session: Session, target: Target, *, hidden: bool) -> None:
        """Give the table the columns that it is to have."""
        assert target.schema is not None
        if not session.transactional_ddl and not self._dirty:
            self._remove_leftovers(session, target)
        if target.create:
            self._create(session, target, hidden=hidden)
        elif session.transactional_ddl:
            self._clear(session, target)
        before = {column.name: column for column in target.stored or ()}
        added = [column for column in target.schema if column.name not in before]
        retyped = [
            column
            for column in target.schema
            if column.name in before and not column.equals(before[column.name], check_metadata=True)
        ]
        if (added or retyped) and self._dirty:
            raise _would_commit()
        if retyped and target.clear:
            session.create_like(target.staging, target.table)
            self._undo.append(target.staging)
            target.loader, target.clear = Loader(session, target.staging, new=False), False
        for column in added:
            session.add_column(target.loader.table, column)
        for column in retyped:
            session.retype(target.loader.table, before[column.name], column)
        target.stored = target.schema

    def _remove_leftovers(self, session: Session, target: Target) -> None:
        """Drop the staging tables of a writer that was killed."""
        for table in (target.staging, Table(target.staging.schema, f"{target.staging.name}_old")):
            if table != target.loader.table and session.relation(table):
                session.lock(target.table)
                # Without the table itself, the retired one holds the only copy of its rows.
                if (target.exists or table == target.staging) and session.relation(table):
                    session.drop(table)

    def _create(self, session: Session, target: Target, *, hidden: bool) -> None:
        schema, table = target.schema, target.table
        assert schema is not None
        if target.loader.table != table:
            self._defining(session, lambda s: s.drop(target.staging))
        if target.exists and session.replaces_in_place:
            session.drop(table)
        elif target.exists or hidden:
            table = target.staging
        key = () if session.adds_key_later else target.key
        self._defining(session, lambda s: s.create(table, schema, key))
        if not session.transactional_ddl:
            self._undo.append(table)
        target.exists |= table == target.table
        target.key = target.key if session.adds_key_later else ()
        target.stored, target.create = schema, False
        target.loader = Loader(session, table, new=True)

    def _defining(self, session: Session, define: Callable[[Session], None]) -> None:
        """Run a CREATE or DROP, on another connection if here it would commit rows."""
        if not self._dirty:
            define(session)
            return
        other = self._connector.begin(Access.WRITE)
        try:
            define(other)
            other.commit()
        finally:
            other.close()

    def _finish_tables(self, session: Session) -> None:
        targets = self._targets.values()
        if swaps := [t for t in targets if t.loader.table != t.table]:
            session.swap([(t.loader.table, t.table, t.exists) for t in swaps])
        for target in swaps:
            target.loader.table, target.exists = target.table, True
        for target in targets:
            if target.key:
                session.add_key(target.table, target.key)
                target.key = ()

    def state(self, job: str) -> StateDocument | None:
        """Also keeps other runs of the job out of a server, until the next commit."""
        idle = self._session is None
        with self._open() as session:
            if not session.try_lock(f"job {self._schema} {job}", _JOB_WAIT_SECONDS):
                raise StoreError(f"Another run of the job {job!r} is writing here. Let it finish.")
            document = bookmarks.load(session, job)
        if idle and session.replaces_in_place:
            # A writer holds the whole of a file, which the job may be about to read.
            self.close()
        return document

    def close(self) -> None:
        with self._partitions:
            self._close_session()

    def _close_session(self) -> None:
        session, undo, self._session = self._session, self._undo, None
        self._files.close()
        self._reset()
        if session is None:
            return
        with suppress(*session.link.errors):
            for table in undo:
                session.rollback()
                if session.relation(table):
                    session.drop(table)
                    session.commit()
        self._connector.release(session)


def _would_commit() -> SettingsError:
    return SettingsError(
        "This database commits when a table is defined or altered, which would commit the rows "
        "that the transaction has already changed. Make that change before the transaction."
    )
