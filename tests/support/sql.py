"""Every way of reaching a SQL database, each with a plain connection to look at it through."""

import sqlite3
from contextlib import closing
from dataclasses import dataclass

import pytest

import transport
from tests.support.databases import HOST, mariadb_connection, postgresql_connection

NATIVE = ("sqlite", "duckdb", "postgresql", "mariadb")
GENERIC = ("sqlite-generic", "postgresql-generic", "mariadb-generic")
PATHS = [pytest.param(path) for path in NATIVE]
PATHS += [pytest.param(path, marks=pytest.mark.slow) for path in GENERIC]


@dataclass(frozen=True)
class Database:
    dialect: str
    settings: dict
    native: dict

    def reader(self, **settings):
        return transport.get.reader(**self.settings, **settings)

    def writer(self, **settings):
        return transport.get.writer(**self.settings, **settings)

    def connect(self):
        """A connection of the driver's own, in autocommit."""
        database = self.native["database"]
        if self.dialect == "sqlite":
            return sqlite3.connect(database, isolation_level=None)
        if self.dialect == "duckdb":
            import duckdb

            return duckdb.connect(database)
        server = postgresql_connection if self.dialect == "postgresql" else mariadb_connection
        return server(self.native["port"], database)

    def run(self, *statements):
        """The rows of the last statement."""
        with closing(self.connect()) as connection, closing(connection.cursor()) as cursor:
            for statement in statements:
                cursor.execute(statement)
            return [tuple(row) for row in cursor.fetchall()] if cursor.description else []


def on(*dialects):
    """Run a test on these dialects only, by the fast path and the generic one."""
    paths = [path for path in PATHS if path.values[0].split("-")[0] in dialects]
    return pytest.mark.parametrize("db", paths, indirect=True)


@pytest.fixture(params=PATHS)
def db(request, tmp_path):
    dialect, _, generic = request.param.partition("-")
    if dialect in {"sqlite", "duckdb"}:
        native = {"provider": dialect, "database": str(tmp_path / f"test.{dialect}")}
        url = f"sqlite:///{native['database']}"
    else:
        native = request.getfixturevalue(dialect)
        url = "{provider}://{username}@{0}:{port}/{database}".format(HOST, **native)
    return Database(dialect, {"provider": "sql", "url": url} if generic else native, native)
