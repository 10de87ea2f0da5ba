"""The `connector-*` commands."""

from typing import TYPE_CHECKING, Any

import click

from transport.cli.arguments import source_settings
from transport.cli.output import Message

if TYPE_CHECKING:
    import pandas as pd

    from transport.providers.singer.checks import Checks


@click.command("connector-add")
@click.argument("name")
@click.argument("requirement", required=False)
@click.option("-r", "--requirements", metavar="FILE", help="Install from a requirements file.")
@click.option("--python", metavar="VERSION", help="The Python to run it on, for an old connector.")
@click.option("--program", help="The program to run, if the requirement installs several.")
@click.option("--replace", is_flag=True, help="Replace a connector of this name.")
@click.option(
    "--profile",
    "--properties",
    metavar="FILE",
    help="A YAML entry with any of these options. Flags override it.",
)
@click.option("--tap-stream-id-pattern", metavar="PATTERN", help="From a table to its stream id.")
@click.option("--tap-stream-name-pattern", metavar="PATTERN", help="To its name in messages.")
@click.option("--tap-catalog-argument", metavar="FLAG", help="--catalog or --properties.")
@click.option(
    "--default-replication-method", metavar="METHOD", help="FULL_TABLE, INCREMENTAL or LOG_BASED."
)
@click.option("--default-data-flattening-max-level", metavar="N", help="0 for no flattening.")
@click.option("--tap-config-extras", metavar="JSON", help="Settings merged over the tap's config.")
def connector_add(
    name: str, requirements: str | None, profile: str | None, replace: bool, **flags: Any
) -> Message:
    """Install a Singer tap or target in an environment of its own.

    REQUIREMENT is a name on PyPI, a git URL or a path. NAME then serves as a SOURCE or TARGET.
    """
    import json

    from transport import documents
    from transport.providers.singer import installation

    if requirements and flags["requirement"]:
        raise click.UsageError("Give a REQUIREMENT or -r FILE, not both.")
    flags["requirement"] = f"-r {requirements}" if requirements else flags["requirement"]
    if isinstance(extras := flags["tap_config_extras"], str):
        try:
            flags["tap_config_extras"] = json.loads(extras)
        except ValueError:
            raise click.UsageError("--tap-config-extras takes a JSON object.") from None
    entry = documents.load_settings(profile) if profile else {}
    entry = entry[name] if isinstance(entry.get(name), dict) else entry
    entry |= {flag: value for flag, value in flags.items() if value is not None}
    requirement, python, program = (
        entry.pop(n, None) for n in ("requirement", "python", "program")
    )
    if requirement is None:
        raise click.UsageError("Give a REQUIREMENT: a name on PyPI, a git URL, a path or -r FILE.")
    added = installation.add(
        name,
        str(requirement),
        python=python and str(python),
        program=program,
        properties=entry,
        replace=replace,
    )
    return Message(
        f"Added the {added.role} {name}: {added.program} from {added.package} "
        f"{added.packages[added.package]}, on Python {added.python}.\n"
        f"Try it with: transport connector-test {name} --config FILE"
    )


@click.command("connector-list")
def connector_list() -> pd.DataFrame:
    """List the Singer taps and targets that have been added."""
    import pandas as pd

    from transport.providers.singer import connectors

    rows = [
        (c.name, c.role, c.program, c.package, c.packages.get(c.package), c.python, c.requirement)
        for c in map(connectors.find, connectors.names())
    ]
    columns = ["name", "role", "program", "package", "version", "python", "requirement"]
    return pd.DataFrame(rows, columns=columns)


@click.command("connector-test")
@click.argument("name")
@click.option("--config", type=click.UNPROCESSED, metavar="FILE", help="The connector's settings.")
@source_settings
def connector_test(name: str, config: Any, settings: dict[str, Any]) -> Checks:
    """Check a connector against the Singer protocol, by running it.

    A tap is read twice, for at most 10,000 records or a minute. A target is sent two rows of the
    stream transport_connector_test, which it will store.
    """
    from transport.options import validate
    from transport.providers.singer import SingerOptions, checks, connectors

    role = connectors.find(name).role
    options = validate(SingerOptions, {role: name, "config": config or {}, **settings}, "The test")
    return checks.check_tap(options) if role == "tap" else checks.check_target(options)


@click.command("connector-remove")
@click.argument("name")
def connector_remove(name: str) -> Message:
    """Remove a connector and its environment."""
    from transport.providers.singer import connectors

    connectors.remove(name)
    return Message(f"Removed {name}")
