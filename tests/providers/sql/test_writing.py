import datetime as dt
import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pyarrow as pa
import pytest

import transport
from tests.support.sql import on
from transport.contract import Batch, Plan, State


def people(*ids, name="n"):
    return pd.DataFrame({"id": list(ids), "name": [f"{name}{number}" for number in ids]})


def rows(db, table="t"):
    found = db.reader().arrow(table)
    return [tuple(row.values()) for row in found.sort_by(found.column_names[0]).to_pylist()]


def test_replace_with_the_same_columns_keeps_keys_indexes_and_views(db):
    db.run(
        "create table t (id bigint primary key, name varchar(20))",
        "create unique index by_name on t (name)",
        "create view v as select name from t",
        "insert into t values (1, 'n1')",
    )
    db.writer().write(people(1, 2, name="new"), "t", if_exists="replace")
    assert rows(db, "v") == [("new1",), ("new2",)]
    assert db.reader().discover()["t"].key == ("id",)
    with pytest.raises(transport.DataError):
        db.writer().write([{"id": 3, "name": "new1"}], "t")


@on("postgresql")
def test_replace_keeps_grants(db):
    db.run("create table t (id bigint, name text)", "grant select on t to public")
    before = db.run("select relacl::text from pg_class where relname = 't'")
    db.writer().write(people(1), "t", if_exists="replace")
    assert db.run("select relacl::text from pg_class where relname = 't'") == before


@on("postgresql", "mariadb")
def test_replace_does_not_cascade_into_other_tables(db):
    db.writer().write(people(1), "t", key="id")
    db.run(
        "create table visits (id bigint, foreign key (id) references t (id) on delete cascade)",
        "insert into visits values (1)",
    )
    for frame in (people(1), people(1).assign(age=3)):
        with pytest.raises(transport.TransportError, match="foreign key"):
            db.writer().write(frame, "t", if_exists="replace")
    assert rows(db, "visits") == [(1,)]


@pytest.mark.parametrize(
    "new",
    [people(7), people(7).assign(id="x"), pd.DataFrame({"other": [7]})],
    ids=["same", "retyped", "other"],
)
def test_others_see_the_old_rows_until_a_replace_commits(db, new):
    db.writer().write(people(1), "t")

    def frames(fail):
        yield new
        # PostgreSQL makes readers wait while a column changes its type.
        if db.dialect != "postgresql" or "x" not in new.to_numpy():
            assert rows(db) == [(1, "n1")]
        if fail:
            raise OSError("the source broke")

    with pytest.raises(transport.TransportError, match="the source broke"):
        db.writer().write(frames(True), "t", if_exists="replace")
    assert rows(db) == [(1, "n1")]
    db.writer().write(frames(False), "t", if_exists="replace")
    assert rows(db) == list(new.itertuples(index=False, name=None))


KILLED = """
import json, os, sys, pandas as pd, transport
from transport.providers.sql.session import Session

settings, column = json.loads(sys.argv[1]), sys.argv[2]
Session.commit = lambda session: os.kill(os.getpid(), 9)
if column == "other":
    from transport.providers.sql.sink import SqlSink
    SqlSink._finish_tables = lambda *_: os.kill(os.getpid(), 9)
frame = pd.DataFrame({"id": range(5000), column: "x"})
transport.get.writer(**settings).write(frame, "t", if_exists="replace")
"""


@pytest.mark.slow
@pytest.mark.parametrize("db", ["sqlite", "duckdb", "postgresql", "mariadb"], indirect=True)
def test_a_killed_replace_leaves_the_old_rows(db):
    db.writer().write(people(1), "t")
    for column in ("name", "other"):
        command = [sys.executable, "-c", KILLED, json.dumps(db.settings), column]
        assert subprocess.run(command, check=False).returncode == -9
        assert rows(db) == [(1, "n1")]
    db.writer().write(people(2), "t")
    assert db.dialect != "mariadb" or db.run("show tables") == [("t",)]


def test_upsert_on_a_composite_key_with_no_index(db):
    db.run(
        "create table t (a bigint, b varchar(9), x bigint, kept varchar(9))",
        "insert into t values (1, 'p', 1, 'k1'), (1, 'q', 2, 'k2')",
    )
    first = pd.DataFrame({"x": [5, 6, 7], "b": ["p", "r", "r"], "a": [1, 1, 1]})
    second = pd.DataFrame({"x": [None, 9], "b": ["p", "p"], "a": [1, 2]})
    db.writer().write(iter([first, second]), "t", if_exists="upsert", key=["a", "b"])
    assert sorted(rows(db), key=lambda row: row[:2]) == [
        (1, "p", None, "k1"),
        (1, "q", 2, "k2"),
        (1, "r", 7, None),
        (2, "p", 9, None),
    ]
    with pytest.raises(transport.DataError, match="null"):
        db.writer().write([{"a": 1, "b": None}], "t", if_exists="upsert", key=["a", "b"])


def test_upsert_into_a_new_table_makes_its_key(db):
    frames = [people(1, 2), people(3, 4), people(2, 5, name="new"), people(5, name="last")]
    db.writer().write(iter(frames), "t", if_exists="upsert", key="id")
    assert [name for _, name in rows(db)] == ["n1", "new2", "n3", "n4", "last5"]
    assert db.reader().discover()["t"].key == ("id",)
    for value in (1, 2):
        codes = [{"code": code, "n": value} for code in ("a", "A", "a ")]
        db.writer().write(codes, "codes", if_exists="upsert", key="code")
    assert rows(db, "codes") == [("A", 2), ("a", 2), ("a ", 2)]


@on("sqlite", "postgresql", "mariadb")
def test_upsert_rewrites_only_rows_that_changed(db):
    db.run("create table t (id bigint, name varchar(9))", "create table log (id bigint)")
    db.writer().write(people(1, 2), "t")
    note = "insert into log values (new.id)"
    if db.dialect == "postgresql":
        code = f"begin {note}; return new; end"
        db.run(f"create function f() returns trigger language plpgsql as '{code}'")
    body = "execute function f()" if db.dialect == "postgresql" else f"begin {note}; end"
    db.writer().execute(f"create trigger noted after update on t for each row {body}")
    db.writer().write(
        pd.concat([people(1), people(2, name="N")]), "t", if_exists="upsert", key="id"
    )
    assert rows(db, "log") == [(2,)]


@pytest.mark.parametrize("db", ["sqlite", "duckdb", "postgresql", "mariadb"], indirect=True)
def test_concurrent_upserts_double_no_row(db):
    together = threading.Barrier(3)

    def write(_):
        writer = db.writer()
        together.wait()
        writer.write(people(*range(200)), "t", if_exists="upsert", key="id")
        writer.write(people(*range(200)), "bare", if_exists="upsert", key="id")

    db.run("create table bare (id bigint, name text)")
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(write, range(3)))
    assert len(rows(db)) == len(rows(db, "bare")) == 200


@on("postgresql", "mariadb", "duckdb")
def test_types_widen_on_request(db):
    db.run(
        "create table t (id integer primary key, name varchar(2) not null)",
        "insert into t values (1, 'n1')",
    )
    with pytest.raises(transport.DataError, match="(?i)'id'.* int.*integer.*schema_changes='add'"):
        db.writer().write(people(2**40), "t")
    report = db.writer().write(people(2**40).assign(age=4), "t", schema_changes="add")
    assert rows(db) == [(1, "n1", None), (2**40, f"n{2**40}", 4)]
    assert any("Changed column 'id'" in note for note in report.notes)
    assert db.reader().discover()["t"].key == ("id",)
    with pytest.raises(transport.DataError):
        db.writer().write([{"id": 5, "name": None}], "t")


def test_a_column_becomes_text_on_request(db):
    first = {"id": 1, "x": 0.1 + 0.2, "n": 2**60, "day": dt.date(2024, 2, 29)}
    db.writer().write([first], "t", key="id")
    db.run("create view v as select id from t", "create index by_n on t (n)")
    db.writer().write([{"id": 2, "x": "a", "n": "b", "day": "c"}], "t", schema_changes="text")
    assert rows(db) == [(1, "0.30000000000000004", str(2**60), "2024-02-29"), (2, "a", "b", "c")]
    assert rows(db, "v") == [(1,), (2,)]


def test_types_drift_inside_an_upsert(db):
    frames = [
        [{"id": 1, "x": None}],
        [{"id": 1, "x": 1}],
        [{"id": 2, "x": 2.5, "y": 1}],
        [{"id": "k", "x": "a"}],
    ]
    db.writer().write((pd.DataFrame(frame) for frame in frames), "t", if_exists="upsert", key="id")
    assert [(id_, x.removesuffix(".0"), y) for id_, x, y in rows(db)] == [
        ("1", "1", None),
        ("2", "2.5", 1),
        ("k", "a", None),
    ]


def test_a_column_of_nulls_takes_the_type_of_its_first_values(db):
    db.writer().write([{"id": 1, "age": None}], "t")
    db.writer().write([{"id": 2, "age": 40}], "t")
    assert rows(db) == [(1, None), (2, 40)]


def test_a_transaction_spans_tables_and_statements(db):
    db.writer().write(people(1, 2), "t")
    writer = db.writer()

    def change():
        writer.write(people(3), "t")
        assert writer.execute("delete from t where id in :ids", {"ids": [1, 3]}) == 2
        writer.write(people(9), "fresh")
        assert writer.execute("update fresh set name = :name", {"name": "5%"}) == 1

    with pytest.raises(KeyError), writer.transaction():  # noqa: PT012
        change()
        raise KeyError
    assert rows(db) == [(1, "n1"), (2, "n2")]
    assert [stream.name for stream in db.reader().discover()] == ["t"]
    with writer.transaction():
        change()
    assert (rows(db), rows(db, "fresh")) == ([(2, "n2")], [(9, "5%")])


@on("sqlite", "duckdb", "postgresql")
def test_a_statement_that_refuses_transactions_runs(db):
    db.writer().write(people(1), "t")
    assert db.writer().execute("vacuum") == 0
    assert rows(db) == [(1, "n1")]


def test_errors_carry_no_row_values(db):
    db.run("create table t (id bigint primary key, name varchar(20) unique, check (id < 900))")
    filler = people(*range(100, 200))
    db.writer().write([{"id": 1, "name": "Zebedee"}], "t")
    for row in ({"id": 2, "name": "Zebedee"}, {"id": 987654, "name": "Zebedee's"}):
        for frame in (pd.DataFrame([row]), pd.concat([filler, pd.DataFrame([row])])):
            with pytest.raises(transport.DataError) as caught:
                db.writer().write(frame, "t")
            assert "Zebedee" not in str(caught.value)
            assert "987654" not in str(caught.value)
            assert caught.value.__cause__ is None
    assert rows(db) == [(1, "Zebedee")]


def test_names(db):
    table = 'Select "50%" `x` :y?'
    db.writer().write([{"order": 1, "Mixed :a?": 2, "b%s": 3}], table)
    db.writer().write([{"MIXED :A?": 5, "ORDER": 4}], table, if_exists="upsert", key="order")
    assert rows(db, table) == [(1, 2, 3), (4, 5, None)]


@on("postgresql", "mariadb")
def test_a_name_too_long_is_refused(db):
    db.writer().write(people(1), "t" * 63)
    with pytest.raises(transport.DataError, match="longer than"):
        db.writer().write(people(2), "t" * 70, if_exists="replace")
    with pytest.raises(transport.DataError, match="longer than"):
        db.writer().write([{"c" * 70: 1}], "u")
    assert rows(db, "t" * 63) == [(1, "n1")]


def test_state_is_committed_with_the_rows(db):
    sink, data = db.writer().sink, pa.table({"id": [1]})
    assert sink.state("job") is None
    sink.describe("t")
    sink.prepare(Plan("t", "append", data.schema, create=True))
    for number in (1, 2):
        sink.write(Batch("t", data))
        sink.commit(State("job", {"at": 2**70 + number}))
    sink.write(Batch("t", data))
    sink.close()
    assert rows(db) == [(1,), (1,)]
    assert sink.state("job") == {"at": 2**70 + 2}
    sink.commit(State("JOB", {}))
    assert sink.state("job") == {"at": 2**70 + 2}
    sink.close()
    assert [stream.name for stream in db.reader().discover()] == ["t"]


@pytest.mark.parametrize("db", ["postgresql", "mariadb"], indirect=True)
def test_a_second_run_of_a_job_is_refused(db, monkeypatch):
    monkeypatch.setattr("transport.providers.sql.sink._JOB_WAIT_SECONDS", 1)
    first, second = db.writer().sink, db.writer().sink
    first.state("job")
    with pytest.raises(transport.StoreError, match="Another run"):
        second.state("job")
    first.close()
    assert second.state("job") is None
    second.close()


def test_deletions_keep_their_order_among_writes(db):
    db.writer().write(pa.table({"id": [1, 2, 3, 4], "version": [1, 1, 1, None]}), "t", key="id")
    sink = db.writer().sink

    def write(*ids):
        sink.write(Batch("t", pa.table({"id": list(ids), "version": [2] * len(ids)})))

    sink.prepare(Plan("t", "upsert", sink.describe("t"), key=("id",)))
    write(1, 5, 6)
    sink.delete("t", pa.table({"id": [1, 5]}))
    write(1)
    sink.commit(None)
    assert [row[0] for row in rows(db)] == [1, 2, 3, 4, 6]
    sink.retain("t", "version", 2)
    sink.commit(None)
    sink.close()
    assert rows(db) == [(1, 2), (6, 2)]
    sink.prepare(Plan("t", "upsert", sink.describe("t"), key=("id",), delete_missing=True))
    write(6)
    write(7)
    sink.commit(None)
    sink.close()
    assert rows(db) == [(6, 2), (7, 2)]


@pytest.mark.parametrize("db", ["sqlite", "duckdb"], indirect=True)
def test_a_write_that_fails_leaves_no_file(db, tmp_path):
    with pytest.raises(transport.DataError):
        db.writer().write(people(1, 1), "t", key="id")
    assert not list(tmp_path.iterdir())


def test_an_upsert_may_leave_out_a_required_column(db):
    db.run(
        "create table t (id int primary key, a int not null, b int)",
        "insert into t values (1, 1, 1)",
    )
    db.writer().write({"id": 1, "b": 2}, "t", if_exists="upsert", key="id")
    assert db.run("select * from t") == [(1, 1, 2)]


@on("mariadb")
def test_a_table_that_cannot_roll_back_is_left_alone(db):
    db.run("create table t (id int primary key) engine = MyISAM", "insert into t values (1)")
    with pytest.raises(transport.TransportError, match="engine = InnoDB"):
        db.writer().write([{"id": 2}, {"id": 2}], "t", if_exists="replace")
    assert db.run("select * from t") == [(1,)]


@on("mariadb")
def test_mariadb_is_given_nothing_that_it_would_change(db):
    db.run("create table t (y year, at timestamp not null default current_timestamp)")
    for row, remedy in (({"y": 24}, "four digits"), ({"at": None}, "present time")):
        with pytest.raises(transport.TransportError, match=remedy):
            db.writer().write(row, "t")
    db.writer().write([{"y": 0}, {"y": 2024}, {"y": None}], "t")
    assert db.run("select y from t") == [(0,), (2024,), (None,)]


@on("postgresql")
def test_an_identity_column_takes_the_values_given(db):
    db.run("create table t (id int generated always as identity)")
    db.writer().write({"id": 5}, "t")
    assert db.run("select * from t") == [(5,)]
