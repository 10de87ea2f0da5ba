"""Connectors from PyPI, and Meltano, each in an environment of its own."""

import datetime as dt
import json
import os
import subprocess
import threading
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pandas as pd
import pytest

import transport
from tests.support.connectors import installed
from tests.support.processes import BIN, run_transport
from tests.support.singer import lines, load_messages

PEOPLE = [{"id": 1, "zip": "00501"}, {"id": 2, "zip": "02134"}]


@pytest.fixture
def people(tmp_path):
    """The config with which tap-jsonl reads `PEOPLE`."""
    (path := tmp_path / "people.jsonl").write_bytes(lines(*PEOPLE))
    return {"path": str(path), "primary_keys": ["id"]}


@pytest.fixture
def visits(postgresql):
    writer = transport.get.writer(**postgresql)
    writer.execute("create table visits (id int primary key, fee numeric, at timestamptz)")
    writer.execute(
        "insert into visits values (1, 12345678901234567890.123456789, '2024-01-01 10:00+05'),"
        " (2, 0.5, '2024-01-02 00:00Z')"
    )
    return writer


def login(postgresql):
    place = {name: postgresql[name] for name in ("host", "port", "database")}
    return place | {"user": postgresql["username"], "password": "unused"}


def test_a_tap_into_a_frame_and_by_a_job_into_sqlite(people, tmp_path):
    source = {"tap": installed("tap-jsonl==0.3.1") / "tap-jsonl", "config": people}

    frame = transport.get.reader(**source).read()
    assert frame[["id", "zip"]].to_dict("records") == PEOPLE

    transport.get.etl(source, {"database": str(tmp_path / "people.db")}).run()
    stored = transport.get.reader(tmp_path / "people.db").read()
    assert stored[["id", "zip"]].to_dict("records") == PEOPLE


@pytest.mark.slow
def test_a_tap_from_pypi_is_added_and_passes_its_checks(people, tmp_path):
    installed("tap-jsonl==0.3.1")
    added = run_transport("connector-add", "lines", "tap-jsonl==0.3.1")
    assert added.returncode == 0, added.stderr
    (config := tmp_path / "config.json").write_text(json.dumps(people))
    checked = run_transport("connector-test", "lines", "--config", config)
    assert (checked.returncode, checked.stdout.count("pass ")) == (0, 5), checked.stdout


@pytest.mark.slow
def test_an_sdk_tap_with_state_and_with_batch(postgresql, visits, tmp_path):
    tap = installed("meltanolabs-tap-postgres==0.10.0") / "tap-postgres"
    config = login(postgresql) | {"filter_schemas": ["public"]}
    reader = transport.get.reader(tap=tap, config=config, replication_key="at", state="visits")
    first = reader.read("public.visits")
    assert first["fee"].tolist() == [Decimal("12345678901234567890.123456789"), Decimal("0.5")]
    assert first["at"][0] == pd.Timestamp("2024-01-01T05:00Z")
    reader.commit()
    visits.execute("insert into visits values (3, 1, '2024-01-03 00:00Z')")
    assert reader.read()["id"].tolist() == [2, 3]

    (folder := tmp_path / "batch files").mkdir()
    encoding = {"format": "jsonl", "compression": "none"}
    batches = {"batch_config": {"encoding": encoding, "storage": {"root": f"file://{folder}"}}}
    found = transport.get.reader(tap=tap, config=config | batches).read(select="!*.fee")
    assert (found["id"].tolist(), list(found)) == ([1, 2, 3], ["id", "at"])
    assert list(folder.iterdir())


@pytest.mark.slow
def test_wises_tap_whose_stream_has_several_names(postgresql, visits):
    tap = installed("pipelinewise-tap-postgres==2.1.0", python="3.11") / "tap-postgres"
    config = login(postgresql) | {"dbname": postgresql["database"], "filter_schemas": "public"}
    found = transport.get.reader(tap=tap, config=config).read("visits")
    assert sorted(found["id"]) == [1, 2]


class _GitHub(BaseHTTPRequestHandler):
    def do_GET(self):
        is_labels = self.path.partition("?")[0].endswith("/labels")
        body = json.dumps([{"id": 7, "name": "bug"}] if is_labels else []).encode()
        self.send_response(200)
        self.send_header("X-RateLimit-Remaining", "5000")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.mark.slow
def test_a_tap_that_reads_only_properties():
    tap = installed("tap-github==4.0.0") / "tap-github"
    with ThreadingHTTPServer(("127.0.0.1", 0), _GitHub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        config = {
            "base_url": f"http://127.0.0.1:{server.server_port}",
            "access_token": "unused",
            "repository": "team/project",
            "start_date": "2024-01-01T00:00:00Z",
        }
        try:
            found = transport.get.reader(tap=tap, config=config).read("issue_labels")
        finally:
            server.shutdown()
    assert found["name"].tolist() == ["bug"]


@pytest.mark.slow
def test_a_frame_goes_to_the_sdks_postgresql_target(postgresql):
    target = installed("meltanolabs-target-postgres==0.8.1") / "target-postgres"
    row = {
        "id": 1,
        "fee": Decimal("12345678901234567890.123456789"),
        "at": pd.Timestamp("2024-01-01T10:00+05:00"),
        "tags": ["a", "b"],
        "home": {"zip": "00501"},
        "paid": False,
    }
    config = login(postgresql) | {"default_target_schema": "public"}
    transport.get.writer(target=target, config=config).write([row], table="visits", key="id")
    stored = transport.get.reader(**postgresql).read("visits", columns=list(row))
    # This target makes its columns zoneless, so the instant is right only if it is sent in UTC.
    assert stored.to_dict("records") == [row | {"at": dt.datetime(2024, 1, 1, 5)}]


@pytest.mark.slow
def test_a_job_resumes_through_a_legacy_target(tmp_path):
    target = installed("target-jsonl==0.1.4") / "target-jsonl"
    config = {"destination_path": str(tmp_path / "out"), "do_timestamp_file": False}
    source = {"database": str(tmp_path / "in.db"), "table": "people"}
    job = transport.get.etl(source, {"target": target, "config": config}, name="out", cursor="id")
    for person in PEOPLE:
        transport.get.writer(**source).write([person])
        job.run()
    sent = (tmp_path / "out/people.jsonl").read_text().splitlines()
    assert list(map(json.loads, sent)) == PEOPLE


INVALID = {
    "invalid_schema": "no properties",
    "record_before_schema": "before its SCHEMA",
    "record_missing_key_property": "Key column 'id'",
    "record_missing_required_property": "requires",
}


@pytest.mark.slow
@pytest.mark.parametrize("provider", ["sqlite", "postgresql"])
def test_the_sdks_target_streams(provider, request, tmp_path):
    environment = installed("tap-jsonl==0.3.1").parent
    streams = sorted(environment.glob("lib/*/*/singer_sdk/testing/target_test_streams/*.singer"))
    assert len(streams) >= 20
    is_file = provider == "sqlite"
    store = {"database": str(tmp_path / "t.db")} if is_file else request.getfixturevalue(provider)
    expected = {}
    for path in streams:
        text = path.read_bytes()
        refusal = INVALID.get(path.stem) or (not is_file and b"\\u0000" in text and "NUL")
        if refusal:
            with pytest.raises(transport.DataError, match=refusal):
                load_messages(text, **store)
            continue
        load_messages(text, **store)
        keys = {}
        for message in map(json.loads, text.splitlines()):
            if message["type"] == "SCHEMA":
                keys[message["stream"]] = message.get("key_properties")
                expected.setdefault(message["stream"], set())
            elif message["type"] == "RECORD":
                key, rows = keys[message["stream"]], expected[message["stream"]]
                rows.add(tuple(message["record"][name] for name in key) if key else len(rows))
    stored = transport.get.reader(**store).read_all()
    assert {n: len(frame) for n, frame in stored.items()} == {
        n: len(k) for n, k in expected.items()
    }


@pytest.mark.slow
def test_meltano_runs_our_tap_and_our_target(people, tmp_path):
    def plugin(program, config, *capabilities):
        kinds = {list: "array", bool: "boolean", str: "string"}
        return {
            "name": program.name,
            "namespace": program.name.replace("-", "_"),
            "executable": str(program),
            "capabilities": capabilities,
            "settings": [{"name": n, "kind": kinds[type(v)]} for n, v in config.items()],
            "config": config,
        }

    ehr, copy = str(tmp_path / "ehr.db"), str(tmp_path / "copy.db")
    transport.get.writer(ehr).write([p | {"ssn": "078"} for p in PEOPLE], table="people", key="id")
    taps = ("discover", "catalog", "state")
    ours = plugin(BIN / "tap-transport", {"database": ehr}, *taps) | {
        "select": ["people.*", "!people.ssn"],
        "metadata": {"people": {"replication-method": "INCREMENTAL", "replication-key": "id"}},
    }
    jsonl = {"destination_path": str(tmp_path / "out"), "do_timestamp_file": False}
    project = {
        "version": 1,
        "send_anonymous_usage_stats": False,
        "default_environment": "test",
        "environments": [{"name": "test"}],
        "plugins": {
            "extractors": [
                ours,
                plugin(installed("tap-jsonl==0.3.1") / "tap-jsonl", people, *taps),
            ],
            "loaders": [
                plugin(BIN / "target-transport", {"database": copy}),
                plugin(installed("target-jsonl==0.1.4") / "target-jsonl", jsonl),
            ],
        },
    }
    (tmp_path / "meltano.yml").write_text(json.dumps(project))

    def run(*blocks):
        quiet = {"MELTANO_CLI_DISABLE_VERSION_CHECK": "true", "MELTANO_DISABLE_TRACKING": "true"}
        command = [installed("meltano") / "meltano", "run", "--no-install", *blocks]
        done = subprocess.run(
            command,
            cwd=tmp_path,
            env=os.environ | quiet,
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == 0, done.stderr[-3000:]

    run("tap-transport", "target-jsonl", "tap-jsonl", "target-transport")
    assert transport.get.reader(copy).read()[["id", "zip"]].to_dict("records") == PEOPLE
    run("tap-transport", "target-jsonl")
    sent = (tmp_path / "out/people.jsonl").read_text().splitlines()
    assert list(map(json.loads, sent)) == [*PEOPLE, PEOPLE[-1]]
