"""Splits a table into ranges of one column, which on PostgreSQL are read from one snapshot."""

import itertools
import pkgutil
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from transport.contract import Notes, Scan, Split
from transport.errors import NotFoundError, SettingsError, StoreError, suggestion
from transport.providers.sql.link import MARK
from transport.providers.sql.options import IN_MEMORY, FileOptions, SqlOptions
from transport.providers.sql.postgresql import PostgresqlSession
from transport.providers.sql.pushdown import Selection, selection
from transport.providers.sql.relations import Relation, native_type
from transport.providers.sql.session import Access, Session
from transport.providers.sql.source import find
from transport.values.kinds import MOMENTS, NUMBERS, kind

_ROWS_IN_A_RANGE = 500_000
_FEWEST, _MOST = 4, 500
# Integers that fill this much of their span are taken to be evenly spread.
_DENSE = 0.5


@dataclass(frozen=True, repr=False)
class Range:
    """From `low` up to but not including `high`. None is no bound. The first has the nulls."""

    column: str
    low: Any = None
    high: Any = None
    snapshot: str | None = None
    file: tuple[str, int | None] | None = None
    """The table, and the number of the file that held it when the snapshot was taken."""

    def enter(self, session: Session) -> None:
        if not (self.snapshot and isinstance(session, PostgresqlSession)):
            return
        session.rollback()
        session.snapshot, session.reusable = self.snapshot, False
        try:
            session.begin()
        except session.link.errors:
            raise StoreError(
                "The snapshot that this read began with has ended, as it does when the process "
                "that called dask() loses its connection. Start the read again."
            ) from None

    def narrow(self, session: Session, chosen: Selection) -> None:
        name = session.quote(self.column)
        if self.low is not None:
            chosen.conditions.append(f"{name} >= {MARK}")
            chosen.values.append(self.low)
        if self.high is not None:
            nulls = f" or {name} is null" if self.low is None else ""
            chosen.conditions.append(f"({name} < {MARK}{nulls})")
            chosen.values.append(self.high)

    def leave(self, session: Session) -> None:
        """A table that was truncated or made anew looks empty to an older snapshot."""
        if self.file and _file_of(session, self.file[0]) != self.file:
            raise StoreError(f"{self.file[0]} was truncated or rebuilt meanwhile. Read it again.")


@dataclass(frozen=True)
class Ranges:
    ranges: list[Range] = field(repr=False)
    has_snapshots: bool


def of_scan(
    session: Session, scan: Scan, count: int | None, column: str | None, notes: Notes
) -> Ranges:
    relation = _relation(session, scan, column)
    chosen = _column(relation, scan.stream, column)
    bounds = [None, *_bounds(session, relation, scan, chosen, count), None]
    ranges = [Range(chosen.name, low, high) for low, high in itertools.pairwise(bounds)]
    notes.add(f"Split {scan.stream!r} into {len(ranges):,} range(s) of {chosen.name!r}.")
    return Ranges(ranges, isinstance(session, PostgresqlSession))


def split(options: SqlOptions, scan: Scan, found: Ranges) -> Split:
    if isinstance(options, FileOptions):
        if options.location() == IN_MEMORY:
            raise SettingsError("A database in memory cannot be split. Keep it in a file.")
        options = options.model_copy(update={"database": str(options.path())})
    if not found.has_snapshots:
        return Split(found.ranges, options)
    with ExitStack() as cleanup:
        # This transaction touches no table, so however long it lasts it blocks nobody.
        session = pkgutil.resolve_name(options.opener)(options, Access.READ)
        cleanup.callback(session.close)
        with session.translated():
            session.begin()
            file = None if scan.query else _file_of(session, find(session, scan.stream).sql)
            session.run("set local idle_in_transaction_session_timeout = 0")
            ((snapshot,),) = session.ask("select pg_export_snapshot()")
        ranges = [replace(each, snapshot=snapshot, file=file) for each in found.ranges]
        return Split(ranges, options, cleanup.pop_all().close)


def _file_of(session: Session, table: str) -> tuple[str, int | None]:
    return table, session.ask(f"select pg_relation_filenode(to_regclass({MARK}))", table)[0][0]


def _relation(session: Session, scan: Scan, column: str | None) -> Relation:
    if scan.query is None:
        return find(session, scan.stream)
    # A query is run once for each range, and only its author knows that it gives the same rows.
    query = scan.query.for_reading(session.syntax)
    relation = session.subquery(*session.bound(query)) if column else None
    if relation is None:
        advice = "Make it a view, and read that" if column else "Name a column with split_by="
        raise SettingsError(f"This query cannot be split into partitions. {advice}.")
    return relation


def _is_ordered(column: pa.Field) -> bool:
    # MySQL sorts these in one order, and compares them in another.
    odd = native_type(column).lower().startswith(("enum(", "set(", "bit"))
    return kind(column.type) in {*NUMBERS, *MOMENTS, "text"} and not odd


def _column(relation: Relation, stream: str, name: str | None) -> pa.Field:
    schema = relation.schema
    if name is not None and name not in schema.names:
        raise NotFoundError(f"{stream!r} has no column {name!r}. {suggestion(name, schema.names)}")
    keyless = [c.name for kinds in ({"integer"}, MOMENTS) for c in schema if kind(c.type) in kinds]
    for candidate in map(schema.field, [name] if name else [*relation.key, *keyless]):
        if _is_ordered(candidate):
            return candidate
    reason = f"{name!r} has no plain order" if name else "it has no key, integer or date"
    raise SettingsError(
        f"{stream!r} cannot be split into partitions: {reason}. "
        "Name a column of numbers, dates or text with split_by=."
    )


def _bounds(
    session: Session, relation: Relation, scan: Scan, column: pa.Field, count: int | None
) -> list[Any]:
    """Rising values that leave about as many rows in each range."""
    name, chosen = session.quote(column.name), selection(session, relation, scan)
    rows_of = f"{relation.sql} where {' and '.join([*chosen.conditions, f'{name} is not null'])}"
    unique = kind(column.type) == "integer" and relation.key == (column.name,)
    ends = f"min({name}), max({name})" if unique else "null, null"
    ((rows, low, high),) = session.ask(f"select count(*), {ends} from {rows_of}", *chosen.values)
    count = min(count or min(max(-(-rows // _ROWS_IN_A_RANGE), _FEWEST), _MOST), rows)
    if count < 2:
        return []
    if isinstance(low, int) and isinstance(high, int) and rows >= _DENSE * (high - low):
        return [low + (high - low + 1) * step // count for step in range(1, count)]
    places = ", ".join(str(rows * step // count + 1) for step in range(1, count))
    numbered = f"select {name} as v, row_number() over (order by {name}) as n from {rows_of}"
    found = session.ask(
        f"select v from ({numbered}) numbered where n in ({places}) order by n", *chosen.values
    )
    return [session.parameter(value) for value, _ in itertools.groupby(row[0] for row in found)]
