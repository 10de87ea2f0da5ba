"""Runs the blocks of one document on several cores, in order and in bounded memory."""

import itertools
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

_MOST_THREADS = 6


def in_parallel[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """Like `map`. Failures surface in the order of the items, whichever thread meets one first."""
    upcoming = iter(items)
    threads = min(os.process_cpu_count() or 1, _MOST_THREADS)
    first: list[Item] = []
    running: deque[Future[Result]] = deque()
    try:
        first.extend(itertools.islice(upcoming, 2))
    except Exception:
        yield from map(work, first)
        raise
    if len(first) < 2:
        yield from map(work, first)
        return
    with ThreadPoolExecutor(threads, thread_name_prefix="transport-format") as pool:
        running.extend(pool.submit(work, item) for item in first)
        first.clear()
        while running:
            try:
                wanted = threads + 1 - len(running)
                running.extend(pool.submit(work, i) for i in itertools.islice(upcoming, wanted))
            except Exception:
                yield from (future.result() for future in running)
                raise
            yield running.popleft().result()
