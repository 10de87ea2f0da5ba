"""One pass over a source: what a reader's methods, jobs and `tap-transport` all start from."""

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

from transport.call_settings import ReadSettings
from transport.contract import Batch, Checkpoint, Event, Notes, Scan, Source, StateDocument
from transport.endpoint import Endpoint
from transport.engine.cursor import Bookmark, hinted
from transport.engine.cursor_values import Lookback
from transport.engine.scan import require_columns, scanned
from transport.engine.selection import select
from transport.errors import SettingsError
from transport.plugins.pipeline import Pipeline
from transport.query import Query
from transport.values import filters
from transport.values.casting import cast_exact
from transport.values.kinds import parse_type

QUERY_STREAM = "query"


def listed_names(scans: Sequence[Scan]) -> list[str]:
    """What the scans read, for `only_tables`. A query may read any table, whatever it is called."""
    return [QUERY_STREAM if scan.query else scan.stream for scan in scans]


class Reading:
    def __init__(
        self, endpoint: Endpoint[ReadSettings], source: Source, pipeline: Pipeline
    ) -> None:
        self.endpoint, self.source, self.pipeline = endpoint, source, pipeline
        self.notes = Notes()
        self.delivered = False
        """The caller has been given every row."""
        self.checkpoint: StateDocument | None = None
        """The last state that the source gave, once it has been read to its end."""

    def scans(self, *, several: bool, whole: bool = False) -> list[Scan]:
        """The streams to read. Unless `several`, exactly one; if so, all when none is named."""
        call, source = self.endpoint.call, self.source
        table = call.table if call.table is None or call.sql else source.canonical(call.table)
        scan = Scan(
            table or QUERY_STREAM,
            params=call.params or {},
            columns=call.columns,
            filters=filters.checked(call.filters or ()),
            limit=call.limit,
            whole=whole,
        )
        if call.sql is not None:
            if not self.endpoint.provider.runs_sql:
                raise SettingsError(f"The {self.endpoint.provider.name} provider takes no sql=.")
            scans = [replace(scan, query=Query.of(call.sql, call.params))]
        elif call.select is not None:
            scans = select(source, call.select, scan)
            if call.table is not None:
                scans = [found for found in scans if found.stream == table]
            if not scans or (len(scans) > 1 and not several):
                raise SettingsError(
                    f"select= leaves {len(scans)} tables. Name one of them with table=, "
                    "or take them all with read_all()."
                )
        elif call.table is not None:
            scans = [scan]
        else:
            names = source.names() if several else [source.default_stream()]
            scans = [replace(scan, stream=name) for name in names]
        self.pipeline.require_tables(source.names, listed_names(scans))
        return scans

    def resumed(
        self,
        scan: Scan,
        cursor: str,
        bookmarks: Sequence[Bookmark | None],
        lookback: Lookback | None,
    ) -> Scan:
        """The scan, narrowed to what these bookmarks lack as far as the source can tell."""
        scan = hinted(scan, cursor, bookmarks, lookback)
        # The source would compare in its own type, whose order may differ.
        return replace(scan, since=None) if self._all_text or cursor in self._types else scan

    @property
    def _provider_casts(self) -> bool:
        return "types" in self.endpoint.provider.options.model_fields

    @property
    def _all_text(self) -> bool:
        return self.endpoint.call.types == "text" and not self._provider_casts

    @property
    def _types(self) -> dict[str, Any]:
        """The `types` that the provider does not apply itself."""
        given = self.endpoint.call.types
        return given if isinstance(given, dict) and not self._provider_casts else {}

    def events(self, scans: list[Scan], state: StateDocument | None) -> Generator[Event]:
        """The source's rows, selected, filtered, limited and typed, but before the plugins."""
        types = {name: parse_type(data_type) for name, data_type in self._types.items()}
        rows = dict.fromkeys((scan.stream for scan in scans), 0)
        seen: dict[str, None] = {}
        checkpoint = None
        with closing(scanned(self.source, scans, state, self.notes)) as events:
            for event in events:
                if isinstance(event, Checkpoint):
                    checkpoint = event.state
                if isinstance(event, Batch) and self._all_text:
                    types = dict.fromkeys(event.data.column_names, parse_type("text"))
                if not (types and isinstance(event, Batch)):
                    yield event
                    continue
                table = event.data
                seen |= dict.fromkeys(table.column_names)
                for index, name in enumerate(table.column_names):
                    if name in types:
                        typed = cast_exact(
                            table[name], types[name], name, first_row=rows[event.stream]
                        )
                        table = table.set_column(index, name, typed)
                rows[event.stream] += len(table)
                yield replace(event, data=table)
        if seen:
            require_columns(types, seen, "The data")
        self.checkpoint = checkpoint
