"""Holds tables on disk between two passes, in a private file that has no name."""

import tempfile
from collections.abc import Iterator
from typing import Self

import pyarrow as pa


class Spool:
    """Tables, which may differ in schema, in the order that they were added."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._extents: list[tuple[int, int]] = []

    def add(self, table: pa.Table) -> None:
        start = self._file.seek(0, 2)
        with pa.ipc.new_stream(self._file, table.schema) as stream:
            stream.write_table(table)
        self._extents.append((start, self._file.tell() - start))

    def __iter__(self) -> Iterator[pa.Table]:
        for start, size in self._extents:
            self._file.seek(start)
            yield pa.ipc.open_stream(self._file.read(size)).read_all()

    def close(self) -> None:
        self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
