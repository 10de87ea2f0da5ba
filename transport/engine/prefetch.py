"""Reads the next batch on another thread while this one is being written."""

import contextvars
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor


def prefetched[Item](items: Generator[Item], cancel: Callable[[], None]) -> Generator[Item]:
    """The same items, one ahead. `cancel` unblocks the read if the consumer stops early."""
    context = contextvars.copy_context()
    with ThreadPoolExecutor(1, thread_name_prefix="transport-read") as reader:
        upcoming = reader.submit(context.run, next, items, None)
        try:
            while (item := upcoming.result()) is not None:
                upcoming = reader.submit(context.run, next, items, None)
                yield item
        finally:
            if not upcoming.done():
                cancel()
            reader.submit(context.run, items.close).result()
