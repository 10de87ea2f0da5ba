"""Real MongoDB and RabbitMQ servers, and PouchDB Server, which speaks CouchDB's protocol."""

import os
import platform
import shutil
import signal
import subprocess
import tempfile
import uuid
from contextlib import ExitStack
from pathlib import Path

import pytest
from filelock import FileLock

from tests.support.processes import CACHE, absent, free_port, program, server, server_folder

HOST = "127.0.0.1"


def installed_program(name, install):
    """The folder that `install(folder)`, a command, fills. It is kept between runs."""
    folder = CACHE / "programs" / name
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not (folder / "complete").exists():
            shutil.rmtree(folder, ignore_errors=True)
            done = subprocess.run(install(folder), capture_output=True, text=True, check=False)
            if done.returncode:
                absent(f"{name} could not be installed: {done.stderr[-1000:]}")
            (folder / "complete").touch()
    return folder


def unique_name():
    return f"t{uuid.uuid4().hex[:12]}"


@pytest.fixture(scope="session")
def mongodb_port():
    # conda-forge builds MongoDB for x86_64 only.
    emulator = []
    if platform.machine() != "x86_64":
        emulator = [program("qemu-x86_64"), "-L", "/usr/x86_64-linux-gnu"]
    create = ["create", "-y", "--platform", "linux-64", "--override-channels", "-c", "conda-forge"]
    prefix = installed_program(
        "mongodb", lambda folder: [program("micromamba"), *create, "-p", folder, "mongodb"]
    )
    with tempfile.TemporaryDirectory() as folder:
        port = free_port()
        command = [*emulator, prefix / "bin/mongod", "--dbpath", folder, "--nounixsocket"]
        command += ["--bind_ip", HOST, "--port", port, "--wiredTigerCacheSizeGB", "0.25"]
        command += ["--setParameter", "diagnosticDataCollectionEnabled=false"]
        with server(command, Path(folder), port, user={}, stop=signal.SIGKILL):
            yield port


@pytest.fixture
def mongodb(mongodb_port):
    """The settings of a database that nothing else uses."""
    return {"provider": "mongodb", "host": HOST, "port": mongodb_port, "db": unique_name()}


@pytest.fixture(scope="session")
def couchdb_url():
    install = ["install", "--no-audit", "--no-fund", "--ignore-scripts", "pouchdb-server@4"]
    prefix = installed_program(
        "pouchdb-server", lambda folder: [program("npm"), *install, "--prefix", folder]
    )
    with tempfile.TemporaryDirectory() as folder:
        port = free_port()
        command = [program("node"), prefix / "node_modules/.bin/pouchdb-server", "--in-memory"]
        with server([*command, "--host", HOST, "--port", port, "-n"], Path(folder), port, user={}):
            yield f"http://{HOST}:{port}"


@pytest.fixture
def couchdb(couchdb_url):
    return {"provider": "couchdb", "url": couchdb_url, "dbname": unique_name()}


@pytest.fixture(scope="session")
def rabbitmq_port():
    # Debian's wrapper in sbin insists on the system's own user and folders.
    broker, epmd = program("rabbitmq-server", "/usr/lib/rabbitmq/bin"), program("epmd")
    with ExitStack() as stack:
        folder = stack.enter_context(server_folder())
        port, names_port, cluster_port = free_port(), free_port(), free_port()
        (folder / "plugins").write_text("[].")
        loopback = "-kernel inet_dist_use_interface {127,0,0,1}"
        settings = {
            "NODENAME": f"{unique_name()}@localhost",
            "NODE_IP_ADDRESS": HOST,
            "NODE_PORT": port,
            "DIST_PORT": cluster_port,
            "MNESIA_BASE": folder / "data",
            "LOG_BASE": folder / "logs",
            "ENABLED_PLUGINS_FILE": folder / "plugins",
            "CONFIG_FILE": folder / "rabbitmq",
            "CONF_ENV_FILE": os.devnull,
            "SERVER_ADDITIONAL_ERL_ARGS": f"-start_epmd false +S 1:1 +sbwt none {loopback}",
        }
        env = {f"RABBITMQ_{name}": str(value) for name, value in settings.items()}
        env |= {"ERL_EPMD_PORT": str(names_port), "ERL_EPMD_ADDRESS": HOST}
        stack.enter_context(
            server([epmd, "-port", names_port, "-address", HOST], folder, names_port)
        )
        stack.enter_context(server([broker], folder, port, env=env, stop=signal.SIGKILL))
        yield port


@pytest.fixture
def rabbitmq(rabbitmq_port):
    return {"provider": "rabbitmq", "host": HOST, "port": rabbitmq_port, "queue": unique_name()}


@pytest.fixture
def iceberg(tmp_path):
    uri = f"sqlite:///{tmp_path}/catalog.db"
    return {"provider": "iceberg", "uri": uri, "warehouse": str(tmp_path / "lake"), "table": "t"}
