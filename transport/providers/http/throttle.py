"""Paces the requests of one read or write, across its threads."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from transport.errors import StoreError

_SUCCESSES_TO_WIDEN = 50


class Throttle:
    def __init__(self, concurrency: int, rate_limit: float | None) -> None:
        self._most = self._allowed = concurrency
        self._spacing = 1 / rate_limit if rate_limit else 0
        self._in_flight = self._since_refusal = 0
        self._not_before = 0.0
        self._changed = threading.Condition()
        self._stopped = threading.Event()

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Wait until a request may start, and count it as in flight."""
        with self._changed:
            while True:
                self.pause(0)
                early = self._not_before - time.monotonic()
                if early <= 0 and self._in_flight < self._allowed:
                    break
                self._changed.wait(early if early > 0 else None)
            self._in_flight += 1
            self._not_before = time.monotonic() + self._spacing
        try:
            yield
        finally:
            with self._changed:
                self._in_flight -= 1
                self._since_refusal += 1
                if self._since_refusal % _SUCCESSES_TO_WIDEN == 0:
                    self._allowed = min(self._most, self._allowed + 1)
                self._changed.notify_all()

    def back_off(self, seconds: float) -> None:
        """The server asked for less: every thread waits, and fewer go on at once."""
        with self._changed:
            self._allowed, self._since_refusal = max(1, self._allowed // 2), 0
            self._not_before = max(self._not_before, time.monotonic() + seconds)

    def pause(self, seconds: float) -> None:
        """Sleep on this thread alone. Raises once the throttle is stopped."""
        if self._stopped.wait(seconds):
            raise StoreError("The request was cancelled.")

    def stop(self) -> None:
        self._stopped.set()
        with self._changed:
            self._changed.notify_all()
