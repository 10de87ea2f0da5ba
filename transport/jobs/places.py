"""One target's place in the source: its bookmarks or a tap's state, opened and saved."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import pyarrow as pa

from transport.contract import Batch, Scan, StateDocument
from transport.engine.cursor import Bookmark
from transport.errors import SettingsError
from transport.identity import scan_identity, scan_outline, store_identity
from transport.jobs import sealing, tap_state, watching
from transport.jobs.ledger import Ledger
from transport.jobs.shown import SEALED_ELSEWHERE, ShownCursor, ShownValues
from transport.jobs.target import Target
from transport.reading import Reading


class Places:
    """`hides` says that plugins run, and `started` gives those of a stream."""

    def __init__(
        self,
        target: Target,
        ledger: Ledger,
        reading: Reading,
        scans: Mapping[str, Scan],
        started: Callable[[str], watching.Started],
        *,
        hides: bool,
    ) -> None:
        self._target, self._ledger, self._reading, self._scans = target, ledger, reading, scans
        self._job, self._started, self._hides = target.job, started, hides
        self.bookmarks: dict[str, Bookmark] = {}
        self.source_state: StateDocument | None = None
        self.doubts: dict[str, str] = {}
        """Why a stream's saved place was not taken up."""
        self._shown: dict[str, ShownCursor | None] = {}
        self._shown_values = ShownValues(scans)
        self._unsealed: set[str] = set()
        """The streams that resume from the readable part of their bookmark."""

    @property
    def follows_source(self) -> bool:
        """Whether the source's own state is kept for this target."""
        incremental = filter(self._target.incremental, self._scans)
        return any(not self._job.cursor_of(stream) for stream in incremental)

    def resume(self, stream: str) -> None:
        box, cursor = self.entry(stream).get("place"), self._job.cursor_of(stream)
        if box is None:
            return
        endpoint, scan = self._reading.endpoint, self._scans[stream]
        content = self._opened(box)
        if content is None:
            self.doubts[stream] = SEALED_ELSEWHERE
            return
        bookmark = Bookmark(**content["bookmark"])
        unsealed = "sealed" in box and content is box["clear"]
        source, unchecked = scan_identity(endpoint, scan), False
        if unsealed:
            source, unchecked = scan_outline(endpoint, scan)
            # Its digests are of rows after the plugins, so they are counted off there.
            bookmark = replace(
                bookmark, column=content["cursor"], cursors=[], digests="", columns={}
            )
        if content["source"] != source:
            self.doubts[stream] = "the source has changed since its bookmark was saved"
        elif bookmark.column != (cursor or bookmark.column):
            self.doubts[stream] = f"the cursor has changed from {bookmark.column!r} to {cursor!r}"
        else:
            self.bookmarks[stream] = bookmark
            self._unsealed |= {stream} if unsealed else set()
            if unchecked:
                self._reading.notes.warn(
                    f"{stream!r} resumed, but a changed value in its filter, query or URL would "
                    f"not have been noticed, because {SEALED_ELSEWHERE}."
                )

    def resume_source(self, emptied: Sequence[str]) -> None:
        box = self._ledger.document["taps"].get(self._tap_slot)
        if box is None:
            return
        content, doubt = self._opened(box), None
        if content is None:
            doubt = SEALED_ELSEWHERE
        elif content["source"] != store_identity(self._reading.endpoint):
            doubt = "the source has changed since its state was saved"
        elif len(emptied) < len(self._scans):
            self.source_state = tap_state.without_streams(content["state"], emptied)
            if self.source_state is None:
                doubt = f"the source's one state also covers {emptied[0]!r}, which was emptied"
        for stream in self._scans if self.source_state is None else ():
            if not self._job.cursor_of(stream):
                self.bookmarks.pop(stream, None)
                self.doubts |= {stream: doubt} if doubt and stream not in emptied else {}

    def show(self, batch: Batch, cursor: str | None) -> pa.Table:
        """Note what the target is given, and leave out what only that can show it to have."""
        stream = batch.stream
        if not self._job.cursor_of(stream):
            if self._target.incremental(stream):
                self._shown_values.add(batch.data)
            return batch.data
        if cursor is None:
            self._shown[stream] = None
        elif stream not in self._shown:
            self._shown[stream] = self._shown_cursor(batch, cursor)
        if shown := self._shown[stream]:
            return shown.new_rows(batch.data)
        if stream in self._unsealed and self._target.appends(batch):
            raise SettingsError(
                f"Appending {stream!r} could double rows, because {SEALED_ELSEWHERE}."
            )
        return batch.data

    def boxed_bookmark(self, stream: str, bookmark: Bookmark) -> dict[str, Any]:
        """With plugins, nothing is left clear but what the target has been given anyway."""
        endpoint, scan = self._reading.endpoint, self._scans[stream]
        clear: dict[str, Any] | None = (
            None if stream in self._shown else self._earlier_shown(stream)
        )
        if (cursor := self._shown.get(stream)) and (shown := cursor.bookmark(bookmark)):
            outline, _ = scan_outline(endpoint, scan)
            clear = {"source": outline, "cursor": bookmark.column, "bookmark": vars(shown)}
        content = {"source": scan_identity(endpoint, scan), "bookmark": vars(bookmark)}
        return self._boxed(content, clear)

    def record_source(self, checkpoint: StateDocument | None) -> None:
        taps, state = self._ledger.document["taps"], checkpoint or self.source_state
        if state and self.follows_source:
            content = {"source": store_identity(self._reading.endpoint), "state": state}
            earlier = (taps.get(self._tap_slot, {}).get("clear") or {}).get("state")
            told = self._hides and self._shown_values.cover(state, earlier)
            taps[self._tap_slot] = self._boxed(content, content if told else None)
        else:
            taps.pop(self._tap_slot, None)

    @property
    def _tap_slot(self) -> str:
        return self._target.endpoint.call.table or ""

    def entry(self, stream: str) -> dict[str, Any]:
        return self._ledger.document["tables"].get(self._target.table(stream), {})  # type: ignore[no-any-return]

    def _shown_cursor(self, first: Batch, cursor: str) -> ShownCursor | None:
        """None if it could not account for every row from its bookmark on."""
        stream, appends = first.stream, self._target.appends(first)
        earlier = self._earlier_shown(stream)
        bookmark = Bookmark(**earlier["bookmark"]) if earlier else Bookmark(cursor)
        empty = self._ledger.keeps_rows and not self.entry(stream).get("filled")
        complete = (
            empty or stream not in self.bookmarks or (earlier and bookmark.digests is not None)
        )
        limited = self._reading.endpoint.call.limit is not None
        if limited or bookmark.column != cursor or (appends and not complete):
            return None
        made = watching.unrepeatable(self._started(stream))
        stands_in = appends and stream in self._unsealed
        return ShownCursor(
            stream, bookmark, self._job.lookback, made, appends=appends, stands_in=stands_in
        )

    def _earlier_shown(self, stream: str) -> dict[str, Any] | None:
        box = self.entry(stream).get("place", {})
        return box["clear"] if stream in self.bookmarks and "sealed" in box else None

    @cached_property
    def _keys(self) -> list[bytes]:
        from transport.plugins.builtins.keys import Key

        keys = [Key(self._job.state_key).derived("bookmark")] if self._job.state_key else []
        return keys + [k for s in self._scans for k in watching.secret_keys(self._started(s))]

    def _boxed(self, content: dict[str, Any], clear: dict[str, Any] | None) -> dict[str, Any]:
        if not self._hides:
            return {"clear": content}
        return {"sealed": sealing.seal(content, self._keys), "clear": clear}

    def _opened(self, box: Mapping[str, Any]) -> dict[str, Any] | None:
        content = sealing.unseal(box["sealed"], self._keys) if "sealed" in box else None
        return content or box["clear"]  # type: ignore[no-any-return]
