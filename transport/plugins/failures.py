"""Runs users' code so that a fault names the plugin and keeps their traceback."""

from collections.abc import Callable

from transport.errors import PluginError, TransportError


def run_user_code[Result](what: str, code: Callable[[], Result]) -> Result:
    try:
        return code()
    except TransportError as error:
        raise PluginError(f"{what}: {error}") from None
    except (Exception, SystemExit) as error:
        trace = error.__traceback__
        while trace and trace.tb_next and _is_ours(trace.tb_frame.f_globals.get("__name__", "")):
            trace = trace.tb_next
        message = f"{what}: {type(error).__name__}: {error}"
        raise PluginError(message) from error.with_traceback(trace)


def _is_ours(module: str) -> bool:
    return module.startswith("transport.")
