"""Singer messages into a frame and into PostgreSQL, and PostgreSQL into messages."""

import json
import shlex

import pyarrow as pa
import pyarrow.json

import transport
from benchmarks import data
from benchmarks.harness import OURS, Case, Contender
from tests.support.connectors import installed
from tests.support.databases import HOST, postgresql_connection
from tests.support.processes import BIN
from transport.formats.json_records import json_lines
from transport.formats.singer.encoder import Encoder
from transport.singer_programs.catalogs import singer_catalog

STATE_EVERY = 10_000
EXTRACTED = b',"time_extracted":"2025-01-01T00:00:00.123456+00:00"}'
LOOP = """
rows = {{}}
with subprocess.Popen([tap, "--catalog"], stdout=subprocess.PIPE) as process:
    for line in process.stdout:
        message = {loads}(line)
        if message["type"] == "RECORD":
            rows.setdefault(message["stream"], []).append(message["record"])
frames = [pd.DataFrame(records) for records in rows.values()]
for frame in frames:
    if "ordered_at" in frame:
        frame["ordered_at"] = pd.to_datetime(frame["ordered_at"], format="ISO8601")
result = frames[0]
"""


def cases(bench):
    orders = data.orders(bench.rows)
    yield into_frames(bench, "Singer stream → frame", {"orders": orders}, target=3)
    some = orders[: bench.rows // 5]
    unrounded = some.set_column(3, "price", pa.array(some["price"].to_numpy() / 7))
    shapes = {name: {"t": table} for name, table in data.shapes(bench.rows).items()}
    shapes["17-digit floats"] = {"t": unrounded}
    shapes["200 small streams"] = {f"t{n}": data.orders(500, n * 500) for n in range(200)}
    for name, streams in shapes.items():
        yield into_frames(bench, f"Singer stream → frame, {name}", streams)
    yield into_frames(bench, "Singer stream → frame, a state after each row", {"t": some}, every=1)
    yield into_postgresql(bench, orders)
    yield from_postgresql(bench, orders)


def write_messages(path, streams, every=STATE_EVERY):
    """Gives the catalog. The SCHEMA is in standard words only, as another tap's would be."""
    encoder, entries = Encoder(), []
    with path.open("wb") as file:
        for stream, table in streams.items():
            entry = json.loads(encoder.schema(stream, table, ["id"]))
            for field in entry["schema"]["properties"].values():
                field.pop("x-transport-type", None)
            file.write(json.dumps(entry).encode() + b"\n")
            entries.append({"tap_stream_id": stream, "stream": stream, "schema": entry["schema"]})
            prefix = b'{"type":"RECORD","stream":"%b","record":' % stream.encode()
            state = encoder.state({"bookmarks": {stream: {"replication_key": "id"}}})
            for start in range(0, len(table), STATE_EVERY):
                lines = bytes(json_lines(table.slice(start, STATE_EVERY), prefix, EXTRACTED))
                file.write(lines.replace(b"\n", b"\n" + state) if every == 1 else lines + state)
    return {"streams": entries}


def into_frames(bench, name, streams, target=None, every=STATE_EVERY):
    """The tap only prints a file, so what is timed is the reading of it."""
    messages, tap = bench.folder / "messages.jsonl", bench.folder / "tap"
    catalog = write_json(bench, "catalog", write_messages(messages, streams, every))
    tap.write_text(
        f'#!/bin/sh\ncase "$*" in\n*--help*) ;;\n*--discover*) cat {shlex.quote(str(catalog))} ;;\n'
        f"*) exec cat {shlex.quote(str(messages))} ;;\nesac\n"
    )
    tap.chmod(0o700)
    ours = "result, *_ = transport.get.reader(tap=tap).read_all().values()"
    setup = "import json, subprocess, orjson, pandas as pd"
    contenders = [
        Contender(OURS, ours, "import transport, pandas"),
        Contender(
            "orjson loop", LOOP.format(loads="orjson.loads"), setup, peer=True, target=target
        ),
    ]
    if target:
        contenders.append(Contender("json loop", LOOP.format(loads="json.loads"), setup, peer=True))
    return Case(name, contenders, {"tap": tap})


def write_json(bench, name, document):
    (path := bench.folder / f"{name}.json").write_text(json.dumps(document))
    return path


def database(bench, name):
    """A new database's settings, as we and as the MeltanoLabs connectors take them."""
    with postgresql_connection(bench.postgresql_port) as admin:
        admin.execute(f"create database {name}")
    place = {"host": HOST, "port": bench.postgresql_port, "database": name}
    theirs = place | {"user": "owner", "password": "unused"}
    return place | {"provider": "postgresql", "username": "owner"}, theirs


def into_postgresql(bench, orders):
    write_messages(messages := bench.folder / "messages.jsonl", {"orders": orders})
    ours, theirs = database(bench, "singer_in")
    theirs |= {"default_target_schema": "public", "use_copy": True, "batch_size_rows": 100_000}
    theirs |= {"validate_records": False, "add_record_metadata": False, "activate_version": False}
    peer = installed("meltanolabs-target-postgres==0.8.1") / "target-postgres"
    each = {
        "setup": "import transport",
        "before": "transport.get.writer(**store).execute('drop table if exists orders')",
        "stdin": messages,
    }
    command = [BIN / "target-transport", "--config", write_json(bench, "ours", ours)]
    their_command = [peer, "--config", write_json(bench, "theirs", theirs)]
    return Case(
        "Singer stream → PostgreSQL, whole process",
        [
            Contender(OURS, command, **each),
            Contender("MeltanoLabs target, tuned", their_command, target=10, **each),
        ],
        {"store": ours},
        expected=orders,
        read_back=lambda _: transport.get.reader(**ours).arrow("orders"),
        megabytes=500,
    )


def from_postgresql(bench, orders):
    ours, theirs = database(bench, "singer_out")
    transport.get.writer(**ours).write(orders, table="orders", key="id")
    theirs["filter_schemas"] = ["public"]
    peer = installed("meltanolabs-tap-postgres==0.10.0") / "tap-postgres"
    output = bench.folder / "printed.jsonl"

    def read_back(_):
        only_records = pyarrow.json.ParseOptions(
            pa.schema([("record", pa.struct(list(orders.schema)))]),
            unexpected_field_behavior="ignore",
        )
        records = pyarrow.json.read_json(output, parse_options=only_records)["record"]
        return pa.Table.from_struct_array(records.drop_null())

    command = [BIN / "tap-transport", "--config", write_json(bench, "ours", ours)]
    their_command = [peer, "--config", write_json(bench, "theirs", theirs)]
    # This tap sends nothing until a catalog selects it.
    catalog = singer_catalog(transport.get.reader(tap=peer, config=theirs))
    their_command += ["--catalog", write_json(bench, "selected", catalog)]
    return Case(
        "PostgreSQL → Singer stream, whole process",
        [
            Contender(OURS, command, stdout=output),
            Contender("MeltanoLabs tap", their_command, stdout=output, target=15),
        ],
        expected=orders,
        read_back=read_back,
        megabytes=500,
    )
