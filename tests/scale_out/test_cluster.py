"""Writes and jobs on two worker processes."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import dask
import dask.dataframe as dd
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import transport
from transport.errors import DataError, PluginError, SettingsError, TransportWarning
from transport.plugins import registry

pytestmark = pytest.mark.slow

KEY = "study-key-0123456789abcdef0123456789abcdef"
PLUGINS = """
import os
import transport

def doubled(values):
    return values * 2

@transport.Plugin(per_chunk=True)
def stamp(frame):
    return frame.assign(twice=doubled(frame.id), process=os.getpid())
"""


def lazy(frame, npartitions=3):
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_pandas(frame, npartitions=npartitions)


def numbers(first, last, **more):
    return pd.DataFrame({"id": range(first, last), "name": "né\t'\\", **more})


def stored(target):
    return transport.get.reader(**target).read().sort_values("id", ignore_index=True)


def leftovers(target):
    if "path" in target:
        return list(Path(target["path"]).rglob(".*"))
    if "bucket" in target:
        import requests

        listing = requests.get(f"{target['endpoint_url']}/{target['bucket']}", timeout=60).text
        return ["hidden"] * listing.count("/.")
    here = "current_schema()" if target["provider"] == "postgresql" else "database()"
    sql = f"select table_name as name from information_schema.tables where table_schema = {here}"
    return [name for name in transport.get.reader(**target).read(sql=sql).name if "_part_" in name]


@pytest.fixture(params=["postgresql", "mariadb", "folder", "s3"])
def target(request, tmp_path):
    if request.param == "folder":
        return {"path": f"{tmp_path}/out/"}
    if request.param == "s3":
        return request.getfixturevalue("s3_settings") | {"file": "out/"}
    return request.getfixturevalue(request.param) | {"table": "copied"}


@pytest.fixture(params=["postgresql", "mariadb"])
def database(request):
    return request.getfixturevalue(request.param) | {"table": "copied"}


def test_append_and_replace_from_the_workers(dask_client, target):
    writer = transport.get.writer(**target)
    report = writer.write(lazy(numbers(0, 90)))
    assert (report.rows_read, report.rows_written, report.notes) == (90, 90, [])
    writer.write(lazy(numbers(90, 120)), if_exists="append")
    pd.testing.assert_frame_equal(stored(target), numbers(0, 120))
    with pytest.raises(SettingsError, match="already exists"):
        writer.write(lazy(numbers(0, 5)), if_exists="fail")
    writer.write(lazy(numbers(5, 9, extra=1.5)), if_exists="replace")
    pd.testing.assert_frame_equal(stored(target), numbers(5, 9, extra=1.5))
    writer.write(lazy(numbers(0, 9)).query("id < 0"), if_exists="replace")
    assert list(stored(target)) == ["id", "name"]
    assert stored(target).empty
    assert not leftovers(target)


def test_partitions_of_differing_types_are_stored_as_one_process_would(dask_client, target):
    late = pd.Series([None] * 30 + [2**40] * 30 + [0.5] * 30, dtype=object)
    tags = pd.Series([None] * 89 + [{"a": [1]}], dtype=object)
    transport.get.writer(**target).write(lazy(numbers(0, 90, late=late, tags=tags)))
    rows = stored(target)
    assert rows.late.dropna().tolist() == [2**40] * 30 + [0.5] * 30
    assert rows.tags.dropna().tolist() == [{"a": [1]}]
    assert rows.id.tolist() == list(range(90))


def test_one_bad_partition_writes_nothing(dask_client, target):
    writer = transport.get.writer(**target)
    writer.write(numbers(0, 3))
    bad = numbers(0, 90).assign(id=[*map(str, range(89)), "x"])
    with pytest.raises(DataError, match=r"In partition 2: .*row 30"):
        writer.write(lazy(bad), if_exists="replace", types={"id": "int64"})
    pd.testing.assert_frame_equal(stored(target), numbers(0, 3))
    assert not leftovers(target)


def test_upsert_keeps_the_last_row_of_each_key(dask_client, database):
    writer = transport.get.writer(**database, if_exists="upsert", key="id")
    writer.write(lazy(pd.DataFrame({"id": [1, 2, 1, 3, 2, 1], "n": range(6)})))
    assert stored(database).n.tolist() == [5, 4, 3]
    with writer.transaction():
        writer.write({"id": [9], "n": [9]})
        writer.write(lazy(pd.DataFrame({"id": [3, 4, 9], "n": [30, 40, 90]})))
    assert stored(database).n.tolist() == [5, 4, 30, 40, 90]
    with pytest.raises(DataError, match="is null"):
        writer.write(lazy(pd.DataFrame({"id": [7, 8, None], "n": 0})))


def test_an_existing_table_keeps_its_types_and_constraints(dask_client, database):
    writer = transport.get.writer(**database)
    writer.execute("create table copied (id int primary key, name varchar(2), u uuid)")
    rows = pd.DataFrame({"id": [1, 2, 3], "name": ["a", "b", "long"]})
    rows["u"] = "123e4567-e89b-12d3-a456-426614174000"
    with pytest.raises(DataError, match="does not fit"):
        writer.write(lazy(rows))
    with pytest.raises(DataError):
        writer.write(lazy(rows.assign(id=1, name="a")))
    writer.write(lazy(rows), schema_changes="add")
    pd.testing.assert_frame_equal(stored(database), rows)


def test_partitioned_folder_at_a_relative_path(dask_client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = numbers(0, 30, ward=[1, 2, 3] * 10)
    transport.get.writer("out/", partition_by="ward").write(lazy(rows))
    assert sorted(path.name for path in Path("out").iterdir()) == ["ward=1", "ward=2", "ward=3"]
    back = transport.get.reader("out/").dask().compute().sort_values("id", ignore_index=True)
    pd.testing.assert_frame_equal(back, rows, check_dtype=False)


@pytest.mark.parametrize("name", ["out.csv", "out.sqlite"])
def test_other_targets_are_written_by_the_client(dask_client, tmp_path, name):
    writer = transport.get.writer(tmp_path / name, table="out", plugins=["autoincrement"])
    assert "passed through this process" in writer.write(lazy(numbers(0, 50))).notes[0]
    rows = transport.get.reader(tmp_path / name).read()
    assert rows.id.tolist() == list(range(50))
    assert rows["_id"].is_unique


def test_registered_plugins_and_policies_reach_the_workers(dask_client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    registry.add_code("mine", PLUGINS)
    pq.write_table(pa.table({"id": range(40)}), "in.parquet", row_group_size=10)
    rows = transport.get.reader("in.parquet", plugins=["mine@stamp"]).dask().compute()
    assert rows.twice.tolist() == list(range(0, 80, 2))
    assert os.getpid() not in set(rows.process)
    Path("policy.json").write_text('{"id": "keep", "name": "pseudonymize"}')
    plugin = {"use": "deidentify", "policy": "policy.json", "key": KEY}
    report = transport.get.writer("out/").write(lazy(numbers(0, 40)), plugins=[plugin])
    alone = transport.get.writer("one/").write(numbers(0, 40), plugins=[plugin])
    assert [{**report.receipts[0], "table": ""}] == [{**alone.receipts[0], "table": ""}]
    pd.testing.assert_frame_equal(stored({"path": "out/"}), stored({"path": "one/"}))
    with pytest.raises(PluginError, match="needs the whole table"):
        transport.get.writer("more/").write(lazy(numbers(0, 4)), plugins=["dedupe"])


@pytest.mark.parametrize("target", ["postgresql", "mariadb", "folder"], indirect=True)
def test_a_killed_worker_doubles_nothing(dask_client, target, tmp_path):
    @transport.Plugin(per_chunk=True)
    def deadly(frame, mark):
        # By now the worker has staged this partition's first batch.
        if 410_000 in set(frame.id) and not Path(mark).exists():
            Path(mark).touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return frame.assign(twice=frame.id * 2)

    source = {"path": str(tmp_path / "in.parquet")}
    pq.write_table(pa.table({"id": range(420_000)}), source["path"], row_group_size=140_000)
    plugin = {"use": deadly, "mark": str(mark := tmp_path / "killed")}
    address = dask_client.scheduler.address
    report = transport.get.etl(source, target, plugins=[plugin], scheduler=address).run()
    assert mark.exists()
    assert (report.rows_read, report.rows_written) == (420_000, 420_000)
    assert stored(target).twice.tolist() == list(range(0, 840_000, 2))
    assert not leftovers(target)


def test_run_with_a_scheduler(dask_cluster, postgresql, database, tmp_path):
    registry.add_code("mine", PLUGINS)
    source = postgresql | {"table": "visits"}
    transport.get.writer(**source).write(numbers(0, 100), key="id")
    transport.get.writer(**database).write(numbers(95, 200))
    job = {"source": source, "target": database, "plugins": ["mine@stamp"], "delete_missing": True}
    (file := tmp_path / "jobs.json").write_text(json.dumps({"jobs": {"visits": job}}))
    command = [sys.executable, "-m", "transport", "run", file]
    command += ["--scheduler", dask_cluster.scheduler_address]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert "Read 100 rows and wrote 100" in process.communicate()[0]
    rows = stored(database)
    assert rows.twice.tolist() == list(range(0, 200, 2))
    assert process.pid not in set(rows.process)


def test_jobs_keep_their_rules_on_a_cluster(dask_cluster, postgresql, tmp_path):
    for table in ("a", "b"):
        transport.get.writer(**postgresql).write(numbers(0, 20), table, key="id")
    on_cluster = {"scheduler": dask_cluster.scheduler_address}
    targets = [f"{tmp_path}/out/", tmp_path / "out.sqlite"]
    job = transport.get.etl(postgresql, targets, **on_cluster)
    assert job.run().tables == {"a": 20, "b": 20}
    assert (tmp_path / "out" / "a").is_dir()
    for target in targets:
        pd.testing.assert_frame_equal(stored({"location": target, "table": "b"}), numbers(0, 20))
    with pytest.raises(SettingsError, match="already holds rows"):
        job.run()
    source = postgresql | {"table": "a"}
    with pytest.warns(TransportWarning, match="not on the cluster"):
        transport.get.etl(source, postgresql | {"table": "c"}, cursor="id", **on_cluster).run()


def test_secrets_stay_out_of_names_and_logs(dask_client, postgresql):
    @transport.Plugin(per_chunk=True)
    def careless(frame, key, text):
        if frame.id.max() > 15:
            raise ValueError(f"{key} {text[::-1]}")
        return frame

    password = "hunter2-hunter2"
    settings = postgresql | {"password": password, "table": "t"}
    transport.get.writer(**settings).write(numbers(0, 20), key="id")
    plugins = [{"use": careless, "key": KEY, "text": password[::-1]}]
    frame = transport.get.reader(**settings).dask(plugins=plugins)
    with pytest.raises(PluginError) as reading:
        frame.compute()
    with pytest.raises(PluginError) as writing:
        transport.get.writer(**settings).write(lazy(numbers(0, 20)), plugins=plugins)
    history = dask_client.run_on_scheduler(
        lambda dask_scheduler: str(dask_scheduler.transition_log)
    )
    logs = [dask_client.get_worker_logs(), dask_client.get_scheduler_logs(), history]
    shown = repr([reading.value, writing.value, dict(frame.__dask_graph__()), frame.expr, logs])
    assert "careless" in str(logs)
    assert password not in shown
    assert KEY not in shown


def test_statements_around_a_load_share_its_transaction(dask_cluster, database, tmp_path):
    pq.write_table(pa.table({"id": range(9)}), path := tmp_path / "in.parquet", row_group_size=3)
    transport.get.writer(**database).write({"id": [100, 200]})
    target = database | {"if_exists": "append", "before": "delete from copied where id = 100"}
    target["after"] = "delete from copied where id = 8"
    job = transport.get.etl(path, target, name="j", scheduler=dask_cluster.scheduler_address)
    job.run()
    job.run()
    assert stored(database).id.tolist() == [*sorted([*range(8)] * 2), 200]


def test_tables_of_a_killed_client_are_dropped(dask_client, database):
    writer = transport.get.writer(**database)
    writer.execute("create table _transport_part_00ff_0a (id int)")
    writer.write(lazy(numbers(0, 3)))
    assert not leftovers(database)


def test_a_partition_is_tried_again_after_a_failure_of_the_store(dask_client, postgresql, tmp_path):
    @transport.Plugin(per_chunk=True)
    def cutting(frame, port, mark):
        import psycopg

        if 139_999 in set(frame.id) and not Path(mark).exists():
            Path(mark).touch()
            with psycopg.connect(host="127.0.0.1", port=port, user="owner", dbname="postgres") as c:
                c.execute(
                    "select pg_terminate_backend(pid, 60000) from pg_stat_activity "
                    "where datname = %s and query like 'copy %%'",
                    [postgresql["database"]],
                )
        return frame

    pq.write_table(pa.table({"id": range(140_000)}), path := tmp_path / "in.parquet")
    plugin = {"use": cutting, "port": postgresql["port"], "mark": str(tmp_path / "cut")}
    target, address = postgresql | {"table": "t"}, dask_client.scheduler.address
    transport.get.etl(path, target, plugins=[plugin], scheduler=address).run()
    assert stored(target).id.tolist() == list(range(140_000))


def test_a_failure_in_the_users_own_graph_writes_nothing(dask_client, postgresql):
    def failing(frame):
        if 29 in set(frame.id):
            raise ValueError("no good")
        return frame

    frame = lazy(numbers(0, 30)).map_partitions(failing, meta=numbers(0, 0))
    with pytest.raises(transport.TransportError, match="no good"):
        transport.get.writer(**postgresql).write(frame, "t")
    assert not list(transport.get.reader(**postgresql).discover())
