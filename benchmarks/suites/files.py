"""Workbooks, Parquet, loops of appends, and the memory that a large copy takes."""

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import transport
from benchmarks import data
from benchmarks.harness import OURS, Case, Contender

READ = Contender(OURS, "result = transport.get.reader(path).read()", "import transport")
PANDAS, POLARS = "import pandas as pd", "import polars as pl"


def cases(bench):
    yield from _workbook(bench)
    yield from _parquet(bench)
    yield _appends(bench)
    yield _large_copy(bench)


def _workbook(bench):
    table, path = data.orders(max(bench.rows // 10, 1)), bench.folder / "orders.xlsx"
    # A cell has no zone, and keeps no microseconds.
    seconds = pc.floor_temporal(table["ordered_at"].cast(pa.timestamp("us")), unit="second")
    table = table.set_column(table.num_columns - 1, "ordered_at", seconds)
    table.to_pandas().to_excel(path, index=False, engine="xlsxwriter")
    calamine = "result = pd.read_excel(path, engine='calamine')"
    contenders = [
        READ,
        Contender("pandas", "result = pd.read_excel(path)", PANDAS, peer=True, target=8),
        Contender("pandas with calamine", calamine, PANDAS, peer=True),
        Contender("polars", "result = pl.read_excel(path)", POLARS, peer=True),
    ]
    yield Case("Workbook → frame", contenders, {"path": path}, table)


def _parquet(bench):
    table, path = data.orders(bench.rows), bench.folder / "orders.parquet"
    pq.write_table(table, path, row_group_size=max(bench.rows // 8, 1))
    pandas = Contender("pandas", "result = pd.read_parquet(path)", PANDAS, peer=True)
    yield Case("Parquet → frame", [READ, pandas], {"path": path}, table)

    load = f"{PANDAS}\nframe = pd.read_parquet(path)"
    ours = "transport.get.writer(out).write(frame, if_exists='replace')"
    out = bench.folder / "written.parquet"
    contenders = [
        Contender(OURS, ours, f"import transport\n{load}"),
        Contender("pandas", "frame.to_parquet(out)", load, peer=True),
    ]
    variables = {"path": path, "out": out}
    yield Case("frame → Parquet", contenders, variables, table, lambda _: pq.read_table(out))


def _appends(bench):
    path, out = bench.folder / "hundred.parquet", bench.folder / "appended.csv"
    pq.write_table(data.orders(100), path)
    load = f"import pathlib\n{PANDAS}\nframe = pd.read_parquet(path)"
    clear = "pathlib.Path(out).unlink(missing_ok=True)"
    ours = "writer = transport.get.writer(out)\nfor _ in range(200): writer.write(frame)"
    theirs = "for n in range(200): frame.to_csv(out, mode='a', header=not n, index=False)"
    contenders = [
        Contender(OURS, ours, f"import transport\n{load}", clear),
        Contender("pandas", theirs, load, clear, peer=True),
    ]
    return Case("200 appends of 100 rows to CSV", contenders, {"path": path, "out": out})


def _large_copy(bench):
    path, out = bench.folder / "large.csv", bench.folder / "large.parquet"
    step = min(bench.rows, 100_000)
    pieces = (data.orders(step, first) for first in range(0, 10 * bench.rows, step))
    transport.get.writer(path).write(pieces)
    ours = "transport.get.etl(path, {'path': out, 'if_exists': 'replace'}).run()"
    duckdb = "duckdb.read_csv(path).to_parquet(out)"
    contenders = [
        Contender(OURS, ours, "import transport"),
        Contender("DuckDB", duckdb, "import duckdb", peer=True),
    ]
    return Case(
        f"CSV of {10 * bench.rows:,} rows → Parquet",
        contenders,
        {"path": path, "out": out},
        read_back=lambda _: pq.read_table(out, columns=["id", "price", "status", "ordered_at"]),
        megabytes=500,
    )
