"""SQL databases. One source and one sink serve them all, through a `Session` for each dialect."""

from functools import partial

from transport.contract import Provider
from transport.providers.sql import options, warehouses

_database = partial(
    Provider,
    source="transport.providers.sql.source:SqlSource",
    sink="transport.providers.sql.sink:SqlSink",
    modes=("append", "replace", "upsert"),
    atomic="transaction",
    deletes=True,
    runs_sql=True,
    tested="real",
)
_warehouse = partial(_database, read_only=False, tested="no")

SQLITE = _database("sqlite", "SQLite files", options.SqliteOptions)
DUCKDB = _database("duckdb", "DuckDB files", options.DuckdbOptions, drivers={"duckdb": "duckdb"})
POSTGRESQL = _database(
    "postgresql",
    "PostgreSQL",
    options.PostgresqlOptions,
    drivers={"psycopg": "psycopg[binary]", "adbc_driver_postgresql": "adbc-driver-postgresql"},
)
MARIADB = _database("mariadb", "MariaDB", options.MysqlOptions, drivers={"pymysql": "pymysql"})
MYSQL = _database(
    "mysql", "MySQL", options.MysqlOptions, drivers={"pymysql": "pymysql"}, tested="stand-in"
)
SQL = _database(
    "sql",
    "Any SQLAlchemy URL or engine; read-only is enforced on PostgreSQL, MySQL and SQLite",
    options.GenericOptions,
    read_only=False,
)
SQLSERVER = _warehouse(
    "sqlserver", "Microsoft SQL Server", warehouses.SqlServerOptions, drivers={"pymssql": "pymssql"}
)
REDSHIFT = _warehouse(
    "redshift",
    "Amazon Redshift",
    warehouses.RedshiftOptions,
    drivers={"sqlalchemy_redshift": "sqlalchemy-redshift", "psycopg2": "psycopg2-binary"},
    read_only=True,
)
NETEZZA = _warehouse(
    "netezza", "IBM Netezza", warehouses.NetezzaOptions, drivers={"nzalchemy": "nzalchemy"}
)
BIGQUERY = _warehouse(
    "bigquery",
    "Google BigQuery",
    warehouses.BigQueryOptions,
    drivers={"sqlalchemy_bigquery": "sqlalchemy-bigquery"},
    atomic="no",
)
DATABRICKS = _warehouse(
    "databricks",
    "Databricks SQL warehouses",
    warehouses.DatabricksOptions,
    drivers={"databricks.sqlalchemy": "databricks-sqlalchemy"},
    atomic="no",
)
DRILL = _warehouse(
    "drill",
    "Apache Drill",
    warehouses.DrillOptions,
    drivers={"sqlalchemy_drill": "sqlalchemy-drill"},
    sink=None,
    modes=(),
    atomic="no",
    deletes=False,
)
