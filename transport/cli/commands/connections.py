"""The `connection-*` commands."""

from typing import TYPE_CHECKING

import click

import transport
from transport.cli.arguments import shared_option
from transport.cli.output import Message

if TYPE_CHECKING:
    import pandas as pd


@click.command("connection-add")
@click.argument("label")
@click.argument("auth_file")
@click.option("--default", "is_default", is_flag=True, help="Also use it when no store is named.")
@shared_option
def connection_add(label: str, auth_file: str, is_default: bool, shared: bool) -> Message:
    """Save the settings in a JSON or YAML file under a label."""
    from transport import connections, documents
    from transport.endpoint import check_saved

    settings = documents.load_settings(auth_file)
    check_saved(settings)
    for name in [label, "default"] if is_default else [label]:
        connections.add(name, settings, shared=shared)
    return Message(f"Saved {label}. Try it with: transport connection-test {label}")


@click.command("connection-list")
def connection_list() -> pd.DataFrame:
    """List the saved connections, without their secrets."""
    import pandas as pd

    from transport import connections

    rows = [
        (
            label,
            str(saved.settings.get("provider", "")),
            saved.place,
            "shared" if saved.shared else "own",
        )
        for label, saved in sorted(connections.saved().items())
    ]
    return pd.DataFrame(rows, columns=["label", "provider", "place", "origin"])


@click.command("connection-test")
@click.argument("label", default="default")
def connection_test(label: str) -> Message:
    """Connect with a saved connection, and change nothing."""
    from transport.errors import Boundary
    from transport.markup import counted

    with transport.get.reader(label=label) as reader, Boundary(f"reach {reader.endpoint}"):
        source = reader.start().source
        names = source.names()
        # A file or an address names its one stream without being opened.
        if len(names) == 1:
            source.describe(names[0])
    return Message(f"{label} works, and has {counted(len(names), 'table')}.")


@click.command("connection-remove")
@click.argument("label")
@shared_option
def connection_remove(label: str, shared: bool) -> Message:
    """Remove a saved connection."""
    from transport import connections

    connections.remove(label, shared=shared)
    return Message(f"Removed {label}")
