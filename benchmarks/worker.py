"""Runs one contender. It may be in the peers' environment, so it imports nothing of ours."""

import json
import os
import re
import resource
import sqlite3  # noqa: F401  (on a conda Python it cannot be imported after pyarrow)
import subprocess
import sys
import time
from pathlib import Path

MOST_RUNS = 25
# A first run of this length gains nothing from a warm-up, so it stands alone.
LONG_SECONDS = 6


def command(task):
    with (
        Path(task["stdin"] or os.devnull).open("rb") as stdin,
        Path(task["stdout"] or os.devnull).open("wb") as stdout,
    ):
        subprocess.run(task["run"], stdin=stdin, stdout=stdout, check=True)


def cpu_seconds():
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def peak_megabytes(task):
    if isinstance(task["run"], list):
        return resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
    # ru_maxrss would include the peak of the process that started this one.
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def save(result, path):
    import pyarrow as pa

    table = result if isinstance(result, pa.Table) else pa.table(result)
    with pa.ipc.new_file(path, table.schema) as file:
        file.write_table(table)


def wants_another(runs, seconds):
    if len(runs) < 2:
        return not runs or runs[0][0] < LONG_SECONDS
    return len(runs) < MOST_RUNS and sum(wall for wall, _ in runs[1:]) < seconds


def main():
    task = json.load(sys.stdin)
    scope = dict(task["variables"])
    exec(task["setup"], scope)
    code = None if isinstance(task["run"], list) else compile(task["run"], task["name"], "exec")
    runs, megabytes = [], 0
    while wants_another(runs, task["seconds"]):
        scope.pop("result", None)
        exec(task["before"], scope)
        wall, cpu = time.perf_counter(), cpu_seconds()
        command(task) if code is None else exec(code, scope)
        runs.append((time.perf_counter() - wall, cpu_seconds() - cpu))
        megabytes = megabytes or peak_megabytes(task)
    if scope.get("result") is not None:
        save(scope["result"], task["result"])
    wall, cpu = min(runs)
    print("\n" + json.dumps({"seconds": wall, "cpu_seconds": cpu, "megabytes": megabytes}))


main()
