"""Shows and resets the state that is kept under a name."""

import secrets
from typing import Any

from transport.contract import StateDocument
from transport.engine import state
from transport.errors import NotFoundError, suggestion
from transport.jobs import records

_SEALED = "sealed, since it may hold a value that a plugin hides"


def show(name: str) -> dict[str, Any]:
    """The bookmarks as this machine last saw them."""
    _require(name)
    local = state.load(name)
    shown: dict[str, Any] = {"name": name}
    shown["targets"] = [
        {"target": mine.get("store"), **summary(mine["state"])}
        for mine in local.get("targets", {}).values()
        if mine.get("reset") == local.get("reset")
    ]
    if reader := local.get("reader"):
        tables = {stream: _bookmark(place) for stream, place in reader.get("tables", {}).items()}
        shown["reader"] = {"tables": tables, "source_state": reader.get("tap", {}).get("state")}
    return shown


def summary(document: StateDocument) -> dict[str, Any]:
    """A ledger's document, for people."""
    tables = {
        table: _bookmark(entry["place"]["clear"]) if entry["place"]["clear"] else _SEALED
        for table, entry in document["tables"].items()
        if "place" in entry
    }
    taps = [box["clear"]["state"] if box["clear"] else _SEALED for box in document["taps"].values()]
    return {"tables": tables} | ({"source_state": taps if taps[1:] else taps[0]} if taps else {})


def reset(name: str) -> None:
    _require(name)
    with records.locked(name):
        mark_reset(name)


def mark_reset(name: str) -> None:
    """Targets that hold their own state cannot be reached by name, so the next run is told."""
    with state.changing(name) as local:
        local.pop("reader", None)
        local["reset"] = secrets.token_hex(8)


def _bookmark(content: dict[str, Any]) -> dict[str, Any]:
    bookmark = content["bookmark"]
    shown = {"cursor": bookmark["column"], "value": bookmark["spelling"] or bookmark["value"]}
    return shown | {"type": "text" if bookmark["spelling"] else bookmark["kind"]}


def _require(name: str) -> None:
    known = {*state.names(), *records.names()}
    if name not in known:
        raise NotFoundError(
            f"No job or state {name!r} is known on this machine. {suggestion(name, sorted(known))} "
            "For a job that ran elsewhere, give its file with --file."
        )
