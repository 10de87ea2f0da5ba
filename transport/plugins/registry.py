"""Plugin files that were added under an alias."""

import linecache
import os
import re
import sys
import uuid
from collections.abc import Callable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from transport import documents, home
from transport.errors import NotFoundError, PluginError, SettingsError, suggestion
from transport.plugins.decorator import declared, is_plugin
from transport.plugins.failures import run_user_code

type Functions = dict[str, Callable[..., Any]]

_FOLDER = "plugins/code"
_ALIAS = re.compile(r"\w[\w-]*")


def add(alias: str, file: str | os.PathLike[str], *, shared: bool = False) -> list[str]:
    """Check a file and store a copy of it. Gives the names by which to use its plugins."""
    return add_code(alias, documents.read_text(file), shared=shared, origin=os.fspath(file))


def add_code(alias: str, code: str, *, shared: bool = False, origin: str = "<cell>") -> list[str]:
    if not _ALIAS.fullmatch(alias):
        raise SettingsError(f"{alias!r} cannot be an alias. Use letters, digits, '_' and '-'.")
    functions = _execute(code, origin)
    if not functions:
        raise PluginError(f"{origin} holds no plugin. Mark one with @transport.Plugin(name=…).")
    home.writable(shared=shared).write(f"{_FOLDER}/{alias}.py", code.encode())
    return [f"{alias}@{name}" for name in functions]


def remove(alias: str, *, shared: bool = False) -> None:
    path = _files(home.writable(shared=shared)).get(alias)
    if path is None:
        known = aliases()
        hint = "Check --shared." if alias in known else suggestion(alias, known)
        raise NotFoundError(f"There is no plugin file with the alias {alias!r} to remove. {hint}")
    path.unlink(missing_ok=True)


def aliases() -> dict[str, Path]:
    """Every stored file that this user can see. Their own hide shared ones of the same alias."""
    return {a: path for folder in reversed(home.searched()) for a, path in _files(folder).items()}


def _files(folder: home.Home) -> dict[str, Path]:
    return {path.stem: path for path in sorted((folder.root / _FOLDER).glob("*.py"))}


class Modules:
    """One reader's or writer's copies of plugin files, so that their state is its alone."""

    def __init__(self, drafts: Mapping[str, Path] | None = None) -> None:
        """`drafts` are files that stand in for stored ones, by alias."""
        self._drafts = dict(drafts or {})
        self._loaded: dict[str, tuple[str, Functions]] = {}

    def functions(self, alias: str) -> Functions:
        """A file's plugins. It is run again only when the stored code has changed."""
        files = aliases() | self._drafts
        if alias not in files:
            raise PluginError(
                f"No plugin file has the alias {alias!r}. {suggestion(alias, files)} "
                f"Add it with: transport plugin-add {alias} FILE"
            )
        code = documents.read_text(files[alias])
        if alias not in self._loaded or self._loaded[alias][0] != code:
            self._loaded[alias] = code, _execute(code, str(files[alias]))
        return self._loaded[alias][1]


def _execute(code: str, origin: str) -> Functions:
    module = ModuleType(f"transport_plugin_{uuid.uuid4().hex}")
    module.__file__ = origin
    linecache.cache[origin] = (len(code), None, code.splitlines(keepends=True), origin)
    # Dataclasses look their module up while they are being defined.
    sys.modules[module.__name__] = module
    try:
        run_user_code(
            f"The plugin file {origin} cannot be loaded",
            lambda: exec(compile(code, origin, "exec"), vars(module)),
        )
    finally:
        del sys.modules[module.__name__]
    functions: Functions = {}
    for function in filter(is_plugin, vars(module).values()):
        name = declared(function).name
        if functions.setdefault(name, function) is not function:
            raise PluginError(f"{origin} has two plugins named {name!r}. Rename one.")
    return functions
