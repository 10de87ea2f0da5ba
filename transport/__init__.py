"""Moves DataFrames to and from APIs, databases, files and Singer connectors, through plugins."""

import pkgutil
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from transport import get, providers
from transport.errors import (
    DataError,
    NotFoundError,
    PluginError,
    SettingsError,
    StoreError,
    TransportError,
    TransportWarning,
)

# On a conda Python, pyarrow's wheel loads the system's older C++ library, after which sqlite3
# cannot be imported. Loading sqlite3's own library first suits both.
with suppress(ImportError):
    import _sqlite3  # noqa: F401

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

    from transport.catalog import Catalog, Column, Stream
    from transport.jobs.job import Job
    from transport.plugins.checks import check_plugin
    from transport.plugins.decorator import Plugin
    from transport.reader import Reader
    from transport.report import Report
    from transport.support import supported
    from transport.writer import Writer

__version__ = "0.1.0"
__all__ = [
    "Catalog",
    "Column",
    "DataError",
    "Job",
    "NotFoundError",
    "Plugin",
    "PluginError",
    "Reader",
    "Report",
    "SettingsError",
    "StoreError",
    "Stream",
    "TransportError",
    "TransportWarning",
    "Writer",
    "check_plugin",
    "get",
    "providers",
    "supported",
]

# Loaded on first use, so that `import transport` costs no pandas and no driver.
_MODULE_OF = {
    "Catalog": "catalog",
    "Column": "catalog",
    "Job": "jobs.job",
    "Plugin": "plugins.decorator",
    "Reader": "reader",
    "Report": "report",
    "Stream": "catalog",
    "Writer": "writer",
    "check_plugin": "plugins.checks",
    "supported": "support",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'transport' has no attribute {name!r}")
    return pkgutil.resolve_name(f"transport.{_MODULE_OF[name]}:{name}")


def __dir__() -> list[str]:
    return __all__


def load_ipython_extension(shell: InteractiveShell) -> None:
    """What `%load_ext transport` calls."""
    pkgutil.resolve_name("transport_jupyter:load_ipython_extension")(shell)
