"""Hands tasks to Dask, and waits for them."""

import itertools
import os
import threading
import time
import uuid
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import distributed
from dask.base import compute, get_scheduler

from transport.errors import StoreError

_POLL_SECONDS = 0.2


@dataclass(frozen=True)
class Halt:
    """Tells the tasks of a round that it has failed or ended, so that they stage no more."""

    name: str | None

    def set(self) -> None:
        if self.name:
            distributed.Event(self.name).set()

    def is_set(self) -> bool:
        return bool(self.name and distributed.Event(self.name).is_set())


@dataclass(frozen=True)
class Cluster:
    """With no client, tasks run on Dask's local scheduler."""

    client: distributed.Client | None
    stop: threading.Event = field(default_factory=threading.Event)

    @contextmanager
    def halting(self) -> Iterator[Halt]:
        """A signal that is also given when the block ends."""
        halt = Halt(f"transport-halt-{uuid.uuid4().hex}" if self.client else None)
        try:
            yield halt
        finally:
            if self.client:
                with suppress(Exception):
                    distributed.Event(halt.name, self.client).set()

    def results(self, tasks: Sequence[Any], *, large: bool = False) -> Generator[Any]:
        """Each task's result, in order. Only a few `large` ones are in this process at a time."""
        if self.client is None:
            size = os.process_cpu_count() if large else len(tasks)
            for group in itertools.batched(tasks, size or 1, strict=False):
                yield from compute(*group)
            return
        waiting = dict(enumerate(self.client.compute(list(tasks))))
        fetched: dict[int, Any] = {}
        try:
            for index in range(len(tasks)):
                while index not in fetched:
                    if self.stop.is_set():
                        raise StoreError("The run was interrupted, and nothing was written.")
                    # A result that is left on a worker is computed again if that worker dies.
                    early = [] if large else [i for i, f in waiting.items() if f.done()]
                    for each in early or [index]:
                        if _arrives(waiting[each]):
                            fetched[each] = waiting.pop(each).result()
                yield fetched.pop(index)
        except distributed.KilledWorker:
            raise StoreError(
                "Workers kept dying on one partition, so nothing was written. "
                "Give them more memory, or use a larger npartitions."
            ) from None
        finally:
            with suppress(Exception):
                self.client.cancel(list(waiting.values()))


def _arrives(future: distributed.Future[Any]) -> bool:
    with suppress(TimeoutError):
        future.exception(_POLL_SECONDS)
    return bool(future.done())


def current() -> Cluster:
    """Where `compute()` would run."""
    client = getattr(get_scheduler(), "__self__", None)
    return Cluster(client if isinstance(client, distributed.Client) else None)


@contextmanager
def connected(address: str, stop: threading.Event) -> Iterator[Cluster]:
    try:
        client = distributed.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise StoreError(
            f"Could not reach the Dask scheduler at {address}: {error}. "
            "Check that it is running, and that its address looks like tcp://host:8786."
        ) from None
    try:
        yield Cluster(client, stop)
    finally:
        client.close()


def when_idle(action: Callable[[], None]) -> None:
    """Act once no task is pending: `persist()` leaves tasks running after its frame is gone."""
    try:
        client = distributed.default_client()
    except ValueError:
        client = None

    def busy() -> bool:
        futures = list(client.futures.values()) if client else []
        return any(future.status in {"pending", "lost"} for future in futures)

    def wait() -> None:
        while busy():
            time.sleep(_POLL_SECONDS)
        action()

    if busy():
        threading.Thread(target=wait, name="transport-release", daemon=True).start()
    else:
        action()
