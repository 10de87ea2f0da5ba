"""Parses a magic's line. It is split first, so a variable's value can never become a flag."""

import copy
import re
import shlex
from collections.abc import Mapping
from string.templatelib import Template
from typing import Any

import click

from transport import SettingsError
from transport_jupyter.host import Host

_WORD = re.compile(r"""(?:"(?:\\.|[^"\\])*"|'[^']*'|\\.|[^\s"'\\])+|\S""", re.DOTALL)
_VARIABLE = re.compile(
    r"""(?P<flag>--[\w-]+=)?(?:(?P<setting>\w+)=)?(?P<quote>"?)\$(?P<name>[^\W\d]\w*)(?P=quote)"""
    r"(?P<rest>.*)",
    re.DOTALL,
)
# Stands for a variable while click sorts the words. No line that is typed holds a NUL.
_MARK = "\0"


def split(line: str) -> list[str]:
    """Words as a shell would split them, with each `$name` marked."""
    words = []
    for raw in _WORD.findall(line):
        if raw.startswith("#"):
            break
        variable = _VARIABLE.fullmatch(raw)
        if variable and variable["rest"]:
            raise SettingsError(
                f"${variable['name']} is part of a longer word. A variable stands for a whole "
                "value, so build the value in Python, or put the word in single quotes."
            )
        if variable:
            words.append(
                f"{variable['flag'] or ''}{_MARK}{variable['setting'] or ''}${variable['name']}"
            )
            continue
        try:
            words += shlex.split(raw)
        except ValueError:
            raise SettingsError("A quote on the line is not closed.") from None
    return words


def parse(
    command: click.Command, words: list[str], host: Host, defaults: Mapping[str, Any]
) -> click.Context:
    """The command's context, in which each marked word has become its variable's value."""
    resolving = copy.copy(command)
    resolving.params = [copy.copy(parameter) for parameter in command.params]
    for parameter in resolving.params:
        if not getattr(parameter, "is_flag", False):
            parameter.type = _Resolving(parameter.type, host)
    return resolving.make_context(
        f"%transport {command.name}",
        words,
        default_map=_by_parameter(command, defaults),
        help_option_names=["-h", "--help"],
    )


def _by_parameter(command: click.Command, defaults: Mapping[str, Any]) -> dict[str, Any]:
    """Defaults are named as flags are, and click wants them by the callback's argument."""
    by_flag = {flag.lstrip("-"): p for p in command.params for flag in p.opts}
    found = {}
    for name, value in defaults.items():
        parameter = by_flag.get(name.lstrip("-").replace("_", "-")) or by_flag.get(name)
        if parameter is None:
            raise SettingsError(f"TransportMagics.defaults: {command.name} has no flag {name!r}.")
        found[str(parameter.name)] = [value] if parameter.multiple else value
    return found


class _Resolving(click.ParamType):  # type: ignore[type-arg]
    def __init__(self, inner: click.ParamType, host: Host) -> None:  # type: ignore[type-arg]
        self.name, self._inner, self._host = inner.name, inner, host

    def get_metavar(self, param: click.Parameter, ctx: click.Context) -> str | None:
        return self._inner.get_metavar(param, ctx)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if isinstance(value, str) and value.startswith(_MARK):
            setting, _, name = value.removeprefix(_MARK).partition("$")
            value = self._host.value(name)
            if setting and not (param and param.metavar == "NAME=VALUE"):
                self.fail(f"write ${name} alone, with no {setting}= before it", param, ctx)
            if setting:
                return {setting: value}
            if isinstance(value, Template):
                return value
            if param and param.multiple and hasattr(value, "tolist"):
                value = value.tolist()
        return self._inner.convert(value, param, ctx)
