"""A job with a plugin, ten times the usual size, on two Dask workers and in one process."""

import transport
from benchmarks import data
from benchmarks.harness import OURS, Case, Contender
from tests.support.clusters import two_workers
from tests.support.databases import HOST, postgresql_connection

TIMES = 10
SETUP = """
import os, pathlib, signal, transport

@transport.Plugin(per_chunk=True)
def totals(frame, fatal_id=None, mark=None):
    if mark and (frame.id == fatal_id).any() and not os.path.exists(mark):
        pathlib.Path(mark).touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return frame.assign(total=frame.price * (1 - frame.discount))

def run(scheduler=None, **params):
    plugins = [{"use": totals, **params}]
    transport.get.etl(source, target, plugins=plugins, scheduler=scheduler).run()
"""
KILLED = "run(scheduler, fatal_id=fatal_id, mark=mark); assert os.path.exists(mark)"


def cases(bench):
    with postgresql_connection(bench.postgresql_port) as admin:
        admin.execute("create database dask")
    store = {"provider": "postgresql", "host": HOST, "port": bench.postgresql_port}
    store |= {"database": "dask", "username": "owner"}
    writer = transport.get.writer(**store)
    pieces = (data.orders(bench.rows, part * bench.rows) for part in range(TIMES))
    writer.write(pieces, table="orders", key="id")
    writer.execute("vacuum analyze orders")
    (folder := bench.folder / "workers").mkdir()
    targets = {
        "Parquet": {"path": f"{bench.folder}/totals.parquet/"},
        "PostgreSQL": store | {"table": "totals"},
    }
    with two_workers(folder) as cluster:
        for name, target in targets.items():
            variables = {
                "source": store | {"table": "orders"},
                "target": target | {"if_exists": "replace"},
                "scheduler": cluster.scheduler_address,
                "fatal_id": int(bench.rows * TIMES * 0.53),
                "mark": bench.folder / "killed",
            }
            yield _case(f"{bench.rows * TIMES:,} rows, PostgreSQL to {name}", target, variables)


def _case(title, target, variables):
    before = "pathlib.Path(mark).unlink(missing_ok=True)"
    if "table" in target:
        before += "; transport.get.writer(**target).execute('drop table if exists totals')"
    contenders = [
        Contender(OURS, "run(scheduler)", SETUP, before),
        Contender("one process", "run()", SETUP, before),
        Contender("a worker killed midway", KILLED, SETUP, before),
    ]
    return Case(
        f"Job on two Dask workers, {title}",
        contenders,
        variables,
        read_back=lambda _: transport.get.reader(**target).arrow(),
    )
