"""Files."""

import os
from typing import Annotated

from pydantic import BeforeValidator

from transport.contract import Provider
from transport.formats.base import FormatOptions


class FileOptions(FormatOptions):
    path: Annotated[str, BeforeValidator(os.fspath)]
    """The file."""

    def location(self) -> str:
        return self.path


FILE = Provider(
    "file",
    "CSV, JSON and Parquet files",
    FileOptions,
    source="transport.providers.files.store:FileSource",
    sink="transport.providers.files.store:FileSink",
    modes=("append", "replace"),
    default_mode=None,
    atomic="stream",
    tested="real",
)
