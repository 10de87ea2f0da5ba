"""A PipelineWise project through our own providers, against Wise's tap piped into Wise's target."""

import json
import shlex
import subprocess

import yaml

import transport
from benchmarks import data
from benchmarks.harness import OURS, Case, Contender
from tests.support.connectors import installed
from tests.support.databases import HOST, postgresql_connection
from tests.support.pipelinewise import db_conn, table
from tests.support.processes import BIN

THEIRS = "Wise's tap and target"


def cases(bench):
    port, rows = bench.postgresql_port, max(bench.rows // 10, 1)
    with postgresql_connection(port) as admin:
        admin.execute("create database project")
    store = {"provider": "postgresql", "host": HOST, "port": port}
    store |= {"database": "project", "username": "owner"}
    transport.get.writer(**store, table="orders").write(data.orders(rows), key="id")
    connection = db_conn(store)

    (folder := bench.folder / "project").mkdir()
    schemas = [{"source_schema": "public", "target_schema": "ours", "tables": [table("orders")]}]
    tap = {"id": "shop", "type": "tap-postgres", "target": "dwh", "schemas": schemas}
    for name, part in {"tap": tap, "target": {"id": "dwh", "type": "target-postgres"}}.items():
        (folder / f"{name}_{part['id']}.yml").write_text(yaml.dump({**part, "db_conn": connection}))

    def read_back(name):
        schema = "ours" if name == OURS else "theirs"
        columns = ["id", "price", "email", "note"]
        return transport.get.reader(**store, schema=schema, table="orders").arrow(columns=columns)

    contenders = [
        Contender(OURS, [BIN / "transport", "run", folder]),
        Contender(THEIRS, _pipe(bench.folder, connection), target=2),
    ]
    name = f"PipelineWise project, FULL_TABLE of {rows:,} rows, whole process"
    yield Case(name, contenders, read_back=read_back)


def _pipe(folder, connection):
    tap = installed("pipelinewise-tap-postgres==2.1.0", python="3.11") / "tap-postgres"
    target = installed("pipelinewise-target-postgres==2.1.2", python="3.11") / "target-postgres"
    config, properties = folder / "wise.json", folder / "wise-properties.json"
    settings = {**connection, "filter_schemas": "public", "default_target_schema": "theirs"}
    config.write_text(json.dumps({**settings, "primary_key_required": False}))
    found = subprocess.run([tap, "--config", config, "--discover"], capture_output=True, check=True)
    catalog = json.loads(found.stdout)
    for stream in catalog["streams"]:
        own = next(entry["metadata"] for entry in stream["metadata"] if not entry["breadcrumb"])
        own |= {"selected": stream["table_name"] == "orders", "replication-method": "FULL_TABLE"}
    properties.write_text(json.dumps(catalog))
    commands = [[tap, "--config", config, "--properties", properties], [target, "--config", config]]
    pipe = " | ".join(shlex.join(map(str, command)) for command in commands)
    return ["bash", "-o", "pipefail", "-c", pipe]
