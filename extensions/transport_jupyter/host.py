"""Where a command runs: the user's variables, their defaults, and what can be shown there."""

import contextvars
import signal
import sys
import threading
from collections import ChainMap
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from transport import SettingsError
from transport.errors import suggestion


@dataclass
class Preferences:
    """What `%config TransportMagics` sets."""

    defaults: dict[str, dict[str, Any]] = field(default_factory=dict)
    preview_rows: int = 8
    page_size: int = 8
    widgets: bool = True
    job_target: str = "warehouse.duckdb"


preferences = Preferences()


class Host:
    def __init__(self, namespace: dict[str, Any], local: Mapping[str, Any] | None = None) -> None:
        self.namespace = namespace
        inner = {} if local is None or local is namespace else dict(local)
        self.variables: Mapping[str, Any] = ChainMap(inner, namespace)

    @classmethod
    def current(cls) -> Host:
        """The running shell's, or else the main program's."""
        shell = _shell()
        return cls(shell.user_ns if shell else vars(sys.modules["__main__"]))

    def value(self, name: str) -> Any:
        if name not in self.variables:
            hint = suggestion(name, self.names())
            raise SettingsError(f"There is no variable {name!r}. {hint}")
        return self.variables[name]

    def names(self) -> list[str]:
        """The variables that the user made."""
        hidden = getattr(_shell(), "user_ns_hidden", ())
        return [name for name in self.variables if not name.startswith("_") and name not in hidden]

    def name_of(self, value: object) -> str | None:
        return next((name for name in self.names() if self.variables[name] is value), None)

    @property
    def zeppelin(self) -> Any:
        """Zeppelin's context, if this is Zeppelin. It may run a real kernel, so ask this first."""
        found = (self.variables.get(name) for name in ("__zeppelin__", "z"))
        return next((z for z in found if _has_forms(z)), None)

    @property
    def has_widgets(self) -> bool:
        return preferences.widgets and self.zeppelin is None and hasattr(_shell(), "kernel")

    @property
    def is_unattended(self) -> bool:
        """Whether a program such as nbconvert runs the cell, so that nobody can click."""
        return not _shell().get_parent().get("content", {}).get("allow_stdin", True)


def on_main_thread(action: Callable[[], None]) -> None:
    """JupyterLab sends a widget's events to another thread, which the stop button cannot reach."""
    kernel = getattr(_shell(), "kernel", None)
    if kernel is None or threading.current_thread() is threading.main_thread():
        action()
        return
    done = threading.Event()

    def stoppable() -> None:
        idle_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            # One that got out would end the kernel's event loop.
            with suppress(KeyboardInterrupt):
                action()
        finally:
            signal.signal(signal.SIGINT, idle_handler)
            done.set()

    kernel.io_loop.add_callback(contextvars.copy_context().run, stoppable)
    done.wait()


def _has_forms(candidate: object) -> bool:
    return all(hasattr(candidate, form) for form in ("textbox", "select", "checkbox"))


def _shell() -> Any:
    return sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
