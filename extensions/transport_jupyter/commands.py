"""Runs a magic's line: the shell's commands, and the few that differ in a notebook."""

import copy
import os
import re
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NoReturn

import click

import transport
from transport import PluginError, SettingsError, TransportError, TransportWarning, connections
from transport.cli.app import app
from transport.cli.arguments import (
    if_exists_option,
    key_option,
    list_option,
    plugins_option,
    settings_option,
    source_settings,
)
from transport.cli.output import Message, Rows
from transport.errors import Boundary, suggestion
from transport.redaction import scrub
from transport_jupyter import guide, recall, words, zeppelin
from transport_jupyter.bench import Bench
from transport_jupyter.host import Host, preferences
from transport_jupyter.picker import Picker
from transport_jupyter.view import View

_HOST, _CELL = "host", "cell"
_HELP = {"-h", "--help"}


def execute(line: str, cell: str | None, host: Host, *, show: bool = True) -> Any:
    with _short_errors(), _short_warnings():
        result = _dispatch(words.split(line), cell, host)
        if not isinstance(result, View) and getattr(result, "ok", None) is False:
            _raise_failure(result)
        if show and host.zeppelin is not None:
            zeppelin.show(result, host.zeppelin)
        return result


def line_commands() -> dict[str, click.Command]:
    return {
        **app.commands,
        "catalog": _variant("catalog", _catalog, _table_option, _select_option, plugins_option),
        "plugin-test": _variant("plugin-test", _plugin_test, _later_plugins_option),
        "write": write,
    }


def cell_commands() -> dict[str, click.Command]:
    return {
        "plugin-add": _variant("plugin-add", _plugin_add, without="file"),
        "run": app.commands["run"],
        "sql": sql,
    }


def _dispatch(given: list[str], cell: str | None, host: Host) -> Any:
    if given[:1] == ["help"]:
        given = [*given[1:2], "--help"]
    if not given or given[0] in _HELP:
        return guide.Guide(line_commands())
    name, *rest = given
    if name == "--version":
        return Message(f"transport, version {transport.__version__}")
    asks_about_cell = name not in line_commands() and not _HELP.isdisjoint(rest)
    command = _find(name, in_cell=cell is not None or asks_about_cell)
    if name == "run" and cell is not None:
        rest = ["-", *rest]
    try:
        context = words.parse(command, rest, host, preferences.defaults.get(name, {}))
        context.obj = {_HOST: host, _CELL: cell}
        arguments = context.params
        _take_objects(name, arguments, host)
        if isinstance(arguments.get("sql"), str):
            arguments["settings"] = _with_variables(arguments["sql"], arguments["settings"], host)
        with context:
            result = context.command.invoke(context)
    except click.exceptions.Exit:
        return None
    except click.ClickException as error:
        problem = re.sub(r"(?<![.?])\)$", ").", error.format_message())
        raise SettingsError(f"{problem} See: %transport {name} --help") from None
    if isinstance(result, Rows):
        with result.reader as reader:
            result = reader.read()
    recall.note(name, arguments, result)
    return result


def _take_objects(command: str, arguments: dict[str, Any], host: Host) -> None:
    """What a shell cannot give: a dict of settings as the store, and the notebook's functions."""
    for role in arguments.keys() & {"source", "target"}:
        store = arguments[role]
        if isinstance(store, Mapping):
            flag = "target_settings" if (command, role) == ("copy", "target") else "settings"
            arguments[flag] = {**store, **arguments[flag]}
            arguments[role] = arguments[flag].pop("location", None)
        elif not isinstance(store, str | os.PathLike):
            raise SettingsError(
                f"{role.upper()} is a label, a path, a URL or a dict of settings, "
                f"and cannot be a {type(store).__name__}."
            )
    if "plugin" in arguments:
        arguments["plugin"] = _plugin(arguments["plugin"], host)
    if arguments.get("plugins"):
        arguments["plugins"] = [_plugin(plugin, host) for plugin in arguments["plugins"]]


def _plugin(given: Any, host: Host) -> Any:
    """A bare name is a built-in plugin if there is one, so that no variable can displace a mask."""
    if not (isinstance(given, str) and callable(host.variables.get(given))):
        return given
    from transport.plugins.builtins import BUILTINS

    return given if given in BUILTINS else host.variables[given]


def _find(name: str, *, in_cell: bool) -> click.Command:
    lines, cells = line_commands(), cell_commands()
    if command := (cells if in_cell else lines).get(name):
        return command
    if name in cells:
        raise SettingsError(f"{name} takes a cell. Start the cell with %%transport {name}.")
    if name in lines:
        raise SettingsError(f"{name} takes no cell. Write %transport {name}, with one %.")
    raise SettingsError(f"There is no command {name!r}. {suggestion(name, lines | cells)}")


def _raise_failure(result: Any) -> NoReturn:
    """A result that is not `ok` stops Run All, as its exit code stops a script."""
    errors = getattr(result, "errors", {}).values()
    if cause := next((e.__cause__ for e in errors if isinstance(e, PluginError)), None):
        raise PluginError(repr(result)) from cause
    raise TransportError(repr(result))


@contextmanager
def _short_errors() -> Iterator[None]:
    """The error keeps its type, and IPython prints its own rendering in place of a traceback."""
    try:
        with Boundary("run the command"):
            yield
    except (TransportError, KeyboardInterrupt) as error:
        lines = [f"\x1b[31m{type(error).__name__}\x1b[0m: {str(error) or 'stopped'}"]
        if isinstance(error, PluginError) and error.__cause__:
            lines.insert(0, scrub("".join(traceback.format_exception(error.__cause__))))
        vars(error)["_render_traceback_"] = lines.copy
        raise


@contextmanager
def _short_warnings() -> Iterator[None]:
    """A warning would otherwise quote a line of this file, which tells the user nothing."""
    usual = warnings.formatwarning

    def short(message: Any, category: type[Warning], *place: Any, **named: Any) -> str:
        if issubclass(category, TransportWarning):
            return f"warning: {message}\n"
        return usual(message, category, *place, **named)

    warnings.formatwarning = short
    try:
        yield
    finally:
        warnings.formatwarning = usual


def _variant(
    name: str, callback: Callable[..., Any], *options: Callable[..., Any], without: str = ""
) -> click.Command:
    """A shell command's arguments and help, with another action."""
    command = copy.copy(app.commands[name])
    command.params = [parameter for parameter in command.params if parameter.name != without]
    command.callback = callback
    for option in options:
        option(command)
    return command


def _given(name: str) -> Any:
    return click.get_current_context().obj[name]


def _with_variables(query: str, settings: Mapping[str, Any], host: Host) -> dict[str, Any]:
    """The settings, with the variable of each `:name` that they give no value."""
    # Which of these are parameters, and which lie in strings, is for the dialect to say.
    names = re.findall(r":([^\W\d]\w*)", query)
    params = {name: host.variables[name] for name in names if name in host.variables}
    params |= settings.get("params") or {}
    return {**settings, "params": params} if params else dict(settings)


_table_option = click.option("--table", help="One table to tick at the start.")
_select_option = list_option("--select", metavar="PATTERNS", help="What is ticked at the start.")
_later_plugins_option = list_option("--plugins", metavar="NAMES", help="Plugins to run after it.")


def _catalog(source: Any, settings: dict[str, Any], **flags: Any) -> Picker:
    given = {name: value for name, value in flags.items() if value}
    return Picker(source, _given(_HOST), **{**settings, **given})


def _plugin_test(plugin: Any, data: Any, parameters: dict[str, Any], plugins: Any) -> Bench:
    from transport.cli.commands.plugins import plugin_spec

    host: Host = _given(_HOST)
    names_variable = isinstance(data, str) and data.isidentifier()
    if names_variable and (data in host.variables or data not in connections.saved()):
        data = host.value(data)
    return Bench([plugin_spec(plugin, parameters), *(plugins or ())], data, host=host)


def _plugin_add(alias: str, shared: bool) -> Message:
    from transport.cli.commands.plugins import stored

    return stored(alias, _given(_CELL), shared=shared, origin=f"<cell {alias}>")


@click.command()
@click.argument("frame", type=click.UNPROCESSED)
@click.argument("target", type=click.UNPROCESSED)
@click.option("--table", help="The table or sheet.")
@if_exists_option
@key_option
@plugins_option
@settings_option("--set", "settings", help="Any other setting of the target.")
def write(frame: Any, target: Any, settings: dict[str, Any], **flags: Any) -> transport.Report:
    """Write the frame in a variable."""
    if isinstance(frame, str) and not frame.isidentifier():
        raise SettingsError(
            "write takes a variable's name and then the target, as in: %transport write df out.csv"
        )
    data = _given(_HOST).value(frame) if isinstance(frame, str) else frame
    given = {name: value for name, value in flags.items() if value is not None}
    with transport.get.writer(target, **{**settings, **given}) as writer:
        return writer.write(data)


@click.command()
@click.argument("source", type=click.UNPROCESSED)
@click.option("--into", metavar="NAME", help="Put the frame in this variable, and show nothing.")
@click.option("--limit", type=click.IntRange(0), metavar="N", help="The most rows to read.")
@plugins_option
@source_settings
def sql(source: Any, into: str | None, settings: dict[str, Any], **flags: Any) -> Any:
    """Run the cell's query. Each :name in it is bound to that variable."""
    host, query = _given(_HOST), _given(_CELL).strip()
    if into is not None and not into.isidentifier():
        raise SettingsError(f"--into needs a variable's name, and {into!r} cannot be one.")
    if not query:
        raise SettingsError("Write the query on the lines below %%transport sql.")
    given = {name: value for name, value in flags.items() if value is not None}
    settings = _with_variables(query, {**settings, **given, "sql": query}, host)
    with transport.get.reader(source, **settings) as reader:
        frame = reader.read()
    if into is None:
        return frame
    host.namespace[into] = frame
    return None
