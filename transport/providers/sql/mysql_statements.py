"""The longer statements of MySQL and MariaDB."""

import re
from collections.abc import Sequence

import pyarrow as pa

from transport.providers.sql.relations import Relation, Table, fact
from transport.providers.sql.session import OWN_PREFIX, Session
from transport.values.kinds import kind


def load(session: Session, table: Table, schema: pa.Schema) -> str:
    """LOAD DATA, for tab-separated text in which bytes are hexadecimal."""
    targets, settings = [], []
    for position, column in enumerate(schema):
        name, variable = session.quote(column.name), f"@v{position}"
        if kind(column.type) == "bytes":
            settings.append(f"{name} = unhex({variable})")
        elif fact(column, "base") == "bit":
            settings.append(f"{name} = cast({variable} as unsigned)")
        else:
            variable = name
        targets.append(variable)
    return (
        f"load data local infile 'rows' into table {session.quoted(table)} character set utf8mb4 "
        "fields terminated by x'09' escaped by x'5c' lines terminated by x'0a' "
        f"({', '.join(targets)}) {'set ' * bool(settings)}{', '.join(settings)}"
    )


def modify(
    session: Session, table: Table, definition: str, old: pa.Field, new: pa.Field, collation: str
) -> str:
    """MODIFY restates the whole column, so all that follows its type is carried over."""
    name = session.quote(old.name)
    line = re.search(
        rf"(?m)^  {re.escape(name)} \w+(\(.*?\))?( unsigned)?( zerofill)?(.*?),?$", definition
    )
    rest, declared = line[4] if line else "", session.definition(new)
    if kind(old.type) == kind(new.type) == "text":
        declared = declared.removesuffix(f" collate {collation}")
    else:
        rest = re.sub(
            r" (CHARACTER SET|COLLATE) \w+| COMMENT 'transport: .*?'| CHECK \(json_valid.*",
            "",
            rest,
        )
    in_key = re.search(rf"(?m)^  [A-Z ]*KEY .*{re.escape(name)}", definition)
    if in_key and kind(new.type) == "text":
        declared = declared.replace("longtext", "varchar(255)")
    return f"alter table {session.quoted(table)} modify {declared}{rest}"


def temporary(
    session: Session, table: Table, stored: Relation, schema: pa.Schema, key: Sequence[str]
) -> str:
    """Makes an empty table with some of a stored one's columns."""
    # Joins here are loops, so the key needs an index. The outer join drops NOT NULL.
    parts = []
    for column in map(stored.schema.field, key):
        room = min(int(fact(column, "max_length") or 191), 191 // len(key))
        prefixed = re.search("text|blob|char|json", fact(column, "base") or "")
        parts.append(session.quote(column.name) + (f"({room})" if prefixed else ""))
    columns = ", ".join(
        f"cast({2**62} as signed) as {name}"
        if name.startswith(OWN_PREFIX)
        else f"t.{session.quote(name)}"
        for name in schema.names
    )
    return (
        f"create temporary table {session.quoted(table)} (index ({', '.join(parts)})) "
        f"select {columns} from (select 1) one left join {stored.sql} t on false limit 0"
    )
