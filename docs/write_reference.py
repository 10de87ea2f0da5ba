"""Writes the reference pages from the code."""

from pathlib import Path

import click

import transport
from transport import support
from transport.call_settings import ReadSettings, WriteSettings
from transport.cli.app import app
from transport.jobs.settings import JobSettings
from transport.providers import registry

FOLDER = Path(__file__).with_name("reference")
MADE_BY = "<!-- Written by `make reference`. Change the code, not this page. -->"


def table(frame):
    def line(cells):
        return "| " + " | ".join(str(cell).replace("|", "\\|") for cell in cells) + " |"

    rows = frame.replace({True: "yes", False: "no"}).itertuples(index=False)
    return "\n".join([line(frame.columns), line(["---"] * frame.shape[1]), *map(line, rows)])


def settings(model):
    frame = support.settings_of(model)
    frame["setting"] = "`" + frame["setting"] + "`"
    frame["default"] = [d if d in {"", "required"} else f"`{d}`" for d in frame["default"]]
    return table(frame) if len(frame) else "It has no settings."


def providers_page():
    yield "# Providers"
    yield table(transport.supported().drop(columns="installed"))
    yield (
        "`atomic` is the most that a failed commit leaves all-or-nothing. `tested` says whether "
        "the tests run the provider against the real thing, against a stand-in, or not at all."
    )
    for provider in map(registry.find, registry.names()):
        yield f"## {provider.name}"
        yield settings(provider.options)


def settings_page():
    yield "# Settings of reads, writes and jobs"
    yield "These apply whatever the provider. Each provider's own are in [Providers](providers.md)."
    for title, model in {
        "Reads": ReadSettings,
        "Writes": WriteSettings,
        "Jobs": JobSettings,
    }.items():
        yield f"## {title}"
        yield settings(model)


def commands_page():
    yield "# Commands"
    yield "The words after `transport` in a shell are the words after `%transport` in a notebook."
    root = click.Context(app, info_name="transport", terminal_width=100, **app.context_settings)
    for name, command in sorted(app.commands.items()):
        yield f"## {name}"
        yield f"```text\n{command.get_help(click.Context(command, root, name))}\n```"


def pages():
    """The text of each page, by its path."""
    makers = {"providers": providers_page, "settings": settings_page, "commands": commands_page}
    return {
        FOLDER / f"{n}.md": "\n\n".join([MADE_BY, *make()]) + "\n" for n, make in makers.items()
    }


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for path, text in pages().items():
        path.write_text(text)
