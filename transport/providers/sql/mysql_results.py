"""Finds the exact types of a MySQL query's columns before it runs."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa

from transport.providers.sql import mysql_types
from transport.providers.sql.decoding import distinct_names
from transport.providers.sql.relations import Relation, Table, fact
from transport.providers.sql.session import Session
from transport.values.kinds import kind

_FLOAT_CODE = 4
_NO_LIMIT = f"\nlimit {2**64 - 1}"


def with_floats(
    session: Session, sql: str, values: Sequence[Any], columns: Sequence[Any]
) -> Relation | None:
    """A query with a FLOAT as a subquery, since it must be widened before it is printed."""
    if not any(column.type_code == _FLOAT_CODE for column in columns):
        return None
    names = distinct_names(column.name for column in columns)
    fields = [
        mysql_types.field(name, "float") if c.type_code == _FLOAT_CODE else f.with_name(name)
        for name, c, f in zip(names, columns, typed(session, columns), strict=True)
    ]
    # Without a limit, MariaDB drops a subquery's ORDER BY.
    for limit in (_NO_LIMIT, "\n"):
        inner = f"with q ({session.listed(names)}) as ({sql}{limit}) select * from q{_NO_LIMIT}"
        if described(session, inner, values):
            return Relation(f"({inner}) as q", pa.schema(fields), values=values)
    return None


def described(session: Session, sql: str, values: Sequence[Any]) -> list[Any]:
    if hasattr(session.link.raw, "_read_packet"):
        from transport.providers.sql import mysql_wire

        with suppress(*session.link.errors):
            return mysql_wire.described(session.link.raw, statement_text(session, sql, values))
    return []


def statement_text(session: Session, sql: str, values: Sequence[Any]) -> str:
    """The statement as PyMySQL sends it."""
    cursor = session.cursor()
    return str(cursor.mogrify(session.link.placeholders(sql), tuple(values)) if values else sql)


def typed(session: Session, columns: Sequence[Any]) -> list[pa.Field]:
    """A result's fields. Those that come straight from a table have the table's type."""
    origins = {(c.db, c.org_table): None for c in columns if c.org_table}
    stored: dict[tuple[bytes, str, str], pa.Field] = {}
    for schema, name in origins:
        with suppress(*session.link.errors):
            relation = session.relation(Table(schema.decode() or None, name))
            stored |= {(schema, name, f.name): f for f in (relation.schema if relation else ())}
    fields = []
    for column in columns:
        own, origin = (
            field_of(column),
            stored.get((column.db, column.org_table, column.org_name)),
        )
        if origin is not None:
            commented = fact(origin, "commented") and fact(origin, "base") == fact(own, "base")
            if commented or (kind(origin.type) == "json" and kind(own.type) in {"text", "bytes"}):
                own = origin.with_name(column.name)
        fields.append(own)
    return fields


def field_of(column: Any) -> pa.Field:
    facts = column.type_code, column.length, column.scale, column.flags, column.charsetnr
    return mysql_types.result_field(column.name, *facts)
