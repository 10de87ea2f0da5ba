"""The `transport` program: short errors on stderr, and an exit code that tells what happened."""

import io
import os
import sys
import traceback
import warnings
from collections.abc import Sequence

import click

from transport.cli.app import app
from transport.cli.output import show
from transport.errors import Boundary, PluginError, TransportError
from transport.redaction import scrub

_INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> None:
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_: click.echo(f"warning: {message}", err=True)
        sys.exit(_run(arguments))


def _run(arguments: Sequence[str] | None) -> int:
    """A result whose `ok` is false is printed, and the exit code is then 1."""
    try:
        with Boundary("run the command"):
            try:
                result = app.main(arguments, "transport", standalone_mode=False)
                if isinstance(result, int):
                    return result
                show(result)
            except BrokenPipeError:
                # Python flushes stdout once more on its way out, and would complain.
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
                return 0
            except click.ClickException as error:
                error.show(usage := io.StringIO())
                click.echo(scrub(usage.getvalue()), err=True, nl=False)
                return error.exit_code
            except click.Abort, KeyboardInterrupt:
                click.echo("interrupted", err=True)
                return _INTERRUPTED
    except TransportError as error:
        if isinstance(error, PluginError) and error.__cause__:
            click.echo(scrub("".join(traceback.format_exception(error.__cause__))), err=True)
        click.echo(f"error: {error}", err=True)
        return 1
    return 1 if getattr(result, "ok", None) is False else 0
