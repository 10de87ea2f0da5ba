"""`providers` and `demo`."""

import json
from typing import TYPE_CHECKING

import click

import transport
from transport.cli.output import Message

if TYPE_CHECKING:
    import pandas as pd


@click.command()
@click.argument("name", required=False)
def providers(name: str | None) -> pd.DataFrame | Message:
    """List the providers, or show one's settings and an auth-file template."""
    from transport import support
    from transport.listing import frame_text
    from transport.providers import registry

    if name is None:
        return transport.supported()
    provider = registry.find(name)
    settings = frame_text(support.settings_of(provider.options))
    template = json.dumps(support.auth_template(name), indent=2)
    return Message(f"{provider.name}: {provider.about}\n\n{settings}\n\nAuth file\n{template}")


@click.command()
def demo() -> pd.DataFrame:
    """Run the main job offline: HTTP, through a plugin, into SQLite and back."""
    from transport.demo import run

    return run(lambda step: click.echo(step, err=True))
