"""Connects through any SQLAlchemy URL or engine, and picks the session for its dialect."""

import pkgutil
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from transport.errors import NotFoundError, SettingsError
from transport.providers.sql import advice
from transport.providers.sql.link import Link
from transport.providers.sql.options import (
    IN_MEMORY,
    SQLITE_WAIT_SECONDS,
    DuckdbOptions,
    SqlOptions,
)
from transport.providers.sql.session import Access, Session
from transport.providers.sql.standard import StandardSession

SESSIONS = {
    "postgresql": "transport.providers.sql.postgresql:PostgresqlSession",
    "mysql": "transport.providers.sql.mysql:MysqlSession",
    "mariadb": "transport.providers.sql.mysql:MysqlSession",
    "sqlite": "transport.providers.sql.sqlite:SqliteSession",
}
_OUR_DRIVERS = {
    "postgres": "postgresql+psycopg",
    "postgresql": "postgresql+psycopg",
    "mysql": "mysql+pymysql",
    "mariadb": "mysql+pymysql",
    "mssql": "mssql+pymssql",
}
_TIMEOUTS = {
    **dict.fromkeys(["psycopg", "psycopg2", "pymysql", "mysqldb"], "connect_timeout"),
    **dict.fromkeys(["pg8000", "pyodbc", "nzpy"], "timeout"),
    "pymssql": "login_timeout",
    "oracledb": "tcp_connect_timeout",
}
_PACKAGES = {"psycopg2": "psycopg2-binary", "MySQLdb": "mysqlclient"}


def connect(options: SqlOptions, access: Access) -> Session:
    engine: sa.Engine | None = getattr(options, "engine", None)
    url = options.address() if engine is None else engine.url
    if url.get_backend_name() == "duckdb":
        from transport.providers.sql import duckdb

        return duckdb.connect(DuckdbOptions(database=url.database or IN_MEMORY), access)
    if url.get_backend_name() == "sqlite" and access is not Access.WRITE:
        path = url.database or IN_MEMORY
        if path != IN_MEMORY and "uri" not in url.query and not Path(path).is_file():
            raise NotFoundError(f"There is no file {path!r}. Check the path.")
    if engine is None:
        engine = engine_for(options)
    with ExitStack() as undo:
        try:
            connection = undo.enter_context(engine.connect())
        except sa.exc.DBAPIError as error:
            raise advice.connection_failure(options.location(), error.orig) from None
        dialect, pooled = engine.dialect, connection.connection
        raw: Any = pooled.dbapi_connection
        known = SESSIONS.get(dialect.name)
        if known and dialect.name != "sqlite":
            # Our session's settings must not reach the engine's other users.
            connection.detach()
            undo.callback(connection.invalidate)
        link = Link(
            raw,
            (dialect.loaded_dbapi.Error, sa.exc.StatementError),
            undo.pop_all().close,
            dialect.paramstyle,
            native=False,
            any_thread=not isinstance(engine.pool, sa.SingletonThreadPool | sa.StaticPool),
            another=engine.raw_connection,
            cursor_class=getattr(dialect, "_sscursor", None),
        )
    if known is None:
        return StandardSession(link, options, access, connection)
    session: Session = pkgutil.resolve_name(known)(link, options, access)
    return session


def engine_for(options: SqlOptions) -> sa.Engine:
    url = options.address()
    url = url.set(drivername=_OUR_DRIVERS.get(url.drivername, url.drivername))
    try:
        arguments: dict[str, Any] = {}
        if (timeout := _TIMEOUTS.get(url.get_driver_name())) and timeout not in url.query:
            arguments[timeout] = options.connect_timeout
        if url.get_backend_name() == "sqlite":
            arguments |= {"timeout": SQLITE_WAIT_SECONDS, "check_same_thread": False}
        if url.get_driver_name() == "pymysql" and url.password:
            # PyMySQL would encode it as Latin-1.
            arguments["password"] = url.password.encode()
        arguments |= options.driver_arguments()
        return sa.create_engine(url, poolclass=sa.NullPool, connect_args=arguments)
    except sa.exc.NoSuchModuleError:
        name = url.get_backend_name()
        raise SettingsError(
            f"SQLAlchemy has no dialect {url.drivername!r}. Check the URL, or install the package "
            f"that holds it, which is usually sqlalchemy-{name} or {name}-sqlalchemy."
        ) from None
    except ImportError as error:
        module = (error.name or url.get_driver_name()).partition(".")[0]
        raise SettingsError(
            f"This URL needs a driver. Run: pip install {_PACKAGES.get(module, module)}"
        ) from None
