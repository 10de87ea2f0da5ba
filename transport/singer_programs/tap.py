"""The `tap-transport` program."""

import click

import transport
from transport.singer_programs import shell


@click.command("tap-transport", context_settings={"help_option_names": ["-h", "--help"]})
@shell.common_options
@click.option("--discover", is_flag=True, help="Print a catalog of the streams.")
@click.option("--catalog", metavar="FILE", help="Sync only what this catalog selects.")
@click.option("--properties", hidden=True)
@click.option("--state", metavar="FILE", help="Resume from the bookmarks in this file.")
@click.option(
    "--test",
    type=click.Choice(["all", "schema"]),
    is_flag=False,
    flag_value="all",
    help="Send one record of each stream or, with --test=schema, only its SCHEMA.",
)
def command(
    config: tuple[str, ...],
    about: bool,
    form: str,
    discover: bool,
    catalog: str | None,
    properties: str | None,
    state: str | None,
    test: str | None,
) -> None:
    """A Singer tap for any database, file or API that transport reads."""
    if about:
        shell.print_about("tap", command, form)
        return
    with shell.message_output() as output:
        import msgspec

        from transport.formats.singer.documents import document_from
        from transport.singer_programs.catalogs import discovered
        from transport.singer_programs.settings import TAP
        from transport.singer_programs.sync import Sync
        from transport.values.json_values import encode

        own, settings = TAP.configured(config)
        with transport.get.reader(**settings) as reader:
            shell.started()
            if discover:
                output.write(msgspec.json.format(encode(discovered(reader, own))) + b"\n")
                return
            sync = Sync(reader, own, document_from(catalog or properties, "--catalog"), output)
            if test == "schema":
                sync.schemas()
            else:
                shell.report(sync.rows(document_from(state, "--state"), sample=bool(test)))


def main() -> None:
    shell.run(command)


if __name__ == "__main__":
    main()
