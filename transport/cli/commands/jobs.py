"""`copy`."""

from typing import Any

import click

import transport
from transport.cli.arguments import list_option, plugins_option, settings_option, source_settings


@click.command()
@click.argument("source", type=click.UNPROCESSED)
@click.argument("target", type=click.UNPROCESSED)
@click.option("--table", help="The table to read. Without it, every table.")
@click.option("--to-table", help="The table to write, if its name differs.")
@click.option(
    "--if-exists",
    type=click.Choice(["append", "replace", "upsert", "fail"]),
    help="What to do with rows that are already there.",
)
@list_option("--key", metavar="NAMES", help="The columns that identify a row.")
@plugins_option
@source_settings
@settings_option("--to-set", "target_settings", help="Any other setting of the target.")
def copy(
    source: Any,
    target: Any,
    settings: dict[str, Any],
    target_settings: dict[str, Any],
    **flags: Any,
) -> transport.Report:
    """Copy rows from one store to another."""
    return transport.get.etl(
        {"location": source, "table": flags["table"], **settings},
        {
            "location": target,
            "table": flags["to_table"],
            "if_exists": flags["if_exists"],
            **target_settings,
        },
        key=flags["key"] or (),
        plugins=flags["plugins"],
    ).run()
