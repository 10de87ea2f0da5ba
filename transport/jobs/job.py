"""The job object."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from transport.call_settings import Names, ReadSettings, WriteSettings
from transport.contract import Batch, Event
from transport.endpoint import Location, resolve
from transport.engine.batches import gathered
from transport.engine.load import Load, stage
from transport.engine.prefetch import prefetched
from transport.engine.rules import Rules
from transport.errors import Boundary
from transport.options import Options, validate
from transport.plugins.pipeline import as_specs
from transport.progress import Progress
from transport.reader import Reader
from transport.report import Report
from transport.writer import Writer, rules_from

if TYPE_CHECKING:
    import pandas as pd

type Store = Mapping[str, Any] | Location


class JobSettings(Options):
    name: str | None = None
    """The name under which the job's bookmark and runs are kept."""
    key: Names = ()
    """The columns that identify a row, as they are after plugins."""
    plugins: Any = None
    """Plugins that run after the source's own and before each target's."""


class Job:
    """Made by `transport.get.etl`."""

    def __init__(self, source: Store, target: Store | Sequence[Store], **settings: Any) -> None:
        self._settings = validate(JobSettings, settings, "A job")
        endpoint = resolve(ReadSettings, *_split(source))
        plugins = [*endpoint.plugins, *as_specs(self._settings.plugins)]
        self._reader = Reader(replace(endpoint, plugins=plugins))
        targets = target if isinstance(target, list | tuple) else [target]
        self._writers = [Writer(resolve(WriteSettings, *_split(each))) for each in targets]

    def run(self) -> Report:
        return self._run(None)

    def read(self) -> pd.DataFrame:
        """Run the job, and give the rows that it wrote."""
        from transport.frames import to_frame

        kept: list[Event] = []
        self._run(kept)
        return to_frame(next(e.data for e in gathered(kept) if isinstance(e, Batch)))

    def _run(self, kept: list[Event] | None) -> Report:
        with Boundary(f"copy from {self._reader.endpoint}"), ExitStack() as cleanup:
            progress, reading = Progress("Copying"), self._reader.start()
            scans = reading.scans(several=True)
            loads = []
            for writer in self._writers:
                cleanup.callback(writer.close)
                rules = partial(self._rules, writer)
                pipeline = writer.plugins.pipeline()
                provider = writer.endpoint.provider
                loads.append(Load(provider, writer.sink, rules, reading.notes, pipeline))
            read = prefetched(reading.events(scans, None), reading.source.cancel)
            events = reading.pipeline.on_events(
                progress.counting(cleanup.enter_context(closing(read)))
            )
            if kept is not None:
                kept += events
            stage(events if kept is None else kept, loads)
            for load in loads:
                load.sink.commit(None)
            reading.source.acknowledge()
        tables = {name: rows for load in loads for name, rows in load.tables.items()}
        written = max(sum(load.tables.values()) for load in loads)
        return Report(progress.rows, written, progress.seconds, tables, list(reading.notes))

    def _rules(self, writer: Writer, first: Batch) -> Rules:
        call = writer.endpoint.call
        rules = rules_from(call, call.table or writer.sink.default_stream() or first.stream)
        key = call.key or self._settings.key
        rules = replace(rules, key=key, schema_changes=call.schema_changes or "add")
        if call.if_exists is not None:
            return rules
        return replace(rules, mode="upsert") if key else replace(rules, refuse="rows")


def _split(store: Any) -> tuple[Location | None, Mapping[str, Any]]:
    return (None, store) if isinstance(store, Mapping) else (store, {})
