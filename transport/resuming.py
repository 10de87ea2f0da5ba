"""A reader's own `state=`: where a read starts, and the bookmark that `commit()` saves."""

from collections.abc import Generator, Sequence
from contextlib import closing
from typing import Any

from transport.contract import Batch, Event, Scan
from transport.engine import state
from transport.engine.cursor import Bookmark, Delivery, Tracker, Trackers
from transport.errors import SettingsError
from transport.identity import scan_identity, store_identity
from transport.reading import Reading


class Resumed:
    """One read under a state's name. With a cursor, the source's own state is not used."""

    def __init__(self, name: str, reading: Reading, scans: Sequence[Scan]) -> None:
        self._name, self.reading = name, reading
        self._scans = {scan.stream: scan for scan in scans}
        self._call = reading.endpoint.call
        self._saved: dict[str, Any] = state.load(name).get("reader", {})
        self._trackers = Trackers(scans, self._tracker, reading.notes)

    def events(self) -> Generator[Event]:
        reading, cursor, scans = self.reading, self._call.cursor, list(self._scans.values())
        if cursor is None:
            if self._saved.get("tables"):
                raise self._changed("followed a cursor, and this read has none")
            tap = self._saved.get("tap")
            if tap and tap["source"] != store_identity(reading.endpoint):
                raise self._changed("belongs to another source")
            yield from reading.events(scans, tap and tap["state"])
            return
        lookback = self._call.lookback
        scans = [reading.resumed(s, cursor, [self._bookmark(s)], lookback) for s in scans]
        with closing(reading.events(scans, None)) as events:
            yield from self._trackers.new_events(events)

    def commit(self) -> None:
        endpoint, checkpoint = self.reading.endpoint, self.reading.checkpoint
        with state.changing(self._name) as local:
            saved = local.setdefault("reader", {})
            for stream, bookmark in self._trackers.bookmarks().items():
                source = scan_identity(endpoint, self._scans[stream])
                place = {"source": source, "bookmark": vars(bookmark)}
                saved.setdefault("tables", {})[stream] = place
            if checkpoint and self._call.cursor is None:
                saved["tap"] = {"source": store_identity(endpoint), "state": checkpoint}

    def _tracker(self, scan: Scan, _: Batch) -> Tracker:
        bookmark = self._bookmark(scan) or Bookmark(str(self._call.cursor))
        return Tracker(scan, bookmark, Delivery(), self._call.lookback)

    def _bookmark(self, scan: Scan) -> Bookmark | None:
        place = self._saved.get("tables", {}).get(scan.stream)
        if place is None:
            return None
        if place["source"] != scan_identity(self.reading.endpoint, scan):
            raise self._changed("belongs to another source, query or filter")
        if (was := place["bookmark"]["column"]) != self._call.cursor:
            raise self._changed(f"followed the cursor {was!r}")
        return Bookmark(**place["bookmark"])

    def _changed(self, how: str) -> SettingsError:
        return SettingsError(
            f"The state {self._name!r} {how}. Give another state=, or start again with: "
            f"transport state-reset {self._name}"
        )
