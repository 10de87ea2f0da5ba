"""The `plugin-*` commands."""

from contextlib import suppress
from typing import TYPE_CHECKING, Any

import click

import transport
from transport.cli.arguments import settings_option, shared_option
from transport.cli.output import Message

if TYPE_CHECKING:
    import pandas as pd

    from transport.plugins.checks import PluginCheck


@click.command("plugin-add")
@click.argument("alias")
@click.argument("file")
@shared_option
def plugin_add(alias: str, file: str, shared: bool) -> Message:
    """Check a Python file of plugins, and store a copy under an alias."""
    from transport.documents import read_text

    return stored(alias, read_text(file), shared=shared, origin=file)


def stored(alias: str, code: str, *, shared: bool, origin: str) -> Message:
    """Store plugin code, and say so if it takes the place of other code."""
    from transport.plugins import registry

    path = registry.aliases().get(alias)
    before = path.read_bytes() if path else None
    added = f"Added {', '.join(registry.add_code(alias, code, shared=shared, origin=origin))}"
    if before in (None, registry.aliases()[alias].read_bytes()):
        return Message(added)
    return Message(
        f"{added}. This replaces other code: jobs that use {alias} get it from their next run."
    )


@click.command("plugin-list")
def plugin_list() -> pd.DataFrame:
    """List the stored and the built-in plugins."""
    from transport.plugins.inventory import inventory

    return inventory()


@click.command("plugin-test")
@click.argument("plugin", metavar="ALIAS.NAME", type=click.UNPROCESSED)
@click.option(
    "--data", metavar="FILE", type=click.UNPROCESSED, help="Rows to use in place of the sample."
)
@settings_option("--set", "parameters", help="A parameter of the plugin.")
def plugin_test(plugin: Any, data: Any, parameters: dict[str, Any]) -> PluginCheck:
    """Run a plugin on sample rows, show what it changed, and check it."""
    return transport.check_plugin(plugin_spec(plugin, parameters), data)


def plugin_spec(plugin: Any, parameters: dict[str, Any]) -> dict[str, Any]:
    """An entry of `plugins=`, with the parameters that `--set` gave."""
    numbers = {name: _number(value) for name, value in parameters.items() if name != "key"}
    return {**(plugin if isinstance(plugin, dict) else {"use": plugin}), **parameters, **numbers}


def _number(value: Any) -> Any:
    """A plugin declares no types to go by, so `21` is a number and `021` is text."""
    for number in (int, float):
        with suppress(ValueError, TypeError):
            if str(number(value)) == value:
                return number(value)
    return value


@click.command("plugin-remove")
@click.argument("alias")
@shared_option
def plugin_remove(alias: str, shared: bool) -> Message:
    """Remove a stored file of plugins."""
    from transport.plugins import registry

    registry.remove(alias, shared=shared)
    return Message(f"Removed {alias}")
