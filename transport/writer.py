"""The writer: frames, through plugins, into a store."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from html import escape
from string.templatelib import Template
from typing import Any, Self

from transport.call_settings import WriteSettings
from transport.contract import Batch, Notes
from transport.endpoint import Endpoint
from transport.engine.load import Load, stage
from transport.engine.rules import Rules
from transport.errors import Boundary, SettingsError, StoreError
from transport.plugins.pipeline import Plugins
from transport.progress import Progress
from transport.providers import registry
from transport.query import Query
from transport.report import Report
from transport.values.casting import Leeway
from transport.values.kinds import kind, parse_type


def rules_from(call: WriteSettings, stream: str, endpoint: Endpoint[WriteSettings]) -> Rules:
    """The rules that the settings spell out. With no `if_exists`, an append."""
    return Rules(
        stream,
        mode="append" if call.if_exists is None or call.if_exists == "fail" else call.if_exists,
        refuse="existing" if call.if_exists == "fail" else None,
        key=call.key,
        types={name: parse_type(given) for name, given in (call.types or {}).items()},
        schema_changes=call.schema_changes or "forbid",
        leeway=Leeway(call.round, call.timezone),
        place=str(endpoint),
    )


class Writer:
    """Made by `transport.get.writer`."""

    def __init__(self, endpoint: Endpoint[WriteSettings]) -> None:
        self.endpoint = endpoint
        self.sink = registry.make_sink(endpoint.provider, endpoint.options)
        self.plugins = Plugins(endpoint.plugins)
        self._lock = threading.RLock()
        self._depth = 0
        self._spoiled = False
        self._committed: set[str] = set()
        self._staged: set[str] = set()

    def write(
        self, data: Any, table: str | None = None, *, plugins: Any = None, **settings: Any
    ) -> Report:
        """Write rows and commit them, all or none.

        Takes `if_exists`, `key`, `types`, `schema_changes`, `round` and `timezone`.
        """
        from transport.inputs import is_dask, is_whole, tables_of

        progress = Progress(
            "Writing", getattr(data, "shape", [None])[0] if is_whole(data) else None
        )
        with progress, self._lock, self._boundary(), self._committing():
            notes = Notes()
            if is_dask(data):
                self.sink.expect_partitions()
            rules = self._rules({"table": table, **settings})
            pipeline = self.plugins.pipeline(plugins)
            pipeline.refuse_near_miss(rules.stream, lambda t: self.sink.describe(t) is not None)
            as_text = [name for name, given in rules.types.items() if kind(given) == "text"]
            if is_dask(data):
                from transport.scale_out.writing import Destination, stage_frame

                destination = Destination(self.endpoint, self.sink, rules, notes)
                load = stage_frame(data, pipeline, as_text, destination, progress)
            else:
                batches = (Batch(rules.stream, table) for table in tables_of(data, as_text))
                load = Load(self.endpoint.provider, self.sink, lambda _: rules, notes)
                stage(pipeline.on_events(progress.counting(batches), whole=is_whole(data)), [load])
            self._staged.add(rules.stream)
        written = sum(load.tables.values())
        receipts = pipeline.receipts()
        return Report(progress.rows, written, progress.seconds, load.tables, list(notes), receipts)

    def execute(self, sql: str | Template, params: Mapping[str, Any] | None = None) -> int:
        """Run a statement with `:name` parameters. Gives the number of rows that it changed."""
        with self._lock, self._boundary(), self._committing():
            return self.sink.execute(Query.of(sql, params))

    @contextmanager
    def transaction(self) -> Iterator[Self]:
        """Commit the writes made inside together, or none of them."""
        with self._lock, self._committing():
            yield self

    def close(self) -> None:
        with self._lock, self._boundary():
            self._spoiled = self._depth > 0
            self.sink.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        table = self.endpoint.call.table
        return f"<Writer {self.endpoint}{f', table {table}' if table else ''}>"

    def _repr_html_(self) -> str:
        return f"<code>{escape(repr(self))}</code>"

    def _boundary(self) -> Boundary:
        return Boundary(f"write to {self.endpoint}")

    def _rules(self, settings: Mapping[str, Any]) -> Rules:
        endpoint = self.endpoint.overridden(settings)
        for name in settings.keys() & type(endpoint.options).model_fields.keys():
            if name not in WriteSettings.model_fields:
                raise SettingsError(f"Give {name}= to transport.get.writer, not to write().")
        stream = endpoint.call.table or self.sink.default_stream() or self.sink.unnamed_stream()
        if stream is None:
            raise SettingsError("Say which table to write with table=.")
        rules = rules_from(endpoint.call, stream, endpoint)
        must_choose = endpoint.call.if_exists is None and endpoint.provider.default_mode is None
        if must_choose and stream not in self._committed | self._staged:
            rules = replace(rules, refuse="existing")
        rules.check(endpoint.provider)
        return rules

    @contextmanager
    def _committing(self) -> Iterator[None]:
        """Commit when the outermost block ends well. A failure inside spoils the whole of it."""
        self._depth += 1
        try:
            yield
            if self._depth == 1:
                if self._spoiled:
                    raise StoreError("A write in the transaction failed, so none was committed.")
                with self._boundary():
                    self.sink.commit(None)
                self._committed |= self._staged
        except BaseException:
            self._spoiled = True
            raise
        finally:
            self._depth -= 1
            if not self._depth:
                self._spoiled, self._staged = False, set()
                with self._boundary():
                    self.sink.close()
