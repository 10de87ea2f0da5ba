"""The stores work in jobs, the picker and the Singer programs, with no code of their own."""

import json
import subprocess

import pytest
from transport_jupyter import Picker

import transport
from tests.support.processes import BIN

pytestmark = pytest.mark.slow


@pytest.fixture
def settings(request):
    given = request.getfixturevalue(request.param)
    return {**given, "table": "t"} if request.param == "mongodb" else given


def held(settings):
    with transport.get.reader(**settings) as reader:
        return reader.read(columns=["id", "n"]).sort_values("id").to_numpy().tolist()


@pytest.mark.parametrize("settings", ["mongodb", "couchdb", "iceberg"], indirect=True)
def test_incremental_jobs_go_in_and_out(settings, tmp_path):
    first, last = ({"database": str(tmp_path / f"{name}.db"), "table": "t"} for name in "ab")
    keyed = {"cursor": "n", "key": "id"}
    for rows in ({"id": [1, 2], "n": [1, 2]}, {"id": [2, 3], "n": [3, 4]}):
        transport.get.writer(**first).write(rows, if_exists="upsert", key="id")
        transport.get.etl(first, settings, name="in", **keyed).run()
        transport.get.etl(settings, last, name="out", **keyed).run()
    assert held(settings) == held(last) == [[1, 1], [2, 3], [3, 4]]


@pytest.mark.parametrize("settings", ["mongodb", "couchdb", "iceberg", "rabbitmq"], indirect=True)
def test_singer_messages_go_in_and_out(settings, tmp_path):
    def run(program, text=""):
        command = [BIN / program, "--config", tmp_path / "config.json"]
        done = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return [json.loads(line) for line in done.stdout.splitlines()]

    (tmp_path / "config.json").write_text(json.dumps(settings))
    schema = {"properties": {"id": {"type": "integer"}, "n": {"type": "integer"}}}
    messages = [
        {"type": "SCHEMA", "stream": "t", "schema": schema, "key_properties": ["id"]},
        {"type": "RECORD", "stream": "t", "record": {"id": 1, "n": 5}},
        {"type": "STATE", "value": {"at": 1}},
        {"type": "RECORD", "stream": "t", "record": {"id": 2, "n": 6}},
    ]
    run("target-transport", "".join(json.dumps(message) + "\n" for message in messages))
    records = [m["record"] for m in run("tap-transport") if m["type"] == "RECORD"]
    assert sorted((record["id"], record["n"]) for record in records) == [(1, 5), (2, 6)]


@pytest.mark.parametrize("settings", ["mongodb", "couchdb", "iceberg", "rabbitmq"], indirect=True)
def test_the_picker_previews_and_writes_code_that_reads(settings):
    transport.get.writer(**settings).write({"id": [1, 2], "n": [5, 6]})
    picker = Picker(**settings)
    (stream,) = picker.catalog
    picker.selection = [f"{stream.name}.n"]
    assert sorted(picker.preview()["n"]) == [5, 6]
    made = {}
    exec(picker.code, made)
    (frame,) = (value for value in made.values() if hasattr(value, "iloc"))
    assert sorted(frame["n"]) == [5, 6]
    assert held(settings) == [[1, 5], [2, 6]]
