"""What earlier commands found, so that Tab and Reload need ask no source again."""

import os
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from transport import Catalog, documents

tables: defaultdict[str, dict[str, list[str]]] = defaultdict(dict)
"""By source, the tables seen there and their columns."""
plugin_files: dict[str, Path] = {}
"""By alias, the file from which the user's own copy was made."""


def edited_plugin_files() -> dict[str, Path]:
    """By alias, each of those files that has been changed since a copy was last stored."""
    from transport.plugins import registry

    stored = registry.aliases()
    return {
        alias: file
        for alias, file in plugin_files.items()
        if alias in stored
        and file.is_file()
        and file.stat().st_mtime_ns >= stored[alias].stat().st_mtime_ns
        and documents.read_text(file) != documents.read_text(stored[alias])
    }


def note(command: str, arguments: Mapping[str, Any], result: Any) -> None:
    source, catalog = arguments.get("source"), getattr(result, "catalog", None)
    if isinstance(source, str | os.PathLike):
        seen = tables[os.fspath(source)]
        if command == "catalog" and isinstance(catalog, Catalog):
            seen.update({s.name: [column.name for column in s.columns] for s in catalog})
        elif command == "read" and arguments.get("table"):
            seen.setdefault(arguments["table"], list(map(str, result.columns)))
    if command in {"plugin-add", "plugin-remove"} and not arguments["shared"]:
        plugin_files.pop(arguments["alias"], None)
        if "file" in arguments:
            plugin_files[arguments["alias"]] = Path(arguments["file"]).expanduser().resolve()
