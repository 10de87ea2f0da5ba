"""A writer that hands rows to a function."""

from collections.abc import Callable
from typing import Any

from transport.contract import Provider
from transport.options import Options


class CallbackOptions(Options):
    callback: Callable[[Any], object]
    """Called at the commit with a DataFrame for each batch of rows."""

    def location(self) -> str:
        return getattr(self.callback, "__name__", "")


CALLBACK = Provider(
    "callback",
    "Hands DataFrames to a function",
    CallbackOptions,
    sink="transport.providers.callback.sink:CallbackSink",
    modes=("append",),
    tested="real",
)
