"""Magics in a real IPython shell, against the same call in Python and the usual pandas."""

import pyarrow.parquet as pq

import transport
from benchmarks import data
from benchmarks.harness import OURS, Case, Contender

SHELL = """
import sqlite3

import pandas as pd
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

import transport

shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))
shell.push({"pd": pd, "sqlite3": sqlite3, "transport": transport})
shell.push({"path": path, "database": database, "query": query, "least": 0})
shell.run_cell("%load_ext transport").raise_error()
"""
QUERY = "SELECT id, customer, price, status, note FROM orders WHERE id >= :least"
CELLS = {
    "`%transport read`, Parquet": (
        "df = %transport read $path",
        "df = transport.get.reader(path).read()",
        "df = pd.read_parquet(path)",
    ),
    "`%%transport sql`, SQLite": (
        f"%%transport sql $database --into df\n{QUERY}",
        "df = transport.get.reader(database).read(sql=query, params={'least': least})",
        "df = pd.read_sql(query, sqlite3.connect(database), params={'least': least})",
    ),
}


def in_shell(name, cell):
    run = f"shell.run_cell({cell!r}).raise_error(); result = shell.user_ns.pop('df')"
    return Contender(name, run, SHELL)


def cases(bench):
    for rows in sorted({100, bench.rows}):
        orders = data.orders(rows)
        path, database = (bench.folder / f"magics-{rows}.{end}" for end in ("parquet", "db"))
        pq.write_table(orders, path)
        transport.get.writer(database).write(orders, table="orders", if_exists="replace")
        for name, cells in CELLS.items():
            contenders = list(map(in_shell, (OURS, "the Python call", "pandas"), cells))
            variables = {"path": path, "database": database, "query": QUERY}
            yield Case(f"{name}, {rows:,} rows", contenders, variables)
