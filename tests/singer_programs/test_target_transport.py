import json
import subprocess

import pytest

import transport
from tests.support.processes import BIN
from tests.support.singer import as_files, lines, load_messages, printed, record, schema, state
from transport import DataError, PluginError

KEYED = schema("keyed", id="integer", v="string", _sdc_deleted_at="string")
KEYLESS = schema("keyless", key=(), id="integer")


@pytest.fixture
def database(tmp_path):
    return str(tmp_path / "loaded.db")


def rows(database, table, *columns):
    return transport.get.reader(database).arrow(table, columns=columns or None).to_pylist()


def test_keyed_streams_upsert_and_others_append(singer_program, database, tmp_path):
    for value in "ab":
        feed = lines(
            KEYED, KEYLESS, record("keyed", id=1, v=value), record("keyless", id=1), state(v=value)
        )
        (tmp_path / "messages").write_bytes(feed)
        env = {"TARGET_TRANSPORT_DATABASE": database}
        done = singer_program("target", "--config=ENV", "--input", "messages", env=env)
        assert printed(done) == [{"v": value}]
    assert rows(database, "keyed", "id", "v") == [{"id": 1, "v": "b"}]
    assert rows(database, "keyless") == [{"id": 1}] * 2


def test_a_state_is_printed_midway_and_its_rows_survive_a_kill(database, tmp_path):
    command = [BIN / "target-transport", *as_files(tmp_path, ["--config", {"database": database}])]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as target:
        try:
            for n in (1, 2):
                target.stdin.write(lines(KEYLESS, record("keyless", id=n), state(n=n)))
                target.stdin.flush()
                assert json.loads(target.stdout.readline()) == {"n": n}
            target.stdin.write(lines(record("keyless", id=3)))
            target.stdin.flush()
        finally:
            target.kill()
    assert rows(database, "keyless") == [{"id": 1}, {"id": 2}]


def test_no_state_is_printed_for_rows_that_failed(singer_program, database):
    feed = lines(KEYED, record("keyed", id=1), record("keyed", v="no key"), state(n=1))
    done = singer_program("target", "--config", {"database": database}, feed=feed, succeeds=False)
    assert done.stdout == b""
    assert b"Key column 'id' is null" in done.stderr


def test_each_stream_is_a_file_of_a_folder(tmp_path):
    feed = lines(KEYED, KEYLESS, record("keyed", id=1, v="a"), record("keyless", id=2))
    for _ in range(2):
        load_messages(feed, path=f"{tmp_path}/out/", format="csv")
    assert transport.get.reader(tmp_path / "out/keyless.csv").read()["id"].tolist() == [2, 2]
    assert set(transport.get.reader(tmp_path / "out/keyed.csv").read()["v"]) == {"a"}


@pytest.mark.parametrize(("hard_delete", "left"), [(True, [2]), (False, [1, 2])])
def test_deleted_rows_go_or_are_marked(hard_delete, left, database):
    load_messages(lines(KEYED, record("keyed", id=1), record("keyed", id=2)), database=database)
    gone = record("keyed", id=1, _sdc_deleted_at="2024-01-01T00:00:00Z")
    load_messages(lines(KEYED, gone), database=database, hard_delete=hard_delete)
    assert sorted(row["id"] for row in rows(database, "keyed")) == left


def test_the_same_version_again_is_no_truncate_and_a_failed_load_removes_nothing(database):
    def versioned(version, row, *more):
        activate = {"type": "ACTIVATE_VERSION", "stream": "keyed", "version": version}
        return lines(KEYED, activate, record("keyed", id=row) | {"version": version}, *more)

    load_messages(versioned(1, 1), database=database)
    load_messages(versioned(1, 2), database=database)
    with pytest.raises(DataError):
        load_messages(
            versioned(2, 3, state(n=1), b"{broken\n"), database=database, commit_seconds=0
        )
    assert [row["id"] for row in rows(database, "keyed")] == [1, 2, 3]
    load_messages(versioned(2, 4), database=database)
    assert [row["id"] for row in rows(database, "keyed")] == [3, 4]


def test_metadata_columns_and_flattening(database):
    sent = record(id=1, o={"a": {"b": 1}}) | {"time_extracted": "2024-01-01T00:00:00Z"}
    settings = {"add_record_metadata": True, "flattening_enabled": True, "flattening_max_depth": 1}
    load_messages(lines(schema(id="integer", o="object"), sent), database=database, **settings)
    (row,) = transport.get.reader(database).read().to_dict("records")
    assert (row["o__a"], row["_sdc_extracted_at"].year) == ({"b": 1}, 2024)
    assert set(row) == {"id", "o__a", "_sdc_extracted_at", "_sdc_batched_at", "_sdc_deleted_at"}


def test_a_mask_for_a_misspelt_table_commits_nothing(database):
    load_messages(lines(KEYED), database=database)
    plugins = [{"use": "drop", "columns": ["v"], "only_tables": ["keyd"]}]
    feed = lines(KEYED, record("keyed", id=1, v="clear"), state(n=1))
    with pytest.raises(PluginError, match="Did you mean 'keyed'"):
        load_messages(feed, database=database, plugins=plugins, commit_seconds=0)
    assert rows(database, "keyed") == []


def test_a_key_that_changes_is_refused(database):
    other = KEYED | {"key_properties": ["v"]}
    feed = lines(KEYED, record("keyed", id=1, v="a"), other, record("keyed", id=1, v="b"))
    with pytest.raises(DataError, match="key_properties"):
        load_messages(feed, database=database)


def test_a_mask_over_the_key_merges_no_rows(database):
    plugins = [{"use": "mask", "columns": "id", "type": "MASK-NUMBER"}]
    feed = lines(KEYED, record("keyed", id=1), record("keyed", id=2))
    with pytest.raises(DataError, match="share a key"):
        load_messages(feed, database=database, plugins=plugins)
    load_messages(feed, database=database, plugins=plugins, if_exists="append")
    assert rows(database, "keyed", "id") == [{"id": 0}] * 2
