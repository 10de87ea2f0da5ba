import threading

import pandas as pd
import pytest

import transport
from tests.support.sqlite_files import SqliteFile
from transport.get import etl
from transport.jobs import ledger, records, saved_state


@transport.Plugin(per_chunk=True)
def failing(frame):
    raise ValueError(f"cannot take {frame.mrn[0]}")


def test_one_read_and_one_run_of_the_plugins_feed_every_target(clinic, depot, tmp_path):
    calls = []

    def count(frame):
        calls.append(len(frame))
        return frame

    targets = [depot.at("one"), depot.at("two", plugins=[{"use": "drop", "columns": ["mrn"]}])]
    report = etl(clinic.at("visits"), [*targets, tmp_path / "v.csv"], plugins=[count]).run()
    assert calls == [3]
    assert (report.rows_read, report.rows_written) == (3, 3)
    assert report.tables == {"one": 3, "two": 3, "v": 3}
    assert depot.rows("one") == clinic.rows("visits")
    assert depot.rows("two") == [(1, 10), (2, 20), (3, 20)]
    assert len(pd.read_csv(tmp_path / "v.csv")) == 3


def test_select_and_settings_for_single_tables(clinic, depot):
    target = depot.at(tables={"events": {"table": "log"}})
    job = etl(clinic.at(select=["*", "!visits.mrn"]), target, cursor="at")
    assert job.run().tables == {"log": 3, "visits": 3}
    assert job.run().rows_written == 0
    assert depot.rows("visits") == [(1, 10), (2, 20), (3, 20)]


def test_statements_run_before_and_after(clinic, depot):
    before, after = "create table audit (n)", "insert into audit select count(*) from visits"
    etl(clinic.at("visits"), depot.at(before=before, after=[after])).run()
    assert depot.rows("audit") == [(3,)]


def test_read_gives_the_rows(clinic, depot):
    job = etl(clinic.at("visits"), depot.at(), cursor="at")
    assert list(job.read().id) == [1, 2, 3]
    assert job.read().shape == (0, 3)


def test_a_plain_job_refuses_to_double_rows(clinic, depot):
    etl(clinic.at("visits"), depot.at()).run()
    with pytest.raises(transport.SettingsError, match="already holds rows"):
        etl(clinic.at("visits"), depot.at()).run()
    assert depot.query("select name from sqlite_master where type = 'table'") == [("visits",)]


def test_a_first_incremental_run_refuses_to_append_to_unknown_rows(clinic, depot):
    etl(clinic.at("events"), depot.at()).run()
    with pytest.raises(transport.SettingsError, match="no bookmark"):
        etl(clinic.at("events"), depot.at(), cursor="at").run()
    etl(clinic.at("events"), depot.at(if_exists="append"), cursor="at").run()
    assert len(depot.rows("events")) == 6


def test_a_full_load_in_between_voids_the_bookmark(clinic, depot):
    job = etl(clinic.at("events"), depot.at(), cursor="at")
    job.run()
    clinic.insert("events", ("c", 30))
    etl(clinic.at("events"), depot.at(if_exists="replace")).run()
    with pytest.raises(transport.SettingsError, match="no bookmark"):
        job.run()


def test_an_incremental_job_upserts_on_the_streams_own_key(clinic, depot):
    job = etl(clinic.at("visits"), depot.at(), cursor="at")
    job.run()
    clinic.run("update visits set mrn = 'new', at = 20 where id = 1")
    clinic.insert("visits", (4, "x", 20), (5, "y", None))
    report = job.run()
    assert (report.rows_read, report.rows_written) == (3, 3)
    assert "1 of the new rows" in report.notes[-1]
    for mrn in ("z", "y"):
        clinic.run(f"update visits set mrn = '{mrn}' where id = 5")
        assert job.run().rows_written == 1
    assert depot.rows("visits") == clinic.rows("visits")


def test_an_explicit_append_keeps_every_version_beside_an_upsert(clinic, depot):
    targets = [depot.at("now"), depot.at("history", if_exists="append")]
    job = etl(clinic.at("visits"), targets, cursor="at", key="id")
    job.run()
    clinic.run("update visits set at = 30 where id = 1")
    job.run()
    assert (len(depot.rows("now")), len(depot.rows("history"))) == (3, 4)


def test_keyless_ties_and_nulls_arrive_once_even_on_another_machine(clinic, depot, move_machine):
    for rows in ([("n", None)], [("b", 20), ("n", None)], [("c", 21), ("b", 20)], [("c", 21)]):
        clinic.insert("events", *rows)
        move_machine()
        etl(clinic.at("events"), depot.at(), cursor="at").run()
        assert depot.rows("events") == clinic.rows("events")


def test_limited_runs_catch_up_without_loss_or_doubling(clinic, depot):
    clinic.insert("events", ("early", 1), ("b", 20))
    job = etl(clinic.at("events", limit=2), depot.at(), cursor="at", name="e")
    assert job.run().rows_written == 2
    assert job.state()["targets"][0]["tables"]["events"]["value"] is None
    assert [job.run().rows_written for _ in range(3)] == [2, 1, 0]
    assert depot.rows("events") == clinic.rows("events")


@pytest.mark.parametrize("damage", ["drop table events", "delete from events"])
def test_targets_at_different_bookmarks_each_get_what_they_lack(clinic, depot, tmp_path, damage):
    other, file = SqliteFile(tmp_path / "other.db"), tmp_path / "events.csv"
    etl(clinic.at("events"), [depot.at(), other.at()], cursor="at", name="e").run()
    other.run(damage)
    clinic.insert("events", ("b", 20), ("c", 30))
    job = etl(clinic.at("events"), [depot.at(), other.at(), file], cursor="at", name="e")
    assert "loaded in full" in job.run().notes[0]
    file.unlink()
    job.run()
    assert depot.rows("events") == other.rows("events") == clinic.rows("events")
    assert len(pd.read_csv(file)) == 5


def test_a_callback_gets_each_row_once(clinic):
    frames = []
    job = etl(clinic.at("events"), {"callback": frames.append}, cursor="at")
    job.run()
    clinic.insert("events", ("b", 20))
    job.run()
    assert sum(map(len, frames)) == 4


@pytest.mark.parametrize("landed", [True, False])
def test_a_file_target_survives_a_stop_between_rows_and_state(clinic, tmp_path, landed):
    def stop(*_):
        raise KeyboardInterrupt

    job = etl(clinic.at("events"), tmp_path / "events.csv", cursor="at")
    for rows in (4, 5):
        clinic.insert("events", ("b", 20))
        with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
            if landed:
                patch.setattr(ledger.Ledger, "remember", stop)
            else:
                patch.setattr(type(job._targets[0].sink), "commit", stop)
            job.run()
        assert records.last_runs()[job.name]["status"] == "interrupted"
        assert (job.run().rows_written == 0) == landed
        assert len(pd.read_csv(tmp_path / "events.csv")) == rows


def test_a_failure_moves_no_bookmark_and_records_no_value(clinic, depot, transport_home):
    with pytest.raises(transport.PluginError, match="MRN-ONE"):
        etl(clinic.at("visits"), depot.at(), cursor="at", name="v", plugins=[failing]).run()
    assert records.last_runs()["v"]["error"] == "Plugin 'failing' failed: ValueError"
    assert etl(clinic.at("visits"), depot.at(), cursor="at", name="v").run().rows_written == 3
    for path in filter(lambda path: path.is_file(), transport_home.rglob("*")):
        assert b"MRN" not in path.read_bytes()
        assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("name", ["job", None])
@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"filters": [("at", ">", 0)]}, "source has changed"),
        ({"cursor": "what"}, "cursor has changed"),
    ],
)
def test_a_changed_source_or_cursor_stops_an_append(clinic, depot, name, change, reason):
    etl(clinic.at("events", cursor="at"), depot.at(), name=name).run()
    with pytest.raises(transport.SettingsError, match=reason):
        etl(clinic.at("events", **{"cursor": "at", **change}), depot.at(), name=name).run()


def test_a_changed_source_is_upserted_in_full(clinic, depot, tmp_path):
    etl(clinic.at("visits"), depot.at(), cursor="at").run()
    other = SqliteFile(tmp_path / "other.db").run(clinic.dump())
    other.insert("visits", (9, "old", 1))
    with pytest.warns(transport.TransportWarning, match="source has changed"):
        etl(other.at("visits"), depot.at(), cursor="at").run()
    assert depot.rows("visits") == other.rows("visits")


def test_the_same_file_by_another_path_is_the_same_source(clinic, depot, monkeypatch):
    etl(clinic.at("events"), depot.at(), cursor="at").run()
    monkeypatch.chdir(clinic.path.parent)
    job = etl({"location": "clinic.db", "table": "events"}, "depot.db", cursor="at")
    assert job.run().rows_written == 0


def test_a_reset_by_name_applies_once_to_state_in_the_target(clinic, depot):
    job = etl(clinic.at("visits"), depot.at(), cursor="at", name="v")
    job.run()
    assert saved_state.show("v")["targets"][0]["tables"]["visits"]["value"] == "20"
    saved_state.reset("v")
    assert saved_state.show("v")["targets"] == []
    assert [job.run().rows_written for _ in range(2)] == [3, 0]


def test_a_reset_through_the_job_reaches_other_machines(clinic, depot, move_machine):
    job = etl(clinic.at("visits"), depot.at(), cursor="at", name="v")
    job.run()
    job.reset()
    move_machine()
    assert [job.run().rows_written for _ in range(2)] == [3, 0]


@pytest.mark.parametrize("name", ["depot.db", "depot.duckdb", "events.csv", "events.parquet"])
@pytest.mark.parametrize("held", [[("a", 20), ("z", 10)], [("z", 5), ("b", 20)]])
def test_a_first_run_appends_unless_its_rows_are_there(clinic, tmp_path, name, held):
    target = {"location": str(tmp_path / name)} | ({"table": "events"} if "depot" in name else {})
    transport.get.writer(**target).write([{"what": what, "at": at} for what, at in held])
    job = etl(clinic.at("events"), target, cursor="at")
    if ("b", 20) in held:
        with pytest.raises(transport.SettingsError, match="would be doubled"):
            job.run()
    else:
        assert [job.run().rows_written for _ in range(2)] == [3, 0]
    assert len(transport.get.reader(**target).read()) == (2 if ("b", 20) in held else 5)


def test_a_readers_commit_covers_each_table_that_it_read(clinic):
    reader = transport.get.reader(**clinic.at(), state="mine", cursor="at")
    assert [len(reader.read(table)) for table in ("visits", "events")] == [3, 3]
    reader.meta("visits")
    reader.discover()
    reader.commit()
    assert [len(reader.read(table)) for table in ("visits", "events")] == [0, 0]


@pytest.mark.parametrize("name", ["visits.csv", "visits.parquet"])
def test_delete_missing_reaches_a_file_but_loses_no_column(clinic, tmp_path, name):
    job = etl(clinic.at("visits"), tmp_path / name, key="id", delete_missing=True)
    job.run()
    clinic.run("delete from visits where id = 2")
    job.run()
    clinic.run("alter table visits drop column mrn")
    with pytest.raises(transport.SettingsError, match="lose its column 'mrn'"):
        job.run()
    assert transport.get.reader(tmp_path / name).read().mrn.tolist() == ["MRN-ONE", "MRN-THREE"]


def test_a_reset_does_not_double_an_append(clinic, depot):
    job = etl(clinic.at("events"), depot.at(), cursor="at", name="e")
    job.run()
    saved_state.reset("e")
    with pytest.raises(transport.SettingsError, match="no bookmark"):
        job.run()


def test_a_second_run_is_refused_while_one_is_running(clinic, depot):
    inside, done = threading.Event(), threading.Event()

    def waiting(frame):
        inside.set()
        done.wait(60)
        return frame

    first = etl(clinic.at("visits"), depot.at(), name="v", plugins=[waiting])
    thread = threading.Thread(target=first.run)
    thread.start()
    inside.wait(60)
    try:
        with pytest.raises(transport.StoreError, match="already running"):
            etl(clinic.at("visits"), depot.at(), name="v").run()
        assert records.last_runs()["v"]["status"] == "running"
    finally:
        done.set()
        thread.join()
    assert records.last_runs()["v"]["rows_written"] == 3


def test_delete_missing_removes_what_the_source_lacks(clinic, depot):
    job = etl(clinic.at("visits"), depot.at(), key="id", delete_missing=True)
    job.run()
    clinic.run("delete from visits where id = 2")
    job.run()
    assert depot.rows("visits") == clinic.rows("visits")


@pytest.mark.parametrize(
    ("source", "target", "job", "message"),
    [
        ({}, {"if_exists": "replace"}, {"cursor": "at"}, "would remove"),
        ({}, {}, {"cursor": "at", "delete_missing": True}, "with cursor="),
        ({"limit": 0}, {}, {"delete_missing": True}, "with limit="),
        ({"filters": [("id", ">", 1)]}, {}, {"delete_missing": True}, "with filters="),
        ({}, {"if_exists": "append"}, {"delete_missing": True}, "needs a key"),
        ({}, {}, {"lookback": 1}, "needs a cursor"),
        ({"state": "s"}, {}, {}, "name="),
        ({}, {}, {"cusror": "at"}, "Did you mean 'cursor'"),
        ({}, {}, {"state_key": "tiny"}, "'state_key' is too weak"),
    ],
)
def test_settings_that_would_lose_rows_are_refused_at_once(
    clinic, depot, source, target, job, message
):
    with pytest.raises(transport.SettingsError, match=message):
        etl(clinic.at("visits", **source), depot.at(**target), **job)


def test_a_column_that_a_table_has_lost_still_stops_its_plugin(clinic, depot):
    job = etl(
        clinic.at("visits"), depot.at(), cursor="at", plugins=[{"use": "drop", "columns": ["mrn"]}]
    )
    job.run()
    clinic.run("alter table visits drop column mrn; insert into visits values (4, 30)")
    with pytest.raises(transport.PluginError, match="no column 'mrn'"):
        job.run()


def test_a_cancelled_run_commits_nothing(clinic, depot):
    @transport.Plugin(per_chunk=True)
    def cancelling(frame):
        job.cancel()
        return frame

    job = etl(clinic.at("visits"), depot.at(), cursor="at", plugins=[cancelling])
    with pytest.raises(transport.StoreError, match="interrupted|cancelled"):
        job.run()
    assert depot.query("select name from sqlite_master") == []
