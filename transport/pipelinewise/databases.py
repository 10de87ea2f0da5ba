"""A `db_conn` as the settings of our own providers, and the SQL that ends a load."""

import hashlib
from collections.abc import Iterable
from typing import Any

from transport.contract import Notes
from transport.errors import SettingsError
from transport.pipelinewise.project import Tap, Target, warn_of_unused

PROVIDERS = {"tap-postgres": "postgresql", "tap-mysql": "mysql", "target-postgres": "postgresql"}

_NAMES = {
    "host": "host",
    "port": "port",
    "user": "username",
    "password": "password",
    "dbname": "database",
}
# These only narrow discovery, and our providers look at the configured tables alone.
_DISCOVERY_HINTS = ("filter_schemas", "filter_dbs")


def tls_settings_beyond_ours(part: Tap | Target) -> list[str]:
    """Settings that a connection must not go without, and that only a connector applies."""
    asked = [name for name, value in part.db_conn.items() if _is_on(value)]
    ours = ("ssl",) if PROVIDERS[part.type] == "postgresql" else ()
    words = ("ssl", "tls", "ssh", "check_hostname", "verify_mode")
    return [name for name in asked if name not in ours and any(word in name for word in words)]


def connection(part: Tap | Target, notes: Notes) -> dict[str, Any]:
    given = {name: value for name, value in part.db_conn.items() if value is not None}
    settings = {ours: given.pop(theirs) for theirs, ours in _NAMES.items() if theirs in given}
    provider = PROVIDERS[part.type]
    for name in ("host", "user", *(["dbname"] if provider == "postgresql" else [])):
        if _NAMES[name] not in settings:
            raise SettingsError(f"the 'db_conn' of {part.id!r} needs {name!r}.")
    for name in tls_settings_beyond_ours(part):
        raise SettingsError(f"{name!r} in the 'db_conn' of {part.id!r} cannot be honoured.")
    if _is_on(given.pop("ssl", None)):
        settings["sslmode"] = "require"
    unused = [name for name in given if name not in _DISCOVERY_HINTS]
    warn_of_unused(notes, f"The 'db_conn' of {part.id!r}", unused)
    return {"provider": provider, **settings}


def stored_name(name: str) -> str:
    return name.replace(".", "_").replace("-", "_").lower()


def grants(schema: str, table: str, roles: Iterable[str]) -> list[str]:
    statements = []
    for role in map(_folded, roles):
        grantee = "public" if role == "public" else _quoted(role)
        statements += [
            f"grant usage on schema {_quoted(schema)} to {grantee}",
            f"grant select on {_quoted(schema)}.{_quoted(table)} to {grantee}",
        ]
    return statements


def indexes(schema: str, table: str, indices: Iterable[str]) -> list[str]:
    statements = []
    for index in indices:
        columns = [_folded(column.strip()) for column in index.split(",")]
        name = f"i_{table[:30]}_{'_'.join(columns)}"
        if len(table) > 30 or len(name.encode()) > 63:
            name = "i_" + hashlib.sha256(repr((table, columns)).encode()).hexdigest()[:32]
        statements.append(
            f"create index if not exists {_quoted(name)} "
            f"on {_quoted(schema)}.{_quoted(table)} ({', '.join(map(_quoted, columns))})"
        )
    return statements


def _folded(name: str) -> str:
    """PipelineWise pastes these names into SQL, so they are lower case unless quoted."""
    return name[1:-1] if name.startswith('"') and name.endswith('"') else name.lower()


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _is_on(value: object) -> bool:
    return bool(value) and str(value).lower() != "false"
