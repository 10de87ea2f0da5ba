"""A source's pieces, read on workers, and the lazy frame that they make."""

import weakref
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import dask
import pandas as pd
from dask.delayed import delayed

from transport.call_settings import ReadSettings
from transport.contract import Batch, Notes, Scan, Split
from transport.endpoint import Endpoint
from transport.errors import Boundary, PluginError, SettingsError
from transport.frames import to_frame
from transport.plugins.pipeline import Pipeline
from transport.plugins.steps import Step
from transport.providers import registry
from transport.reading import Reading
from transport.scale_out import cluster
from transport.scale_out.parcels import Parcel, portable
from transport.values.unify import concat

if TYPE_CHECKING:
    import dask.dataframe as dd

_SAMPLE_ROWS = 10_000


class WorkerNotes(Notes):
    """Warnings are given by the client, not in a worker's log."""

    def warn(self, note: str) -> None:
        self.add(note)


@dataclass(frozen=True)
class PieceReader:
    endpoint: Endpoint[ReadSettings]
    scan: Scan

    def batches(self, piece: Any, limit: int | None = None) -> Generator[Batch]:
        limits = [given for given in (limit, self.scan.limit) if given is not None]
        scan = replace(self.scan, piece=piece, limit=min(limits, default=None))
        source = registry.make_source(self.endpoint.provider, self.endpoint.options)
        reading = Reading(self.endpoint, source, Pipeline([]))
        reading.notes = WorkerNotes()
        with (
            Boundary(f"read from {self.endpoint}"),
            closing(source),
            closing(reading.events([scan], None)) as events,
        ):
            yield from (event for event in events if isinstance(event, Batch))


def split(
    reading: Reading, scan: Scan, count: int | None, column: str | None
) -> tuple[PieceReader, Split]:
    """The caller releases the split."""
    endpoint = reading.endpoint
    if count is not None and (not isinstance(count, int) or count < 1):
        raise SettingsError("npartitions= is a whole number, 1 or more.")
    found = reading.source.split(scan, count, column, reading.notes)
    if found is None:
        raise SettingsError(
            f"The {endpoint.provider.name} provider cannot be split into partitions: only SQL "
            "tables and files can. Read it with chunks(), or copy it to a Parquet folder first."
        )
    if scan.limit is not None:
        # Pieces cannot share a count, so one task reads the lot.
        found = replace(found, pieces=[None])
    bare = replace(endpoint, options=found.options, plugins=[], settings={})
    return PieceReader(bare, scan), found


def lazy_frame(reading: Reading, count: int | None, column: str | None) -> dd.DataFrame:
    import dask.dataframe as dd

    call, steps = reading.endpoint.call, portable(reading.pipeline)
    if call.state or call.cursor:
        raise SettingsError(
            "dask() keeps no bookmark. Give filters= in place of state= or cursor=."
        )
    (scan,) = reading.scans(several=False)
    reader, found = split(reading, scan, count, column)
    lease = _Lease(found.release)
    work = Parcel((reader, steps), [reading.endpoint], steps)
    pieces = [Parcel(piece) for piece in found.pieces]
    if steps:
        # Only a plugin's result tells its dtypes, and its rows are to stay on the workers.
        meta = delayed(_meta)(work, pieces[0], _SAMPLE_ROWS).compute()
    else:
        meta = _meta(work, pieces[0], 0)
    # Dask would turn every object, such as a dict or bytes, into its text.
    with dask.config.set({"dataframe.convert-string": False}):
        frame: dd.DataFrame = dd.from_map(
            _Partitions(work, meta, lease),
            range(len(pieces)),
            pieces,
            meta=meta,
            label="transport-read",
            enforce_metadata=False,
        )
    return frame


class _Lease:
    """Keeps a split readable for as long as a frame in this process is made from it."""

    def __init__(self, release: Callable[[], None] | None = None) -> None:
        if release:
            weakref.finalize(self, cluster.when_idle, release).atexit = False

    def __reduce__(self) -> tuple[type[_Lease], tuple[()]]:
        return _Lease, ()


type _Work = Parcel[tuple[PieceReader, list[Step]]]


class _Partitions:
    def __init__(self, work: _Work, meta: pd.DataFrame, lease: _Lease) -> None:
        self._work, self._meta, self._lease = work, meta, lease

    def __call__(self, index: int, piece: Parcel[Any]) -> pd.DataFrame:
        return _like(self._meta, _frame(self._work, index, piece, None), index)

    def __dask_tokenize__(self) -> str:
        return self._work.__dask_tokenize__()


def _frame(work: _Work, index: int, piece: Parcel[Any], limit: int | None) -> pd.DataFrame:
    with Boundary("read a partition"):
        reader, steps = work.open()
        table = concat([batch.data for batch in reader.batches(piece.open(), limit)])
        frame = to_frame(table, decimals=reader.endpoint.call.decimals, piece=True)
        return Pipeline(steps, index).on_frame(frame, reader.scan.stream)


def _meta(work: _Work, piece: Parcel[Any], rows: int) -> pd.DataFrame:
    """No rows, in dtypes that also hold the nulls of other partitions."""
    meta = _frame(work, 0, piece, rows).iloc[:0].copy()
    for position, dtype in enumerate(meta.dtypes):
        if isinstance(dtype, pd.CategoricalDtype) and not dtype.ordered:
            meta.isetitem(position, meta.iloc[:, position].astype(dtype.categories.dtype).array)
        if meta.dtypes.iloc[position].kind in "iub":
            meta.isetitem(position, meta.iloc[:, position].convert_dtypes().array)
    return meta


def _like(meta: pd.DataFrame, frame: pd.DataFrame, index: int) -> pd.DataFrame:
    """The frame in the dtypes that Dask was promised, if that changes no value."""
    if not len(frame):
        return meta.copy()
    if set(frame.columns) != set(meta.columns):
        raise PluginError(
            f"The plugins gave partition {index} other columns than the first. "
            "Make them give the same columns whatever the rows."
        )
    frame = frame if frame.columns.equals(meta.columns) else frame[meta.columns]
    for position, (name, dtype) in enumerate(meta.dtypes.items()):
        given = frame.iloc[:, position]
        if given.dtype == dtype:
            continue
        if (converted := _converted(given, dtype)) is None:
            raise PluginError(
                f"Column {name!r} is {dtype} in the first partition and {given.dtype} in partition "
                f"{index}, whose values would change. Give it one type, with astype() in the "
                "plugin or with types=."
            )
        frame.isetitem(position, converted)  # type: ignore[arg-type]
    return frame


def _converted(given: pd.Series[Any], dtype: Any) -> pd.Series[Any] | None:
    try:
        converted: pd.Series[Any] = given.astype(dtype)
    except TypeError, ValueError, OverflowError:
        return None
    if given.dtype.kind in "iub" and given.iloc[:0].convert_dtypes().dtype == dtype:
        return converted
    same = converted.isna().equals(given.isna())
    return converted if same and converted.dropna().tolist() == given.dropna().tolist() else None
