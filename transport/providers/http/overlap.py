"""Runs requests side by side, and gives their results in order."""

import itertools
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor


def overlapped[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item], workers: int, window: int
) -> Generator[Result]:
    """At most `window` items are started ahead. Closing it does not wait for those."""
    # The throttle caps the requests. Spare threads let one page be parsed while the next is sent.
    pool = ThreadPoolExecutor(2 * workers - 1, thread_name_prefix="transport-http")
    started = (pool.submit(work, item) for item in items)
    try:
        pending = deque(itertools.islice(started, window))
        while pending:
            result = pending.popleft().result()
            if workers > 1:
                pending.extend(itertools.islice(started, 1))
            yield result
            pending.extend(itertools.islice(started, window - len(pending)))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
