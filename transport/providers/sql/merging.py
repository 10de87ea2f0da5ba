"""Parts of the SQL that joins staged rows, `s`, to the rows of a table, `t`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import pyarrow as pa

from transport.providers.sql.relations import Table

if TYPE_CHECKING:
    from transport.providers.sql.session import Session


def same_key(session: Session, key: Sequence[str], target: str = "t") -> str:
    return " and ".join(f"{target}.{name} = s.{name}" for name in map(session.quote, key))


def superseded(session: Session, staged: Table, key: Sequence[str], order: str) -> str:
    """A query for the `order` of each row that a later row shares its key with."""
    return (
        f"select {order} from (select {order}, row_number() over (partition by "
        f"{session.listed(key)} order by {order} desc) as n from {session.quoted(staged)}) r "
        "where n > 1"
    )


def statement(
    session: Session, table: Table, staged: Table, schema: pa.Schema, key: Sequence[str]
) -> str:
    """An upsert in one pass, for databases that have MERGE."""
    changed = changes(session, schema, key)
    update = f"when matched and ({changed[1]}) then update set {changed[0]}" if changed else ""
    return (
        f"merge into {session.quoted(table)} as t using {session.quoted(staged)} as s "
        f"on {same_key(session, key)} {update} when not matched then "
        f"insert ({session.listed(schema.names)}) {session.values_clause} "
        f"({session.listed(schema.names, 's.')})"
    )


def changes(
    session: Session, schema: pa.Schema, key: Sequence[str], prefix: str = ""
) -> tuple[str, str] | None:
    """The assignments of an update, and the condition that it changes something."""
    others = [column for column in schema if column.name not in key]
    names = [session.quote(column.name) for column in others]
    assignments = ", ".join(f"{prefix}{name} = s.{name}" for name in names)
    return (assignments, _any_of([session.differs(c) for c in others])) if others else None


def _any_of(conditions: Sequence[str]) -> str:
    """The conditions joined by OR, in a shallow tree, since parsers limit an expression's depth."""
    if len(conditions) <= 50:
        return " or ".join(conditions)
    half = len(conditions) // 2
    return f"({_any_of(conditions[:half])}) or ({_any_of(conditions[half:])})"
