"""A check that plugins have left a stream's key able to tell its rows apart."""

import pyarrow as pa

from transport.engine.keys import last_of_each_key
from transport.errors import DataError


def repeats(table: pa.Table, key: tuple[str, ...]) -> int:
    """How many rows an upsert on this key would merge into others."""
    if not key or not set(key) <= set(table.column_names):
        return 0
    return len(table) - len(last_of_each_key(table.select(key), key))


def require_no_new_repeats(table: pa.Table, key: tuple[str, ...], stream: str, before: int) -> None:
    if repeats(table, key) > before:
        raise DataError(
            f"After the plugins, rows of {stream!r} share a key ({', '.join(key)}), so an upsert "
            "would keep only one of them. Give key, the columns that identify a row after plugins."
        )
