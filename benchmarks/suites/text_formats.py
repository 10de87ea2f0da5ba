"""CSV and JSON Lines files."""

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

import transport
from benchmarks import data
from benchmarks.harness import OURS, Case, Contender

LOAD = "import pandas as pd, transport; frame = pd.read_parquet(source)"


def saved(table, path):
    transport.get.writer(path).write(table, if_exists="replace")
    return path


def csv_read(bench, title, table, target=None):
    times = [field.name for field in table.schema if pa.types.is_timestamp(field.type)]
    return Case(
        title,
        [
            Contender(OURS, "result = transport.get.reader(path).read()", "import transport"),
            Contender(
                "pandas with `parse_dates`",
                "result = pd.read_csv(path, parse_dates=times)",
                "import pandas as pd",
                target=target,
            ),
            Contender(
                "pyarrow (inexact)",
                "result = csv.read_csv(path, parse_options=lines)",
                "from pyarrow import csv; lines = csv.ParseOptions(newlines_in_values=True)",
            ),
        ],
        {"path": saved(table, bench.folder / "read.csv"), "times": times},
    )


def csv_write(bench, title, table, target=None):
    source, path = bench.folder / "source.parquet", bench.folder / "written.csv"
    pq.write_table(table, source)
    lines = pyarrow.csv.ParseOptions(newlines_in_values=True)
    return Case(
        title,
        [
            Contender(OURS, "transport.get.writer(path).write(frame, if_exists='replace')", LOAD),
            Contender("pandas", "frame.to_csv(path, index=False)", LOAD, target=target),
            Contender(
                "polars",
                "frame.write_csv(path)",
                "import polars as pl; frame = pl.read_parquet(source)",
                peer=True,
            ),
        ],
        {"source": source, "path": path},
        read_back=lambda _: pyarrow.csv.read_csv(path, parse_options=lines),
    )


def json_cases(bench, table):
    source, path = bench.folder / "source.parquet", bench.folder / "orders.jsonl"
    pq.write_table(table, source)
    yield Case(
        "JSON Lines → frame",
        [
            Contender(OURS, "result = transport.get.reader(path).read()", "import transport"),
            Contender("pandas", "result = pd.read_json(path, lines=True)", "import pandas as pd"),
        ],
        {"path": saved(table, path)},
    )
    options = "orient='records', lines=True, date_format='iso', date_unit='us'"
    yield Case(
        "frame → JSON Lines",
        [
            Contender(OURS, "transport.get.writer(path).write(frame, if_exists='replace')", LOAD),
            Contender("pandas", f"frame.to_json(path, {options})", LOAD),
        ],
        {"source": source, "path": path},
        read_back=lambda _: transport.get.reader(path).arrow(),
    )


def cases(bench):
    orders = data.orders(bench.rows)
    yield csv_read(bench, "CSV → frame", orders, target=1)
    yield csv_write(bench, "frame → CSV", orders, target=15)
    yield from json_cases(bench, orders)
    for shape, table in data.shapes(bench.rows).items():
        if shape != "nested JSON":
            yield csv_read(bench, f"CSV → frame, {shape}", table)
            yield csv_write(bench, f"frame → CSV, {shape}", table)
