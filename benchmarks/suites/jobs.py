"""What incremental state and plugins cost a job."""

import transport
from benchmarks import data
from benchmarks.harness import OURS, Case, Contender
from tests.support.databases import HOST, postgresql_connection

SETUP = """
import transport

@transport.Plugin(per_chunk=True)
def unchanged(frame):
    return frame

def unchanged_whole(frame):
    return frame
"""
RERUN = "job = transport.get.etl(source, target, name=name, cursor='ordered_at'); job.run()"
COPY = "transport.get.etl(source, target | {'if_exists': 'replace'}, plugins=%s).run()"


def cases(bench):
    with postgresql_connection(bench.postgresql_port) as admin:
        admin.execute("create database jobs")
    stores = {
        "PostgreSQL": {
            "provider": "postgresql",
            "host": HOST,
            "port": bench.postgresql_port,
            "database": "jobs",
            "username": "owner",
        },
        "SQLite": {"provider": "sqlite", "database": str(bench.folder / "jobs.db")},
    }
    orders = data.orders(bench.rows)
    for name, store in stores.items():
        writer = transport.get.writer(**store)
        writer.write(orders, table="orders", key="id")
        writer.execute("create index orders_by_time on orders (ordered_at)")
        writer.execute("analyze")
        copies = (
            store | {"database": str(bench.folder / "copies.db")} if name == "SQLite" else store
        )
        yield from _cases(name, store | {"table": "orders"}, copies, orders)


def _cases(name, source, copies, orders):
    def case(title, table, *contenders):
        target = copies | {"table": table}
        return Case(
            f"{title}, {name}",
            list(contenders),
            {"source": source, "target": target, "name": name},
            expected=orders,
            read_back=lambda _: transport.get.reader(**target).arrow(),
        )

    yield case(
        "Rerun with nothing new",
        "current",
        Contender(OURS, "assert job.run().rows_written == 0", SETUP + RERUN),
    )
    plain = Contender("no plugin", COPY % "[]", SETUP, target=0.84)
    for title, plugin in (("chunks", "unchanged"), ("the whole table", "unchanged_whole")):
        ours = Contender(OURS, COPY % f"[{plugin}]", SETUP)
        yield case(f"Job with a pass-through plugin on {title}", "copied", ours, plain)
