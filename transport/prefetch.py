"""Reads the next batch on another thread while this one is being written."""

import contextvars
import threading
from collections.abc import Callable, Generator
from concurrent.futures import Future, wait
from queue import SimpleQueue

PATIENCE_SECONDS = 4.0
"""How long a cancelled read is waited for: enough to kill a tap that ignores SIGTERM."""


def prefetched[Item](items: Generator[Item], cancel: Callable[[], None]) -> Generator[Item]:
    """The same items, one ahead. `cancel` unblocks the read if the consumer stops early."""
    wanted: SimpleQueue[Future[Item | None] | None] = SimpleQueue()
    closed: Future[None] = Future()

    def read() -> None:
        while (answer := wanted.get()) is not None:
            settle(answer, lambda: next(items, None))
        settle(closed, items.close)

    # An executor would join its thread at exit, and so wait for a server that never answers.
    context = contextvars.copy_context()
    threading.Thread(target=context.run, args=[read], name="transport-read", daemon=True).start()
    upcoming: Future[Item | None] = Future()
    try:
        wanted.put(upcoming)
        while (item := awaited(upcoming)) is not None:
            wanted.put(upcoming := Future())
            yield item
    finally:
        wanted.put(None)
        if not upcoming.done():
            cancel()
        if wait([upcoming], PATIENCE_SECONDS).done:
            awaited(closed)


def awaited[Result](future: Future[Result]) -> Result:
    """Waits in slices, since a signal that lands on another thread does not wake this one."""
    while not wait([future], 0.1).done:
        pass
    return future.result()


def settle[Result](future: Future[Result], work: Callable[[], Result]) -> None:
    try:
        future.set_result(work())
    except BaseException as error:
        future.set_exception(error)
