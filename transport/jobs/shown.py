"""What a job may leave readable in a target when plugins run: only what that target was given."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from transport.contract import Scan, StateDocument
from transport.engine.cursor import Bookmark, Delivery, Tracker
from transport.engine.cursor_values import Lookback, alike, ordered
from transport.errors import DataError, SettingsError
from transport.values.kinds import MOMENTS, NUMBERS, Column, kind, plain

SEALED_ELSEWHERE = (
    "its bookmark may hold values that a plugin hides, so it is sealed, under a key that is not "
    "here (give the job the same state_key on every machine)"
)
# Where taps keep a table's version or a place in a database's log, which no row holds.
_POSITIONS = frozenset({"version", "lsn", "xmin", "log_file", "log_pos", "gtid"})
_WORD = re.compile(r"[^\W_]+")
_STATE_WORDS = """
at bookmark bookmarks complete currently cursor date fetched file full gtid id initial key last log
lsn markers max method modified offset page pk pos position progress public replication since start
state sync syncing table time timestamp updated value values version xmin
"""


class ShownCursor:
    """Follows a cursor through the rows as the plugins leave them.

    When the sealed bookmark cannot be opened, the read starts from this one. For an append it then
    `stands_in`: the rows that come again are recognised here, after the plugins.
    """

    def __init__(
        self,
        stream: str,
        bookmark: Bookmark,
        lookback: Lookback | None,
        unrepeatable: Collection[str],
        *,
        appends: bool,
        stands_in: bool,
    ) -> None:
        self._stream, self._appends, self._stands_in = stream, appends, stands_in
        self._lost = False
        delivery = Delivery(appends, not appends)
        self._tracker = Tracker(Scan(stream), bookmark, delivery, lookback, ignored=unrepeatable)

    def new_rows(self, table: pa.Table) -> pa.Table:
        if self._stands_in:
            return self._tracker.new_rows(table)
        try:
            self._tracker.remember(table)
        except DataError:
            self._lost = True
        return table

    def bookmark(self, sealed: Bookmark) -> Bookmark | None:
        """None if it orders unlike the sealed one, as some of a column's text may spell numbers."""
        if self._stands_in and self._tracker.doubtful:
            raise SettingsError(
                f"Appending {self._stream!r} could double rows, because the plugins no longer give "
                f"the rows that they gave, and {SEALED_ELSEWHERE}."
            )
        if self._lost or (bookmark := self._tracker.bookmark()).kind not in (sealed.kind, "null"):
            return None
        return bookmark if self._appends else replace(bookmark, cursors=[], digests=None)


class ShownValues:
    """The names and the greatest values that a target was given, to judge a tap's state by."""

    def __init__(self, streams: Collection[str]) -> None:
        self._words = set(_WORD.findall(" ".join([_STATE_WORDS, *streams])))
        self._tops: dict[pa.DataType, set[Any]] = {}

    def add(self, table: pa.Table) -> None:
        self._words.update(_WORD.findall(" ".join(table.column_names)))
        for column in map(plain, table.columns):
            if kind(column.type) in {*NUMBERS, *MOMENTS, "text"}:
                self._tops.setdefault(column.type, set()).add(pc.max(column))

    def cover(self, state: StateDocument, earlier: StateDocument | None) -> bool:
        """Whether the state tells nothing beyond these values and an `earlier` readable state."""
        told = set(_leaves(earlier or {}))
        return all(leaf in told or self._has(leaf) for leaf in _leaves(state))

    def _has(self, leaf: str) -> bool:
        tops = (pa.chunked_array([list(tops)], data_type) for data_type, tops in self._tops.items())
        named = self._words.issuperset(_WORD.findall(leaf)) and any(map(str.isalpha, leaf))
        return named or any(_is_among(leaf, values) for values in tops)


def _is_among(text: str, values: Column) -> bool:
    if kind(values.type) == "text":
        return text in values.to_pylist()
    try:
        one, values = alike("", ordered(pa.chunked_array([[text]]), ""), ordered(values, ""))
    except DataError:
        return False
    return bool(values.null_count < len(values) and pc.any(pc.equal(values, one[0])).as_py())


def _leaves(part: Any) -> Iterator[str]:
    """The values in a state, and its names, since a tap may keep a bookmark for each patient."""
    if isinstance(part, Mapping):
        for name, inner in part.items():
            yield name
            yield from () if name in _POSITIONS else _leaves(inner)
    elif isinstance(part, list):
        for inner in part:
            yield from _leaves(inner)
    elif part is not None and not isinstance(part, bool):
        yield str(part)
