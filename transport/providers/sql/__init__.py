"""SQL databases."""

import os
from typing import Annotated

from pydantic import BeforeValidator

from transport.contract import Provider
from transport.options import Options


class SqliteOptions(Options):
    database: Annotated[str, BeforeValidator(os.fspath)]
    """The database file."""

    def location(self) -> str:
        return self.database


SQLITE = Provider(
    "sqlite",
    "SQLite files",
    SqliteOptions,
    source="transport.providers.sql.sqlite:SqliteSource",
    sink="transport.providers.sql.sqlite:SqliteSink",
    modes=("append", "replace", "upsert"),
    atomic="transaction",
    runs_sql=True,
    tested="real",
)
