"""A scripted Singer tap and target, and the shared message streams."""

import io
import json
import os
import subprocess
import sys
import tempfile
import textwrap
import time
import uuid
from dataclasses import dataclass
from pathlib import Path

import pytest

import transport
from tests.support.processes import BIN

CASES = Path(__file__).parents[1] / "singer_cases"

_TAP = """
import json, os, signal, subprocess, sys, time
here, words = os.path.dirname(__file__), sys.argv[1:]
if "--help" in words:
    sys.exit(print(HELP))
paths = {flag[2:]: path for flag, path in zip(words, words[1:]) if path.endswith(".json")}
given = {name: json.load(open(path)) for name, path in paths.items()}
with open(os.path.join(here, "runs"), "a") as runs:
    print(json.dumps({"words": words, "pid": os.getpid(), "paths": paths, **given}), file=runs)
if "--discover" in words:
    sys.exit(print(open(os.path.join(here, "catalog")).read()))
def send(**message):
    print(json.dumps(message), flush=True)
sys.stdout.buffer.write(open(os.path.join(here, "messages"), "rb").read())
sys.stdout.flush()
"""


def schema(stream="t", key=("id",), **properties):
    fields = {n: {"type": [t, "null"]} if isinstance(t, str) else t for n, t in properties.items()}
    document = {"type": "object", "properties": fields}
    return {"type": "SCHEMA", "stream": stream, "schema": document, "key_properties": list(key)}


def record(stream="t", /, **fields):
    return {"type": "RECORD", "stream": stream, "record": fields}


def state(**value):
    return {"type": "STATE", "value": value}


def lines(*messages):
    return b"".join(
        m if isinstance(m, bytes | memoryview) else json.dumps(m).encode() + b"\n" for m in messages
    )


def catalog_entry(message, about=None, fields=None, **more):
    metadata = [{"breadcrumb": ["properties", n], "metadata": m} for n, m in (fields or {}).items()]
    about = {"table-key-properties": message["key_properties"], **(about or {})}
    return {
        "tap_stream_id": message["stream"],
        "stream": message["stream"],
        "schema": message["schema"],
        "metadata": [*metadata, {"breadcrumb": [], "metadata": about}],
        **more,
    }


@dataclass(frozen=True)
class Scripted:
    folder: Path

    @property
    def command(self):
        return [sys.executable, "-S", str(self.folder / "connector.py")]

    @property
    def runs(self):
        """What each run was given: `words`, `config`, `catalog`, `state`, `paths` and `pid`."""
        return [json.loads(line) for line in (self.folder / "runs").read_text().splitlines()]

    @property
    def received(self):
        return [json.loads(line) for line in (self.folder / "received").read_text().splitlines()]


@pytest.fixture
def scripted_tap(tmp_path_factory):
    """Makes a tap that prints these messages, whatever is selected, and then runs some code."""

    def make(*messages, then="", streams=None, usage="--config --catalog --state --discover"):
        folder, printed = tmp_path_factory.mktemp("tap"), lines(*messages)
        if streams is None:
            schemas = [json.loads(line) for line in printed.splitlines() if b'"SCHEMA"' in line]
            streams = list({s["stream"]: catalog_entry(s) for s in reversed(schemas)}.values())[
                ::-1
            ]
        (folder / "messages").write_bytes(printed)
        (folder / "catalog").write_text(json.dumps({"streams": streams}, indent=2))
        (folder / "connector.py").write_text(f"HELP = {usage!r}{_TAP}{textwrap.dedent(then)}")
        return Scripted(folder)

    return make


@pytest.fixture
def scripted_target(tmp_path_factory):
    """Makes a target that keeps its input, and runs some code on each `message` and at the end."""

    def make(each="pass", end="state and print(json.dumps(state))"):
        folder = tmp_path_factory.mktemp("target")
        script = f"""
            import json, sys
            state = None
            with open({str(folder / "received")!r}, "a", buffering=1) as received:
                for line in sys.stdin:
                    received.write(line)
                    message = json.loads(line)
                    state = message["value"] if message["type"] == "STATE" else state
                    {each}
            {end}
        """
        (folder / "connector.py").write_text(textwrap.dedent(script))
        return Scripted(folder)

    return make


@pytest.fixture
def singer_program(tmp_path):
    """Runs `tap-transport` or `target-transport`. Each dict among the words becomes a file."""

    def run(role, *words, feed=b"", env=None, succeeds=True):
        command = [BIN / f"{role}-transport", *as_files(tmp_path, words)]
        environment = {**os.environ, **(env or {})}
        done = subprocess.run(
            command, input=feed, capture_output=True, cwd=tmp_path, env=environment, check=False
        )
        assert (done.returncode == 0) == succeeds, done.stderr.decode()
        return done

    return run


def as_files(folder, words):
    for word in words:
        if isinstance(word, dict):
            path = folder / f"{uuid.uuid4().hex}.json"
            path.write_text(json.dumps(word, default=str))
        yield str(path if isinstance(word, dict) else word)


def printed(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def load_messages(source, **settings):
    """What `target-transport` does with a file of messages, in this process. Gives its states."""
    from transport.errors import Boundary
    from transport.singer_programs.loading import load
    from transport.singer_programs.settings import TargetSettings

    own = {
        name: settings.pop(name) for name in list(settings) if name in TargetSettings.model_fields
    }
    with (
        tempfile.TemporaryFile() as file,
        transport.get.writer(**settings) as writer,
        Boundary("load"),
    ):
        file.write(source.read_bytes() if isinstance(source, Path) else source)
        file.seek(0)
        load(writer, TargetSettings(**own), file.fileno(), output := io.BytesIO())
    return [json.loads(line) for line in output.getvalue().splitlines()]


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except FileNotFoundError, ProcessLookupError:
        return False


def eventually(holds):
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.05)
