import sqlite3

import duckdb
import pytest

import transport
from transport.providers.sql import duckdb as duckdb_provider
from transport.providers.sql import sqlite
from transport.providers.sql.session import Access


def options(path):
    return transport.get.writer(path).endpoint.options


@pytest.mark.parametrize("name", ["t.db", "t.duckdb"])
def test_a_write_that_commits_nothing_leaves_no_file(tmp_path, name):
    with pytest.raises(transport.DataError), transport.get.writer(tmp_path / name) as writer:
        writer.write({"id": [None]}, "t", key="id")
    assert list(tmp_path.iterdir()) == []


def test_a_file_that_another_writer_has_opened_is_not_removed(tmp_path):
    path = tmp_path / "t.db"
    first = sqlite.connect(options(path), Access.WRITE)
    second = sqlite.connect(options(path), Access.WRITE)
    first.link.close()
    second.begin()
    second.run("create table t as select 1 as id")
    second.commit()
    second.link.close()
    assert sqlite3.connect(path).execute("select id from t").fetchall() == [(1,)]


def test_rows_that_arrived_while_waiting_for_the_file_are_not_removed(tmp_path, monkeypatch):
    path, opened = tmp_path / "t.duckdb", duckdb_provider._opened

    def after_another_writer(*arguments):
        with duckdb.connect(path) as other:
            other.execute("create table t as select 1 as id")
        return opened(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(duckdb_provider, "_opened", after_another_writer)
        duckdb_provider.connect(options(path), Access.WRITE).link.close()
    assert transport.get.reader(path).read()["id"].tolist() == [1]
