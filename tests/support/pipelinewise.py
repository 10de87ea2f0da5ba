"""Writes PipelineWise project folders, and registers connectors for them."""

import shlex

import pytest
import yaml


def db_conn(database):
    return {
        "host": database["host"],
        "port": database["port"],
        "user": database["username"],
        "password": "not-checked",
        "dbname": database["database"],
    }


def table(name, method="FULL_TABLE", **more):
    return {"table_name": name, "replication_method": method, **more}


def register(name, command, package):
    """Register a program that is already installed, with its package's profile."""
    from transport.providers.singer import connectors, properties

    program = connectors.folder_of(name) / "env" / "bin" / name
    program.parent.mkdir(parents=True)
    program.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
    program.chmod(0o700)
    record = {"version": connectors.VERSION, "requirement": package, "package": package}
    record |= {"python": "3", "program": name, "role": name.partition("-")[0], "packages": {}}
    record |= properties.profile_of(package).given()
    (connectors.folder_of(name) / connectors.RECORD).write_text(yaml.safe_dump(record))


@pytest.fixture
def pipelinewise_project(tmp_path):
    """Writes a tap and a target, over earlier ones, and gives the folder."""
    folder = tmp_path / "project"
    folder.mkdir()
    nowhere = {"host": "127.0.0.1", "port": 1, "user": "ana", "dbname": "ehr"}

    def write(*tables, target_conn=nowhere, target_type="target-postgres", schema=None, **tap):
        mapping = {"source_schema": "public", "target_schema": "repl", **(schema or {})}
        tap = {
            "id": "ehr",
            "name": "Records",
            "type": "tap-postgres",
            "db_conn": nowhere,
            "target": "dwh",
            "schemas": [{**mapping, "tables": list(tables)}],
            **tap,
        }
        target = {"id": "dwh", "name": "Warehouse", "type": target_type, "db_conn": target_conn}
        (folder / f"tap_{tap['id']}.yml").write_text(yaml.safe_dump(tap, sort_keys=False))
        (folder / "target_dwh.yml").write_text(yaml.safe_dump(target))
        return folder

    return write
