"""A provider from outside the package: a folder with an Arrow file for each table."""

from pathlib import Path
from urllib.parse import quote, unquote

import pyarrow as pa

from transport.contract import Batch, Provider, Sink, Source
from transport.errors import NotFoundError
from transport.options import Options
from transport.values.describing import stream_of
from transport.values.settling import in_schema


class ShelfOptions(Options):
    folder: Path
    """The folder that holds the tables."""

    def location(self):
        return str(self.folder)

    def file_of(self, stream):
        return self.folder / f"{quote(stream, safe='')}.arrow"


SHELF = Provider(
    "shelf",
    "A folder of Arrow files",
    ShelfOptions,
    source="transport_shelf:ShelfSource",
    sink="transport_shelf:ShelfSink",
    modes=("append", "replace"),
    atomic="stream",
    tested="real",
)


def load(file):
    return pa.ipc.open_file(file.read_bytes()).read_all()


class ShelfSource(Source):
    def __init__(self, options):
        self.options = options

    def names(self):
        return sorted(unquote(file.stem) for file in self.options.folder.glob("*.arrow"))

    def describe(self, stream):
        return stream_of(stream, self.table(stream).schema)

    def read(self, scans, state, notes):
        for scan in scans:
            yield Batch(scan.stream, self.table(scan.stream))

    def table(self, stream):
        if stream not in self.names():
            raise NotFoundError(f"There is no table {stream!r} in {self.options.folder}.")
        return load(self.options.file_of(stream))


class ShelfSink(Sink):
    def __init__(self, options):
        self.options, self.staged = options, {}

    def table(self, stream):
        file = self.options.file_of(stream)
        if stream not in self.staged and file.exists():
            return load(file)
        return self.staged.get(stream)

    def describe(self, stream):
        table = self.table(stream)
        return None if table is None else table.schema

    def prepare(self, plan):
        kept = plan.schema.empty_table() if plan.create else self.table(plan.stream)
        self.staged[plan.stream] = in_schema(kept, plan.schema)

    def write(self, batch):
        kept = self.staged[batch.stream]
        self.staged[batch.stream] = pa.concat_tables([kept, in_schema(batch.data, kept.schema)])

    def commit(self, state):
        self.options.folder.mkdir(parents=True, exist_ok=True)
        for stream, table in self.staged.items():
            file = self.options.file_of(stream)
            draft = file.with_suffix(".draft")
            with pa.ipc.new_file(draft, table.schema) as writer:
                writer.write_table(table)
            draft.replace(file)

    def close(self):
        self.staged = {}
