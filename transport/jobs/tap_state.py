"""What can be told from a tap's state. It is opaque, but most taps keep `bookmarks` by stream."""

from collections.abc import Mapping, Sequence

from transport.contract import StateDocument


def _bookmark_names(state: StateDocument, stream: str) -> list[str]:
    """A tap may put the database or schema before the name of the stream."""
    bookmarks = state.get("bookmarks")
    names = list(bookmarks) if isinstance(bookmarks, Mapping) else []
    alike = [name for name in names if name.endswith((f"-{stream}", f".{stream}"))]
    return [stream] if stream in names else alike


def without_streams(state: StateDocument, streams: Sequence[str]) -> StateDocument | None:
    """None if the state does not show which part of it is theirs."""
    if not streams:
        return state
    found = [_bookmark_names(state, stream) for stream in streams]
    if any(len(names) != 1 for names in found):
        return None
    kept = {name: mark for name, mark in state["bookmarks"].items() if [name] not in found}
    return {**state, "bookmarks": kept}


def covers(state: StateDocument | None, stream: str) -> bool:
    """Whether a state says where a stream stopped. Taps leave a full table's bookmark empty."""
    if not state:
        return False
    if names := _bookmark_names(state, stream):
        return any(state["bookmarks"][name] not in (None, {}) for name in names)
    return any(part not in (None, {}) for part in state.values())
