"""What the two programs share: their common flags, a stdout of their own, and how they end."""

import atexit
import gc
import os
import signal
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO

import click

import transport
from transport.errors import Boundary, PluginError, StoreError, TransportError
from transport.redaction import scrub

_INTERRUPTED = 130


def common_options[Function: Callable[..., Any]](function: Function) -> Function:
    options = [
        click.option(
            "--config",
            multiple=True,
            metavar="FILE|ENV",
            help="Settings. Later files override earlier ones, and ENV overrides them all.",
        ),
        click.option("--about", is_flag=True, help="Describe the program and its settings."),
        click.option(
            "--format",
            "form",
            type=click.Choice(["text", "json", "markdown"], case_sensitive=False),
            default="text",
            help="The form of --about.",
        ),
        click.version_option(transport.__version__, message="%(prog)s v%(version)s"),
    ]
    for option in reversed(options):
        function = option(function)
    return function


def print_about(role: str, command: click.Command, form: str) -> None:
    from transport.singer_programs.about import about

    click.echo(about(role, command, form))


@contextmanager
def message_output() -> Iterator[BinaryIO]:
    """The real stdout. Whatever else prints, in Python, in C or in a child, goes to stderr."""
    from transport.formats.singer.messages import widen_pipe

    sys.stdout.flush()
    output = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    widen_pipe(output.fileno())
    try:
        yield output
        output.flush()
    except BrokenPipeError:
        raise StoreError("Whatever was reading the output stopped. Look at its error.") from None
    finally:
        with suppress(BrokenPipeError):
            output.close()


def started() -> None:
    """Collect garbage from here on. Searching the libraries for it would be a tenth of a run."""
    gc.freeze()
    gc.enable()


def report(notes: list[str]) -> None:
    for note in notes:
        click.echo(f"INFO {scrub(note)}", err=True)


def run(command: click.Command) -> None:
    """A run that is stopped exits with an error, so that no one takes a part for the whole."""
    gc.disable()
    atexit.register(gc.freeze)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    warnings.showwarning = lambda message, *_: click.echo(f"WARNING {message}", err=True)
    try:
        with Boundary(f"run {command.name}"):
            try:
                command.main(prog_name=command.name, standalone_mode=False)
            except click.ClickException as error:
                error.show()
                sys.exit(error.exit_code)
            except click.Abort:
                click.echo("ERROR interrupted", err=True)
                sys.exit(_INTERRUPTED)
    except TransportError as error:
        if isinstance(error, PluginError) and error.__cause__:
            click.echo(scrub("".join(traceback.format_exception(error.__cause__))), err=True)
        sys.exit(f"ERROR {error}")
