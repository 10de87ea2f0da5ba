"""The reader: a store's rows, through plugins, as frames or Arrow."""

from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import replace
from html import escape
from typing import TYPE_CHECKING, Any, Self

import pyarrow as pa

from transport.call_settings import ReadSettings
from transport.catalog import Catalog
from transport.contract import BATCH_ROWS, Batch, Event, Scan
from transport.endpoint import Endpoint
from transport.engine.batches import gathered, rechunked, without_versions
from transport.errors import Boundary, SettingsError
from transport.plugins.pipeline import Plugins
from transport.progress import Progress
from transport.providers import registry
from transport.reading import Reading
from transport.resuming import Resumed
from transport.values.kinds import type_name
from transport.values.settling import settled

if TYPE_CHECKING:
    import dask.dataframe as dd
    import pandas as pd


class Reader:
    """Made by `transport.get.reader`. Each method also takes any setting that it does."""

    def __init__(self, endpoint: Endpoint[ReadSettings]) -> None:
        self.endpoint = endpoint
        self._source = registry.make_source(endpoint.provider, endpoint.options)
        self._plugins = Plugins(endpoint.plugins)
        self._last: Reading | None = None
        self._resumed: dict[tuple[str, ...], Resumed] = {}
        """The latest read under each state's name, for each choice of tables."""

    @property
    def notes(self) -> list[str]:
        """What the last read decided."""
        return list(self._last.notes) if self._last else []

    def read(self, table: str | None = None, **settings: Any) -> pd.DataFrame:
        """One table. Takes `sql`, `params`, `columns`, `filters`, `limit` and `plugins`."""
        with self._boundary():
            (frame,) = self._frames(self.start(table=table, **settings), several=False).values()
            return frame

    def read_all(self, select: Any = None, **settings: Any) -> dict[str, pd.DataFrame]:
        """Several tables, sheets or streams, by name."""
        with self._boundary():
            return self._frames(self.start(select=select, **settings), several=True)

    def arrow(self, table: str | None = None, **settings: Any) -> pa.Table:
        """One table in the source's own types."""
        with self._boundary():
            reading = self.start(table=table, **settings)
            (batch,) = self._gathered(reading, reading.scans(several=False, whole=True))
            result = reading.pipeline.on_table(batch.data, batch.stream, piece=False)
            reading.delivered = True
            return result

    def chunks(self, rows: int = BATCH_ROWS, **settings: Any) -> Generator[pd.DataFrame]:
        """One table in frames of `rows` rows, all with the same dtypes."""
        if not isinstance(rows, int) or rows < 1:
            raise SettingsError("chunks() needs rows= of 1 or more. Name a table with table=.")
        with self._boundary():
            return self._chunks(self.start(**settings), rows)

    def dask(
        self,
        table: str | None = None,
        *,
        npartitions: int | None = None,
        split_by: str | None = None,
        **settings: Any,
    ) -> dd.DataFrame:
        """One table as a lazy Dask DataFrame. `split_by` is the column that splits a SQL table."""
        with self._boundary():
            from transport.scale_out.reading import lazy_frame

            return lazy_frame(self.start(table=table, **settings), npartitions, split_by)

    def batches(self, **settings: Any) -> Generator[pa.Table]:
        """One table in Arrow pieces of the source's choosing, in bounded memory."""
        with self._boundary():
            reading = self.start(**settings)
            (scan,) = reading.scans(several=False)
            with closing(self._events(reading, [scan])) as events:
                pieces = (Batch(scan.stream, table) for table in _tables(reading, events))
                results = reading.pipeline.on_events(pieces)
                tables = (event.data for event in results if isinstance(event, Batch))
                endless = reading.source.endless
                yield from settled(tables, endless=endless) if reading.pipeline else tables
            reading.delivered = True

    def discover(self, **settings: Any) -> Catalog:
        """The streams that the store holds, as they are before plugins."""
        with self._boundary():
            return self._reading(**settings).source.discover()

    def meta(self, table: str | None = None, **settings: Any) -> list[dict[str, str]]:
        """One table's column names and types, as they are before plugins."""
        with self._boundary():
            reading = self._reading(table=table, **settings)
            (scan,) = reading.scans(several=False)
            if scan.query is None:
                columns = reading.source.describe(scan.stream).columns
                return [{"name": column.name, "type": column.type} for column in columns]
            events = gathered(reading.events([replace(scan, limit=1)], None))
            (batch,) = (event for event in events if isinstance(event, Batch))
            return [{"name": c.name, "type": type_name(c.type)} for c in batch.data.schema]

    def commit(self) -> None:
        """Confirm complete reads: save their bookmarks, and let a queue drop their messages."""
        with self._boundary():
            for streams, resumed in list(self._resumed.items()):
                if resumed.reading.delivered:
                    resumed.commit()
                    del self._resumed[streams]
            if (last := self._last) and last.delivered:
                last.delivered = False
                last.source.acknowledge()

    def start(self, **settings: Any) -> Reading:
        """Check the settings of a call that gives rows. Nothing is read yet."""
        self._last = self._reading(**settings)
        return self._last

    def cancel(self) -> None:
        """From another thread, make a read that is waiting give up."""
        (self._last.source if self._last else self._source).cancel()

    def close(self) -> None:
        with self._boundary():
            self._source.close()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.arrow().__arrow_c_stream__(requested_schema)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        table = self.endpoint.call.table
        return f"<Reader {self.endpoint}{f', table {table}' if table else ''}>"

    def _repr_html_(self) -> str:
        return f"<code>{escape(repr(self))}</code>"

    def _reading(self, plugins: Any = None, **settings: Any) -> Reading:
        endpoint, source = self.endpoint.overridden(settings), self._source
        if endpoint.options is not self.endpoint.options:
            source = registry.make_source(endpoint.provider, endpoint.options)
        return Reading(endpoint, source, self._plugins.pipeline(plugins))

    def _boundary(self) -> Boundary:
        return Boundary(f"read from {self.endpoint}")

    def _events(self, reading: Reading, scans: list[Scan]) -> Generator[Event]:
        call = reading.endpoint.call
        _check_bookmark_settings(reading.endpoint)
        if call.state is None:
            events = reading.events(scans, None)
        else:
            resumed = Resumed(call.state, reading, scans)
            self._resumed[call.state, *(scan.stream for scan in scans)] = resumed
            events = resumed.events()
        with closing(events):
            yield from Progress("Reading", call.limit).counting(events)

    def _gathered(self, reading: Reading, scans: list[Scan]) -> list[Batch]:
        with closing(self._events(reading, scans)) as events:
            return [event for event in gathered(events) if isinstance(event, Batch)]

    def _frames(self, reading: Reading, *, several: bool) -> dict[str, pd.DataFrame]:
        batches = self._gathered(reading, reading.scans(several=several, whole=True))
        frames = {b.stream: _frame(reading, b.stream, b.data, piece=False) for b in batches}
        reading.delivered = True
        return frames

    def _chunks(self, reading: Reading, rows: int) -> Generator[pd.DataFrame]:
        with self._boundary():
            if not reading.pipeline.per_chunk:
                (batch,) = self._gathered(reading, reading.scans(several=False, whole=True))
                frame = _frame(reading, batch.stream, batch.data, piece=True)
                numbered = frame.index.names == [None] and frame.index.dtype.kind == "i"
                for start in range(0, max(len(frame), 1), rows):
                    piece = frame.iloc[start : start + rows]
                    yield piece.reset_index(drop=True) if numbered else piece
            else:
                (scan,) = reading.scans(several=False)
                with closing(self._events(reading, [scan])) as events:
                    for table in rechunked(_tables(reading, events), rows):
                        yield _frame(reading, scan.stream, table, piece=True)
            reading.delivered = True


def _check_bookmark_settings(endpoint: Endpoint[ReadSettings]) -> None:
    call = endpoint.call
    if call.cursor is not None and call.state is None:
        raise SettingsError("cursor= needs state=, the name under which its bookmark is kept.")
    if call.lookback is not None and call.cursor is None:
        raise SettingsError("lookback= needs cursor=.")
    if call.state is not None and call.cursor is None and not endpoint.provider.resumes:
        raise SettingsError("state= needs cursor=, a column that rises as rows are added.")


def _tables(reading: Reading, events: Iterator[Event]) -> Iterator[pa.Table]:
    tables = (event.data for event in without_versions(events) if isinstance(event, Batch))
    return settled(tables, endless=reading.source.endless) if reading.source.drifts else tables


def _frame(reading: Reading, stream: str, table: pa.Table, *, piece: bool) -> pd.DataFrame:
    from transport.frames import to_frame

    frame = to_frame(table, decimals=reading.endpoint.call.decimals, piece=piece)
    return reading.pipeline.on_frame(frame, stream) if table.num_columns else frame
