"""Workbooks, whose sheets are streams. xlsx is written, and xlsx, xls and ods are read."""

from typing import BinaryIO

import pyarrow as pa

from transport.formats.base import Encoder, Format, FormatOptions
from transport.formats.workbook.reading import read, streams


def _encoder(file: BinaryIO, schema: pa.Schema, options: FormatOptions) -> Encoder:
    from transport.formats.workbook.writing import WorkbookEncoder

    encoder = WorkbookEncoder(file)
    encoder.sheet("Sheet1", schema.names, header=options.header is True)
    return encoder


XLSX = Format("xlsx", read, _encoder, streams=streams)
XLS = Format("xls", read, streams=streams)
ODS = Format("ods", read, streams=streams)
