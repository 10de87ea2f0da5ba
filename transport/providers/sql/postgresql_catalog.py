"""What PostgreSQL's catalog says of tables, columns and results."""

from collections.abc import Sequence

import pyarrow as pa

from transport.providers.sql import postgresql_types
from transport.providers.sql.decoding import distinct_names
from transport.providers.sql.link import MARK
from transport.providers.sql.relations import Relation, Table
from transport.providers.sql.session import Access, Session

_BASE_TYPE = (
    "case when t.typcategory = 'A' then 'array' "
    "when t.oid < 16384 then t.typname::text else 'other' end"
)
_COLUMNS = f"""
with recursive c as (
  select attrelid, attnum, attname, atttypid as type, atttypmod as modifier,
         format_type(atttypid, atttypmod) as native
  from pg_attribute where attrelid = to_regclass({MARK}) and attnum > 0 and not attisdropped
  union all
  select attrelid, attnum, attname, typbasetype, typtypmod, native
  from c join pg_type t on t.oid = c.type where typtype = 'd')
select attname::text, {_BASE_TYPE}, modifier, native, col_description(attrelid, attnum),
  (select array_position(indkey::int2[], attnum) from pg_index
   where indrelid = attrelid and indisprimary)
from c join pg_type t on t.oid = c.type where typtype <> 'd' order by attnum"""


def tables(session: Session) -> list[Table]:
    rows = session.ask(
        "select nspname::text, relname::text, pg_table_is_visible(c.oid) from pg_class c "
        "join pg_namespace n on n.oid = relnamespace "
        "where relkind in ('r', 'p', 'v', 'm', 'f') and not relispartition "
        "and nspname !~ '^pg_|^information_schema$' and has_schema_privilege(n.oid, 'usage') "
        "and has_any_column_privilege(c.oid, 'select') order by 3 desc, 1, 2"
    )
    if chosen := session.options.schema:
        return [Table(None, name) for schema, name, _ in rows if schema == chosen]
    return [Table(None if visible else schema, name) for schema, name, visible in rows]


def relation(session: Session, table: Table) -> Relation | None:
    rows = session.ask(_COLUMNS, session.quoted(table))
    if not rows:
        return None
    writing = session.access is Access.WRITE
    fields = [
        session.with_untyped(table, postgresql_types.field(*row[:4], writing=writing), row[4])
        for row in rows
    ]
    key = [row[0] for row in sorted((r for r in rows if r[5] is not None), key=lambda r: r[5])]
    return Relation(session.quoted(table), pa.schema(fields), tuple(key), table)


def result_schema(session: Session, columns: Sequence[tuple[str, int, int]]) -> pa.Schema:
    """The fields of a result whose columns have these names, types and modifiers."""
    oids = ", ".join(str(int(oid)) for _, oid, _ in columns)
    bases = dict(
        session.ask(f"select t.oid::int8, {_BASE_TYPE} from pg_type t where t.oid in ({oids})")
    )
    names = distinct_names(name for name, _, _ in columns)
    return pa.schema(
        postgresql_types.field(name, bases[oid], modifier, bases[oid], writing=False)
        for name, (_, oid, modifier) in zip(names, columns, strict=True)
    )


def lockable(session: Session, wanted: Sequence[Table]) -> list[str]:
    """The full names of the tables and views among these, or none if one may not be locked."""
    rows = session.ask(
        "select relnamespace::regnamespace::text || '.' || quote_ident(relname), "
        "has_table_privilege(oid, 'select') from pg_class where relkind in ('r', 'p', 'v') "
        f"and oid in (select to_regclass(n) from unnest(cast({MARK} as text[])) n) order by oid",
        list(map(session.quoted, wanted)),
    )
    return [name for name, _ in rows] if all(allowed for _, allowed in rows) else []
