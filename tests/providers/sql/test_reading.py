import datetime as dt
import uuid
from contextlib import closing
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import transport
from tests.support.sql import on
from transport.contract import Notes, Scan
from transport.values.filters import checked, matching

PEOPLE = [{"id": 1, "name": "ann"}, {"id": 2, "name": "O'Brien; --"}, {"id": 3, "name": "5%"}]


@pytest.fixture
def people(db):
    db.writer().write(PEOPLE, "people", key="id")
    return db.reader()


def ids(frame):
    return sorted(frame["id"])


def test_parameters_are_bound(people):
    def read(where, **params):
        return ids(people.read(sql=f"select id from people where {where}", params=params))

    name, wanted = "O'Brien; --", [1, 3]
    assert read("name = :name", name=name, unused=object()) == [2]
    assert read("name = :name", name="' or '1'='1") == []
    assert read("id > :low and name like '%'", low=1.5) == [2, 3]
    assert read("id = :id or :id is null", id=np.int64(3)) == [3]
    assert read("id in :ids", ids=wanted) == read("id in (:ids)", ids=pd.Series(wanted)) == wanted
    assert read("id in :ids", ids=range(2, 500)) == [2, 3]
    assert read("id in :ids", ids=[]) == []
    assert read("id not in (:ids)", ids=[]) == [1, 2, 3]
    assert ids(people.read(sql=t"select id from people where name = {name} or id in {wanted}")) == [
        1,
        2,
        3,
    ]
    with pytest.raises(transport.SettingsError, match=":nmae"):
        read("name = :nmae", name=name)
    with pytest.raises(transport.SettingsError, match="quotes"):
        people.read(sql=t"select id from people where name = '{name}'")


def test_sql_runs_as_typed(people):
    for sql, value in {
        "select name as v from people where name like 'a%'": "ann",
        "select '5%%' as v": "5%%",
        "select ' :x ?' as v;": " :x ?",
        "select 1 as v -- it's :x": 1,
        "/* ; */ select 1 as v; -- done": 1,
        "with n as (select 2 as v) select v from n": 2,
    }.items():
        assert people.read(sql=sql)["v"].tolist() == [value]
    assert people.read(sql="select '5%%' as v, :x as x", params={"x": 1})["v"][0] == "5%%"
    assert list(people.read(sql="select id, name, id from people")) == ["id", "name", "id_2"]
    assert people.read(sql="select id from people order by id desc", limit=2)["id"].tolist() == [
        3,
        2,
    ]


@on("postgresql", "duckdb", "mariadb")
def test_statements_that_are_not_selects(db, people):
    if db.dialect != "mariadb":
        assert people.read(sql="select '7'::int as v, $$:y;$$ as w").to_numpy().tolist() == [
            [7, ":y;"]
        ]
        assert ids(
            people.read(sql="select id from people where id = any(:ids)", params={"ids": [1, 2]})
        ) == [1, 2]
    assert (
        len(people.read(sql="show timezone" if db.dialect == "postgresql" else "show tables")) == 1
    )
    assert len(people.read(sql="explain select * from people"))


def test_a_reader_cannot_change_data(db, people, tmp_path):
    attempts = [
        "delete from people",
        "delete from people returning id",
        "with gone as (delete from people returning id) select * from gone",
        "with n as (select 1) delete from people",
        "select 1; delete from people",
        "commit; delete from people",
        "select 1) q; commit; delete from people; select * from (select 1",
        "set transaction read write",
        "explain analyze delete from people",
        "create table other (id int)",
        "select * into other from people",
        "pragma query_only = off",
        "/*! delete from people */",
        f"select 1 into outfile '{tmp_path}/out'",
        f"explain analyze copy people to '{tmp_path}/out'",
        f"vacuum into '{tmp_path}/out'",
    ]
    for sql in attempts:
        with pytest.raises(transport.TransportError):
            people.read(sql=sql)
    assert people.read("people").to_dict("records") == PEOPLE
    assert [stream.name for stream in people.discover()] == ["people"]
    assert not (tmp_path / "out").exists()


@on("postgresql", "mariadb")
def test_the_server_stops_a_function_that_writes(db, people):
    body = "returns int begin delete from people; return 1; end"
    if db.dialect == "postgresql":
        body = "returns int language sql as 'delete from people; select 1'"
    db.run(f"create function wipe() {body}")
    with pytest.raises(transport.TransportError, match="(?i)read.only"):
        people.read(sql="select wipe()")
    assert len(people.read("people")) == 3


def test_no_rows_keep_columns_and_types(db):
    frame = pd.DataFrame(
        {
            "id": [1],
            "x": [0.5],
            "name": ["a"],
            "ok": [True],
            "at": [pd.Timestamp("2024-01-01 10:00Z")],
        }
    )
    db.writer().write(frame, "t")
    full = db.reader().read("t")
    for empty in (
        db.reader().read("t", limit=0),
        db.reader().read(sql="select * from t where 1 = 0"),
    ):
        assert len(empty) == 0
        assert empty.dtypes.equals(full.dtypes)


def test_discovery(db, people):
    db.run("create view adults as select id from people")
    db.writer().write(
        [{"a": 1, "b": 2, "updated": dt.datetime(2024, 1, 1, 1)}], "pairs", key=["b", "a"]
    )
    catalog = people.discover()
    assert sorted(stream.name for stream in catalog) == ["adults", "pairs", "people"]
    assert catalog["pairs"].key == ("b", "a")
    assert catalog["pairs"].cursors == ("updated",)
    assert ids(people.read("ADULTS")) == [1, 2, 3]
    with pytest.raises(transport.NotFoundError, match="Did you mean 'people'"):
        people.read("poeple")
    with pytest.raises(transport.NotFoundError, match="sql="):
        people.read("select * from people")


@on("postgresql", "duckdb")
def test_schemas(db):
    db.writer().write(PEOPLE, "clinic.people")
    db.writer(schema="clinic").write(PEOPLE[:1], "people", if_exists="replace")
    assert [stream.name for stream in db.reader().discover()] == ["clinic.people"]
    assert [stream.name for stream in db.reader(schema="clinic").discover()] == ["people"]
    assert len(db.reader().read("clinic.people")) == 1
    assert len(db.reader(schema="clinic").read(sql="select * from people")) == 1


def test_pushed_filters_agree_with_the_engine(db, request):
    day = dt.datetime(2024, 1, 1, tzinfo=dt.UTC)
    collation = {
        "sqlite": "text collate nocase",
        "duckdb": "varchar collate nocase",
        "postgresql": 'text collate "und-x-icu"',
        "mariadb": "varchar(9) character set latin1",
    }
    db.run(f"create table t (id bigint, name {collation[db.dialect]})")
    odd = float("nan") if db.dialect in {"postgresql", "duckdb"} else 9.0
    rows = {
        "id": [1, 2, 3, 4, 5, None],
        "name": ["a", "A", "b", "B ", "é", None],
        "x": [0.1, odd, -1.0, 2.5, 0.0, None],
        "cost": [*map(Decimal, ["0.10", "2.00", "10.00", "9.99", "-1.00"]), None],
        "at": [*(day + dt.timedelta(hours=n) for n in range(5)), None],
        "ok": [True, False, True, False, True, None],
    }
    db.writer().write(pa.table(rows), "t", schema_changes="add")
    reader = db.reader(table="t")
    # DuckDB opens a file much faster while it is open.
    request.addfinalizer(db.connect().close)
    whole = reader.arrow()
    values = {
        "id": [2, 2.5],
        "name": ["a", "B", "🙂"],
        "x": [0.1],
        "cost": [Decimal("9.99")],
        "ok": [True],
    }
    values["at"] = ["2024-01-01T03:00:00+01:00"]
    filters = [("name", "==", None), ("id", "in", []), ("id", "not in", [])]
    for name, samples in values.items():
        for value in samples:
            filters += [(name, operator, value) for operator in ("==", "!=", "<", ">=")]
            filters += [
                (name, "in", [value, None]),
                (name, "not in", [value]),
                (name, "not in", [value, None]),
            ]
    for condition in filters:
        expected = matching(whole, checked([condition]))["id"].to_pylist()
        assert set(reader.arrow(filters=[condition])["id"].to_pylist()) == set(expected), condition
        assert len(reader.arrow(filters=[condition], limit=2)) == min(2, len(expected)), condition


def test_columns_filters_limit_and_cursor_go_down(db):
    days = [dt.datetime(2024, month, 1, 9, tzinfo=dt.UTC) for month in (1, 2, 3)]
    db.writer().write(pa.table({"id": [1, 2, 3, 4], "at": [*days, None]}), "t", key="id")
    source = db.reader().start().source

    def read(**hints):
        (batch,) = source.read([Scan("t", **hints)], None, Notes())
        assert batch.key == ("id",)
        return batch.data

    assert read(columns=("id",), filters=(("id", ">", 1),), limit=1).to_pylist() == [{"id": 2}]
    assert sorted(read(cursor="at", since=days[1])["id"].to_pylist()) == [2, 3, 4]
    assert sorted(read(cursor="id", since=4)["id"].to_pylist()) == [4]


def test_writing_inside_a_loop_over_chunks(db):
    db.writer().write(pa.table({"id": range(3000)}), "t")
    writer = db.writer()
    for chunk in db.reader().chunks(rows=1000, table="t"):
        writer.write(chunk, "t")
        writer.write(chunk, "copy")
    assert db.run("select count(*) from t") == [(6000,)]
    assert ids(db.reader().read("copy")) == list(range(3000))


@on("postgresql", "mariadb", "duckdb")
def test_chunks_stream_and_may_be_abandoned(db):
    endless = {
        "postgresql": "select generate_series(1, 10000000000) as id",
        "mariadb": "select seq as id from seq_1_to_10000000000",
        "duckdb": "select range + 1 as id from range(10000000000)",
    }
    db.run("create table t (id int)")
    reader = db.reader()
    with closing(reader.chunks(rows=10, sql=endless[db.dialect])) as chunks:
        assert ids(next(chunks)) == list(range(1, 11))
    assert len(reader.read("t")) == 0


@on("sqlite", "duckdb")
def test_a_missing_file_is_not_made(db, tmp_path):
    with pytest.raises(transport.NotFoundError, match="no file"):
        db.reader().read("t")
    assert not list(tmp_path.iterdir())


def test_a_parameter_may_switch_its_condition_off(people):
    sql = "select id from people where (:name is null or name = :name) and (:i is null or id in :i)"
    assert ids(people.read(sql=sql, params={"name": None, "i": None})) == [1, 2, 3]
    assert ids(people.read(sql=sql, params={"name": "ann", "i": [1, 2]})) == [1]


def test_a_list_of_tuples_matches_rows(people):
    pairs = [(1, "ann"), (2, "ann"), (3, "5%")]
    assert ids(people.read(sql=t"select id from people where (id, name) in {pairs}")) == [1, 3]


@on("sqlite")
def test_the_drivers_style_of_parameter_is_named(people):
    with pytest.raises(transport.TransportError, match="as :id"):
        people.read(sql="select * from people where id = %(id)s", params={"id": 1})
    assert people.read(sql="select '%(id)s' as s", params={"id": 1})["s"][0] == "%(id)s"


def test_a_date_from_a_frame_finds_its_row(db):
    db.run("create table days (day date)", "insert into days values ('2024-01-31')")
    day = db.reader().read("days")["day"].max()
    assert len(db.reader().read(sql=t"select * from days where day >= {day}")) == 1


@on("postgresql", "mariadb", "duckdb")
def test_a_table_of_another_schema_is_not_taken_for_its_namesake(db):
    other = f"other_{uuid.uuid4().hex}"
    home = {"postgresql": "public", "duckdb": "main"}.get(db.dialect, db.native["database"])
    db.run(
        f"create schema {other}",
        "create table t as select 1 as id",
        f"create table {other}.t as select 2 as id",
    )
    for reader in (db.reader(), db.reader(schema=other)):
        assert ids(reader.read(f"{home}.t")) == [1]
        assert ids(reader.read(f"{other}.t")) == [2]
        with pytest.raises(transport.TransportError, match="no table"):
            reader.read("misspelt.t")


@on("postgresql", "mariadb")
def test_several_tables_are_read_as_of_one_moment(db):
    db.run("create table a as select 1 as id", "create table b as select 1 as id")
    source = db.reader().start().source
    with closing(source), closing(source.read([Scan("a"), Scan("b")], None, Notes())) as batches:
        next(batches)
        db.run("insert into b values (2)")
        assert [len(batch.data) for batch in batches] == [1]
        assert sum(len(batch.data) for batch in source.read([Scan("b")], None, Notes())) == 2


@on("sqlite")
def test_bytes_among_other_values_come_in_chunks(db):
    db.run("create table t (v)", "insert into t values (1), (x'00'), ('a')")
    chunks = db.reader().chunks(rows=2, table="t")
    assert [chunk["v"].tolist() for chunk in chunks] == [[1, b"\0"], ["a"]]
