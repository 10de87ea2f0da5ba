"""Reads PostgreSQL's binary COPY straight into Arrow, on a connection of ADBC's."""

from collections.abc import Generator, Mapping, Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import quote, urlencode

import adbc_driver_manager as adbc
import adbc_driver_postgresql  # type: ignore[import-untyped]
import pyarrow as pa

from transport.values.kinds import Column

ERRORS = (adbc.Error,)
_BATCH_BYTES = 8 << 20


class ArrowConnection:
    def __init__(self, arguments: Mapping[str, Any]) -> None:
        self._database = adbc_driver_postgresql.connect(
            "postgresql://?" + urlencode(arguments, quote_via=quote, safe="")
        )
        self._connection = adbc.AdbcConnection(self._database)
        self.in_transaction = False

    def run(self, sql: str, values: Sequence[str] = ()) -> None:
        with adbc.AdbcStatement(self._connection) as statement:
            statement.set_sql_query(sql)
            if values:
                row = pa.record_batch(
                    [[value] for value in values], list(map(str, range(len(values))))
                )
                statement.bind(row)
            statement.execute_update()

    def batches(self, sql: str) -> Generator[list[Column]]:
        with adbc.AdbcStatement(self._connection) as statement:
            statement.set_options(**{"adbc.postgresql.batch_size_hint_bytes": str(_BATCH_BYTES)})
            statement.set_sql_query(sql)
            stream, _ = statement.execute_query()
            with pa.RecordBatchReader._import_from_c(stream.address) as reader:
                empty = True
                for batch in reader:
                    empty = False
                    yield [pa.chunked_array([column]) for column in batch.columns]
                if empty:
                    yield reader.schema.empty_table().columns

    def cancel(self) -> None:
        with suppress(adbc.Error):
            self._connection.cancel()

    def close(self) -> None:
        self._connection.close()
        self._database.close()
