"""Starts real servers on loopback, and runs our programs."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

CACHE = Path(__file__).parents[2] / ".cache"
BIN = Path(sys.executable).parent
AS_NOBODY = {"user": "nobody", "group": "nogroup", "extra_groups": []} if os.geteuid() == 0 else {}


def absent(reason):
    """Skip the test, except in CI, where everything must be there."""
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    pytest.skip(reason)


def program(name, *folders):
    search = os.pathsep.join([*map(str, folders), os.environ["PATH"], "/usr/sbin"])
    return shutil.which(name, path=search) or absent(f"{name} is not installed")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def server_folder():
    """A temporary folder that the unprivileged server user can write."""
    with tempfile.TemporaryDirectory(prefix="transport-server-") as folder:
        if AS_NOBODY:
            shutil.chown(folder, "nobody", "nogroup")
        yield Path(folder)


@contextmanager
def server(command, folder, port, *, ready=None, env=None, stop=signal.SIGTERM, user=AS_NOBODY):
    """Run a server until the block ends. It is up once `ready()` stops raising, or it listens."""
    log = folder / f"{port}.log"
    with log.open("wb") as output:
        process = subprocess.Popen(
            [str(part) for part in command],
            cwd=folder,
            env={**os.environ, "HOME": str(folder), **(env or {})},
            stdout=output,
            stderr=output,
            start_new_session=True,
            **user,
        )
    try:
        deadline = time.monotonic() + 180
        while True:
            try:
                ready() if ready else socket.create_connection(("127.0.0.1", port), 1).close()
                break
            except Exception:
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{command[0]} did not start:\n{log.read_text()}") from None
                time.sleep(0.1)
        yield process
    finally:
        process.send_signal(stop)
        with suppress(subprocess.TimeoutExpired):
            process.wait(10)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def run_transport(*arguments, **options):
    """The `transport` program, in a process of its own."""
    command = [sys.executable, "-m", "transport", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)
