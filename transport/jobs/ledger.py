"""A job's state for one store, and the commit that keeps it in step with the rows.

The document holds, under `tables`, an entry for each table that was written: whether it is
`filled`, the `fingerprints` of the plugins' keys, its `place`, and its `rows` where they are
counted. Under `taps` is each target's copy of a tap's own state.
"""

import copy
import time
from collections.abc import Generator
from contextlib import closing
from typing import Any

import pyarrow as pa

from transport.call_settings import WriteSettings
from transport.contract import Batch, Notes, Scan, Sink, State, StateDocument
from transport.endpoint import Endpoint
from transport.engine import state
from transport.engine.scan import scanned
from transport.errors import SettingsError, StoreError
from transport.providers import registry
from transport.values.unify import concat

_VERSION = 1


def without_bookmarks(document: StateDocument) -> StateDocument:
    """Fingerprints outlast a reset, because the rows that were made with those keys do."""
    tables = {
        table: {"filled": entry["filled"], "fingerprints": entry["fingerprints"], "reset": True}
        for table, entry in document.get("tables", {}).items()
    }
    return {**document, "tables": tables, "taps": {}}


class Ledger:
    """`name` is the job's in the user's folder, `key` in the store, and `slot` names the store."""

    def __init__(
        self, endpoint: Endpoint[WriteSettings], sink: Sink, name: str, key: str, slot: str
    ) -> None:
        self.endpoint, self.sink = endpoint, sink
        self._name, self._key, self._slot = name, key, slot
        self._stored: StateDocument | None = None
        self._committed: StateDocument = {}
        self._reset: str | None = None
        self._counts: dict[str, int] = {}
        self.document: StateDocument = {}
        """As last committed, and then as it is to be."""

    @property
    def keeps_rows(self) -> bool:
        """False for a queue, an API, a callback or a program, where no rows can be looked for."""
        provider = self.endpoint.provider
        readable = provider.source is not None and not provider.resumes
        return self.sink.stores_state or (readable and provider.modes != ("append",))

    def holds_rows(self, table: str) -> bool:
        sink = self.sink
        return self.keeps_rows and sink.describe(table) is not None and sink.has_rows(table)

    def sample(self, table: str, rows: int) -> pa.Table:
        """Committed rows. Take them before staging any, which may lock other readers out."""
        return concat(list(self._tables(table, rows)))

    def open(self) -> None:
        local = state.load(self._name)
        mine = local.get("targets", {}).get(self._slot, {})
        self._reset = local.get("reset")
        self._stored = self.sink.state(self._key) if self.sink.stores_state else mine.get("state")
        document = copy.deepcopy(self._stored) or {"version": _VERSION, "tables": {}, "taps": {}}
        if document["version"] > _VERSION:
            raise SettingsError(
                f"The state in {self.endpoint} was saved by a later release. Upgrade transport."
            )
        # Another machine's later reset must not bring this one's back, so both places are asked.
        if self._reset and self._reset not in (document.get("reset"), mine.get("reset")):
            document = without_bookmarks(document) | {"reset": self._reset}
        elif "pending" in mine:
            document = self._recovered(document, mine["pending"])
        self.document, self._committed = document, copy.deepcopy(document)

    def count_before(self, table: str) -> int | None:
        """The rows that a table has before an append, if only a count can show that it landed."""
        if self.sink.stores_state or not self.keeps_rows:
            return None
        known = self.document["tables"].get(table, {}).get("rows")
        if known is None or not self.holds_rows(table):
            known = self._count(table)
        self._counts[table] = int(known)
        return int(known)

    def commit(self) -> None:
        """Commit the rows, with the state if the store can hold it. Then call `remember`."""
        document = self.document
        if not (document["tables"] or document["taps"] or self._stored):
            self.sink.commit(None)
            return
        document["saved"] = time.time()
        if self.sink.stores_state:
            if self.sink.state(self._key) != self._stored:
                raise StoreError(
                    f"Another run of this job wrote to {self.endpoint} meanwhile, so this one "
                    "wrote nothing there. Run it again."
                )
            self.sink.commit(State(self._key, document))
            self._stored = copy.deepcopy(document)
            return
        if self._counts:
            with state.changing(self._name) as local:
                mine = local.setdefault("targets", {}).setdefault(self._slot, {})
                mine["pending"] = {"state": document, "before": self._counts}
                mine |= {"state": self._committed, "reset": self._reset}
        self.sink.commit(None)
        self._counts = {table: document["tables"][table]["rows"] for table in self._counts}

    def remember(self) -> None:
        """Save the state in the user's folder: the only copy, or one for `state-show`."""
        if "saved" in self.document:
            self._committed = copy.deepcopy(self.document)
            with state.changing(self._name) as local:
                mine = {"store": str(self.endpoint), "state": self.document, "reset": self._reset}
                local.setdefault("targets", {})[self._slot] = mine

    def disown(self) -> None:
        """The store did not vouch for the commit, so the state stays as it was."""
        self.document = copy.deepcopy(self._committed)

    def _recovered(self, document: StateDocument, pending: dict[str, Any]) -> StateDocument:
        """A run stopped between its rows and its state. The row counts say which side it is on."""
        intended = pending["state"]
        landed: list[str] = []
        missed: list[str] = []
        for table, before in pending["before"].items():
            now, after = self._count(table), intended["tables"][table]["rows"]
            if now and now not in (before, after):
                raise self._undecided(table)
            if before != after:
                (landed if now == after else missed).append(table)
        if landed and missed and intended["taps"]:
            raise self._undecided(missed[0])
        tables = document["tables"] | {table: intended["tables"][table] for table in landed}
        return document | {"tables": tables, "taps": (intended if landed else document)["taps"]}

    def _undecided(self, table: str) -> StoreError:
        return StoreError(
            f"The last run stopped while appending to {table!r} in {self.endpoint}, and the rows "
            "there are neither those before it nor those after. Remove the table, and the next "
            "run loads it in full."
        )

    def _count(self, table: str) -> int:
        return sum(map(len, self._tables(table, None))) if self.holds_rows(table) else 0

    def _tables(self, table: str, limit: int | None) -> Generator[pa.Table]:
        source = registry.make_source(self.endpoint.provider, self.endpoint.options)
        with closing(source):
            single = table == self.sink.default_stream()
            scan = Scan(source.default_stream() if single else table, limit=limit)
            events = scanned(source, [scan], None, _Quiet())
            yield from (event.data for event in events if isinstance(event, Batch))


class _Quiet(Notes):
    """For a read whose values are not used."""

    def warn(self, note: str) -> None:
        self.add(note)
