"""`copy`, `run`, `status`, `state-show` and `state-reset`."""

import json
import sys
from typing import TYPE_CHECKING, Any

import click

import transport
from transport.cli.arguments import (
    if_exists_option,
    key_option,
    plugins_option,
    settings_option,
    source_settings,
)
from transport.cli.output import Message

if TYPE_CHECKING:
    import pandas as pd

    from transport.jobs.preview import Preview
    from transport.jobs.runner import Results

_dry_run_option = click.option(
    "--dry-run", is_flag=True, help="Show the plan and sample rows, and change nothing."
)
_secret_option = click.option(
    "--secret", metavar="FILE", help="The password file for a PipelineWise project's !vault values."
)
_file_option = click.option(
    "--file", metavar="FILE_OR_FOLDER", help="Where the job is defined, to reach its targets."
)


@click.command()
@click.argument("source", type=click.UNPROCESSED)
@click.argument("target", type=click.UNPROCESSED)
@click.option("--table", help="The table to read. Without it, every table.")
@click.option("--to-table", help="The table to write, if its name differs.")
@if_exists_option
@key_option
@click.option("--cursor", metavar="COLUMN", help="Copy only rows that are new by this column.")
@click.option("--lookback", metavar="WINDOW", help="Also look this far back for late rows.")
@click.option("--delete-missing", is_flag=True, help="Remove rows that the source no longer has.")
@click.option("--name", help="The name under which bookmarks and runs are kept.")
@plugins_option
@_dry_run_option
@source_settings
@settings_option("--to-set", "target_settings", help="Any other setting of the target.")
def copy(
    source: Any,
    target: Any,
    settings: dict[str, Any],
    target_settings: dict[str, Any],
    dry_run: bool,
    **flags: Any,
) -> transport.Report | Preview:
    """Copy rows from one store to another."""
    written = {"table": flags.pop("to_table"), "if_exists": flags.pop("if_exists")}
    job = transport.get.etl(
        {"location": source, "table": flags.pop("table"), **settings},
        {"location": target, **written, **target_settings},
        **flags,
    )
    return job.preview() if dry_run else job.run()


@click.command()
@click.argument("path", metavar="FILE_OR_FOLDER")
@click.option("--job", "only", metavar="NAME", multiple=True, help="Run only this job.")
@_dry_run_option
@click.option(
    "--parallel",
    type=click.IntRange(1, 64),
    default=1,
    metavar="N",
    help="Run up to this many jobs side by side.",
)
@click.option("--scheduler", metavar="ADDRESS", help="Run on the workers of this Dask scheduler.")
@_secret_option
@click.pass_obj
def run(given: Any, /, path: str, secret: str | None, **flags: Any) -> Results:
    """Run the jobs of a file, a folder or a PipelineWise project. `-` is standard input."""
    from transport.jobs import runner

    if path != "-":
        results = runner.run_path(path, secret_file=secret, **flags)
    elif given and "cell" in given:
        results = runner.run_text(given["cell"], **flags)
    else:
        results = runner.run_text(sys.stdin.read(), "standard input", **flags)
    # A magic, which gives an object, raises the errors itself.
    for name, error in () if given else results.errors.items():
        click.echo(f"error: {name}: {error}", err=True)
    return results


@click.command()
def status() -> pd.DataFrame:
    """Show each job's last run."""
    import pandas as pd

    from transport.jobs import records

    runs = [{"job": name, **record} for name, record in records.last_runs().items()]
    columns = ["job", "status", "started", "seconds", "rows_read", "rows_written", "last_success"]
    frame = pd.DataFrame(runs, columns=[*columns, "error"])
    return frame.astype({"rows_read": "Int64", "rows_written": "Int64"})


@click.command("state-show")
@click.argument("name")
@_file_option
@_secret_option
def state_show(name: str, file: str | None, secret: str | None) -> Message:
    """Show the bookmarks of a job, or of a reader's state."""
    from transport.jobs import saved_state

    shown = _defined(name, file, secret).state() if file else saved_state.show(name)
    return Message(json.dumps(shown, indent=2, default=str))


@click.command("state-reset")
@click.argument("name")
@_file_option
@_secret_option
def state_reset(name: str, file: str | None, secret: str | None) -> Message:
    """Forget the bookmarks of a job, or of a reader's state. No rows are removed."""
    from transport.jobs import saved_state

    if file:
        _defined(name, file, secret).reset()
    else:
        saved_state.reset(name)
    return Message(f"The next run of {name!r}{'' if file else ' from here'} reads everything.")


def _defined(name: str, file: str, secret: str | None) -> transport.Job:
    from transport.jobs import files, runner

    found = runner.selected(files.in_path(file, secret), [name])
    exact = [definition for definition in found if definition.name == name] or found
    if len(exact) > 1:
        listed = ", ".join(definition.name for definition in exact)
        raise transport.SettingsError(f"{name!r} stands for several jobs. Name one of: {listed}.")
    return exact[0].job()
