import datetime as dt
import io
import json
import sqlite3
from contextlib import closing
from functools import partial

import pytest
from click.testing import CliRunner

import transport
from tests.support.processes import run_transport
from tests.support.singer import load_messages, printed
from transport.singer_programs import tap, target
from transport.singer_programs.catalogs import discovered, singer_catalog
from transport.singer_programs.settings import TAP, TapSettings
from transport.singer_programs.sync import Sync


@pytest.fixture
def ehr(tmp_path):
    execute(
        path := tmp_path / "ehr.db",
        """create table users (id integer primary key, name text, ssn text, seen text);
        insert into users values (1, 'Ana', '078', '2024-01-01 10:00:00'),
            (2, 'Bo', '079', '2024-01-02 10:00:00');
        create table log (n integer); insert into log values (1), (2), (2);
        create table empty (day date)""",
    )
    return {"database": str(path)}


def execute(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


def synced(settings, catalog=None, state=None, **own):
    output = io.BytesIO()
    with transport.get.reader(**settings) as reader:
        Sync(reader, TapSettings(**own), catalog, output).rows(state, sample=False)
    return [json.loads(line) for line in output.getvalue().splitlines()]


def of_type(messages, kind, part):
    return [message[part] for message in messages if message["type"] == kind]


def test_the_program_discovers_selects_and_resumes(singer_program, ehr):
    catalog = json.loads(singer_program("tap", "--config", ehr, "--discover").stdout)
    (users,) = catalog["streams"] = [e for e in catalog["streams"] if e["stream"] == "users"]
    for item in users["metadata"]:
        if item["breadcrumb"]:
            item["metadata"]["selected"] = item["breadcrumb"][1] == "name"
        else:
            item["metadata"] |= {"replication-method": "INCREMENTAL", "replication-key": "id"}
    state = {"bookmarks": {"users": {"replication_key": "id", "replication_key_value": 2}, "x": 1}}
    words = ["--config", ehr, "--catalog", catalog, "--state", state]
    declared, row, last = printed(singer_program("tap", *words))
    assert (list(declared["schema"]["properties"]), declared["key_properties"]) == (
        ["id", "name"],
        ["id"],
    )
    assert row["record"] == {"id": 2, "name": "Bo"}
    assert last["value"] == state


def test_a_rerun_gives_late_ties_and_doubles_no_keyless_row(ehr):
    own = {"replication": {"log": {"key": "n"}, "users": {"key": "seen"}}}
    (state,) = of_type(synced(ehr, **own), "STATE", "value")
    seen = {"replication_key": "seen", "replication_key_value": "2024-01-02 10:00:00"}
    assert state["bookmarks"]["users"] == seen
    execute(
        ehr["database"],
        "insert into log values (2), (3);"
        "insert into users values (3, '', '', '2024-01-02 11:00:00')",
    )
    rows = of_type(synced(ehr, state=state, **own), "RECORD", "record")
    assert [row["n"] for row in rows if "n" in row] == [2, 3]
    assert [row["id"] for row in rows if "id" in row] == [2, 3]


@pytest.mark.parametrize("zone", [None, dt.UTC])
@pytest.mark.parametrize(
    "since", ["2024-01-02", "2024-01-02T00:00:00", "2024-01-02T00:00:00+00:00"]
)
def test_a_bookmark_in_utc_suits_a_cursor_with_or_without_a_zone(since, zone, tmp_path):
    source = {"database": str(tmp_path / "t.db")}
    rows = [{"id": day, "at": dt.datetime(2024, 1, day, 23, tzinfo=zone)} for day in (1, 2)]
    transport.get.writer(**source).write(rows, table="t", key="id")
    state = {"bookmarks": {"t": {"replication_key": "at", "replication_key_value": since}}}
    messages = synced(source | {"cursor": "at"}, state=state)
    assert [row["id"] for row in of_type(messages, "RECORD", "record")] == [2]


def test_test_modes_send_one_record_or_only_schemas(singer_program, ehr, tmp_path):
    sample = printed(singer_program("tap", "--config", ehr, "--test"))
    assert sorted(of_type(sample, "RECORD", "stream")) == ["log", "users"]
    assert not of_type(sample, "STATE", "value")
    schemas = singer_program("tap", "--config", ehr, "--test=schema")
    assert singer_program("tap", "--test", "schema", "--config", ehr).stdout == schemas.stdout
    load_messages(schemas.stdout, database=str(tmp_path / "copy.db"))
    copy = transport.get.reader(tmp_path / "copy.db")
    assert copy.meta("empty") == [{"name": "day", "type": "date"}]
    assert copy.discover()["users"].key == ("id",)
    assert copy.read("users").empty


def test_plugins_shape_the_schema_and_cannot_print_on_stdout(singer_program, ehr, tmp_path):
    (code := tmp_path / "noisy.py").write_text(
        "import os, transport\nprint('loading')\n@transport.Plugin(name='loud')\n"
        "def loud(frame):\n    print('hello'); os.system('echo child')\n"
        "    return frame.drop(columns='ssn').assign(adult=True)\n"
    )
    assert run_transport("plugin-add", "noisy", code).returncode == 0
    config = ehr | {"table": "users", "plugins": ["noisy@loud"]}
    done = singer_program("tap", "--config", config)
    assert list(printed(done)[0]["schema"]["properties"]) == ["id", "name", "seen", "adult"]
    assert b"hello" in done.stderr
    assert b"child" in done.stderr


def test_discovery_shows_the_columns_after_plugins(ehr):
    plugins = [{"use": "drop", "columns": ["ssn", "id"]}]
    (users,) = discovered(
        transport.get.reader(**ehr, table="users", plugins=plugins), TapSettings()
    )["streams"]
    assert (list(users["schema"]["properties"]), users["key_properties"]) == (["name", "seen"], [])


def test_a_masked_key_is_not_offered_for_upserts(ehr):
    @transport.Plugin(name="blank")
    def blank(frame):
        return frame.assign(id=0)

    settings = ehr | {"table": "users", "plugins": [blank]}
    with pytest.raises(transport.DataError, match="share a key"):
        synced(settings)
    assert of_type(synced(settings, key=[]), "SCHEMA", "key_properties") == [[]]


def test_members_of_objects_are_deselected_and_flattened(tmp_path):
    (path := tmp_path / "t.jsonl").write_text('{"id": 1, "home": {"zip": "1", "at": {"n": [2]}}}')
    settings = {"path": str(path)}
    catalog = singer_catalog(transport.get.reader(**settings))
    member = {
        "breadcrumb": ["properties", "home", "properties", "zip"],
        "metadata": {"selected": False},
    }
    catalog["streams"][0]["metadata"].append(member)
    messages = synced(settings, catalog, flattening_enabled=True, flattening_max_depth=1)
    assert of_type(messages, "RECORD", "record") == [{"id": 1, "home__at": {"n": [2]}}]


def test_a_selection_of_any_reader_is_a_catalog(ehr):
    catalog = singer_catalog(transport.get.reader(**ehr), ["users.name"], {"users": {"key": "id"}})
    messages = synced(ehr, json.loads(json.dumps(catalog)))
    assert of_type(messages, "RECORD", "record") == [
        {"id": 1, "name": "Ana"},
        {"id": 2, "name": "Bo"},
    ]
    assert messages[-1]["value"]["bookmarks"]["users"]["replication_key_value"] == 2


def test_config_is_layered(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.json").write_text(
        '{"host": "a", "table": "a", "types": {"x": "text"}, "port": 1}'
    )
    (tmp_path / "b.json").write_text('{"table": "b", "types": {"y": "text"}, "limit": 1}')
    (tmp_path / ".env").write_text(
        "TAP_TRANSPORT_PORT=2\nTAP_TRANSPORT_LIMIT=2\nTAP_TRANSPORT_PASSWORD=007"
    )
    monkeypatch.setenv("TAP_TRANSPORT_PORT", "3")
    monkeypatch.setenv("TAP_TRANSPORT_COLUMNS", '["id"]')
    monkeypatch.setenv("TAP_TRANSPORT_FLATTENING_ENABLED", "True")
    files = {"host": "a", "table": "b", "types": {"y": "text"}, "port": 1, "limit": 1}
    assert TAP.configured(["a.json", "b.json"])[1] == files
    own, settings = TAP.configured(["a.json", "ENV", "b.json"])
    assert settings == files | {"port": 3, "limit": 2, "columns": ["id"], "password": "007"}
    assert own.flattening_enabled


@pytest.mark.parametrize("role", ["tap", "target"])
def test_a_program_describes_itself_without_a_config(role, singer_program):
    about = json.loads(singer_program(role, "--about", "--format=json").stdout)
    assert about["name"] == f"{role}-transport"
    assert about["settings"]["properties"]["password"]["secret"] is True
    assert "host" in about["providers"]["postgresql"]
    shown = partial(CliRunner().invoke, {"tap": tap, "target": target}[role].command)
    assert "| password |" in shown("--about --format markdown").stdout
    assert "--config" in shown("--about").stdout
    assert transport.__version__ in shown("--version").stdout
    assert "--about" in shown("--help").stdout


def test_a_failure_is_one_line_on_stderr(singer_program, ehr):
    done = singer_program("tap", "--config", ehr | {"tabel": "users"}, succeeds=False)
    assert done.stdout == b""
    assert b"Did you mean 'table'" in done.stderr
    assert b"Traceback" not in done.stderr
