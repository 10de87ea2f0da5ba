"""One entry of a `plugins=` list, found and checked."""

import annotationlib
import inspect
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from transport.errors import PluginError, suggestion
from transport.plugins.decorator import declared
from transport.plugins.failures import run_user_code
from transport.plugins.registry import Modules
from transport.redaction import remember_all

type PluginSpec = str | Callable[..., Any] | Mapping[str, Any]


@dataclass(frozen=True)
class Step:
    name: str
    function: Callable[..., Any]
    params: Mapping[str, Any] = field(repr=False)
    only_tables: tuple[str, ...] | None
    """The source tables that it runs on. None is all of them."""

    @property
    def per_chunk(self) -> bool:
        return declared(self.function).per_chunk

    def runs_on(self, stream: str) -> bool:
        """Stores take `Visits` and `main.visits` for `visits`, so a mask must too."""
        return self.only_tables is None or any(_same_table(stream, t) for t in self.only_tables)

    def parameters(self) -> list[inspect.Parameter]:
        """What the plugin takes besides the frame."""
        signature = inspect.signature(self.function, annotation_format=annotationlib.Format.STRING)
        given = list(signature.parameters.values())
        return given if inspect.isclass(self.function) else given[1:]

    def start(self) -> Callable[..., Any]:
        """The callable for one table of one call."""
        if inspect.isclass(self.function):
            make: Callable[[], Any] = partial(self.function, **self.params)
            instance: Callable[..., Any] = run_user_code(f"Plugin {self.name!r} failed", make)
            return instance
        return partial(self.function, **self.params)


def _same_table(first: str, second: str) -> bool:
    short, long = sorted((first.casefold(), second.casefold()), key=len)
    return long == short or long.endswith(f".{short}")


def find(spec: PluginSpec, modules: Modules) -> Step:
    """The step that an entry names. Its parameters are not checked."""
    params: dict[str, Any] = dict(spec) if isinstance(spec, Mapping) else {"use": spec}
    remember_all(params)
    use, tables = params.pop("use", None), params.pop("only_tables", None)
    only_tables = (
        None if tables is None else (tables,) if isinstance(tables, str) else tuple(tables)
    )
    if only_tables == ():
        raise PluginError("A plugin's only_tables is empty. Name a table, or leave it out for all.")
    if callable(use):
        return Step(declared(use).name, use, params, only_tables)
    if not isinstance(use, str):
        raise PluginError("A plugin is a function, 'alias@name', or {'use': …} with parameters.")
    return Step(use, _registered(use, modules), params, only_tables)


def checked(step: Step) -> Step:
    """The step, if it has every parameter that its plugin needs and no other."""
    parameters = step.parameters()
    named = [p for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
    names = [parameter.name for parameter in named]
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        for name in step.params.keys() - names:
            hint = suggestion(name, names)
            raise PluginError(f"Plugin {step.name!r} has no parameter {name!r}. {hint}")
    for parameter in named:
        if parameter.default is parameter.empty and parameter.name not in step.params:
            raise PluginError(
                f"Plugin {step.name!r} needs the parameter {parameter.name!r}. "
                f"Give it as {{'use': {step.name!r}, {parameter.name!r}: …}}, or with --set."
            )
    return step


def _registered(use: str, modules: Modules) -> Callable[..., Any]:
    if qualified := re.fullmatch(r"([^@.]+)[@.](.+)", use):
        alias, name = qualified.groups()
        try:
            functions = modules.functions(alias)
        except PluginError as error:
            raise PluginError(f"Plugin {use!r}: {error}") from error.__cause__
    else:
        from transport.plugins.builtins import BUILTINS

        name, functions = use, BUILTINS
    if name not in functions:
        yours = "" if qualified else " One of your own is named alias@name."
        raise PluginError(f"There is no plugin {use!r}. {suggestion(name, functions)}{yours}")
    return functions[name]
