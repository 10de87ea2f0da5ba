"""One target in one run: the checks that keep its rows from doubling, and what it records."""

from collections.abc import Generator, Iterable, Mapping, Sequence
from dataclasses import replace

from transport.contract import Batch, Event, Notes, Scan, Source, StateDocument
from transport.engine.cursor import Bookmark
from transport.engine.load import Load
from transport.engine.rules import Rules
from transport.errors import SettingsError
from transport.jobs import overlap, tap_state, watching
from transport.jobs.ledger import Ledger
from transport.jobs.places import Places
from transport.jobs.target import Target
from transport.reading import Reading, listed_names


class Standing:
    def __init__(
        self,
        target: Target,
        ledger: Ledger,
        reading: Reading,
        scans: Sequence[Scan],
        *,
        limited: bool,
    ) -> None:
        self._limited = limited
        self.target, self.ledger, self._reading = target, ledger, reading
        self._scans = {scan.stream: scan for scan in scans}
        self._notes: Notes = reading.notes
        self._job = target.job
        self.watched = watching.Watched(
            target.plugins.pipeline(), target.needs_own_key, lambda s: self.shared.cursor_of(s)
        )
        self.watched.pipeline.require_tables(reading.source.names, listed_names(scans))
        self.shared = watching.Watched(reading.pipeline, target.needs_own_key)
        """The plugins that run before the target's own."""
        self.hides = bool(reading.pipeline or self.watched.pipeline)
        """Plugins run, and any of them may hide a value."""
        self._rules: dict[str, Rules] = {}
        self._counts: dict[str, int | None] = {}
        self.places = Places(target, ledger, reading, self._scans, self.started, hides=self.hides)
        self.load = Load(target.endpoint.provider, ledger.sink, self.rules_for, reading.notes, self)
        self._filled = {
            stream: self._is_looked_at(stream) and ledger.holds_rows(target.table(stream))
            for stream in self._scans
        }
        emptied = [stream for stream in self._scans if self._was_emptied(stream)]
        for stream in self._scans:
            if stream in emptied and target.incremental(stream):
                table = target.table(stream)
                self._notes.add(f"{table!r} was dropped or emptied, so it is loaded in full.")
            elif target.incremental(stream):
                self.places.resume(stream)
        if self.places.follows_source:
            self.places.resume_source(emptied)
        self._strangers = {
            stream: ledger.sample(target.table(stream), overlap.SAMPLE_ROWS)
            for stream in self._scans
            if self._may_append_to_strangers(stream)
        }
        """Some of the rows in each table that this job has not written to."""

    @property
    def per_chunk(self) -> bool:
        return self.watched.per_chunk

    def on_events(self, events: Iterable[Event]) -> Generator[Event]:
        """The rows that this target lacks, after its own plugins."""
        for event in self.watched.on_events(events):
            if isinstance(event, Batch) and len(event.data):
                if event.stream in self._strangers and self.target.appends(event):
                    self._refuse_overlap(event)
                if self.hides:
                    event = replace(
                        event, data=self.places.show(event, self.watched.cursor_of(event.stream))
                    )
            yield event

    def started(self, stream: str) -> watching.Started:
        return [*self.shared.pipeline.started(stream), *self.watched.pipeline.started(stream)]

    def rules_for(self, first: Batch) -> Rules:
        """The stream's rules, unless following them would double or lose rows."""
        stream, target = first.stream, self.target
        rules = self._rules[stream] = target.rules(stream, first.key)
        if rules.mode == "upsert":
            made = watching.unrepeatable(self.started(stream))
            for name in made.keys() & set(rules.key):
                raise SettingsError(
                    f"The key {name!r} is made by {made[name]!r}, which gives other values on each "
                    "run, so an upsert would double the rows. Choose a key that stays the same, "
                    "such as one made by 'pseudonymize'."
                )
        if self._filled[stream] and (rules.mode == "upsert" or target.incremental(stream)):
            self._check_fingerprints(stream)
        if target.takes_whole(stream) and first.cursor and self.places.source_state:
            raise SettingsError(
                f"The source sends only the new rows of {stream!r}, so if_exists='replace' would "
                "remove the earlier ones. Leave it out."
            )
        if target.deletes_by_replacing and target.call(stream).if_exists != "replace":
            self._require_stored_columns(first, rules.stream)
        if not target.incremental(stream):
            return rules
        if rules.mode == "append":
            self._check_append(stream, rules)
            self._counts[stream] = self.ledger.count_before(rules.stream)
        elif stream in self.places.doubts:
            self._notes.warn(f"{stream!r} is read in full, because {self.places.doubts[stream]}.")
        return rules

    def record(self, bookmarks: Mapping[str, Bookmark], checkpoint: StateDocument | None) -> None:
        """Put what has been staged into the ledger's document."""
        tables = self.ledger.document["tables"]
        for stream, rules in self._rules.items():
            table, fingerprints = rules.stream, watching.fingerprints(self.started(stream))
            guarded = rules.mode == "upsert" and fingerprints
            if not (self.target.incremental(stream) or guarded or table in tables):
                continue
            written = self.load.tables[table]
            entry = {"filled": self._ends_filled(stream, written), "fingerprints": fingerprints}
            if stream in bookmarks:
                entry["place"] = self.places.boxed_bookmark(stream, bookmarks[stream])
            if (before := self._counts.get(stream)) is not None:
                entry["rows"] = before + written
            tables[table] = entry
        self.places.record_source(checkpoint)

    def _is_looked_at(self, stream: str) -> bool:
        return self.target.incremental(stream) or bool(self.places.entry(stream))

    def _was_emptied(self, stream: str) -> bool:
        return bool(self.places.entry(stream).get("filled")) and not self._filled[stream]

    def _ends_filled(self, stream: str, written: int) -> bool:
        if self.ledger.sink.stores_state:
            return self.ledger.holds_rows(self.target.table(stream))
        kept = self._filled[stream] and not self.target.takes_whole(stream)
        return self.ledger.keeps_rows and bool(written or kept)

    def _may_append_to_strangers(self, stream: str) -> bool:
        target = self.target
        unknown = (
            self._filled[stream] and target.incremental(stream) and not self.places.entry(stream)
        )
        by_default = target.call(stream).if_exists is None and not target.rules(stream, ()).key
        # What `before` has done is not committed, and may lock the table.
        return unknown and by_default and not (self._consumes or target.settings.before)

    @property
    def _consumes(self) -> bool:
        return type(self._reading.source).acknowledge is not Source.acknowledge

    def _refuse_overlap(self, batch: Batch) -> None:
        made = watching.unrepeatable(self.started(batch.stream))
        if overlap.overlaps(batch.data, self._strangers[batch.stream], made):
            raise self._would_double(batch.stream)

    def _would_double(self, stream: str) -> SettingsError:
        return SettingsError(
            f"{self.target.table(stream)!r} in {self.target.endpoint} already holds rows of this "
            "source, and the job has no bookmark for them, so they would be doubled. "
            "Give key=, empty the table, or give if_exists='append'."
        )

    def _require_stored_columns(self, first: Batch, table: str) -> None:
        stored, given = self.ledger.sink.describe(table), first.data.column_names
        folded = {name.casefold() for name in given}
        for name in stored.names if stored and given else ():
            if name.casefold() not in folded:
                raise SettingsError(
                    f"delete_missing writes {self.target.endpoint} anew, which would lose its "
                    f"column {name!r}. To allow that, give if_exists='replace'."
                )

    def _check_fingerprints(self, stream: str) -> None:
        entry, now = self.places.entry(stream), set(watching.fingerprints(self.started(stream)))
        before = set(entry.get("fingerprints", now))
        if before - now or (now and not before and not entry.get("reset")):
            was, given = (", ".join(sorted(keys)) or "none" for keys in (before, now))
            raise SettingsError(
                f"{self.target.table(stream)!r} was loaded under a different secret key "
                f"(fingerprint {was}; now {given}), so every subject would appear twice. "
                "Use the earlier key, or empty the table to load it again under this one."
            )

    def _check_append(self, stream: str, rules: Rules) -> None:
        """An append is safe only if the rows that it brings are known to be new."""
        place = f"{rules.stream!r} in {self.target.endpoint}"
        by_cursor = self._job.cursor_of(stream)
        if stream in self.places.doubts and (self._filled[stream] or not self.ledger.keeps_rows):
            raise SettingsError(
                f"Appending to {place} could double rows, because {self.places.doubts[stream]}. "
                "Undo that, give key=, or empty the table and use state-reset. "
                "A different job needs its own name=."
            )
        if not by_cursor and self.places.source_state and self._limited:
            raise SettingsError(
                f"A limited run saves no state of the source, so the next would append the same "
                f"rows to {place} again. Leave out 'limit', or give key=."
            )
        resumed = (
            stream in self.places.bookmarks
            if by_cursor
            else tap_state.covers(self.places.source_state, stream)
        )
        chosen = self.target.call(stream).if_exists is not None
        if not self._filled[stream] or resumed or self._consumes or chosen:
            return
        if self.places.entry(stream):
            raise self._would_double(stream)
        self._notes.add(f"{place} held rows before this job's first run. They were kept.")
