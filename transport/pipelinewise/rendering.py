"""Reads one file of a project: Jinja first, then YAML with its vault secrets."""

import os
import re
from pathlib import Path
from typing import Any

import jinja2
import yaml
from jinja2.sandbox import ImmutableSandboxedEnvironment

from transport.documents import PlainLoader, read_text
from transport.errors import SettingsError
from transport.pipelinewise import vault
from transport.redaction import remember

_UNSET = re.compile("\ue000(.*?)\ue001")
_WORDS = {"yes": True, "on": True, "no": False, "off": False}


class _Unset(jinja2.Undefined):
    """Leaves a mark, so that an unset variable is an error in a value and not in a comment."""

    def __str__(self) -> str:
        return f"\ue000{self._undefined_name}\ue001"


class _Loader(PlainLoader):
    password: bytes | None = None


def _secret(loader: _Loader, node: yaml.ScalarNode) -> str:
    try:
        text = vault.opened(loader.construct_scalar(node), loader.password)
    except vault.VaultError as error:
        raise vault.VaultError(f"line {node.start_mark.line + 1}: {error}") from None
    remember(text)
    return text


def _text(loader: _Loader, node: yaml.ScalarNode) -> str:
    if unset := _UNSET.search(node.value):
        raise LookupError(unset[1])
    return loader.construct_scalar(node)


def _mapping(loader: _Loader, node: yaml.MappingNode) -> dict[Any, Any]:
    """YAML keeps the last of two equal keys, which would lose a table's first transformations."""
    seen = set()
    for key, value in node.value:
        if isinstance(key, yaml.ScalarNode) and key.value in seen:
            raise yaml.constructor.ConstructorError(note=key.value, problem_mark=key.start_mark)
        seen.add(str(key.value))
        if key.value == "db_conn" and isinstance(value, yaml.MappingNode):
            _mark_booleans(value)
    return loader.construct_mapping(node, deep=True)


def _mark_booleans(connection: yaml.MappingNode) -> None:
    """Connectors expect a bare `yes` or `no` as a boolean, as PipelineWise's YAML reads it."""
    for _, value in connection.value:
        if isinstance(value, yaml.ScalarNode) and not value.style and value.value.lower() in _WORDS:
            value.tag = "tag:yaml.org,2002:bool"


_Loader.add_constructor("!vault", _secret)
_Loader.add_constructor("!vault-encrypted", _secret)
_Loader.add_constructor("tag:yaml.org,2002:str", _text)
_Loader.add_constructor("tag:yaml.org,2002:map", _mapping)


def load(path: Path, password: bytes | None) -> dict[str, Any]:
    """A file's settings. An error gives the line and never quotes it."""
    try:
        settings = _parsed(_rendered(read_text(path), password), password)
    except vault.VaultError as error:
        problem = str(error)
    except jinja2.TemplateSyntaxError as error:
        problem = f"line {error.lineno}: not a valid Jinja template. Check its braces"
    except jinja2.TemplateError as error:
        problem = f"Jinja: {error}. The environment is `env_var`"
    except LookupError as unset:
        problem = f"env_var[{unset.args[0]!r}] has no value. Set that environment variable"
    except yaml.YAMLError as error:
        mark, twice = getattr(error, "problem_mark", None), getattr(error, "note", None)
        problem = f"line {mark.line + 1 if mark else 1}: " + (
            f"{twice!r} is given twice. Merge the two"
            if twice
            else "not valid YAML. Check the indentation, and quote the value"
        )
    else:
        if settings is None or isinstance(settings, dict):
            return settings or {}
        problem = "line 1: it must hold setting names and their values"
    raise SettingsError(f"{path}, {problem}.")


def _rendered(text: str, password: bytes | None) -> str:
    jinja = ImmutableSandboxedEnvironment(undefined=_Unset, keep_trailing_newline=True)
    text = jinja.from_string(text).render(env_var=dict(os.environ))
    return vault.opened(text, password) if text.startswith(vault.HEADER) else text


def _parsed(text: str, password: bytes | None) -> Any:
    loader = _Loader(text)
    loader.password = password
    return loader.get_single_data()
