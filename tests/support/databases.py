"""Real PostgreSQL and MariaDB servers, and an empty database on each for a test."""

import signal
import subprocess
import uuid
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pymysql
import pytest

from tests.support.processes import AS_NOBODY, free_port, program, server, server_folder

HOST = "127.0.0.1"


def postgresql_connection(port, database="postgres"):
    return psycopg.connect(host=HOST, port=port, user="owner", dbname=database, autocommit=True)


def mariadb_connection(port, database=None):
    return pymysql.connect(host=HOST, port=port, user="root", database=database, autocommit=True)


@contextmanager
def postgresql_server(*options):
    """Gives the port. The user `owner` needs no password."""
    initdb = Path(program("initdb", *sorted(Path("/usr/lib/postgresql").glob("*/bin"))[::-1]))
    with server_folder() as folder:
        data, port = folder / "data", free_port()
        create = [
            initdb,
            "-A",
            "trust",
            "-E",
            "UTF8",
            "--locale=C.UTF-8",
            "-U",
            "owner",
            "-N",
            data,
        ]
        subprocess.run(create, check=True, capture_output=True, cwd=folder, **AS_NOBODY)
        command = [initdb.with_name("postgres"), "-D", data, "-h", HOST, "-p", port, "-k", folder]
        ready = lambda: postgresql_connection(port).close()  # noqa: E731
        with server([*command, *options], folder, port, ready=ready, stop=signal.SIGQUIT):
            yield port


@contextmanager
def mariadb_server(*options):
    """Gives the port. The user `root` needs no password."""
    with server_folder() as folder:
        data, port = f"--datadir={folder}/data", free_port()
        create = [program("mariadb-install-db"), "--no-defaults", data, "--skip-test-db"]
        create += ["--auth-root-authentication-method=normal"]
        subprocess.run(create, check=True, capture_output=True, cwd=folder, **AS_NOBODY)
        command = [program("mariadbd"), "--no-defaults", data, f"--socket={folder}/socket"]
        command += [f"--bind-address={HOST}", f"--port={port}", *options]
        ready = lambda: mariadb_connection(port).close()  # noqa: E731
        with server(command, folder, port, ready=ready, stop=signal.SIGKILL):
            yield port


@pytest.fixture(scope="session")
def postgresql_port():
    with postgresql_server("-c", "fsync=off", "-c", "wal_level=logical") as port:
        yield port


@pytest.fixture(scope="session")
def mariadb_port():
    with mariadb_server("--innodb-flush-log-at-trx-commit=0", "--debug-no-sync") as port:
        yield port


@pytest.fixture
def postgresql(postgresql_port):
    """The settings of an empty database."""
    name = f"test_{uuid.uuid4().hex}"
    with postgresql_connection(postgresql_port) as admin:
        admin.execute(f"create database {name}")
        yield _settings("postgresql", postgresql_port, name, "owner")
        admin.execute(f"drop database {name} with (force)")


@pytest.fixture
def mariadb(mariadb_port):
    """The settings of an empty database."""
    name = f"test_{uuid.uuid4().hex}"
    with mariadb_connection(mariadb_port) as admin:
        admin.query(f"create database {name}")
    return _settings("mariadb", mariadb_port, name, "root")


def _settings(provider, port, database, username):
    return {
        "provider": provider,
        "host": HOST,
        "port": port,
        "database": database,
        "username": username,
    }
