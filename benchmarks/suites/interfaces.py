"""One PostgreSQL table through each interface, at three sizes, to show how time and memory grow."""

import json

import transport
from benchmarks import data
from benchmarks.harness import OURS, Case, Contender
from tests.support.databases import HOST, postgresql_connection
from tests.support.processes import BIN

CHUNKS = "assert sum(map(len, transport.get.reader(url, table=table).chunks())) == rows"
JOB = """
job = transport.get.etl({'url': url, 'table': table}, {'path': out, 'if_exists': 'replace'})
assert job.run().rows_written == rows
"""


def cases(bench):
    with postgresql_connection(bench.postgresql_port) as admin:
        admin.execute("create database interfaces")
    url = f"postgresql://owner@{HOST}:{bench.postgresql_port}/interfaces"
    for rows in (100, bench.rows, 10 * bench.rows):
        table, piece = f"orders_{rows}", min(rows, bench.rows)
        pieces = (data.orders(piece, first) for first in range(0, rows, piece))
        transport.get.writer(url).write(pieces, table)
        config = bench.folder / "interfaces.json"
        config.write_text(json.dumps({"url": url, "table": table}))
        variables = {"url": url, "table": table, "rows": rows, "out": bench.folder / "out.parquet"}
        for name, run in {
            "`chunks()`": CHUNKS,
            "A job into Parquet": JOB,
            "`transport read` as CSV": [
                BIN / "transport",
                "read",
                url,
                "--table",
                table,
                "--output",
                "csv",
            ],
            "`tap-transport`": [BIN / "tap-transport", "--config", config],
        }.items():
            ours = Contender(OURS, run, "import transport")
            yield Case(f"{name}, {rows:,} rows", [ours], variables, megabytes=500)
        transport.get.writer(url).execute(f"drop table {table}")
