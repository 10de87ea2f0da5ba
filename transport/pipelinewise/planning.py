"""Turns one tap and its target into jobs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from transport.contract import Notes
from transport.errors import NotFoundError, SettingsError, TransportError
from transport.pipelinewise import databases
from transport.pipelinewise.project import Schema, Table, Tap, Target, warn_of_unused
from transport.pipelinewise.storing import FlattenChunks, LowerCase, MetadataColumns
from transport.plugins.builtins.protecting import Mask
from transport.providers.singer import connectors
from transport.providers.singer.properties import Properties, profile_of, rendered

type Job = dict[str, Any]


@dataclass(frozen=True)
class _Copy:
    """One configured table, with the tap's defaults filled in."""

    schema: Schema
    table: Table
    method: str | None
    target_schema: str | None
    readers: tuple[str, ...]

    @property
    def name(self) -> str:
        return ".".join(filter(None, (self.schema.source_schema, self.table.table_name)))


def planned(tap: Tap, target: Target, notes: Notes) -> dict[str, Job | TransportError]:
    """A job for each table that our own providers copy, and one for all the others together.

    The others share a run of the tap, because a database's log can be read only once.
    """
    properties = _registered(tap.type) or profile_of(f"pipelinewise-{tap.type}")
    copies = list(_copies(tap, properties, notes))
    levels = tap.data_flattening_max_level
    levels = (properties.default_data_flattening_max_level or 0) if levels is None else levels
    direct = [copy for copy in copies if not _why_a_connector(tap, target, copy)]
    jobs: dict[str, Job | TransportError] = {
        f"{tap.id}.{copy.name}": _direct_job(tap, target, copy, levels, notes) for copy in direct
    }
    if rest := [copy for copy in copies if copy not in direct]:
        try:
            jobs[tap.id] = _connector_job(tap, target, rest, levels, notes)
        except NotFoundError as error:
            jobs[tap.id] = error
    return jobs


def _copies(tap: Tap, properties: Properties, notes: Notes) -> Iterator[_Copy]:
    seen = set()
    for schema in tap.schemas:
        for table in schema.tables:
            method = table.replication_method or properties.default_replication_method
            readers = schema.target_schema_select_permissions
            if not (readers or schema.target_schema):
                readers = tap.default_target_schema_select_permissions
            copy = _Copy(
                schema, table, method, schema.target_schema or tap.default_target_schema, readers
            )
            if copy.name.casefold() in seen:
                raise SettingsError(f"the table {copy.name!r} is listed twice. Merge the two.")
            seen.add(copy.name.casefold())
            if method == "INCREMENTAL" and tap.type in databases.PROVIDERS:
                _require(table.replication_key, f"{copy.name!r} needs a 'replication_key'.")
            if table.transformations:
                try:
                    Mask(transformations=table.transformations)
                except SettingsError as error:
                    raise SettingsError(f"the transformations of {copy.name!r}: {error}") from None
            unused = table.model_fields_set & {"sync_start_from", "data_diff"}
            warn_of_unused(notes, f"The table {copy.name!r} of {tap.id!r}", sorted(unused))
            yield copy
    _require(seen, "'schemas' lists no tables.")


def _why_a_connector(tap: Tap, target: Target, copy: _Copy) -> str | None:
    if tap.type not in databases.PROVIDERS or target.type != "target-postgres":
        return f"{tap.type} into {target.type}"
    if copy.method not in {"FULL_TABLE", "INCREMENTAL"}:
        return f"{copy.method or 'The default'} replication of {copy.name!r}"
    return next((f"The setting {n!r}" for n in databases.tls_settings_beyond_ours(tap)), None)


def _direct_job(tap: Tap, target: Target, copy: _Copy, levels: int, notes: Notes) -> Job:
    source = databases.connection(tap, notes)
    schema = _require(copy.schema.source_schema, f"{copy.name!r} needs a 'source_schema'.")
    # MySQL calls a schema a database.
    source["schema" if source["provider"] == "postgresql" else "database"] = schema
    settings, after = _stored(copy)
    job = {
        "source": {**source, "table": copy.table.table_name},
        "target": {**_postgresql(target, notes), **settings, "after": after},
        "plugins": _plugins_for_postgresql(tap, {None: copy}, levels),
    }
    return job | ({"cursor": copy.table.replication_key} if copy.method == "INCREMENTAL" else {})


def _connector_job(
    tap: Tap, target: Target, copies: Sequence[_Copy], levels: int, notes: Notes
) -> Job:
    connector = _connector(tap.type, _why_a_connector(tap, target, copies[0]))
    source = {
        "provider": "singer",
        "tap": connector.name,
        "config": tap.db_conn,
        "tables": {copy.name: _parts(copy) for copy in copies},
        "replication": {
            copy.name: {
                "method": copy.method,
                "key": copy.table.replication_key if copy.method != "FULL_TABLE" else None,
            }
            for copy in copies
        },
        # Masks name their fields before flattening, so that is left to a plugin or to the target.
        "flatten": 0,
        "run_values": {
            "tap_id": tap.id,
            "tables": ",".join(copy.name for copy in copies),
            "s3_csv_tables": [
                {**copy.table.s3_csv_mapping, "table_name": copy.table.table_name}
                for copy in copies
                if copy.table.s3_csv_mapping
            ],
        },
    }
    by_name: dict[str | None, _Copy] = {copy.name: copy for copy in copies}
    if target.type != "target-postgres":
        outside = _outside_target(tap, target, copies, connector, levels)
        return {
            "source": source,
            "target": outside,
            "plugins": _masks(by_name),
            "hard_delete": False,
        }
    stored = {copy.name: _stored(copy) for copy in copies}
    tables = {name: settings for name, (settings, _) in stored.items()}
    after = [statement for _, statements in stored.values() for statement in statements]
    return {
        "source": source,
        "target": {**_postgresql(target, notes), "tables": tables, "after": after},
        "plugins": _plugins_for_postgresql(tap, by_name, levels),
        "hard_delete": tap.hard_delete,
    }


def _postgresql(target: Target, notes: Notes) -> dict[str, Any]:
    # The tables that PipelineWise made hold zoned times as zoneless UTC.
    return {**databases.connection(target, notes), "timezone": "UTC"}


def _stored(copy: _Copy) -> tuple[dict[str, Any], list[str]]:
    """How a table is written to PostgreSQL, and the statements that follow."""
    missing = f"{copy.name!r} needs a 'target_schema', or the tap a 'default_target_schema'."
    schema = _require(copy.target_schema, missing).lower()
    table = databases.stored_name(copy.table.table_name)
    settings = {"table": f"{schema}.{table}"}
    if copy.method == "FULL_TABLE":
        settings["if_exists"] = "replace"
    indexes = databases.indexes(schema, table, copy.table.indices)
    return settings, [*indexes, *databases.grants(schema, table, copy.readers)]


def _outside_target(
    tap: Tap, target: Target, copies: Sequence[_Copy], properties: Properties, levels: int
) -> dict[str, Any]:
    """PipelineWise's targets map schemas, grant, flatten and delete by these settings."""
    mapping: dict[str, dict[str, Any]] = {}
    for copy in copies:
        if copy.schema.source_schema and copy.target_schema:
            entry = mapping.setdefault(copy.schema.source_schema, {})
            entry["target_schema"] = copy.target_schema
            entry["target_schema_select_permissions"] = list(copy.readers)
            if copy.table.indices:
                entry.setdefault("indices", {})[copy.table.table_name] = list(copy.table.indices)
    inherited = {
        "default_target_schema": tap.default_target_schema,
        "default_target_schema_select_permissions": [*tap.default_target_schema_select_permissions],
        "schema_mapping": mapping,
        "hard_delete": tap.hard_delete,
        "add_metadata_columns": tap.add_metadata_columns,
        "data_flattening_max_level": levels,
    }
    pattern = properties.tap_stream_name_pattern or "{{schema_name}}-{{table_name}}"
    database = {"database_name": tap.db_conn.get("dbname")}
    return {
        "provider": "singer",
        "target": _connector(target.type, f"The target {target.id!r}").name,
        "config": target.db_conn | {n: v for n, v in inherited.items() if v not in (None, [], {})},
        "tables": {
            copy.name: {"table": rendered(pattern, database | _parts(copy)) or copy.name}
            for copy in copies
        },
    }


def _plugins_for_postgresql(tap: Tap, copies: Mapping[str | None, _Copy], levels: int) -> list[Any]:
    """Names are lowered first, so that a transformation finds its column in either case."""
    plugins = [LowerCase, *_masks(copies, lower=True)]
    if levels:
        plugins += [{"use": FlattenChunks, "max_level": levels}, LowerCase]
    return [*plugins, MetadataColumns] if tap.add_metadata_columns else plugins


def _masks(copies: Mapping[str | None, _Copy], *, lower: bool = False) -> list[Any]:
    return [
        {
            "use": "mask",
            "transformations": _lowered(given) if lower else given,
            "only_tables": stream,
        }
        for stream, copy in copies.items()
        if (given := copy.table.transformations)
    ]


def _lowered(entries: Any) -> Any:
    """Transformations, or their conditions, with their columns' names in lower case."""
    if isinstance(entries, list):
        return [_lowered(entry) for entry in entries]
    if not isinstance(entries, dict):
        return entries
    column = {"column": str(entries["column"]).lower()} if "column" in entries else {}
    return entries | column | ({"when": _lowered(entries["when"])} if "when" in entries else {})


def _parts(copy: _Copy) -> dict[str, Any]:
    return {"schema_name": copy.schema.source_schema, "table_name": copy.table.table_name}


def _registered(kind: str) -> connectors.Connector | None:
    """The connector of this name or, failing that, the one installed from Wise's package."""
    names = connectors.names()
    if kind in names:
        return connectors.find(kind)
    return next(
        (c for c in map(connectors.find, names) if c.package == f"pipelinewise-{kind}"), None
    )


def _connector(kind: str, needed_by: str | None) -> connectors.Connector:
    if (connector := _registered(kind)) is None:
        raise NotFoundError(
            f"{needed_by} needs the connector {kind!r}, which is not registered. "
            f"Add it with: transport connector-add {kind} pipelinewise-{kind}"
        )
    return connector


def _require[Value](value: Value | None, message: str) -> Value:
    if not value:
        raise SettingsError(message)
    return value
