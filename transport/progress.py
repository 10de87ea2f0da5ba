"""Counts the rows of a call, and shows the count in a notebook or terminal once it is long."""

import contextvars
import shutil
import sys
import threading
import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, ClassVar, Protocol, Self

from transport.contract import Batch, Event
from transport.markup import html_text, printable

_REDRAW_SECONDS = 0.25


class Progress:
    """Shown while `counting` waits for rows or, as a context manager, until the block ends."""

    quiet_seconds: ClassVar[float] = 2.0
    """How long a call runs before anything is shown."""
    _entered: ClassVar[list[Progress]] = []

    def __init__(self, action: str, total: int | None = None) -> None:
        self.action, self.total, self.rows = action, total, 0
        self._started = time.monotonic()
        self._handled = 0
        self._busy = False
        self._screen: _Screen | None = None
        self._drawn = 0.0
        self._lock = threading.Lock()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    def counting(self, events: Iterable[Event]) -> Generator[Event]:
        if self in self._entered:
            yield from self._counted(events)
            return
        with self._live():
            for event in self._counted(events):
                self._draw()
                # The caller may never come back for more, so the clock is not redrawn meanwhile.
                self._busy = False
                yield event
                self._busy = True

    def advance(self, rows: int) -> None:
        """Count rows that were handled in another process."""
        self._handled = self.rows = self.rows + rows

    def __enter__(self) -> Self:
        self._entered.append(self)
        self._block = self._live()
        self._block.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self._entered.remove(self)
        self._block.__exit__(None, None, None)

    def __str__(self) -> str:
        rows, seconds = self._handled, self.seconds
        of_total = f" of {self.total:,}" if self.total and rows <= self.total else ""
        parts = [f"{self.action}: {rows:,}{of_total} rows"]
        if rows and rows == self.total:
            parts.append("finishing")
        elif rows:
            parts.append(f"{rows / seconds:,.0f} rows/s")
        if self.total and 0 < rows < self.total:
            parts.append(f"{_clock(seconds * (self.total - rows) / rows)} left")
        else:
            parts.append(f"{_clock(seconds)} so far")
        return ", ".join(parts)

    def _counted(self, events: Iterable[Event]) -> Iterator[Event]:
        for event in events:
            if isinstance(event, Batch):
                self.rows += len(event.data)
            yield event
            self._handled = self.rows

    @contextmanager
    def _live(self) -> Iterator[None]:
        self._screen, self._busy = _screen(), True
        ended = threading.Event()

        def tick() -> None:
            while not ended.wait(_REDRAW_SECONDS):
                if self._busy:
                    self._draw()

        if self._screen:
            # The kernel finds the cell that an output belongs to in a context variable.
            context = contextvars.copy_context()
            threading.Thread(target=tick, name="progress", daemon=True, context=context).start()
        try:
            yield
        finally:
            ended.set()
            with self._lock:
                screen, self._screen = self._screen, None
                if screen and self._drawn:
                    screen.clear()

    def _draw(self) -> None:
        with self._lock:
            now = self.seconds
            if not self._screen or now < max(self.quiet_seconds, self._drawn + _REDRAW_SECONDS):
                return
            # A terminal has one line to redraw, and the outermost call gets it.
            if isinstance(self._screen, _Terminal) and self._entered[:1] not in ([], [self]):
                return
            self._drawn = now
            known = self.total and 0 < self._handled < self.total
            self._screen.draw(
                str(self), self._handled / self.total if known and self.total else None
            )


class _Screen(Protocol):
    def draw(self, text: str, fraction: float | None) -> None: ...
    def clear(self) -> None: ...


class _Terminal:
    def draw(self, text: str, fraction: float | None) -> None:
        line = printable(text if fraction is None else f"{fraction:4.0%} {text}")
        self._write(line[: shutil.get_terminal_size().columns - 1])

    def clear(self) -> None:
        self._write("")

    def _write(self, line: str) -> None:
        sys.stderr.write(f"\r{line}\x1b[K")
        sys.stderr.flush()


class _Cell:
    """An ordinary output that is updated in place, so it needs no widget support."""

    def __init__(self) -> None:
        self._handle: Any = None

    def draw(self, text: str, fraction: float | None) -> None:
        value = "" if fraction is None else f' value="{fraction:.3f}"'
        bar = f'<progress{value} style="width:12em;vertical-align:middle"></progress>'
        bundle = {"text/plain": text, "text/html": f"{bar}&ensp;{html_text(text)}"}
        if self._handle:
            self._handle.update(bundle, raw=True)
        else:
            self._handle = sys.modules["IPython"].display.display(bundle, raw=True, display_id=True)

    def clear(self) -> None:
        if self._handle:
            self._handle.update({"text/plain": ""}, raw=True)


def _screen() -> _Screen | None:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if hasattr(shell, "kernel"):
        # Zeppelin would print every update as a further output.
        return None if "__zeppelin__" in getattr(shell, "user_ns", ()) else _Cell()
    return _Terminal() if sys.stderr and sys.stderr.isatty() else None


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds))).removeprefix("0:")
