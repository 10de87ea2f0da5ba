"""What `--about` prints."""

import json
from collections.abc import Iterator
from typing import Any

import click

import transport
from transport.singer_programs.settings import TAP, TARGET, Role, properties_of

_CAPABILITIES = {
    "tap": ["catalog", "state", "discover", "about", "test", "schema-flattening"],
    "target": [
        "about",
        "batch",
        "activate-version",
        "schema-flattening",
        "validate-records",
        "hard-delete",
        "soft-delete",
    ],
}


def about(role_name: str, command: click.Command, form: str) -> str:
    role = TAP if role_name == "tap" else TARGET
    options = [o for o in command.params if isinstance(o, click.Option) and not o.hidden]
    facts = {
        "name": role.program,
        "description": command.get_short_help_str(200),
        "version": transport.__version__,
        # No SDK is used, so the library that the program is built on is transport itself.
        "sdk_version": transport.__version__,
        "supported_python_versions": ["3.14", "3.15"],
        "capabilities": _CAPABILITIES[role.name],
        "commands": {"--help": "Show the usage."} | {o.opts[0]: o.help for o in options},
        "providers": {name: list(properties_of(model)) for name, model in role.providers.items()},
        "settings": {"type": "object", "properties": role.properties},
    }
    if form == "json":
        return json.dumps(facts, indent=2)
    return "\n".join(_markdown(facts, role) if form == "markdown" else _text(facts, role))


def _text(facts: dict[str, Any], role: Role) -> Iterator[str]:
    yield f"Name: {facts['name']}\nDescription: {facts['description']}\nVersion: {facts['version']}"
    yield f"Python versions: {', '.join(facts['supported_python_versions'])}"
    yield f"Capabilities: {', '.join(facts['capabilities'])}\n\nCommands:"
    yield from (f"  {flag:<11} {text}" for flag, text in facts["commands"].items())
    yield "\nSettings:"
    for name, schema in role.properties.items():
        default = f", default {_default(schema)}" if "default" in schema else ""
        yield f"  {name} ({_types(schema)}{default}): {schema['description']}"
    yield "\nThe settings of each provider:"
    yield from (f"  {name}: {', '.join(names)}" for name, names in facts["providers"].items())


def _markdown(facts: dict[str, Any], role: Role) -> Iterator[str]:
    yield f"# `{facts['name']}`\n\n{facts['description']}\n\n## Capabilities\n"
    yield from (f"- `{capability}`" for capability in facts["capabilities"])
    yield "\n## Commands\n"
    yield from (f"- `{flag}`: {text}" for flag, text in facts["commands"].items())
    yield "\n## Settings\n\n| Setting | Type | Default | Description |\n|---|---|---|---|"
    for name, schema in role.properties.items():
        description = schema["description"].replace("|", r"\|")
        yield f"| {name} | {_types(schema)} | {_default(schema)} | {description} |"
    yield "\n## Providers\n\n| Provider | Settings |\n|---|---|"
    yield from (f"| {name} | {', '.join(names)} |" for name, names in facts["providers"].items())


def _types(schema: dict[str, Any]) -> str:
    return " or ".join(name for name in schema["type"] if name != "null")


def _default(schema: dict[str, Any]) -> str:
    return json.dumps(schema["default"]) if "default" in schema else ""
