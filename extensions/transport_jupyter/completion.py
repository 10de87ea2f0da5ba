"""Tab completion from what is on this machine or already seen. It never asks a source."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import click
from IPython.core.completer import (
    CompletionContext,
    SimpleCompletion,
    SimpleMatcherResult,
    context_matcher,
)

from transport import TransportError, connections
from transport_jupyter import commands, recall
from transport_jupyter.host import Host

_MAGIC = re.compile(r"\s*(?:[\w., ]+=\s*)?(?P<escape>%%?)transport\s+(?P<words>.*)")
_PLAIN_WORD = re.compile(r"[\w.@/:~+-]+")


@context_matcher(priority=100)  # type: ignore[untyped-decorator]
def transport_matcher(context: CompletionContext) -> SimpleMatcherResult:
    magic = _MAGIC.fullmatch(context.text_until_cursor)
    if magic is None:
        return {"completions": []}
    *before, word = re.findall(r"""(?:"[^"]*"|'[^']*'|\S)+|(?<=\s)$|^$""", magic["words"])
    if word.startswith("--") and "=" in word:
        flag, _, word = word.partition("=")
        before.append(flag)
    word = re.split("[,=]", word)[-1]
    found: list[str] = []
    with suppress(TransportError):
        options = _candidates([w.strip("'\"") for w in before], word, magic["escape"] == "%%")
        found = [option for option in dict.fromkeys(options) if option.startswith(word)]
    # IPython replaces only its own token, which stops at characters such as @ and $.
    start = len(word) - len(context.token)
    quoted = [
        f if word.startswith("$") or start or _PLAIN_WORD.fullmatch(f) else repr(f) for f in found
    ]
    return {
        "completions": [SimpleCompletion(text[max(start, 0) :], type="param") for text in quoted],
        "suppress": True,
    }


def _candidates(before: list[str], word: str, in_cell: bool) -> Iterable[str]:
    known = commands.cell_commands() if in_cell else commands.line_commands()
    if not before:
        return sorted(known)
    if before[0] not in known:
        return ()
    if word.startswith("$"):
        return [f"${name}" for name in Host.current().names()]
    parameters = known[before[0]].params
    flags = {flag: p for p in parameters if isinstance(p, click.Option) for flag in p.opts}
    arguments = [p for p in parameters if isinstance(p, click.Argument)]
    given: list[str] = []
    pending: click.Parameter | None = None
    for earlier in before[1:]:
        if pending is None and not earlier.startswith("-"):
            given.append(earlier)
        pending = flags[earlier] if earlier in flags and not flags[earlier].is_flag else None
    if pending is None and (word.startswith("-") or len(given) >= len(arguments)):
        return [*flags, "--help"]
    source = given[-1 if before[0] == "write" else 0] if given else ""
    return _values(pending or arguments[len(given)], before[0], recall.tables.get(source, {}), word)


def _values(
    parameter: click.Parameter, command: str, tables: dict[str, list[str]], word: str
) -> Iterable[str]:
    if isinstance(parameter.type, click.Choice):
        return map(str, parameter.type.choices)
    match parameter.name:
        case "source" | "target":
            return [*connections.saved(), *_paths(word)]
        case "label":
            return connections.saved()
        case "table" | "select":
            return tables
        case "columns" | "key" | "cursor":
            return [column for columns in tables.values() for column in columns]
        case "plugin" | "plugins":
            from transport_jupyter.chain import plugin_names

            dotted = "." in word or (parameter.name == "plugin" and "@" not in word)
            return [name.replace("@", ".", 1) if dotted else name for name in plugin_names()]
        case "alias":
            from transport.plugins import registry

            return registry.aliases()
        case "frame" | "data":
            host = Host.current()
            return [n for n in host.names() if hasattr(type(host.variables[n]), "columns")]
        case "name" if command == "providers":
            from transport.providers import registry as providers

            return providers.names()
        case "name" if command.startswith("state-"):
            from transport.jobs import records

            return records.names()
    return _paths(word) if isinstance(parameter, click.Argument) else ()


def _paths(word: str) -> list[str]:
    """Each is spelt as it was begun, so `~/` stays."""
    typed, slash, start = word.rpartition("/")
    with suppress(OSError, RuntimeError):
        found = sorted(Path(typed + slash).expanduser().iterdir())
        return [
            f"{typed}{slash}{path.name}{'/' * path.is_dir()}"
            for path in found
            if path.name.startswith(start) and (start or not path.name.startswith("."))
        ]
    return []
