"""A tap's streams: the names that each goes by, and the catalog that selects some of them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from transport.catalog import Column, Stream
from transport.contract import Scan
from transport.errors import DataError, NotFoundError, SettingsError, suggestion
from transport.formats.flattening import SEPARATOR
from transport.formats.singer.catalog import Document, Entry, as_names, entries_of
from transport.formats.singer.decoder import Route
from transport.formats.singer.schema import DELETED_AT
from transport.formats.singer.shaping import FieldPath, flat_layout
from transport.providers.singer import Replication, SingerOptions, Table
from transport.providers.singer.program import Program
from transport.providers.singer.properties import rendered
from transport.values.kinds import ANY_DECIMAL, MOMENTS, kind, type_name

_USUAL_IDS = (
    "{{schema_name}}-{{table_name}}",
    "{{database_name}}-{{schema_name}}-{{table_name}}",
    "{{database_name}}-{{table_name}}",
    "{{table_name}}",
)


@dataclass(frozen=True)
class Selection:
    catalog: Document
    routes: dict[Entry, Route]
    heard_as: dict[Entry, str] = field(default_factory=dict)
    """The name that each stream has had in the messages so far."""


class Streams:
    """One catalog, as the tap discovered it or as the user gave it."""

    def __init__(self, catalog: Document, options: SingerOptions, program: Program) -> None:
        self.catalog, self._options, self._program = catalog, options, program
        self._properties = program.properties
        self._is_the_users = options.catalog is not None
        self._entries = entries_of(catalog, "catalog=" if self._is_the_users else "Discovery")
        self._database = program.database_name()
        default_levels = self._properties.default_data_flattening_max_level or 0
        self.levels = default_levels if options.flatten is None else options.flatten

    def names(self) -> list[str]:
        chosen = [name for name, entry in self._entries.items() if entry.selected]
        return chosen if self._is_the_users and chosen else list(self._entries)

    def find(self, name: str) -> Entry:
        """By its name, its id, its name in messages, or `[database.][schema.]table`."""
        if table := self._options.tables.get(name):
            return self._configured(table)
        if name in self._entries:
            return self._entries[name]
        *places, last = name.split(".", 2)
        parts = {"database_name": self._database, "table_name": last}
        parts |= dict(zip(("schema_name", "database_name"), reversed(places), strict=False))
        by_pattern = rendered(self._properties.tap_stream_id_pattern or "{{none}}", parts)
        ids = {str(spelling).casefold() for spelling in (name, by_pattern) if spelling}
        found = [entry for entry in self._entries.values() if entry.id.casefold() in ids]
        found = found or self._called(name) or self._called(name.replace(".", "-"))
        if len(found) == 1:
            return found[0]
        hint = suggestion(name, self._entries)
        if found:
            hint = f"Choose from: {', '.join(entry.name for entry in found)}."
        raise NotFoundError(f"{self._program.title} has no one stream {name!r}. {hint}")

    def _configured(self, table: Table) -> Entry:
        parts = {"database_name": self._database, **table.model_dump()}
        own = self._properties.tap_stream_id_pattern
        by_id = {entry.id.casefold(): entry for entry in self._entries.values()}
        ids = [str(found) for p in ([own] if own else _USUAL_IDS) if (found := rendered(p, parts))]
        for wanted in ids:
            if entry := by_id.get(wanted.casefold()):
                return entry
        wanted = ids[0] if ids else table.table_name
        hint = suggestion(wanted, (entry.id for entry in by_id.values()))
        raise NotFoundError(f"{self._program.title} has no stream {wanted!r}. {hint}")

    def _spellings(self, entry: Entry) -> list[str | None]:
        """What messages may call a stream, the likeliest first."""
        about = entry.about()
        table = entry.document.get("table_name") or entry.stream
        database = about.get("database-name") or self._database
        # MySQL has no schemas, and its taps call one a database.
        schema = about.get("schema-name") or about.get("database-name")
        parts = {"database_name": database, "schema_name": schema, "table_name": table}
        return [
            rendered(self._properties.tap_stream_name_pattern or "{{none}}", parts),
            entry.document.get("stream_alias"),
            entry.id,
            entry.stream,
            *(rendered(pattern, parts) for pattern in _USUAL_IDS),
        ]

    def route(self, name: str, selection: Selection) -> Route | None:
        """Where the messages of this name go. None for a stream that was not asked for."""
        chosen = [entry for entry in self._in_messages(name) if entry in selection.routes]
        if len(chosen) > 1:
            raise DataError(
                f"{self._program.title} calls several streams {name!r} in its messages. "
                "Read them one at a time."
            )
        if not chosen:
            return None
        if (earlier := selection.heard_as.setdefault(chosen[0], name)) != name:
            raise DataError(
                f"{self._program.title} sends both {earlier!r} and {name!r}, and either could be "
                f"the catalog's {chosen[0].name!r}. Give a catalog that lists them both."
            )
        return selection.routes[chosen[0]]

    def knows(self, name: str) -> bool:
        return bool(self._in_messages(name))

    def _in_messages(self, name: str) -> list[Entry]:
        """A name that the catalog cannot account for may be a stream's, after its schema's."""
        return self._called(name) or self._called(name.replace(".", "-").rpartition("-")[2])

    def _called(self, name: str) -> list[Entry]:
        ranks = self._ranks.get(name, {})
        best = min(ranks.values(), default=None)
        return [entry for entry, rank in ranks.items() if rank == best]

    @cached_property
    def _ranks(self) -> dict[str | None, dict[Entry, int]]:
        ranks: dict[str | None, dict[Entry, int]] = {}
        for entry in self._entries.values():
            for rank, spelling in enumerate(self._spellings(entry)):
                ranks.setdefault(spelling, {}).setdefault(entry, rank)
        return ranks

    def describe(self, name: str) -> Stream:
        entry = self.find(name)
        hidden = entry.deselected() if self._is_the_users else ()
        layout = flat_layout(entry.schema, self.levels, hidden)
        columns = []
        for column, declared in layout.items():
            about = entry.about(column if column in entry.fields else column.split(SEPARATOR)[0])
            inclusion: Any = about.get("inclusion")
            inclusion = inclusion if inclusion in ("automatic", "unsupported") else "available"
            shown = "decimal" if declared == ANY_DECIMAL else type_name(declared)
            columns.append(Column(column, "json" if shown == "null" else shown, inclusion))
        ordered = [
            n for n in layout if n in entry.fields and kind(layout[n]) in {"integer", *MOMENTS}
        ]
        forced, rows = _forced_method(entry), entry.about().get("row-count")
        return Stream(
            name if name in self._options.tables else entry.name,
            tuple(columns),
            entry.key,
            as_names(entry.setting("valid-replication-keys") or ordered),
            rows if isinstance(rows, int) and rows >= 0 else None,
            forced or self._default_method(entry),
            forced is not None,
            entry.setting("replication-key"),
        )

    def select(
        self, scans: Sequence[Scan], replication: Mapping[str, Replication] | None = None
    ) -> Selection:
        wanted = {self.find(scan.stream): scan for scan in scans}
        if len(wanted) < len(scans):
            raise SettingsError("Two of the tables are one stream of the tap. Name each only once.")
        replication = {**self._options.replication, **(replication or {})}
        named = {self.find(name): given for name, given in replication.items()}
        documents, routes = [], {}
        for entry in self._entries.values():
            if (scan := wanted.get(entry)) is None:
                documents.append(entry.edited(selected=False))
                continue
            method, key = self._replication(entry, scan, named.get(entry, Replication()))
            dropped = set(self._dropped(entry, scan, key))
            edited = entry.edited(
                selected=True, dropped=dropped, replication_method=method, replication_key=key
            )
            documents.append(edited)
            cursor = key if method == "INCREMENTAL" else None
            routes[entry] = Route(scan.stream, dropped, entry.schema, entry.key, cursor)
        return Selection({**self.catalog, "streams": documents}, routes)

    def _replication(self, entry: Entry, scan: Scan, own: Replication) -> tuple[str, str | None]:
        options, forced = self._options, _forced_method(entry)
        valid = as_names(entry.setting("valid-replication-keys"))
        asked = own.key or options.replication_key
        method: str | None = own.method or options.replication_method
        if asked and entry.fields and asked not in {*entry.fields, *valid}:
            hint = suggestion(asked, valid or entry.fields)
            raise NotFoundError(f"{entry.name!r} has no field {asked!r} to replicate by. {hint}")
        if method and forced and method != forced:
            raise SettingsError(f"The tap replicates {entry.name!r} only by {forced}.")
        if scan.cursor in entry.fields and (not valid or scan.cursor in valid):
            asked = asked or scan.cursor
        method = method or forced or ("INCREMENTAL" if asked else self._default_method(entry))
        key = asked or entry.setting("replication-key")
        if method == "INCREMENTAL" and not key and len(valid) == 1:
            key = valid[0]
        return method, key

    def _default_method(self, entry: Entry) -> str:
        own, default = (
            entry.setting("replication-method"),
            self._properties.default_replication_method,
        )
        method = (own or default) if self._is_the_users else (default or own)
        return str(method or ("INCREMENTAL" if entry.setting("replication-key") else "FULL_TABLE"))

    def _dropped(self, entry: Entry, scan: Scan, key: str | None) -> Iterator[FieldPath]:
        """The fields to deselect. Those that the tap needs stay, and the engine drops them."""
        deselected = entry.deselected()
        yield from (path for path in deselected if len(path) > 1)
        for name in entry.fields:
            inclusion = entry.about(name).get("inclusion")
            asked = any(c == name or c.startswith(name + SEPARATOR) for c in scan.columns or ())
            needed = inclusion == "automatic" or name in {key, DELETED_AT, *entry.key}
            if (name,) in deselected:
                # What a catalog file leaves out stays out; a tap's own default gives way.
                unwanted = self._is_the_users or inclusion == "unsupported" or not (asked or needed)
            else:
                unwanted = not needed and (name in scan.exclude or bool(scan.columns and not asked))
            if unwanted:
                yield (name,)


def _forced_method(entry: Entry) -> str | None:
    forced = entry.about().get("forced-replication-method")
    forced = forced.get("replication-method") if isinstance(forced, dict) else forced
    return str(forced).upper() if forced else None
