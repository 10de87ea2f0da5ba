"""The lock that a running job holds, and the record of its last run."""

import datetime as dt
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from transport import home
from transport.engine import state
from transport.errors import RedactedError, StoreError, TransportError

_FOLDER = "runs"
# Long enough to outlast `status` trying the lock.
_PATIENCE_SECONDS = 0.5


@contextmanager
def locked(name: str, seconds: float = _PATIENCE_SECONDS) -> Iterator[None]:
    """The system lets go of the lock when its process ends, however that happens."""
    with ExitStack() as held:
        try:
            held.enter_context(home.own().lock(f"run-{state.file_name(name)}", seconds))
        except TimeoutError:
            raise StoreError(f"The job {name!r} is already running. Wait for it to end.") from None
        yield


@contextmanager
def recorded(name: str) -> Iterator[dict[str, Any]]:
    """Hold the job's lock, and keep a record of the block. The block adds its row counts."""
    with locked(name):
        started = time.monotonic()
        now = dt.datetime.now(dt.UTC).isoformat(timespec="seconds")
        last_success = state.load(name, _FOLDER).get("last_success")
        record: dict[str, Any] = {"status": "running", "started": now, "last_success": last_success}
        state.save(name, record, _FOLDER)
        try:
            yield record
            record |= {"status": "ok", "last_success": now}
        except Exception as error:
            record |= {"status": "failed", "error": _without_values(error)}
            raise
        finally:
            record["seconds"] = round(time.monotonic() - started, 2)
            state.save(name, record, _FOLDER)


def last_runs() -> dict[str, dict[str, Any]]:
    return {name: _last_run(name) for name in names()}


def names() -> list[str]:
    return state.names(_FOLDER)


def _last_run(name: str) -> dict[str, Any]:
    record = state.load(name, _FOLDER)
    if record["status"] != "running":
        return record
    try:
        with locked(name, 0):
            record = state.load(name, _FOLDER)
    except StoreError:
        return record
    return record | {"status": "interrupted"} if record["status"] == "running" else record


def _without_values(error: Exception) -> str:
    """Our own words quote no row, but a plugin's, a driver's or a connector's may."""
    if not isinstance(error, TransportError):
        return type(error).__name__
    message, cause = str(error).partition("\n")[0], error.__cause__
    if cause is None:
        return message.partition(". ")[0] if isinstance(error, StoreError) else message
    theirs = type(cause).__name__
    if isinstance(cause, RedactedError):
        theirs = str(cause).partition(":")[0]
    ours, found, _ = message.partition(f"{theirs}: ")
    return ours + theirs if found else message
