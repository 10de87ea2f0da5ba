"""Reads, writes, upserts and copies on PostgreSQL, MariaDB and SQLite."""

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import transport
from benchmarks import data
from benchmarks.harness import OURS, Case, Contender
from tests.support.databases import HOST, mariadb_connection, postgresql_connection

FRAME = "import pandas as pd; frame = pd.read_parquet(path, dtype_backend='numpy_nullable')\n"
OUR_FRAME = "import transport; frame = transport.get.reader(path).read()\n"
ENGINE = "import pandas as pd, sqlalchemy as sa; engine = sa.create_engine(engine_url)\n"
WRITER = "import transport; writer = transport.get.writer(url)\n"
READER = "import transport; reader = transport.get.reader(url)\n"
DLT = """
import dlt, psycopg, tempfile
def fresh():
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute('drop schema if exists by_dlt, by_dlt_staging cascade')
    target = dlt.destinations.postgres(url)
    return dlt.pipeline('p', tempfile.mkdtemp(dir='.'), destination=target, dataset_name='by_dlt')
def load(rows, **how):
    pipeline.run(rows, table_name='written', loader_file_format='parquet', **how)
"""
DLT_COPY = """
from dlt.sources.sql_database import sql_table
load(sql_table(engine_url, table, backend='connectorx', backend_kwargs={'conn': url}))
"""
OUR_DROP = "writer.execute('drop table if exists written')\n"
PANDAS_DROP = "with engine.begin() as c: c.exec_driver_sql('drop table if exists written')"

# How many times faster than each peer we mean to read and to write `orders`.
TARGETS = {
    "PostgreSQL": {"read": {"pandas": 5, "connectorx": 1}, "write": {"pandas": 20, "dlt": 1.4}},
    "MariaDB": {"read": {"pandas": 2, "connectorx": 0.8}, "write": {"pandas": 5}},
    "SQLite": {"read": {"pandas": 2, "connectorx": None}, "write": {"pandas": 5}},
}
SMALL = {"read": {"pandas": 0.5}, "write": {"pandas": 0.5}}
DRIVERS = {"postgresql": "postgresql+psycopg", "mysql": "mysql+pymysql", "sqlite": "sqlite"}


def cases(bench):
    orders = data.orders(bench.rows)
    for name, targets in TARGETS.items():
        url = _database(bench, name)
        yield _read(name, url, "orders", orders, targets["read"])
        yield _write(bench, name, url, "orders", orders, targets["write"])
        if name == "PostgreSQL":
            yield from _upserts(bench, url, orders)
            yield _copy(url, orders)
        for shape, table in data.shapes(bench.rows).items():
            aims = SMALL if shape == "100 rows" else {way: {"pandas": None} for way in SMALL}
            yield _read(name, url, shape, table, aims["read"])
            if shape not in {"decimals", "nested JSON"}:
                yield _write(bench, name, url, shape, table, aims["write"])


def _database(bench, name):
    if name == "SQLite":
        return f"sqlite:///{bench.folder / 'bench.sqlite'}"
    if name == "PostgreSQL":
        with postgresql_connection(bench.postgresql_port) as admin:
            admin.execute("create database sql_suite")
        # dlt insists on a password, which the server does not ask for.
        return f"postgresql://owner:not-checked@{HOST}:{bench.postgresql_port}/sql_suite"
    with mariadb_connection(bench.mariadb_port) as admin:
        admin.query("create database sql_suite")
    return f"mysql://root@{HOST}:{bench.mariadb_port}/sql_suite"


def _variables(url, **more):
    scheme, _, rest = url.partition("://")
    return {"url": url, "engine_url": f"{DRIVERS[scheme]}://{rest}", **more}


def _saved(bench, table, name):
    path = bench.folder / f"sql {name}.parquet"
    pq.write_table(table, path)
    return path


def _title(job, shape):
    return job if shape == "orders" else f"{job}, {shape}"


def _written(url):
    def read_back(contender):
        table = "by_dlt.written" if contender == "dlt" else "written"
        return transport.get.reader(url).arrow(table)

    return read_back


def _read(name, url, shape, table, targets):
    stored = "t_" + shape.lower().replace(" ", "_")
    transport.get.writer(url).write(table, stored)
    peers = {
        "pandas": (ENGINE, "result = pd.read_sql(f'select * from {table}', engine)"),
        "connectorx": (
            "import connectorx",
            "result = connectorx.read_sql(url, f'select * from {table}')",
        ),
    }
    contenders = [Contender(OURS, "result = reader.read(table)", READER)]
    for peer, target in targets.items():
        setup, run = peers[peer]
        contenders.append(Contender(peer, run, setup, peer=True, target=target))
    title = _title(f"{name} → frame", shape)
    return Case(title, contenders, _variables(url, table=stored), expected=table)


def _write(bench, name, url, shape, table, targets):
    peers = {
        "pandas": ("frame.to_sql('written', engine, index=False)", FRAME + ENGINE, PANDAS_DROP),
        "dlt": ("load(frame)", FRAME + DLT, "pipeline = fresh()"),
    }
    contenders = [Contender(OURS, "writer.write(frame, 'written')", OUR_FRAME + WRITER, OUR_DROP)]
    contenders += [Contender(p, *peers[p], peer=True, target=aim) for p, aim in targets.items()]
    variables = _variables(url, path=_saved(bench, table, shape))
    title = _title(f"frame → {name}", shape)
    return Case(title, contenders, variables, expected=table, read_back=_written(url))


def _upserts(bench, url, orders):
    half = len(orders) // 2
    changed = pc.equal(pc.bit_wise_and(orders["id"], 31), 0)
    prices = pc.if_else(changed, pc.add(orders["price"], 1.0), orders["price"])
    mostly_same = orders.set_column(orders.schema.get_field_index("price"), "price", prices)
    half_new = data.orders(len(orders), first=half)
    for title, rows, expected, target in (
        ("Upsert, half the rows new", half_new, pa.concat_tables([orders[:half], half_new]), 1.2),
        ("Upsert, most rows unchanged", mostly_same, mostly_same, 2),
    ):
        ours = Contender(
            OURS,
            "writer.write(frame, 'written', if_exists='upsert', key='id')",
            OUR_FRAME + WRITER,
            OUR_DROP + "writer.write(transport.get.reader(old).arrow(), 'written', key='id')",
        )
        dlt = Contender(
            "dlt",
            "load(frame, write_disposition='merge', primary_key='id')",
            FRAME + DLT,
            "pipeline = fresh(); load(pd.read_parquet(old, dtype_backend='numpy_nullable'), "
            "write_disposition='merge', primary_key='id')",
            peer=True,
            target=target,
        )
        paths = {"path": _saved(bench, rows, title), "old": _saved(bench, orders, "old")}
        yield Case(title, [ours, dlt], _variables(url, **paths), expected, _written(url))


def _copy(url, orders):
    job = "transport.get.etl({'url': url, 'table': table}, {'url': url, 'table': 'written'}).run()"
    pandas = "pd.read_sql_table(table, engine).to_sql('written', engine, index=False)"
    contenders = [
        Contender(OURS, job, WRITER, OUR_DROP),
        Contender("dlt", DLT_COPY, DLT, "pipeline = fresh()", peer=True, target=1.6),
        Contender("pandas", pandas, ENGINE, PANDAS_DROP, peer=True),
    ]
    variables = _variables(url, table="t_orders")
    return Case("PostgreSQL → PostgreSQL", contenders, variables, orders, _written(url), 500)
