"""Marks a function as a plugin."""

import inspect
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

from transport.errors import PluginError

_MARK = "__transport_plugin__"


@dataclass(frozen=True)
class Plugin:
    """Decorates a function that takes a DataFrame, and then any parameters, and returns one.

    A class may be decorated too. It is made from the parameters once for each table of each call,
    and its instance is called with the frames.
    """

    name: str = ""
    _: KW_ONLY
    about: str = ""
    version: str | float = ""
    per_chunk: bool = False
    """A promise that the result is the same whether the table comes whole or in pieces."""

    def __post_init__(self) -> None:
        if not isinstance(self.name, str):
            raise PluginError("Write the decorator with brackets: @transport.Plugin(name=…).")

    def __call__[Function: Callable[..., Any]](self, function: Function) -> Function:
        setattr(function, _MARK, self)
        return function


def is_plugin(candidate: object) -> bool:
    return isinstance(getattr(candidate, _MARK, None), Plugin)


def real_name(function: Callable[..., Any]) -> str:
    return getattr(function, "__name__", type(function).__name__)


def declared(function: Callable[..., Any]) -> Plugin:
    """What a function declares. Its own name and docstring fill the gaps."""
    plugin: Plugin = getattr(function, _MARK, Plugin())
    summary = (inspect.getdoc(function) or "").partition("\n\n")[0].replace("\n", " ")
    return replace(plugin, name=plugin.name or real_name(function), about=plugin.about or summary)
