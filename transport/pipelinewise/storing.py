"""Plugins that give rows the columns which PipelineWise's PostgreSQL target would store."""

import datetime as dt

import pyarrow as pa

from transport.plugins.builtins.editing import Editor, Layout, Rows
from transport.plugins.builtins.shaping import Flatten, under_new_names
from transport.plugins.decorator import Plugin


@Plugin(name="lower-case names", per_chunk=True)
class LowerCase(Editor):
    def renamed(self, column: str) -> str:
        return column.lower()

    def edit(self, rows: Rows) -> Layout:
        return under_new_names({name: self.renamed(name) for name in rows.names})


@Plugin(name="data_flattening_max_level", per_chunk=True)
class FlattenChunks(Editor):
    """A job adds columns as they appear, so here flattening need not hold the whole table."""

    def __init__(self, max_level: int) -> None:
        self._flatten = Flatten(max_level=max_level)

    def edit(self, rows: Rows) -> Layout:
        return self._flatten.edit(rows)


@Plugin(name="add_metadata_columns", per_chunk=True)
class MetadataColumns(Editor):
    def __init__(self) -> None:
        self._started = dt.datetime.now(dt.UTC)

    def edit(self, rows: Rows) -> Layout:
        added = {
            "_sdc_extracted_at": pa.repeat(self._started, rows.count),
            "_sdc_batched_at": pa.repeat(dt.datetime.now(dt.UTC), rows.count),
            "_sdc_deleted_at": pa.nulls(rows.count, pa.string()),
        }
        missing = {n: pa.chunked_array([v]) for n, v in added.items() if n not in rows.names}
        return rows.unchanged() | missing
