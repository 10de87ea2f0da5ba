"""A scripted Singer tap and target, and the shared message streams."""

import json
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import pytest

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
    return b"".join(m if isinstance(m, bytes) else json.dumps(m).encode() + b"\n" for m in messages)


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
