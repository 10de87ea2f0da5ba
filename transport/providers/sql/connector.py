"""Opens sessions, keeps the last one for a moment, and lets Ctrl-C through to the server."""

import contextvars
import os
import pkgutil
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress

from transport.prefetch import settle
from transport.providers.sql.options import SqlOptions
from transport.providers.sql.session import Access, Session

_IDLE_SECONDS = 5
_POLL_SECONDS = 0.2
_CANCEL_ATTEMPTS = 25


class Connector:
    """Hands out sessions in a transaction. One that is given back serves the next call."""

    def __init__(self, options: SqlOptions) -> None:
        self._options = options
        self._idle: list[tuple[Session, threading.Timer, int]] = []
        weakref.finalize(self, _close_idle, self._idle)

    def begin(self, access: Access) -> Session:
        if (session := _take(self._idle)) is not None:
            # The server may have dropped the connection since.
            with suppress(Exception):
                return _begun(session)
        return _begun(pkgutil.resolve_name(self._options.opener)(self._options, access))

    def release(self, session: Session) -> None:
        """Roll back whatever is open."""
        keep = False
        try:
            with suppress(Exception):
                session.rollback()
                keep = session.reusable and not self._idle
        finally:
            if not keep:
                session.close()
        if keep:
            timer = threading.Timer(_IDLE_SECONDS, _close_idle, [self._idle])
            timer.daemon = True
            self._idle.append((session, timer, os.getpid()))
            timer.start()

    def close(self) -> None:
        _close_idle(self._idle)


def _begun(session: Session) -> Session:
    try:
        with session.translated():
            session.begin()
    except BaseException:
        session.close()
        raise
    return session


def _take(idle: list[tuple[Session, threading.Timer, int]]) -> Session | None:
    with suppress(IndexError):
        session, timer, process = idle.pop()
        timer.cancel()
        # After a fork the socket is the parent's.
        return session if process == os.getpid() else None
    return None


def _close_idle(idle: list[tuple[Session, threading.Timer, int]]) -> None:
    while (session := _take(idle)) is not None:
        session.close()


def interruptible[Result](session: Session, work: Callable[[], Result]) -> Result:
    """Do the work so that Ctrl-C cancels it. Drivers block in C, where no signal is handled."""
    if threading.current_thread() is not threading.main_thread() or not session.link.any_thread:
        return work()
    outcome: Future[Result] = Future()
    context = contextvars.copy_context()
    thread = threading.Thread(target=context.run, args=[settle, outcome, work], daemon=True)
    try:
        thread.start()
        while not wait([outcome], _POLL_SECONDS).done:
            pass
    except BaseException:
        # A cancellation that arrives between two statements is lost, so it is repeated.
        for _ in range(_CANCEL_ATTEMPTS):
            session.cancel()
            if wait([outcome], _POLL_SECONDS).done:
                break
        raise
    return outcome.result()
