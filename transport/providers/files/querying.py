"""SQL over files. DuckDB sees only the tables that we have read, and cannot reach anything else."""

import re
import tempfile
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from itertools import chain
from typing import Any

import duckdb
import pyarrow as pa

from transport.contract import BATCH_ROWS
from transport.errors import DataError, NotFoundError, SettingsError, StoreError
from transport.formats.layout import column_names
from transport.prefetch import prefetched
from transport.providers.files.backlog import Backlog
from transport.query import Query
from transport.values.casting import try_cast
from transport.values.kinds import Column, as_json, kind, plain
from transport.values.settling import settled
from transport.values.text import to_text

_STREAMING_MEMORY = "256MB"
_CANCELLED = "The query was cancelled."
_DUCKDB_DIGITS = 38
_AS_TEXT = {"BIGNUM", "BIT", "TIME WITH TIME ZONE", "UHUGEINT"}
_SETTINGS = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
}


def answer(
    query: Query,
    names: list[str],
    read: Callable[[str], Iterable[pa.Table]],
    cancels: set[Callable[[], None]],
    *,
    whole: bool,
) -> Generator[pa.Table]:
    """While the query runs, `cancels` holds a function that stops it from another thread."""
    text, values = query.bind(lambda position: f"${position}")
    with ExitStack() as stack:
        spill = stack.enter_context(tempfile.TemporaryDirectory())
        limits = {} if whole else {"memory_limit": _STREAMING_MEMORY}
        settings: dict[str, Any] = {**_SETTINGS, **limits, "temp_directory": spill}
        connection = stack.enter_context(duckdb.connect(":memory:", config=settings))
        cancelled = threading.Event()

        def cancel() -> None:
            cancelled.set()
            with suppress(duckdb.Error):
                connection.interrupt()

        # Closing waits for DuckDB's threads, which the stop button alone does not end.
        stack.callback(cancel)
        stack.callback(cancels.discard, cancel)
        cancels.add(cancel)
        connection.execute("SET TimeZone = 'UTC'; SET enable_external_access = false")
        connection.execute("SET lock_configuration = true")
        try:
            _require_one_query(connection, text)
            for spelling, name in _mentioned(names, text).items():
                rows = stack.enter_context(closing(Backlog(bounded=not whole)))
                for table in read(name):
                    rows.add(_converted(table, _for_duckdb))
                    if cancelled.is_set():
                        raise StoreError(_CANCELLED)
                connection.register(spelling, _Replay(rows))
            # DuckDB may work on the calling thread without ever looking for Ctrl-C.
            yield from prefetched(_rows(connection, text, values), cancel)
        except (duckdb.Error, OSError, pa.ArrowInvalid, RuntimeError) as error:
            if cancelled.is_set():
                raise StoreError(_CANCELLED) from None
            if str(error).startswith("Query interrupted"):
                raise KeyboardInterrupt from None
            if getattr(error, "errno", None) or isinstance(error, RuntimeError):
                raise
            raise _explained(error, names) from None


def _require_one_query(connection: duckdb.DuckDBPyConnection, text: str) -> None:
    kinds = [statement.type for statement in connection.extract_statements(text)]
    # DuckDB expands a PIVOT into statements that make its types, and then a query.
    is_pivot = re.search(r"\bpivot\b", text, re.IGNORECASE) is not None
    allowed = {duckdb.StatementType.SELECT, *[duckdb.StatementType.MULTI] * is_pivot}
    if len(kinds) != 1 or kinds[0] not in allowed:
        raise SettingsError("sql= on files takes one query. A reader cannot change data.")


def _mentioned(names: list[str], text: str) -> dict[str, str]:
    """The tables whose names are in the SQL, as they are or with `_` for each awkward mark."""
    spellings = {re.sub(r"\W", "_", name): name for name in names} | {name: name for name in names}
    unquoted = text.replace('""', '"')
    found = {
        spelling: name
        for spelling, name in spellings.items()
        if re.search(rf"(?<!\w){re.escape(spelling)}(?!\w)", unquoted, re.IGNORECASE)
    }
    # SQL ignores case, so of names that differ in nothing else, the one that is typed wins.
    ordered = sorted(found, key=lambda spelling: spelling in unquoted)
    return {spelling: found[spelling] for spelling in {s.casefold(): s for s in ordered}.values()}


class _Replay:
    """A table that DuckDB may scan several times at once, as in a join with itself."""

    def __init__(self, rows: Backlog) -> None:
        self._rows, self._lock = rows, threading.Lock()
        self._schema = next(iter(rows)).schema

    def _batches(self) -> Iterator[pa.RecordBatch]:
        tables = iter(self._rows)
        while True:
            with self._lock:
                table = next(tables, None)
            if table is None:
                return
            yield from table.to_batches()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        reader = pa.RecordBatchReader.from_batches(self._schema, self._batches())
        return reader.__arrow_c_stream__(requested_schema)


def _converted(table: pa.Table, convert: Callable[[Column], Column]) -> pa.Table:
    return pa.table([convert(column) for column in table.columns], table.column_names)


def _for_duckdb(column: Column) -> Column:
    """As text where DuckDB would refuse a type, or cut it to microseconds."""
    column = plain(column)
    own = column.type
    if kind(own) == "decimal" and own.precision <= _DUCKDB_DIGITS:
        return column.cast(pa.decimal128(own.precision, own.scale))
    if kind(own) == "decimal":
        return to_text(column)
    if kind(own) in {"timestamptz", "duration"} and own.unit == "ns":
        coarse = pa.duration("us") if kind(own) == "duration" else pa.timestamp("us", own.tz)
        if (fitted := try_cast(column, coarse)) is None:
            raise DataError(
                "SQL keeps zoned times and durations to the microsecond, and a column has "
                "nanoseconds. Read it as text with types=."
            )
        return fitted
    return column


def _rows(
    connection: duckdb.DuckDBPyConnection, text: str, values: list[Any]
) -> Generator[pa.Table]:
    result = connection.sql(text, params=values or None)
    declared = [str(data_type) for data_type in result.types]
    names = result.columns
    names = names if len(set(names)) == len(names) else column_names(names)
    if any(name in _AS_TEXT for name in declared):
        casts = (f"#{n}" + "::varchar" * (name in _AS_TEXT) for n, name in enumerate(declared, 1))
        result = result.project(", ".join(casts))
    with closing(result.to_arrow_reader(BATCH_ROWS)) as reader:
        tables = chain([reader.schema.empty_table()], (pa.Table.from_batches([b]) for b in reader))
        rows = (pa.table(list(map(_from_duckdb, t.columns, declared)), names) for t in tables)
        # Whether a sum's column is of integers or decimals depends on all of its values.
        yield from settled(rows) if "HUGEINT" in declared else rows


def _from_duckdb(column: Column, declared: str) -> Column:
    if declared == "JSON":
        return as_json(column)
    if declared == "HUGEINT":
        integers = try_cast(column, pa.int64())
        return column if integers is None else integers
    if column.type != pa.month_day_nano_interval():
        return column
    spans = column.to_pylist()
    if any(span and span.months for span in spans):
        raise DataError("An interval of months has no fixed length. Cast it to text in the SQL.")
    micros = [span and span.days * 86_400 * 10**6 + span.nanoseconds // 1000 for span in spans]
    return pa.chunked_array([micros], pa.duration("us"))


def _explained(error: Exception, names: list[str]) -> Exception:
    message = str(error).partition("\n\nLINE")[0].strip()
    tables = ", ".join(f'"{name}"' for name in names[:20])
    if isinstance(error, duckdb.PermissionException):
        return SettingsError(f"The SQL may use only this reader's tables: {tables}.")
    if isinstance(error, duckdb.CatalogException) and "Table with name" in message:
        return NotFoundError(f"{message.splitlines()[0]} The tables are: {tables}.")
    if isinstance(error, duckdb.ProgrammingError):
        return SettingsError(f"The SQL is not valid. {message}")
    # These messages quote the value that caused them.
    kind_of_error = message.partition(":")[0] if "Error:" in message[:40] else type(error).__name__
    return DataError(
        f"The SQL failed on a value or ran out of room ({kind_of_error}). "
        "Check its casts and arithmetic; try_cast gives null for a value that does not fit."
    )
