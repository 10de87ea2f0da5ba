"""Arguments that several commands share.

In a magic, an argument may already be a Python object. These helpers pass such a value through.
"""

import json
from collections.abc import Callable, Iterable
from typing import Any, Protocol

import click


class Decorator(Protocol):
    def __call__[Function: Callable[..., Any]](self, function: Function, /) -> Function: ...


def _listed(_context: object, _option: object, values: Iterable[Any]) -> list[Any] | None:
    items: list[Any] = []
    for value in values:
        if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
            value = _from_json(value)
        if isinstance(value, str):
            items += [part.strip() for part in value.split(",") if part.strip()]
        else:
            items += value if isinstance(value, list | tuple) else [value]
    return items or None


def _assignments(_context: object, _option: object, values: Iterable[Any]) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for assignment in values:
        if isinstance(assignment, dict):
            settings |= assignment
            continue
        name, equals, text = str(assignment).partition("=")
        if not equals:
            raise click.BadParameter("write it as name=value")
        is_json = text.lstrip().startswith(("{", "[")) or text in {"true", "false", "null"}
        settings[name] = _from_json(text) if is_json else text
    return settings


def _from_json(text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise click.BadParameter(f"the value is not valid JSON ({error.msg})") from None


def list_option(*names: str, metavar: str, help: str) -> Decorator:  # noqa: A002
    """An option that may repeat, and holds names with commas between them, or JSON."""
    return click.option(
        *names, metavar=metavar, multiple=True, type=click.UNPROCESSED, callback=_listed, help=help
    )


def settings_option(*names: str, help: str) -> Decorator:  # noqa: A002
    """An option of `name=value` pairs. A value that starts with `[` or `{` is JSON."""
    return click.option(
        *names,
        metavar="NAME=VALUE",
        multiple=True,
        type=click.UNPROCESSED,
        callback=_assignments,
        help=help,
    )


source_settings = settings_option("--set", "settings", help="Any other setting of the source.")
plugins_option = list_option(
    "--plugins", metavar="NAMES", help="Plugins to run, in order. Give parameters as JSON."
)
shared_option = click.option("--shared", is_flag=True, help="Use the team's shared folder.")
if_exists_option = click.option(
    "--if-exists",
    type=click.Choice(["append", "replace", "upsert", "fail"]),
    help="What to do with rows that are already there.",
)
key_option = list_option("--key", metavar="NAMES", help="The columns that identify a row.")
