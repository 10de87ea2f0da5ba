"""MongoDB collections."""

from typing import Any, Self
from urllib.parse import unquote, urlsplit

from pydantic import Field, PositiveFloat, field_validator, model_validator

from transport.contract import Provider
from transport.options import Options, Secret

_STAGES_THAT_WRITE = {"$out", "$merge"}


class MongoOptions(Options):
    url: str | None = None
    """A `mongodb://` or `mongodb+srv://` connection string, in place of `host` and `port`."""
    host: str = "localhost"
    """The server's name or address."""
    port: int = 27017
    """The server's port."""
    db: str | None = None
    """The database, unless `url` names it."""
    username: str | None = None
    """The user to sign in as."""
    password: Secret | None = None
    """The user's password."""
    auth_source: str | None = Field(None, alias="authSource")
    """The database that holds the user."""
    mechanism: str | None = None
    """How to sign in, such as `SCRAM-SHA-256`."""
    pipeline: list[dict[str, Any]] | None = None
    """Aggregation stages to read through. Stages that write are refused."""
    object_ids: tuple[str, ...] | None = None
    """Columns in which a writer stores text of 24 hexadecimal digits as an ObjectId: by default
    `_id`, and in a job from MongoDB those that held ObjectIds."""
    timeout: PositiveFloat = 30
    """Seconds to wait for a server to be reachable."""

    @field_validator("pipeline")
    @classmethod
    def _only_reads(cls, stages: list[dict[str, Any]] | None) -> list[dict[str, Any]] | None:
        # The server itself allows these only as a top-level stage.
        for stage in stages or ():
            for name in _STAGES_THAT_WRITE & stage.keys():
                raise ValueError(f"{name} writes, and a reader cannot change data. Use a writer")
        return stages

    @model_validator(mode="after")
    def _names_a_database(self) -> Self:
        if not self.database_name():
            raise ValueError("give db=, the name of the database")
        return self

    def database_name(self) -> str:
        return self.db or unquote(urlsplit(self.url or "").path.lstrip("/"))

    def location(self) -> str:
        return self.url or f"{self.host}:{self.port}/{self.db}"


MONGODB = Provider(
    "mongodb",
    "MongoDB collections",
    MongoOptions,
    source="transport.providers.mongodb.source:MongoSource",
    sink="transport.providers.mongodb.sink:MongoSink",
    modes=("append", "replace", "upsert"),
    drivers={"pymongo": "pymongo"},
    tested="real",
)
