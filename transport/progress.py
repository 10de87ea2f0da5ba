"""Counts the rows of a call, and shows the count on a terminal once the call is long."""

import sys
import time
from collections.abc import Generator, Iterable

from transport.contract import Batch, Event

_QUIET_SECONDS = 2.0


class Progress:
    def __init__(self, action: str, total: int | None = None) -> None:
        self.action, self.total, self.rows = action, total, 0
        self._started = time.monotonic()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    def counting(self, events: Iterable[Event]) -> Generator[Event]:
        shown = False
        try:
            for event in events:
                if isinstance(event, Batch):
                    self.rows += len(event.data)
                    if self.seconds > _QUIET_SECONDS and sys.stderr.isatty():
                        rate = self.rows / self.seconds
                        sys.stderr.write(f"\r{self.action}: {self.rows:,} rows, {rate:,.0f}/s")
                        shown = True
                yield event
        finally:
            if shown:
                sys.stderr.write("\r\x1b[K")
