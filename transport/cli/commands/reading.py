"""`read` and `catalog`."""

from typing import TYPE_CHECKING, Any

import click

import transport
from transport.cli.arguments import list_option, plugins_option, source_settings
from transport.cli.output import Rows

if TYPE_CHECKING:
    import pandas as pd


@click.command()
@click.argument("source", type=click.UNPROCESSED)
@click.option("--table", "--sheet", "--stream", "table", help="The table, sheet or stream.")
@click.option("--sql", help="A query, in place of a table.")
@list_option("--columns", metavar="NAMES", help="The columns to keep.")
@click.option("--limit", type=click.IntRange(0), metavar="N", help="The most rows to read.")
@plugins_option
@click.option(
    "--output",
    type=click.Choice(["table", "csv", "jsonl"]),
    default="table",
    help="How to print the rows.",
)
@source_settings
def read(source: Any, output: str, settings: dict[str, Any], **flags: Any) -> Rows:
    """Print a table's rows."""
    given = {name: value for name, value in flags.items() if value is not None}
    return Rows(transport.get.reader(source, **{**settings, **given}), output)


@click.command()
@click.argument("source", type=click.UNPROCESSED)
@source_settings
def catalog(source: Any, settings: dict[str, Any]) -> pd.DataFrame:
    """List a source's streams and columns."""
    import pandas as pd

    with transport.get.reader(source, **settings) as reader:
        rows = [
            (stream.name, column.name, column.type, _role(stream, column.name))
            for stream in reader.discover()
            for column in stream.columns or [transport.Column("", "")]
        ]
    return pd.DataFrame(rows, columns=["stream", "column", "type", "role"])


def _role(stream: transport.Stream, column: str) -> str:
    roles = {"key": stream.key, "cursor": stream.cursors}
    return ", ".join(role for role, columns in roles.items() if column in columns)
