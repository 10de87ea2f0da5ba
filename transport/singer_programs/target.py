"""The `target-transport` program."""

from typing import BinaryIO

import click

import transport
from transport.singer_programs import shell


@click.command("target-transport", context_settings={"help_option_names": ["-h", "--help"]})
@shell.common_options
@click.option(
    "--input",
    "messages",
    type=click.File("rb"),
    default="-",
    metavar="FILE",
    help="Read the messages from a file, in place of stdin.",
)
def command(config: tuple[str, ...], about: bool, form: str, messages: BinaryIO) -> None:
    """A Singer target for any database, file or store that transport writes."""
    if about:
        shell.print_about("target", command, form)
        return
    with shell.message_output() as output:
        from transport.singer_programs.loading import load
        from transport.singer_programs.settings import TARGET

        own, settings = TARGET.configured(config)
        with transport.get.writer(**settings) as writer:
            shell.started()
            shell.report(load(writer, own, messages.fileno(), output))


def main() -> None:
    shell.run(command)


if __name__ == "__main__":
    main()
