"""Reads what is in a queue. Nothing leaves it before `acknowledge`."""

import weakref
from array import array
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec
import pyarrow as pa

from transport.catalog import Stream
from transport.contract import Batch, Event, Notes, Scan, Source, StateDocument
from transport.errors import DataError, SettingsError
from transport.formats.base import FormatOptions
from transport.formats.json_records import tables_from_records
from transport.providers.rabbitmq import RabbitOptions
from transport.providers.rabbitmq.broker import address_of
from transport.providers.rabbitmq.loan import Loan
from transport.values.describing import stream_of
from transport.values.filters import matching
from transport.values.json_values import decode

_SAMPLE_MESSAGES = 100
_TAG = "\0tag"

_previews: weakref.WeakValueDictionary[tuple[object, ...], Loan] = weakref.WeakValueDictionary()
"""Frames that nobody has committed. Their messages must not be hidden from this process's jobs."""


@dataclass
class _Taken:
    loan: Loan
    tags: array[int] = field(default_factory=lambda: array("q"))
    """The message of each row that was received."""
    delivered: array[int] = field(default_factory=lambda: array("q"))
    """The message of each row that was passed on."""
    rowless: list[int] = field(default_factory=list)


class RabbitSource(Source):
    def __init__(self, options: RabbitOptions) -> None:
        self._options = options
        self._taken: list[_Taken] = []
        weakref.finalize(self, _give_back, self._taken)

    def names(self) -> list[str]:
        return [self._options.queue] if self._options.queue else []

    def default_stream(self) -> str:
        if not self._options.queue:
            raise SettingsError("Say which queue to read with queue=.")
        return self._options.queue

    def describe(self, stream: str) -> Stream:
        taken = _Taken(Loan(self._options, stream))
        try:
            first = next(self._tables(taken, Scan(stream, limit=_SAMPLE_MESSAGES), Notes()))
        finally:
            taken.loan.give_back()
        return stream_of(stream, first.schema)

    def read(
        self, scans: Sequence[Scan], state: StateDocument | None, notes: Notes
    ) -> Generator[Event]:
        self.close()
        options = self._options
        try:
            for scan in scans:
                place = (*address_of(options), scan.stream)
                if (earlier := _previews.pop(place, None)) is not None:
                    earlier.give_back()
                self._taken.append(taken := _Taken(Loan(options, scan.stream)))
                for table in self._tables(taken, scan, notes):
                    if scan.whole:
                        _previews[place] = taken.loan
                    if count := taken.loan.at_delivery_limit:
                        notes.add(
                            f"{count} messages are at the queue's delivery limit. Unless they are "
                            "committed, copies take their place at the end of the queue."
                        )
                    yield Batch(scan.stream, table)
        except Exception:
            self.close()
            raise

    def _tables(self, taken: _Taken, scan: Scan, notes: Notes) -> Iterator[pa.Table]:
        """Filters and the limit are applied here, to know which messages were really read."""
        pages = self._pages(taken, None if scan.filters else scan.limit)
        options = FormatOptions(types={"body": "text"} if self._options.format == "text" else None)
        seen = 0
        for table in tables_from_records(pages, options, Scan(scan.stream), notes):
            tags, seen = taken.tags[seen : seen + len(table)], seen + len(table)
            if table.num_columns and all(name in table.column_names for name, *_ in scan.filters):
                table = matching(table.append_column(_TAG, pa.array(tags, "int64")), scan.filters)
                if scan.limit is not None:
                    table = table.slice(0, scan.limit - len(taken.delivered))
                taken.delivered.extend(table[_TAG].to_pylist())
                table = table.drop_columns(_TAG)
            yield table

    def _pages(self, taken: _Taken, limit: int | None) -> Iterator[list[Any]]:
        for messages in taken.loan.messages(limit):
            page = []
            for tag, body in messages:
                rows = self._rows_in(body, tag)
                page += rows
                taken.tags.extend([tag] * len(rows))
                taken.rowless += [] if rows else [tag]
            yield page

    def _rows_in(self, body: bytes, number: int) -> list[Any]:
        try:
            value = {"body": body.decode()} if self._options.format == "text" else decode(body)
        except msgspec.DecodeError, UnicodeError, RecursionError:
            raise DataError(
                f"Message {number} of the queue is not UTF-8 {self._options.format}. Nothing was "
                "consumed. format='text' reads each message as it is."
            ) from None
        items = value if isinstance(value, list) else [value]
        return [item if isinstance(item, dict) else {"value": item} for item in items]

    def acknowledge(self) -> None:
        try:
            for taken in self._taken:
                received, delivered = Counter(taken.tags), Counter(taken.delivered)
                if any(received[tag] != count for tag, count in delivered.items()):
                    raise DataError(
                        "limit= or filters= kept only some rows of a message that holds a list, "
                        "so nothing was acknowledged. Read without them."
                    )
                taken.loan.acknowledge(sorted([*delivered, *taken.rowless]))
        finally:
            self.close()

    def close(self) -> None:
        _give_back(self._taken)


def _give_back(taken: list[_Taken]) -> None:
    while taken:
        taken.pop().loan.give_back()
