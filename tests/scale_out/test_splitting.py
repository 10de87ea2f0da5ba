"""`reader.dask()`, on Dask's local scheduler."""

import datetime as dt
import gc
import socket
from decimal import Decimal

import dask
import dask.dataframe as dd
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import transport
from tests.support.databases import postgresql_connection
from transport.errors import PluginError, SettingsError, StoreError
from transport.frames import to_frame

ROWS = 60


def visits():
    return pa.table(
        {
            "id": [n**3 for n in range(ROWS)],
            "ward": [None if n % 7 == 0 else n % 5 for n in range(ROWS)],
            "name": [None if n < 20 else "aBçD"[n % 4] + str(n) for n in range(ROWS)],
            "day": [dt.date(2024, 1, 1) + dt.timedelta(n) for n in range(ROWS)],
            "fee": [Decimal(10**18 + n) / 100 for n in range(ROWS)],
            "scan": [None if n < 40 else bytes([255, n]) for n in range(ROWS)],
        }
    )


def same_as_chunks(reader, by, **splitting):
    frame = reader.dask(**splitting)
    partitions = [partition.compute() for partition in frame.to_delayed()]
    assert all(partition.dtypes.equals(frame.dtypes) for partition in partitions)
    expected, got = (
        pd.concat(parts).sort_values(by, ignore_index=True)
        for parts in (reader.chunks(), partitions)
    )
    pd.testing.assert_frame_equal(got, expected)
    return [len(partition) for partition in partitions]


@pytest.fixture(params=["postgresql", "mariadb", "sqlite", "duckdb"])
def database(request, tmp_path):
    if request.param in {"sqlite", "duckdb"}:
        return {"provider": request.param, "database": str(tmp_path / "ehr.db")}
    return request.getfixturevalue(request.param)


def test_every_row_of_a_table_is_in_one_range(database):
    transport.get.writer(**database).write(visits(), "visits", key="id")
    reader = transport.get.reader(**database, table="visits")
    assert same_as_chunks(reader, "id") == [15] * 4
    for column in ("ward", "name", "day", "fee"):
        assert len(same_as_chunks(reader, "id", split_by=column, npartitions=3)) == 3
    narrow = transport.get.reader(
        **database, table="visits", columns=["day"], filters=[("ward", ">", 2)]
    )
    assert len(same_as_chunks(narrow, "day")) == 4
    assert len(reader.dask(limit=7).compute()) == 7
    assert len(reader.dask(filters=[("id", "<", 0)]).compute()) == 0


def test_a_table_with_no_key_keeps_its_nulls(database):
    transport.get.writer(**database).write(visits().drop_columns("id"), "visits")
    assert len(same_as_chunks(transport.get.reader(**database, table="visits"), "day")) > 1


def test_postgresql_partitions_share_a_snapshot_until_the_frame_is_gone(postgresql):
    writer = transport.get.writer(**postgresql)
    writer.write({"id": list(range(100))}, "t", key="id")
    frame = transport.get.reader(**postgresql).dask("t")
    writer.execute("update t set id = -id - 1 where id > 50")
    assert sorted(frame.compute().id) == list(range(100))
    assert frame.id.sum().compute() == 4950
    del frame
    gc.collect()
    with postgresql_connection(postgresql["port"]) as admin:
        holding = "select 1 from pg_stat_activity where datname = %s and backend_xmin is not null"
        for _ in range(100):
            if not (held := admin.execute(holding, [postgresql["database"]]).fetchall()):
                break
            admin.execute("select pg_sleep(0.1)")
    assert not held


def test_a_truncated_table_does_not_read_as_empty(postgresql):
    writer = transport.get.writer(**postgresql)
    writer.write({"id": [1, 2, 3]}, "t")
    frame = transport.get.reader(**postgresql).dask("t")
    writer.execute("truncate t")
    with pytest.raises(StoreError, match="truncated or rebuilt"):
        frame.compute()


def test_a_query_is_split_only_on_request(postgresql):
    reader = transport.get.reader(
        **postgresql, sql="select n from generate_series(1, :last) n", params={"last": 100_000}
    )
    with pytest.raises(SettingsError, match="split_by="):
        reader.dask()
    assert same_as_chunks(reader, "n", split_by="n") == [25_000] * 4


def test_what_cannot_be_split_says_so(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        reader = transport.get.reader(f"http://127.0.0.1:{silent.getsockname()[1]}/rows")
        with pytest.raises(SettingsError, match="http provider cannot be split"):
            reader.dask()
    transport.get.writer(tmp_path / "a.sqlite").write({"flag": [True]}, "t")
    with pytest.raises(SettingsError, match="cannot be split"):
        transport.get.reader(tmp_path / "a.sqlite").dask()


def test_parquet_is_split_by_row_group(tmp_path):
    pq.write_table(visits(), path := tmp_path / "v.parquet", row_group_size=25)
    assert same_as_chunks(transport.get.reader(path), "id") == [25, 25, 10]
    assert same_as_chunks(transport.get.reader(path), "id", npartitions=2) == [25, 35]
    reader = transport.get.reader(path, columns=["day"], filters=[("id", ">=", 30**3)])
    assert same_as_chunks(reader, "day") == [0, 20, 10]
    frame = reader.dask()
    pq.write_table(visits(), path, row_group_size=10)
    with pytest.raises(StoreError, match="has changed"):
        frame.compute()


def test_files_take_the_types_of_the_whole_table(tmp_path):
    for folder, text in {
        "site=1": "id,code,dose\n1,1.50,2\n2,7,\n",
        "site=x": "id,code,dose,more\n3,A1,2.5,\n4,007,1,2024-01-02\n",
    }.items():
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "part-0.csv").write_text(text)
    reader = transport.get.reader(tmp_path)
    assert same_as_chunks(reader, "id") == [2, 2]
    assert reader.dask().compute().code.tolist() == ["1.50", "7", "A1", "007"]
    assert same_as_chunks(transport.get.reader(tmp_path, filters=[("code", "==", "7")]), "id")


def test_objects_stay_objects(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"id": 1, "tags": {"a": [1]}}\n')
    (tmp_path / "b.jsonl").write_text('{"id": 2, "tags": null}\n')
    assert transport.get.reader(tmp_path / "*.jsonl").dask().compute().tags.iloc[0] == {"a": [1]}


def test_plugins_on_partitions(tmp_path):
    pq.write_table(visits(), path := tmp_path / "v.parquet", row_group_size=25)
    reader = transport.get.reader(path)
    assert reader.dask(plugins=["autoincrement"]).compute()["_id"].nunique() == ROWS
    with pytest.raises(PluginError, match="'dedupe' needs the whole table"):
        reader.dask(plugins=["dedupe"])

    @transport.Plugin(per_chunk=True)
    def late(frame, value):
        return frame.assign(n=[1 if n < 30**3 else value for n in frame.id])

    counts = reader.dask(plugins=[{"use": late, "value": None}]).compute().n
    assert (counts.dtype, counts.sum(), counts.isna().sum()) == ("Int64", 30, 30)
    with pytest.raises(PluginError, match="whose values would change"):
        reader.dask(plugins=[{"use": late, "value": 0.5}]).compute()


def test_a_frame_is_written_with_no_cluster(tmp_path):
    pq.write_table(visits(), path := tmp_path / "v.parquet", row_group_size=25)
    frame = transport.get.reader(path).dask()
    for name in ("parts", "one.parquet"):
        transport.get.writer(tmp_path / name).write(frame)
        back = transport.get.reader(tmp_path / name).read()
        pd.testing.assert_frame_equal(back, transport.get.reader(path).read())
    assert len(list((tmp_path / "parts").iterdir())) == 3


def test_every_kind_of_column_is_written_as_a_plain_frame_is(database):
    rows = to_frame(visits()).assign(
        at=pd.date_range("2024-03-30", periods=ROWS, freq="1001ms", tz="Europe/Berlin"),
        took=pd.to_timedelta(range(ROWS), unit="s"),
        flag=pd.array([None, True, False] * (ROWS // 3)),
        group=pd.Categorical(["a", "b"] * (ROWS // 2)),
        nothing=None,
    )
    writer, reader = transport.get.writer(**database), transport.get.reader(**database)
    writer.write(rows, "plain")
    with dask.config.set({"dataframe.convert-string": False}):
        writer.write(dd.from_pandas(rows, npartitions=3), "lazy")
    assert reader.arrow("lazy").equals(reader.arrow("plain"))
    writer.write(reader.dask("lazy").assign(one=1), "lazy", if_exists="replace")
    assert reader.read("lazy").drop(columns="one").sort_values("id").id.tolist() == rows.id.tolist()


def test_postgresql_types_and_schemas(postgresql):
    writer = transport.get.writer(**postgresql)
    writer.execute("create type mood as enum ('low', 'high')")
    columns = "u uuid primary key, n int generated always as identity, m mood, a int[], j jsonb"
    for table in ("source", "copied"):
        writer.execute(f"create table {table} ({columns})")
    writer.execute(
        "insert into source (u, m, a, j) select md5(g::text)::uuid, 'high', array[g, null], "
        "jsonb_build_object('g', g) from generate_series(1, 40) g"
    )
    reader = transport.get.reader(**postgresql)
    assert same_as_chunks(transport.get.reader(**postgresql, table="source"), "n") == [10] * 4
    writer.write(reader.dask("source"), "copied")
    writer.write(reader.dask("source").drop(columns="n"), "copied", if_exists="upsert", key="u")
    assert reader.arrow("copied").sort_by("n").equals(reader.arrow("source").sort_by("n"))
    writer.write(reader.dask("source"), "other.copied")
    transport.get.writer(**postgresql, schema="third").write(reader.dask("source"), "t")
    assert len(reader.read("other.copied")) == len(reader.read("third.t")) == 40


def test_categories_and_indexes_reach_parquet(tmp_path):
    rows = pd.DataFrame({"n": range(300), "word": [f"w{n // 100 * n}" for n in range(300)]})
    frame = dd.from_pandas(rows.set_index("n"), npartitions=3).astype("category")
    transport.get.writer(tmp_path / "out").write(frame)
    back = transport.get.reader(tmp_path / "out").read()
    assert back.to_dict("list") == rows.to_dict("list")


def test_an_append_may_add_and_widen_parquet_columns(tmp_path):
    writer = transport.get.writer(f"{tmp_path}/out/", if_exists="append", schema_changes="add")
    writer.write(pa.table({"n": pa.array([1], pa.int8())}))
    writer.write(dd.from_pandas(pd.DataFrame({"n": [2, 300], "more": [0.5, 1.5]}), npartitions=2))
    back = transport.get.reader(tmp_path / "out").arrow().to_pydict()
    assert back == {"n": [1, 2, 300], "more": [None, 0.5, 1.5]}
