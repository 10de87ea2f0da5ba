import json
from contextlib import nullcontext

import pytest

import transport
from tests.support.singer import catalog_entry, record, schema, state
from tests.support.sqlite_files import SqliteFile
from transport.get import etl

# Sends the rows of a file from its bookmark on, the boundary included, as real taps do.
INCREMENTAL = """
bookmarks = given.get("state", {}).get("bookmarks", {})
for stream, rows in json.load(open(os.path.join(here, "rows"))).items():
    since = bookmarks.get(stream, {}).get("at", 0)
    for row in rows:
        if row == "fail":
            sys.exit(1)
        if row["at"] >= since:
            send(type="RECORD", stream=stream, record=row)
    bookmarks[stream] = {"at": max(row["at"] for row in rows)}
    send(type="STATE", value={"bookmarks": bookmarks})
"""


@pytest.fixture
def tap(scripted_tap):
    schemas = [schema("keyed", id="integer", at="integer"), schema("bare", (), at="integer")]
    about = {"replication-method": "INCREMENTAL", "replication-key": "at"}
    streams = [catalog_entry(message, about) for message in schemas]
    made = scripted_tap(*schemas, then=INCREMENTAL, streams=streams)
    holds(made, keyed=[1, 2], bare=[1, 2, 2])
    return made


def holds(tap, keyed, bare):
    rows = {
        "keyed": [{"id": n, "at": at} for n, at in enumerate(keyed)],
        "bare": [at if at == "fail" else {"at": at} for at in bare],
    }
    (tap.folder / "rows").write_text(json.dumps(rows))


def syncs(tap):
    return [run.get("state") for run in tap.runs if "--discover" not in run["words"]]


def test_a_tap_resumes_from_state_in_the_target(tap, depot, move_machine):
    etl({"tap": tap.command}, depot.at(), name="t").run()
    holds(tap, keyed=[1, 3, 3], bare=[1, 2, 2, 2, 4])
    move_machine()
    etl({"tap": tap.command}, depot.at(), name="t").run()
    assert syncs(tap) == [None, {"bookmarks": {"keyed": {"at": 2}, "bare": {"at": 2}}}]
    assert depot.rows("keyed") == [(0, 1), (1, 3), (2, 3)]
    assert depot.rows("bare") == [(1,), (2,), (2,), (2,), (4,)]


def test_one_dropped_table_is_reloaded_alone(tap, depot):
    job = etl({"tap": tap.command}, depot.at())
    job.run()
    depot.run("drop table keyed")
    assert job.run().tables == {"keyed": 2, "bare": 0}


def test_targets_with_different_states_are_each_brought_up_to_date(tap, depot, tmp_path):
    other = SqliteFile(tmp_path / "other.db")
    etl({"tap": tap.command}, depot.at(), name="t").run()
    holds(tap, keyed=[1, 2, 5], bare=[1, 2, 2, 5])
    job = etl({"tap": tap.command}, [depot.at(), other.at()], name="t")
    job.run()
    job.run()
    assert len(syncs(tap)) == 4
    assert depot.rows("bare") == other.rows("bare") == [(1,), (2,), (2,), (5,)]


@pytest.mark.parametrize(
    ("seconds", "resumed"), [(0, {"bookmarks": {"keyed": {"at": 2}}}), (99, None)]
)
def test_a_failed_tap_keeps_only_committed_state(tap, depot, monkeypatch, seconds, resumed):
    monkeypatch.setattr("transport.jobs.run.COMMIT_SECONDS", seconds)
    holds(tap, keyed=[1, 2], bare=[1, "fail"])
    job = etl({"tap": tap.command}, depot.at())
    with pytest.raises(transport.StoreError):
        job.run()
    holds(tap, keyed=[1, 2], bare=[1, 2])
    job.run()
    assert syncs(tap)[-1] in (resumed, None)
    assert (len(depot.rows("keyed")), depot.rows("bare")) == (2, [(1,), (2,)])


def test_a_limited_run_saves_no_state(tap, depot):
    etl({"tap": tap.command, "table": "keyed", "limit": 1}, depot.at()).run()
    etl({"tap": tap.command, "table": "keyed"}, depot.at()).run()
    assert syncs(tap) == [None, None]
    assert len(depot.rows("keyed")) == 2


def test_a_replace_reads_the_tap_from_the_start(tap, depot):
    for _ in range(2):
        etl({"tap": tap.command}, depot.at(if_exists="replace"), name="t").run()
    assert syncs(tap) == [None, None]


def test_a_keyless_full_table_is_not_doubled(scripted_tap, depot):
    tap = scripted_tap(schema(key=(), n="integer"), record(n=1), state(bookmarks={"t": {}}))
    job = etl({"tap": tap.command}, depot.at())
    job.run()
    with pytest.raises(transport.SettingsError, match="already holds rows"):
        job.run()


def test_a_taps_state_is_sealed_when_plugins_run(scripted_tap, depot):
    tap = scripted_tap(
        schema(id="integer", mrn="string"), record(id=1, mrn="M-77"), state(at="M-77")
    )
    job = etl({"tap": tap.command}, depot.at(), plugins=[{"use": "drop", "columns": ["mrn"]}])
    job.run()
    job.run()
    assert syncs(tap)[-1] == {"at": "M-77"}
    assert "M-77" not in depot.dump()


@pytest.mark.parametrize(
    ("mark", "readable"),
    [
        ({"replication_key": "at", "replication_key_value": "2024-05-01T02:00:00+02:00"}, True),
        ({"last_id": 1, "version": 1714521600000}, True),
        ({"smith": {"id": 1}}, False),
        ({"id": 77}, False),
    ],
)
def test_a_taps_state_that_hides_nothing_resumes_anywhere(
    scripted_tap, depot, move_machine, mark, readable
):
    columns = schema(id="integer", mrn="string", at={"type": "string", "format": "date-time"})
    row = record(id=1, mrn="smith", at="2024-05-01T00:00:00Z")
    tap = scripted_tap(columns, row, state(bookmarks={"t": mark}))
    job = etl({"tap": tap.command}, depot.at(), plugins=[{"use": "drop", "columns": ["mrn"]}])
    job.run()
    move_machine()
    with nullcontext() if readable else pytest.warns(transport.TransportWarning, match="sealed"):
        job.run()
    assert syncs(tap)[-1] == ({"bookmarks": {"t": mark}} if readable else None)


@pytest.mark.parametrize(("hard_delete", "rows"), [(True, 0), (False, 1)])
def test_deleted_rows_go_unless_asked_to_stay(scripted_tap, depot, hard_delete, rows):
    columns = schema(id="integer", _sdc_deleted_at="string")
    tap = scripted_tap(columns, record(id=1), record(id=1, _sdc_deleted_at="2024-01-01"))
    etl({"tap": tap.command}, depot.at(), hard_delete=hard_delete).run()
    assert len(depot.rows("t")) == rows


def test_a_reader_resumes_a_tap_after_commit(tap):
    reader = transport.get.reader(tap=tap.command, table="keyed", state="mine")
    assert len(reader.read()) == len(reader.read()) == 2
    reader.commit()
    assert list(reader.read()["at"]) == [2]


def test_an_outside_target_moves_the_bookmark_only_by_confirming(clinic, scripted_target):
    confirming, silent = scripted_target(), scripted_target(end="pass")
    job = etl(clinic.at("visits"), {"target": confirming.command}, cursor="at")
    assert [job.run().rows_written for _ in range(2)] == [3, 0]
    job = etl(clinic.at("visits"), {"target": silent.command}, cursor="at")
    for _ in range(2):
        with pytest.warns(transport.TransportWarning, match="did not confirm"):
            assert job.run().rows_written == 3
