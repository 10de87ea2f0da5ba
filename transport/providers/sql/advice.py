"""What to do about a database's error, told from the words that databases use for it."""

import re

from transport.errors import StoreError

_CONNECTING = {
    "ssl|tls|certificate": "Check the TLS settings and certificates.",
    r"unknown database|database .* does not exist": "Check database=.",
    "password|access denied|role .* does not exist|login": "Check the username and password.",
    "": "Check that the server is up, and the host and port.",
}
_REFUSING = {
    "duplicate (key|entry)|unique constraint|unique index": (
        "To update rows that are already there, give if_exists='upsert' and key=."
    ),
    "generated column|only be updated to default": "Leave that column out of the data.",
    "update or delete on table|parent row|violates foreign key …": (
        "Another table refers to its rows, so use if_exists='upsert' to change them."
    ),
    "used by a view": "Drop the view, run this again, and make the view anew.",
    "permission denied (for|to)|command denied": "Ask the database's owner for a grant.",
    "could not decode to utf-8": "Select the column as bytes, with cast(… as blob) in sql=.",
    "disk i/o|is full|no space left|file too large": (
        "Check that its disk has space, and run it again."
    ),
    "does not exist|doesn't exist|no such (table|column)|unknown column|not found in": (
        "Check the names; `transport catalog` lists the tables and columns."
    ),
}


def connection_failure(location: str, error: object) -> StoreError:
    reason = str(error).strip().partition("\n")[0].rstrip(".")
    reason = re.sub(r"^connection failed: |connection to server .*? failed: |FATAL: +", "", reason)
    return StoreError(f"Could not connect to {location}: {reason}. {_first(_CONNECTING, reason)}")


def remedy(message: str) -> str:
    return _first(_REFUSING, message)


def _first(remedies: dict[str, str], message: str) -> str:
    found = (text for words, text in remedies.items() if re.search(words, message, re.IGNORECASE))
    return next(found, "")
