"""SQLite files that tests fill and read with the standard library alone."""

import sqlite3
from contextlib import closing

import pytest


class SqliteFile:
    def __init__(self, path):
        self.path = path

    def run(self, script):
        with closing(sqlite3.connect(self.path, timeout=60)) as connection:
            connection.executescript(script)
        return self

    def insert(self, table, *rows):
        marks = ", ".join("?" * len(rows[0]))
        with closing(sqlite3.connect(self.path, timeout=60)) as connection, connection:
            connection.executemany(f"insert into {table} values ({marks})", rows)

    def query(self, sql):
        with closing(sqlite3.connect(self.path, timeout=60)) as connection:
            return connection.execute(sql).fetchall()

    def rows(self, table):
        return sorted(self.query(f"select * from {table}"), key=repr)

    def dump(self):
        with closing(sqlite3.connect(self.path)) as connection:
            return "\n".join(connection.iterdump())

    def at(self, table=None, **settings):
        return {"provider": "sqlite", "database": str(self.path), "table": table, **settings}


@pytest.fixture
def clinic(tmp_path):
    """A source with `visits`, which has a key, and `events`, which has none."""
    return SqliteFile(tmp_path / "clinic.db").run(
        """
        create table visits (id integer primary key, mrn text, at integer);
        insert into visits values (1, 'MRN-ONE', 10), (2, 'MRN-TWO', 20), (3, 'MRN-THREE', 20);
        create table events (what text, at integer);
        insert into events values ('a', 10), ('b', 20), ('b', 20);
        """
    )


@pytest.fixture
def depot(tmp_path):
    return SqliteFile(tmp_path / "depot.db")


@pytest.fixture
def move_machine(tmp_path_factory, monkeypatch):
    """Call it to go on with an empty home folder."""

    def move():
        folder = tmp_path_factory.mktemp("elsewhere") / ".data-transport"
        monkeypatch.setenv("DATA_TRANSPORT_REGISTRY_PATH", str(folder))

    return move
