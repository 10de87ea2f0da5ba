"""Reads tables, views and queries from any SQL database."""

import re
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial

from transport.catalog import Catalog, Stream
from transport.contract import Batch, Event, Notes, Scan, Source, Split, StateDocument
from transport.errors import NotFoundError, StoreError, suggestion
from transport.providers.sql.connector import Connector, interruptible
from transport.providers.sql.decoding import UNREADABLE, UnreadableError, decoded, distinct_names
from transport.providers.sql.options import SqlOptions
from transport.providers.sql.pushdown import selection
from transport.providers.sql.relations import Relation, Table
from transport.providers.sql.session import OWN_PREFIX, Access, Session
from transport.values.describing import stream_of
from transport.values.kinds import Column
from transport.values.spool import Spool


class SqlSource(Source):
    def __init__(self, options: SqlOptions) -> None:
        self._connector, self._options = Connector(options), options
        self._reading: dict[Session, bool] = {}
        """The sessions in use, and whether each was cancelled."""
        self._listed: set[str] = set()
        """Names that need no second look-up."""

    def names(self) -> list[str]:
        return self._ask(table_names)

    def describe(self, stream: str) -> Stream:
        return self._ask(lambda session: _stream(session, stream))

    def canonical(self, stream: str) -> str:
        if stream not in self._listed:
            stream = self._ask(lambda session: _listed_name(session, stream))
            self._listed.add(stream)
        return stream

    def discover(self) -> Catalog:
        return self._ask(lambda s: Catalog([_stream(s, name) for name in table_names(s)]))

    def read(
        self, scans: Sequence[Scan], state: StateDocument | None, notes: Notes
    ) -> Generator[Event]:
        if all(scan.whole for scan in scans):
            yield from self._whole(scans, notes)
            return
        with Spool() as spool:
            held: list[tuple[str, tuple[str, ...]]] = []
            with self._session(Access.STREAM) as session:
                _share_snapshot(session, scans)
                for scan in scans:
                    batches = self._each(session, scanned(session, scan))
                    if not session.locks_file:
                        yield from batches
                    for batch in batches:
                        spool.add(batch.data)
                        held.append((batch.stream, batch.key))
            for (stream, key), data in zip(held, spool, strict=True):
                yield Batch(stream, data, key)

    def _whole(self, scans: Sequence[Scan], notes: Notes) -> list[Batch]:
        """Nothing is given before the end, so the read can start again with a column as text."""
        as_text: dict[str, set[str]] = {scan.stream: set() for scan in scans}
        while True:
            batches: list[Batch] = []
            try:
                with self._session(Access.READ) as session:
                    _share_snapshot(session, scans)
                    for scan in scans:
                        reading = scanned(session, scan, as_text[scan.stream])
                        batches += interruptible(session, partial(list, reading))
                break
            except UnreadableError as error:
                if error.column in as_text[scan.stream]:
                    raise
                as_text[scan.stream].add(error.column)
        for name in sorted(set().union(*as_text.values())):
            notes.warn(f"Column {name!r} was left as text: it holds {UNREADABLE}.")
        return batches

    def split(self, scan: Scan, count: int | None, column: str | None, notes: Notes) -> Split:
        from transport.providers.sql import ranges

        found = self._ask(lambda session: ranges.of_scan(session, scan, count, column, notes))
        return ranges.split(self._options, scan, found)

    def cancel(self) -> None:
        for session in list(self._reading):
            self._reading[session] = True
            session.cancel()

    def close(self) -> None:
        self._connector.close()

    def _each(self, session: Session, batches: Generator[Batch]) -> Generator[Batch]:
        with closing(batches):
            while not self._reading[session]:
                if (batch := interruptible(session, lambda: next(batches, None))) is None:
                    return
                yield batch
            raise StoreError("The read was cancelled.")

    def _ask[Answer](self, question: Callable[[Session], Answer]) -> Answer:
        with self._session(Access.READ) as session:
            return interruptible(session, lambda: question(session))

    @contextmanager
    def _session(self, access: Access) -> Iterator[Session]:
        session = self._connector.begin(access)
        self._reading[session] = False
        try:
            with session.translated():
                yield session
        finally:
            del self._reading[session]
            self._connector.release(session)


def table_names(session: Session) -> list[str]:
    return [str(table) for table in session.tables() if not table.name.startswith(OWN_PREFIX)]


def find(session: Session, stream: str) -> Relation:
    """The table of this name, ignoring case where that is unambiguous."""
    if re.match(r"(?is)\s*(select|with)\s.*\bfrom\s", stream):
        raise NotFoundError("A query is not a table's name. Give it as sql=.")
    if relation := session.relation(session.locate(stream)):
        return relation
    names = table_names(session)
    alike = [name for name in names if name.casefold() == stream.casefold()]
    if len(alike) == 1 and (relation := session.relation(session.locate(alike[0]))):
        return relation
    raise NotFoundError(f"There is no table {stream!r}. {suggestion(stream, names)}")


def _listed_name(session: Session, stream: str) -> str:
    """The name under which `table_names` has a table, whatever its case or schema prefix."""
    names, spellings = table_names(session), [stream]
    schema, _, name = stream.partition(".")
    # A table of another schema is not the one that has its name here.
    if name and schema == session.default_schema() and session.relation(Table(schema, name)):
        spellings.append(name)
    for spelling in spellings:
        alike = [listed for listed in names if listed.casefold() == spelling.casefold()]
        if spelling in alike or len(alike) == 1:
            return spelling if spelling in alike else alike[0]
    return stream


def _share_snapshot(session: Session, scans: Sequence[Scan]) -> None:
    if len(scans) > 1 and all(scan.query is None and scan.piece is None for scan in scans):
        interruptible(session, lambda: session.read_together([scan.stream for scan in scans]))


def _stream(session: Session, name: str) -> Stream:
    relation = find(session, name)
    rows = session.estimated_rows(relation.table) if relation.table else None
    return stream_of(name, relation.schema, relation.key, rows)


def scanned(session: Session, scan: Scan, as_text: Collection[str] = ()) -> Generator[Batch]:
    """One scan's batches, from a session that has begun."""
    if scan.piece is not None:
        scan.piece.enter(session)
    if scan.query is None:
        relation: Relation | None = find(session, scan.stream)
    else:
        sql, values = session.bound(scan.query.for_reading(session.syntax))
        relation = session.subquery(sql, values)
    if relation is None:
        rows = session.fetch_as_typed(sql, values)
        names = distinct_names(column.name for column in rows.fields)
        fields = [column.with_name(name) for column, name in zip(rows.fields, names, strict=True)]
        decoders = [session.decoder(c, as_text=c.name in as_text) for c in fields]
        limit = None if scan.filters or scan.since is not None else scan.limit
    else:
        chosen = selection(session, relation, scan)
        if scan.piece is not None:
            scan.piece.narrow(session, chosen)
        names, limit = [column.name for column in chosen.fields], None
        decoders = [session.decoder(c, as_text=c.name in as_text) for c in chosen.fields]
        where = f" where {' and '.join(chosen.conditions)}" if chosen.conditions else ""
        expressions = ", ".join(decoder.expression for decoder in decoders)
        sql = session.select(expressions, relation.sql + where, chosen.limit)
        everything = not where and chosen.limit is None
        rows = (everything and session.fetch_all(relation, chosen.fields)) or session.fetch(
            sql, chosen.values, chosen.fields
        )
    with closing(rows.batches) as batches:
        for table in decoded(_until(batches, limit), names, decoders, whole=scan.whole):
            yield Batch(scan.stream, table, relation.key if relation else ())
    if scan.piece is not None:
        scan.piece.leave(session)


def _until(batches: Iterable[list[Column]], limit: int | None) -> Iterator[list[Column]]:
    for columns in batches:
        yield columns
        if limit is not None and (limit := limit - len(columns[0])) <= 0:
            return
