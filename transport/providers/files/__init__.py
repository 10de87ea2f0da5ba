"""Files, folders and globs, on disk or on a server."""

from dataclasses import replace

from transport.contract import Provider
from transport.providers.files.settings import FileOptions, NextcloudOptions, S3Options

__all__ = ["FILE", "NEXTCLOUD", "S3"]

FILE = Provider(
    "file",
    "CSV, JSON, Parquet, Feather, workbooks and zip archives, on disk or on a server",
    FileOptions,
    source="transport.providers.files.source:FileSource",
    sink="transport.providers.files.sink:FileSink",
    modes=("append", "replace", "upsert"),
    default_mode=None,
    atomic="stream",
    runs_sql=True,
    tested="real",
)
S3 = replace(
    FILE,
    name="s3",
    about="Files in Amazon S3, or in a store that speaks its protocol",
    options=S3Options,
    drivers={"s3fs": "s3fs"},
    tested="stand-in",
)
NEXTCLOUD = replace(
    FILE,
    name="nextcloud",
    about="Files in Nextcloud",
    options=NextcloudOptions,
    drivers={"webdav4": "webdav4"},
    tested="stand-in",
)
