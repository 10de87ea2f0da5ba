"""Splits a table by file and, in Parquet, by row group."""

import itertools
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.parquet as pq

from transport.contract import Batch, Notes, Scan, Split
from transport.errors import SettingsError, StoreError
from transport.formats import documents
from transport.formats.columnar import retypes
from transport.formats.compression import uncompressed_name
from transport.providers.files import dataset, partitions
from transport.providers.files.listing import Part
from transport.providers.files.settings import FolderOptions
from transport.providers.files.storage import Storage
from transport.values.kinds import kind
from transport.values.settling import in_schema

_MOST = 500


@dataclass(frozen=True)
class _Slice:
    part: Part
    version: object
    groups: tuple[int, ...] | None


@dataclass(frozen=True, repr=False)
class Piece:
    """Slices of files, to be read in the schema of the whole table."""

    slices: list[_Slice]
    inner: str
    """The sheet or member to read in each file."""
    schema: pa.Schema

    def batches(
        self, storage: Storage, options: FolderOptions, scan: Scan, notes: Notes
    ) -> Generator[Batch]:
        yield Batch(scan.stream, self.schema.empty_table())
        for each in self.slices:
            inner = replace(scan, stream=self.inner, piece=each.groups)
            _require_unchanged(storage, each)
            for table in self._tables(storage, each.part, options, inner, notes):
                yield Batch(scan.stream, in_schema(table, self.schema))
            _require_unchanged(storage, each)

    def _tables(
        self, storage: Storage, part: Part, options: FolderOptions, scan: Scan, notes: Notes
    ) -> Iterator[pa.Table]:
        typed = documents.format_of(part.name, options).typed
        # A filter's value need not suit the type that a column has in one file alone.
        unfiltered = replace(scan, filters=(), limit=None if scan.filters else scan.limit)
        probe = replace(unfiltered, limit=0) if typed else unfiltered
        with closing(dataset.tables(storage, [part], options, probe, notes)) as tables:
            first = next(tables)
            wanted = {column.name: column.type for column in self.schema}
            unlike = {
                c.name: wanted[c.name] for c in first.schema if wanted.get(c.name, c.type) != c.type
            }
            if not (typed or unlike):
                yield from itertools.chain([first], tables)
                return
        # Text is parsed again in the table's types: `1.50` must not reach a text column as `1.5`.
        in_path = partitions.values_of(part)
        parsed = {
            n: t for n, t in unlike.items() if (not typed or n in in_path) and kind(t) != "null"
        }
        if parsed and options.types != "text":
            options = options.model_copy(update={"types": {**parsed, **(options.types or {})}})
        yield from dataset.tables(storage, [part], options, unfiltered if unlike else scan, notes)


def _require_unchanged(storage: Storage, each: _Slice) -> None:
    path = each.part.stored_at
    if storage.entry(path) is None or storage.version(path) != each.version:
        raise StoreError(
            f"{path!r} has changed since the read began, or a worker cannot see it. "
            "Read it again, from a place that every worker shares."
        )


def require_splittable(scan: Scan, column: str | None) -> None:
    if scan.query is not None:
        raise SettingsError("A query over files cannot be split. Give columns= and filters=.")
    if column is not None:
        raise SettingsError("Files are split by file and row group. Leave out split_by=.")


def split(
    storage: Storage,
    options: FolderOptions,
    parts: Sequence[Part],
    scan: Scan,
    count: int | None,
    notes: Notes,
) -> Split:
    versions = [storage.version(part.stored_at) for part in parts]
    columns = scan.columns and (*scan.columns, *(name for name, _, _ in scan.filters))
    heading = Scan(scan.stream, columns=columns, limit=0)
    with closing(dataset.tables(storage, parts, options, heading, notes)) as tables:
        schema = next(tables).schema
    units = [
        (position, group)
        for position, part in enumerate(parts)
        for group in _row_groups(storage, part, options) or [-1]
    ]
    count = min(count or _MOST, len(units))
    pieces = []
    for index in range(count):
        own = units[len(units) * index // count : len(units) * (index + 1) // count]
        slices = []
        for position, of_file in itertools.groupby(own, lambda unit: unit[0]):
            groups = tuple(group for _, group in of_file if group >= 0)
            slices.append(_Slice(parts[position], versions[position], groups or None))
        pieces.append(Piece(slices, scan.stream, schema))
    notes.add(f"Split {len(parts):,} file(s) into {count:,} partition(s).")
    return Split(pieces, options)


def _row_groups(storage: Storage, part: Part, options: FolderOptions) -> range | None:
    """None for a file that is read whole."""
    is_parquet = documents.format_of(part.name, options).name == "parquet"
    if not is_parquet or retypes(options) or uncompressed_name(part.name) != part.name:
        return None
    with storage.opened(part.stored_at, in_ranges=True) as opener, opener() as file:
        return range(pq.read_metadata(file).num_row_groups)
