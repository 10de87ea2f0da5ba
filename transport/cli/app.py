"""The command group."""

import importlib
import pkgutil

import click

import transport
from transport.cli import commands


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(transport.__version__, prog_name="transport")
def app() -> None:
    """Move data between APIs, databases, files and Singer connectors, through plugins.

    SOURCE and TARGET are a saved label, a path or a URL. Start with: transport demo
    """


for _module in pkgutil.iter_modules(commands.__path__, f"{commands.__name__}."):
    for _member in vars(importlib.import_module(_module.name)).values():
        if isinstance(_member, click.Command):
            app.add_command(_member)
