"""The job object."""

import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from html import escape
from typing import TYPE_CHECKING, Any

from transport.call_settings import ReadSettings, WriteSettings
from transport.contract import Batch, Event, Scan
from transport.endpoint import Endpoint, Location, resolve
from transport.engine.batches import gathered
from transport.errors import Boundary, NotFoundError, SettingsError, suggestion
from transport.identity import digest, store_identity
from transport.jobs import records, saved_state
from transport.jobs.ledger import Ledger, without_bookmarks
from transport.jobs.preview import SAMPLE_ROWS, Preview, preview
from transport.jobs.run import Run
from transport.jobs.settings import JobSettings, TargetSettings
from transport.jobs.standing import Standing
from transport.jobs.target import Target
from transport.options import validate
from transport.plugins.pipeline import as_specs
from transport.progress import Progress
from transport.query import Query
from transport.reader import Reader
from transport.reading import Reading
from transport.report import Report

if TYPE_CHECKING:
    import pandas as pd

type Store = Mapping[str, Any] | Location


class Job:
    """Made by `transport.get.etl`."""

    def __init__(self, source: Store, target: Store | Sequence[Store], **settings: Any) -> None:
        given = {name: value for name, value in settings.items() if value is not None}
        job = validate(JobSettings, given, "A job", ("source", "target"))
        endpoint = resolve(ReadSettings, *_split(source, "source"))
        from_source = {"cursor": endpoint.call.cursor, "lookback": endpoint.call.lookback}
        job = job.model_copy(update={n: v for n, v in from_source.items() if n not in given})
        _check(job, endpoint)
        plugins = [*endpoint.plugins, *as_specs(job.plugins)]
        self._reader = Reader(replace(endpoint, plugins=plugins))
        stores: Sequence[Any] = target if isinstance(target, list | tuple) else [target]
        if not stores:
            raise SettingsError("A job needs a 'target'.")
        self._targets = [_target(store, job, endpoint) for store in stores]
        self._settings = job
        self.name = job.name or self._derived_name()
        """The name in `status`, `state-show` and `state-reset`."""
        self._stop = threading.Event()

    def run(self) -> Report:
        return self._run(None)

    def read(self) -> pd.DataFrame:
        """Run the job, and give the rows that it brought, after the job's plugins."""
        from transport.frames import to_frame

        kept: list[Event] = []
        self._run(kept)
        with self._boundary():
            (batch,) = (event for event in gathered(kept) if isinstance(event, Batch))
            return to_frame(batch.data, decimals=self._reader.endpoint.call.decimals)

    def preview(self) -> Preview:
        """The plan, and a few rows after the plugins. Nothing is changed."""
        with self._boundary(), self._ledgers() as ledgers:
            reading = self._reader.start()
            scans = [
                replace(s, limit=SAMPLE_ROWS if s.limit is None else min(s.limit, SAMPLE_ROWS))
                for s in self._scans(reading, several=True)
            ]
            for ledger in dict.fromkeys(ledgers):
                ledger.open()
            return preview(self._prepared(reading, scans, ledgers, sample=True))

    def state(self) -> dict[str, Any]:
        """Each target's bookmarks, asked of the target where it holds them."""
        with self._boundary(), self._ledgers() as ledgers:
            shown = []
            for ledger in dict.fromkeys(ledgers):
                ledger.open()
                shown.append(
                    {"target": str(ledger.endpoint), **saved_state.summary(ledger.document)}
                )
            return {"name": self.name, "targets": shown}

    def reset(self) -> None:
        """Forget the bookmarks, here and in the targets, so that the next run reads everything."""
        with self._boundary(), records.locked(self.name), self._ledgers() as ledgers:
            saved_state.mark_reset(self.name)
            for ledger in dict.fromkeys(ledgers):
                ledger.open()
                if ledger.sink.stores_state and ledger.document["tables"]:
                    ledger.document = without_bookmarks(ledger.document)
                    ledger.commit()
                    ledger.remember()

    def cancel(self) -> None:
        """From another thread, make the run that is under way stop without committing."""
        self._stop.set()
        self._reader.cancel()

    def __repr__(self) -> str:
        targets = ", ".join(str(target.endpoint) for target in self._targets)
        return f"<Job {self.name}: {self._reader.endpoint} -> {targets}>"

    def _repr_html_(self) -> str:
        return f"<code>{escape(repr(self))}</code>"

    def _boundary(self) -> Boundary:
        targets = " and ".join(str(target.endpoint) for target in self._targets)
        return Boundary(f"copy from {self._reader.endpoint} to {targets}")

    def _run(self, kept: list[Event] | None) -> Report:
        with (
            self._boundary(),
            records.recorded(self.name) as record,
            self._boundary(),
            Progress("Copying", self._reader.endpoint.call.limit) as progress,
            self._ledgers() as ledgers,
        ):
            self._stop.clear()
            reading = self._reader.start()
            scans = self._scans(reading, several=kept is None)
            for target, ledger in zip(self._targets, ledgers, strict=True):
                for statement in target.settings.before:
                    ledger.sink.execute(Query(statement))
            for ledger in dict.fromkeys(ledgers):
                ledger.open()
                if not (ledger.document["tables"] or self._claims_targets):
                    ledger.sink.close()
            report = self._prepared(reading, scans, ledgers).copy(progress, self._stop, kept)
            record |= {"rows_read": report.rows_read, "rows_written": report.rows_written}
            return report

    @property
    def _claims_targets(self) -> bool:
        """False for a plain copy, which must not keep another out by holding the state's lock."""
        job, resumes = self._settings, self._reader.endpoint.provider.resumes
        begun = any(target.settings.before for target in self._targets)
        return bool(job.name or job.cursor or resumes or begun)

    def _prepared(
        self, reading: Reading, scans: list[Scan], ledgers: list[Ledger], *, sample: bool = False
    ) -> Run:
        pairs = list(zip(self._targets, ledgers, strict=True))
        written = [(ledger, target.table(s.stream)) for target, ledger in pairs for s in scans]
        for place in written:
            if written.count(place) > 1:
                raise SettingsError(
                    f"Several tables would be written to {place[1]!r} in {place[0].endpoint}. "
                    "Select one, or choose a target that holds several."
                )
        limited = not sample and reading.endpoint.call.limit is not None
        standings = [Standing(t, ledger, reading, scans, limited=limited) for t, ledger in pairs]
        return Run(reading, scans, standings)

    def _scans(self, reading: Reading, *, several: bool) -> list[Scan]:
        into_one = all(t.single_table and not t.settings.tables for t in self._targets)
        # A plugin that needs the whole table has it in memory anyway, and a whole read is faster.
        whole = not (reading.pipeline.per_chunk or self._settings.cursor)
        scans = reading.scans(several=several and not into_one, whole=whole)
        streams = [scan.stream for scan in scans]
        named = [stream for target in self._targets for stream in target.settings.tables]
        cursor = self._settings.cursor
        for stream in [*named, *(cursor if isinstance(cursor, Mapping) else ())]:
            if stream not in streams:
                raise NotFoundError(
                    f"The job has settings for the table {stream!r}, which it does not read. "
                    f"{suggestion(stream, streams)}"
                )
        for target in self._targets:
            for stream in streams:
                target.check(stream)
        return scans

    @contextmanager
    def _ledgers(self) -> Iterator[list[Ledger]]:
        """One for each target. Tables of one store share a ledger, and so one transaction."""
        with ExitStack() as cleanup:
            cleanup.callback(self._reader.close)
            ledgers: list[Ledger] = []
            slots: list[str] = []
            for target in self._targets:
                endpoint = target.endpoint
                same = (
                    x for x in ledgers if x.keeps_rows and x.endpoint.options == endpoint.options
                )
                if (ledger := next(same, None)) is None:
                    cleanup.callback(target.sink.close)
                    slots.append(store := store_identity(endpoint))
                    slot = f"{store}-{slots.count(store)}"
                    ledger = Ledger(endpoint, target.sink, self.name, self._key_in(target), slot)
                ledgers.append(ledger)
            yield ledgers

    def _table_of(self, target: Target) -> str | None:
        return target.single_table or self._reader.endpoint.call.table

    def _key_in(self, target: Target) -> str:
        """A job with no name is known to a store by its table, so a change of source is seen."""
        table = self._table_of(target) or store_identity(self._reader.endpoint)
        return self._settings.name or f"unnamed:{table}"[:180]

    def _derived_name(self) -> str:
        source = self._reader.endpoint
        places = sorted((store_identity(t.endpoint), self._key_in(t)) for t in self._targets)
        origin = None if self._settings.cursor else (store_identity(source), source.call.table)
        return f"{self._table_of(self._targets[0]) or 'copy'}-{digest([places, origin])[:6]}"


def _split(store: Any, role: str) -> tuple[Location | None, dict[str, Any]]:
    if isinstance(store, Mapping):
        return None, {name: value for name, value in store.items() if name != "context"}
    if not isinstance(store, str | os.PathLike):
        raise SettingsError(f"A job's {role!r} is a label, a path, a URL or an object of settings.")
    return store, {}


def _target(store: Store, job: JobSettings, source: Endpoint[ReadSettings]) -> Target:
    location, given = _split(store, "target")
    own = {name: given.pop(name) for name in TargetSettings.model_fields if name in given}
    endpoint = resolve(WriteSettings, location, given)
    whole = job.delete_missing or endpoint.call.if_exists == "replace"
    if whole and source.settings.get("initial_state"):
        raise SettingsError(
            "With 'initial_state' only new rows are read, so a replace or delete_missing would "
            "remove the earlier ones. Leave out one of the two."
        )
    settings = validate(TargetSettings, own, "A job's target")
    return Target(endpoint, settings, job, resumes=source.provider.resumes)


def _check(job: JobSettings, source: Endpoint[ReadSettings]) -> None:
    call = source.call
    if call.state is not None:
        raise SettingsError("A job keeps its bookmarks under its name=. Leave out 'state'.")
    if job.lookback is not None and not job.cursor:
        raise SettingsError("'lookback' needs a cursor.")
    if job.state_key is not None:
        from transport.plugins.builtins.keys import Key

        try:
            Key(job.state_key)
        except SettingsError as error:
            raise SettingsError(str(error).replace("'key'", "'state_key'")) from None
    partial = {"cursor": job.cursor, "filters": call.filters, "limit": call.limit is not None}
    for name in filter(partial.get, partial) if job.delete_missing else ():
        raise SettingsError(
            f"'delete_missing' needs every row of the source: with {name}= it would delete the "
            "rows that were merely not read. Leave out one of the two."
        )
