"""Any reader's streams as a Singer catalog."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

import pyarrow as pa

from transport.catalog import Catalog, Stream
from transport.contract import Batch, Scan
from transport.engine.batches import gathered
from transport.errors import Boundary, SettingsError
from transport.formats.flattening import flatten
from transport.formats.singer.catalog import Document, Entry
from transport.formats.singer.schema import property_for
from transport.options import validate
from transport.providers.singer import Replication
from transport.providers.singer.tap import TapSource
from transport.reader import Reader
from transport.reading import Reading
from transport.singer_programs.settings import TapSettings
from transport.values.kinds import JSON, parse_type

_SAMPLE_ROWS = 1_000
_FEW_STREAMS = 3


def singer_catalog(
    reader: Reader,
    select: Sequence[str] | None = None,
    replication: Mapping[str, Mapping[str, Any]] | None = None,
) -> Document:
    """A catalog that selects these patterns: the tap's own, or else one for `tap-transport`."""
    with Boundary(f"make a catalog of {reader.endpoint}"):
        reading = reader.start(select=select or None)
        scans = [] if select is not None and not select else reading.scans(several=True)
        own = validate(TapSettings, {"replication": replication}, "The catalog")
        if isinstance(source := reading.source, TapSource):
            return source.streams.select(scans, own.replication).catalog
        wanted = {scan.stream: scan for scan in scans}
        everything = reader.start(select=["*"]) if select else reader.start()
        documents = []
        for scan, stream in described(everything, everything.scans(several=True)):
            chosen = wanted.get(scan.stream)
            entry = Entry(scan.stream, _entry(everything, scan, stream, own))
            dropped = _left_out(stream, chosen) if chosen else set()
            documents.append(entry.edited(selected=chosen is not None, dropped=dropped))
        return {"streams": documents}


def _left_out(stream: Stream, scan: Scan) -> set[tuple[str, ...]]:
    names = [column.name for column in stream.columns] if scan.columns else []
    return {(name,) for name in (*scan.exclude, *set(names).difference(scan.columns or ()))}


def discovered(reader: Reader, settings: TapSettings) -> Document:
    reading = reader.start()
    found = described(reading, reading.scans(several=True))
    return {"streams": [_entry(reading, scan, stream, settings) for scan, stream in found]}


def described(reading: Reading, scans: Sequence[Scan]) -> Iterator[tuple[Scan, Stream]]:
    """A database describes all its tables at once far faster than many of them one by one."""
    source = reading.source
    at_once = len(scans) > _FEW_STREAMS and 2 * len(scans) > len(source.names())
    catalog = source.discover() if at_once else Catalog(())
    for scan in scans:
        name = scan.stream
        if scan.query:
            yield scan, Stream(name, ())
        else:
            yield scan, catalog[name] if name in catalog else source.describe(name)


def outline(
    reading: Reading, scan: Scan, stream: Stream, settings: TapSettings
) -> tuple[pa.Schema, Stream]:
    """A stream's columns as they will be sent, and what else the source knows of it.

    Only rows can show what a query, a plugin or flattening gives, so then some are read.
    """
    if scan.query or reading.pipeline or settings.levels or reading.endpoint.call.types:
        sample = replace(scan, limit=min(scan.limit or _SAMPLE_ROWS, _SAMPLE_ROWS))
        with closing(reading.events([sample], None)) as events:
            (table,) = [event.data for event in gathered(events) if isinstance(event, Batch)]
        table = reading.pipeline.on_table(table, scan.stream, piece=reading.pipeline.per_chunk)
        schema = (flatten(table, settings.levels) if settings.levels else table).schema
    else:
        schema = pa.schema(
            (column.name, _type_named(column.type))
            for column in stream.columns
            if column.name in (scan.columns or [column.name]) and column.name not in scan.exclude
        )
    key = stream.key if settings.key is None else settings.key
    return schema, replace(stream, key=key if set(key) <= set(schema.names) else ())


def replication_key(reading: Reading, stream: str, settings: TapSettings) -> str | None:
    given = (settings.replication or {}).get(stream, Replication())
    return None if given.method == "FULL_TABLE" else given.key or reading.endpoint.call.cursor


def _entry(reading: Reading, scan: Scan, stream: Stream, settings: TapSettings) -> Document:
    schema, stream = outline(reading, scan, stream, settings)
    cursor = replication_key(reading, scan.stream, settings)
    about = {
        "inclusion": "available",
        "selected": True,
        "selected-by-default": True,
        "table-key-properties": list(stream.key),
        "valid-replication-keys": list(stream.cursors),
        "replication-key": cursor,
        "row-count": stream.rows,
    }
    metadata = [{"breadcrumb": [], "metadata": {n: v for n, v in about.items() if v is not None}}]
    for name in schema.names:
        inclusion = "automatic" if name in {*stream.key, cursor} else "available"
        field = {"inclusion": inclusion, "selected-by-default": True}
        metadata.append({"breadcrumb": ["properties", name], "metadata": field})
    properties = {c.name: property_for(c.type, nullable=c.name not in stream.key) for c in schema}
    return {
        "tap_stream_id": scan.stream,
        "stream": scan.stream,
        "key_properties": list(stream.key),
        **({"replication_method": "INCREMENTAL", "replication_key": cursor} if cursor else {}),
        "schema": {"type": "object", "properties": properties},
        "metadata": metadata,
    }


def _type_named(name: str) -> pa.DataType:
    try:
        return parse_type(name)
    except SettingsError:
        return JSON if "<" in name else pa.string()
