"""CouchDB databases."""

from typing import Literal

from pydantic import PositiveFloat, PositiveInt

from transport.contract import Provider
from transport.options import Options, Secret


class CouchOptions(Options):
    url: str
    """The server's address, such as `http://localhost:5984`."""
    dbname: str | None = None
    """The database. `table` names one too."""
    username: str | None = None
    """The user to sign in as."""
    password: Secret | None = None
    """The user's password."""
    batch_size: PositiveInt = 2000
    """Documents in one request."""
    timeout: PositiveFloat = 60
    """Seconds to wait for the server."""
    verify: Literal[True] | str = True
    """A private certificate authority to trust, as a PEM file."""

    def location(self) -> str:
        return f"{self.url.rstrip('/')}/{self.dbname or ''}"


COUCHDB = Provider(
    "couchdb",
    "CouchDB databases",
    CouchOptions,
    source="transport.providers.couchdb.source:CouchSource",
    sink="transport.providers.couchdb.sink:CouchSink",
    modes=("append", "upsert"),
    tested="stand-in",
)
