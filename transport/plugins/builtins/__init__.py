"""The plugins that need no alias."""

from collections.abc import Callable
from typing import Any

from transport.plugins.builtins import policy, protecting, shaping
from transport.plugins.decorator import declared, is_plugin

BUILTINS: dict[str, Callable[..., Any]] = {
    declared(plugin).name: plugin
    for module in (shaping, protecting, policy)
    for plugin in filter(is_plugin, vars(module).values())
}
