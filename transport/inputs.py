"""Everything that `write` accepts, as Arrow tables."""

import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

import pandas as pd
import pyarrow as pa

from transport.contract import BATCH_ROWS
from transport.engine.batches import rechunked
from transport.errors import SettingsError
from transport.frames import to_table


def is_whole(data: Any) -> bool:
    """Whether the data is one table in memory, as against pieces that arrive in turn."""
    return isinstance(data, pd.DataFrame | pd.Series | pa.Table | Mapping)


def is_dask(data: Any) -> bool:
    return hasattr(type(data), "__dask_graph__") and hasattr(type(data), "npartitions")


def tables_of(data: Any, as_text: Collection[str]) -> Iterator[pa.Table]:
    """At least one table, so that writing nothing still replaces."""
    tables = _tables(data, as_text)
    yield next(tables, pa.table({}))
    yield from tables


def _tables(data: Any, as_text: Collection[str], outer: type | None = None) -> Iterator[pa.Table]:
    if isinstance(data, pd.Series):
        data = data.to_frame()
    if isinstance(data, pd.DataFrame):
        yield to_table(data, as_text)
    elif isinstance(data, pa.Table):
        yield data
    elif isinstance(data, Mapping):
        if data and all(map(_is_column, data.values())):
            if len({len(values) for values in data.values()}) > 1:
                raise SettingsError(
                    "The dict's lists differ in length, so they are not columns. Even them out, "
                    "or give [{…}] for one row that holds lists."
                )
            yield to_table(pd.DataFrame({name: _series(v) for name, v in data.items()}), as_text)
        else:
            yield from _tables([data] if data else [], as_text)
    elif is_dask(data):
        for partition in data.to_delayed():
            yield from _tables(partition.compute(), as_text)
    elif hasattr(data, "__arrow_c_stream__"):
        stream = pa.RecordBatchReader.from_stream(data)
        tables = (pa.Table.from_batches([batch]) for batch in stream)
        yield from rechunked(itertools.chain([stream.schema.empty_table()], tables), BATCH_ROWS)
    elif isinstance(data, Iterable) and not isinstance(data, str | bytes):
        for are_records, items in itertools.groupby(data, lambda item: isinstance(item, Mapping)):
            if are_records:
                for records in itertools.batched(items, BATCH_ROWS, strict=False):
                    yield to_table(pd.DataFrame(list(records), dtype=object), as_text)
            else:
                for item in items:
                    yield from _tables(item, as_text, outer or type(data))
    else:
        given = type(data).__name__
        given = f"{outer.__name__} of {given} values" if outer else given
        raise SettingsError(
            f"write() cannot take a {given}. Give a DataFrame, a dict, a list of "
            "dicts, Arrow data or an iterable of frames."
        )


def _is_column(values: object) -> bool:
    return (
        pd.api.types.is_list_like(values)
        and hasattr(values, "__len__")
        and not isinstance(values, Mapping | set)
    )


def _series(values: Any) -> pd.Series[Any]:
    """A list stays objects, or pandas would turn integers beside None into floats."""
    typed = hasattr(values, "dtype")
    return pd.Series(
        values if typed else list(values), dtype=None if typed else object
    ).reset_index(drop=True)
