"""Has PostgreSQL type a query's parameters, and binds them where COPY has no place for any."""

from collections.abc import Sequence
from typing import Any

from transport.providers.sql.link import replace_marks
from transport.providers.sql.session import Session

_MOST_SETTINGS = 100


def prepared(session: Session, sql: str, values: Sequence[Any]) -> tuple[Any, Sequence[Any]]:
    """The server's description of a statement, and its values as text."""
    from psycopg import adapt, errors, pq

    session.cursor().close()
    dumper, connection = adapt.Transformer(session.link.raw), session.link.raw.pgconn
    texts = dumper.dump_sequence(values, [adapt.PyFormat.TEXT] * len(values))
    numbered = replace_marks(sql, lambda index: f"${index + 1}").encode()
    result = connection.prepare(b"", numbered, dumper.types)
    if result.status == pq.ExecStatus.COMMAND_OK:
        result = connection.describe_prepared(b"")
    if result.status != pq.ExecStatus.COMMAND_OK:
        raise errors.error_from_result(result)
    return result, texts


def through_settings(
    session: Session, sql: str, values: Sequence[Any]
) -> tuple[str, list[tuple[str, list[str]]]]:
    """COPY takes no parameters, so the values are bound into settings that the query reads."""
    if not values:
        return sql, []
    result, dumped = prepared(session, sql, values)
    oids = [result.param_type(index) for index in range(len(values))]
    listed = ", ".join(map(str, set(oids)))
    types = dict(
        session.ask(f"select oid::int8, format_type(oid, -1) from pg_type where oid in ({listed})")
    )
    texts = [None if text is None else bytes(text).decode() for text in dumped]
    if len(values) > _MOST_SETTINGS:
        # Each new setting slows the server's look-up of all, so long lists go as literals.
        from psycopg.sql import quote

        return replace_marks(
            sql, lambda i: f"({quote(texts[i], session.link.raw)}::{types[oids[i]]})"
        ), []
    reads = [
        "null" if t is None else f"current_setting('transport.p{i}')" for i, t in enumerate(texts)
    ]
    calls = ", ".join(f"set_config('transport.p{i}', ${i + 1}, true)" for i in range(len(texts)))
    settings = [(f"select {calls}", [text or "" for text in texts])]
    return replace_marks(sql, lambda i: f"({reads[i]}::{types[oids[i]]})"), settings
