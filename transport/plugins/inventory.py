"""Every plugin that this user can name."""

import pandas as pd

from transport import home
from transport.errors import TransportError
from transport.plugins import registry
from transport.plugins.builtins import BUILTINS
from transport.plugins.decorator import declared


def inventory() -> pd.DataFrame:
    """A row for each plugin, and one for each stored file that no longer loads."""
    rows = []
    for alias, path in registry.aliases().items():
        origin = "own" if path.is_relative_to(home.own().root) else "shared"
        try:
            rows += _rows(registry.Modules().functions(alias), f"{alias}@", origin)
        except TransportError as error:
            rows.append((alias, origin, False, str(error)))
    rows += _rows(BUILTINS, "", "built-in")
    return pd.DataFrame(rows, columns=["plugin", "origin", "per_chunk", "about"])


def _rows(
    functions: registry.Functions, prefix: str, origin: str
) -> list[tuple[str, str, bool, str]]:
    plugins = {name: declared(function) for name, function in functions.items()}
    return [(prefix + name, origin, p.per_chunk, p.about) for name, p in plugins.items()]
