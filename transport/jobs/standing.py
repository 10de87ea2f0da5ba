"""Where one target stands at the start of a run, and the state that it is left with."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any

from transport.contract import Batch, Notes, Scan, Source, StateDocument
from transport.engine.cursor import Bookmark
from transport.engine.load import Load
from transport.engine.rules import Rules
from transport.errors import SettingsError
from transport.identity import scan_identity, store_identity
from transport.jobs import sealing, watching
from transport.jobs.ledger import Ledger
from transport.jobs.target import Target
from transport.reading import Reading, listed_names

_SEALED_ELSEWHERE = (
    "its bookmark may hold values that a plugin hides, so it is sealed, under a key that is not "
    "here (give the job the same state_key on every machine)"
)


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
        self.bookmarks: dict[str, Bookmark] = {}
        self.source_state: StateDocument | None = None
        self.watched = watching.Watched(
            target.plugins.pipeline(), target.needs_own_key, target.job.cursor_of
        )
        self.watched.pipeline.require_tables(reading.source.names, listed_names(scans))
        self.shared = reading.pipeline
        """The plugins that run before the target's own."""
        self.hides = bool(self.shared or self.watched.pipeline)
        """Plugins run, and any of them may hide a value."""
        self._doubts: dict[str, str] = {}
        self._rules: dict[str, Rules] = {}
        self._counts: dict[str, int | None] = {}
        self.load = Load(
            target.endpoint.provider,
            ledger.sink,
            self.rules_for,
            reading.notes,
            self.watched if self.hides else None,
        )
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
                self._resume(stream)
        if self.follows_source:
            self._resume_source(emptied)

    @property
    def follows_source(self) -> bool:
        """Whether the source's own state is kept for this target."""
        incremental = filter(self.target.incremental, self._scans)
        return any(not self._job.cursor_of(stream) for stream in incremental)

    def rules_for(self, first: Batch) -> Rules:
        """The stream's rules, unless following them would double or lose rows."""
        stream, target = first.stream, self.target
        rules = self._rules[stream] = target.rules(stream, first.key)
        if rules.mode == "upsert":
            made = watching.unrepeatable(self._started(stream))
            for name in made.keys() & set(rules.key):
                raise SettingsError(
                    f"The key {name!r} is made by {made[name]!r}, which gives other values on each "
                    "run, so an upsert would double the rows. Choose a key that stays the same, "
                    "such as one made by 'pseudonymize'."
                )
        if self._filled[stream] and (rules.mode == "upsert" or target.incremental(stream)):
            self._check_fingerprints(stream)
        if target.takes_whole(stream) and first.cursor and self.source_state:
            raise SettingsError(
                f"The source sends only the new rows of {stream!r}, so if_exists='replace' would "
                "remove the earlier ones. Leave it out."
            )
        if not target.incremental(stream):
            return rules
        if rules.mode == "append":
            self._check_append(stream, rules)
            self._counts[stream] = self.ledger.count_before(rules.stream)
        elif stream in self._doubts:
            self._notes.warn(f"{stream!r} is read in full, because {self._doubts[stream]}.")
        return rules

    def record(self, bookmarks: Mapping[str, Bookmark], checkpoint: StateDocument | None) -> None:
        """Put what has been staged into the ledger's document."""
        tables = self.ledger.document["tables"]
        for stream, rules in self._rules.items():
            table, fingerprints = rules.stream, watching.fingerprints(self._started(stream))
            guarded = rules.mode == "upsert" and fingerprints
            if not (self.target.incremental(stream) or guarded or table in tables):
                continue
            written = self.load.tables[table]
            entry = {"filled": self._ends_filled(stream, written), "fingerprints": fingerprints}
            if stream in bookmarks:
                entry["place"] = self._place(stream, bookmarks[stream])
            if (before := self._counts.get(stream)) is not None:
                entry["rows"] = before + written
            tables[table] = entry
        self.record_source(checkpoint)

    def record_source(self, checkpoint: StateDocument | None) -> None:
        taps, state = self.ledger.document["taps"], checkpoint or self.source_state
        if state and self.follows_source:
            content = {"source": store_identity(self._reading.endpoint), "state": state}
            taps[self._tap_slot] = self._boxed(content, None)
        else:
            taps.pop(self._tap_slot, None)

    @property
    def _tap_slot(self) -> str:
        return self.target.endpoint.call.table or ""

    def _entry(self, stream: str) -> dict[str, Any]:
        return self.ledger.document["tables"].get(self.target.table(stream), {})  # type: ignore[no-any-return]

    def _is_looked_at(self, stream: str) -> bool:
        return self.target.incremental(stream) or bool(self._entry(stream))

    def _was_emptied(self, stream: str) -> bool:
        return bool(self._entry(stream).get("filled")) and not self._filled[stream]

    def _ends_filled(self, stream: str, written: int) -> bool:
        if self.ledger.sink.stores_state:
            return self.ledger.holds_rows(self.target.table(stream))
        kept = self._filled[stream] and not self.target.takes_whole(stream)
        return self.ledger.keeps_rows and bool(written or kept)

    def _started(self, stream: str) -> watching.Started:
        return [*self.shared.started(stream), *self.watched.pipeline.started(stream)]

    @cached_property
    def _keys(self) -> list[bytes]:
        from transport.plugins.builtins.keys import Key

        keys = [Key(self._job.state_key).derived("bookmark")] if self._job.state_key else []
        return keys + [k for s in self._scans for k in watching.secret_keys(self._started(s))]

    def _boxed(self, content: dict[str, Any], clear: dict[str, Any] | None) -> dict[str, Any]:
        if not self.hides:
            return {"clear": content}
        return {"sealed": sealing.seal(content, self._keys), "clear": clear}

    def _opened(self, box: Mapping[str, Any]) -> dict[str, Any] | None:
        content = sealing.unseal(box["sealed"], self._keys) if "sealed" in box else None
        return content or box["clear"]  # type: ignore[no-any-return]

    def _place(self, stream: str, bookmark: Bookmark) -> dict[str, Any]:
        """With plugins, nothing is left clear but a value that the target has been given anyway."""
        endpoint, scan = self._reading.endpoint, self._scans[stream]
        before = (self._entry(stream).get("place", {}).get("clear") or {}).get("bookmark", {})
        still_shown = "sealed" in self._entry(stream).get("place", {}) and (
            before.get("value") == bookmark.value
        )
        clear: dict[str, Any] | None = None
        if still_shown or (bookmark.spelling or bookmark.value) in self.watched.shown[stream]:
            bare = replace(bookmark, floor=None, cursors=[], digests=None, columns={})
            # A filter, a query or a URL may name a patient, and so would its digest.
            whole_table = endpoint.provider.runs_sql and not (scan.query or scan.filters)
            source = scan_identity(endpoint, scan) if whole_table else None
            clear = {"source": source, "bookmark": asdict(bare)}
        content = {"source": scan_identity(endpoint, scan), "bookmark": vars(bookmark)}
        return self._boxed(content, clear)

    def _resume(self, stream: str) -> None:
        box, cursor = self._entry(stream).get("place"), self._job.cursor_of(stream)
        if box is None:
            return
        content = self._opened(box)
        opened = content is not None and ("sealed" not in box or content is not box["clear"])
        if content is None or not (opened or (content["source"] and self._upserts(stream))):
            self._doubts[stream] = _SEALED_ELSEWHERE
        elif content["source"] != scan_identity(self._reading.endpoint, self._scans[stream]):
            self._doubts[stream] = "the source has changed since its bookmark was saved"
        elif (was := content["bookmark"]["column"]) != (cursor or was):
            self._doubts[stream] = f"the cursor has changed from {was!r} to {cursor!r}"
        else:
            self.bookmarks[stream] = Bookmark(**content["bookmark"])

    def _upserts(self, stream: str) -> bool:
        key = () if self._scans[stream].query else self._reading.source.describe(stream).key
        return self.target.rules(stream, key).mode == "upsert"

    def _resume_source(self, emptied: Sequence[str]) -> None:
        box = self.ledger.document["taps"].get(self._tap_slot)
        if box is None:
            return
        content, doubt = self._opened(box), None
        if content is None:
            doubt = _SEALED_ELSEWHERE
        elif content["source"] != store_identity(self._reading.endpoint):
            doubt = "the source has changed since its state was saved"
        elif len(emptied) < len(self._scans):
            self.source_state = _without_streams(content["state"], emptied)
            if self.source_state is None:
                doubt = f"the source's one state also covers {emptied[0]!r}, which was emptied"
        for stream in self._scans if self.source_state is None else ():
            if not self._job.cursor_of(stream):
                self.bookmarks.pop(stream, None)
                self._doubts |= {stream: doubt} if doubt and stream not in emptied else {}

    def _check_fingerprints(self, stream: str) -> None:
        entry, now = self._entry(stream), set(watching.fingerprints(self._started(stream)))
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
        if stream in self._doubts and (self._filled[stream] or not self.ledger.keeps_rows):
            raise SettingsError(
                f"Appending to {place} could double rows, because {self._doubts[stream]}. "
                "Undo that, give key=, or empty the table and use state-reset. "
                "A different job needs its own name=."
            )
        if not by_cursor and self.source_state and self._limited:
            raise SettingsError(
                f"A limited run saves no state of the source, so the next would append the same "
                f"rows to {place} again. Leave out 'limit', or give key=."
            )
        consumes = type(self._reading.source).acknowledge is not Source.acknowledge
        resumed = stream in self.bookmarks if by_cursor else _covers(self.source_state, stream)
        chosen = self.target.call(stream).if_exists is not None
        if self._filled[stream] and not (resumed or consumes or chosen):
            raise SettingsError(
                f"{place} already holds rows, and this job has no bookmark for them, so they "
                "could be doubled. Give key=, empty the table, or give if_exists='append'."
            )


def _bookmark_names(state: StateDocument, stream: str) -> list[str]:
    """State is opaque, but most taps keep `bookmarks`, by a name that ends in the stream's."""
    bookmarks = state.get("bookmarks")
    names = list(bookmarks) if isinstance(bookmarks, Mapping) else []
    alike = [name for name in names if name.endswith((f"-{stream}", f".{stream}"))]
    return [stream] if stream in names else alike


def _without_streams(state: StateDocument, streams: Sequence[str]) -> StateDocument | None:
    """None if the state does not show which part of it is theirs."""
    if not streams:
        return state
    found = [_bookmark_names(state, stream) for stream in streams]
    if any(len(names) != 1 for names in found):
        return None
    kept = {name: mark for name, mark in state["bookmarks"].items() if [name] not in found}
    return {**state, "bookmarks": kept}


def _covers(state: StateDocument | None, stream: str) -> bool:
    """Whether a state says where a stream stopped. Taps leave a full table's bookmark empty."""
    if not state:
        return False
    if names := _bookmark_names(state, stream):
        return any(state["bookmarks"][name] not in (None, {}) for name in names)
    return any(part not in (None, {}) for part in state.values())
