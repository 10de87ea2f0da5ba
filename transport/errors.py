"""The error types, and the boundary that turns every failure into one of them."""

import difflib
import errno
import traceback
from collections.abc import Iterable
from types import TracebackType

from transport.redaction import scrub

_NEXT_STEPS: dict[int | None, str] = {
    **dict.fromkeys(
        [errno.ENOSPC, errno.EDQUOT, errno.EFBIG],
        ". Free some space there or in $TMPDIR, and run it again.",
    ),
    **dict.fromkeys(
        [errno.EACCES, errno.EPERM, errno.EROFS],
        ". Check its permissions, and close any program that has it open.",
    ),
}


class TransportError(Exception):
    """Any failure. The message says what failed, where, and what to do."""

    def __init__(self, message: str) -> None:
        super().__init__(scrub(message))


class SettingsError(TransportError):
    """A setting, argument, auth file or job file is wrong, or a driver is not installed."""


class NotFoundError(TransportError):
    """A file, table, column, label or job does not exist."""


class DataError(TransportError):
    """Input is malformed, or a value would not arrive unchanged."""


class StoreError(TransportError):
    """A server, program or disk failed or refused."""


class PluginError(TransportError):
    """A plugin is missing or failed. `__cause__` holds the plugin's own exception."""


class TransportWarning(UserWarning):
    """Something to look at, though no value was changed."""


class RedactedError(Exception):
    """Stands in for a cause whose text may hold a secret, and keeps its traceback."""


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or else lists some."""
    by_folded = {option.casefold(): option for option in known}
    if nearest := difflib.get_close_matches(name.casefold(), by_folded, n=1):
        return f"Did you mean {by_folded[nearest[0]]!r}?"
    names = list(by_folded.values())
    if not names:
        return "There are none."
    more = f" and {len(names) - 20} more" if len(names) > 20 else ""
    return f"Choose from: {', '.join(names[:20])}{more}."


class Boundary:
    """Lets only a `TransportError` out, with no secret or driver object chained to it."""

    def __init__(self, action: str) -> None:
        self._action = action

    def __enter__(self) -> None:
        pass

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        if not isinstance(error, Exception) or isinstance(error, Warning):
            return
        if isinstance(error, TransportError):
            cause = error.__cause__
            if isinstance(error, PluginError) and cause is not None:
                error.__cause__ = _stand_in(cause) if _leaks(cause) else cause
            elif not isinstance(cause, RedactedError):
                error.__cause__ = None
            error.__context__ = None
            return
        failure = StoreError(f"Could not {self._action}: {_describe(error)}")
        try:
            raise failure from _stand_in(error)
        finally:
            failure.__context__ = None


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        problem = f"{error.strerror}: {error.filename}" if error.filename else error.strerror
        return problem + _NEXT_STEPS.get(error.errno, "")
    return f"{type(error).__name__}: {error}"


def _leaks(error: BaseException) -> bool:
    seen: list[BaseException] = []
    link: BaseException | None = error
    while link is not None and link not in seen:
        seen.append(link)
        link = link.__cause__ or link.__context__
    text = "".join(repr(link) + "".join(traceback.format_exception_only(link)) for link in seen)
    return scrub(text) != text


def _stand_in(error: BaseException) -> RedactedError:
    message = scrub(f"{type(error).__name__}: {error}")
    return RedactedError(message).with_traceback(error.__traceback__)
