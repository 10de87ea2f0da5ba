"""The settings of the SQL providers."""

import os
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self
from urllib.parse import unquote, urlsplit

from pydantic import (
    BeforeValidator,
    Field,
    PositiveInt,
    SkipValidation,
    field_validator,
    model_validator,
)

from transport.options import Options, Secret

if TYPE_CHECKING:
    from sqlalchemy import URL

# `schema` is what users call it, and pydantic objects only because of a deprecated method.
warnings.filterwarnings("ignore", 'Field name "schema" in .* shadows', module="pydantic|transport")

FilePath = Annotated[
    str, BeforeValidator(lambda p: os.fspath(p) if isinstance(p, os.PathLike) else p)
]
Port = Annotated[int, Field(gt=0, lt=65536)]
IN_MEMORY = ":memory:"
SQLITE_WAIT_SECONDS = 0.2
"""SQLite waits for a lock where Ctrl-C cannot reach it, so it waits briefly and is asked again."""


class SqlOptions(Options):
    opener: ClassVar[str] = "transport.providers.sql.generic:connect"
    """The function that takes these options and an `Access`, and gives a `Session`."""

    url: Secret | None = None
    """The database's URL. Other settings override its parts."""
    schema: str | None = None  # type: ignore[assignment]
    """The schema of tables whose names have none."""
    connect_timeout: PositiveInt = 10
    """Seconds to wait for a connection."""
    lock_timeout: PositiveInt = 60
    """Seconds that a write waits for a table or file that someone else has locked."""
    driver_options: dict[str, Any] = Field(default_factory=dict)
    """Further settings, passed to the driver as they are."""

    @field_validator("url", mode="before")
    @classmethod
    def _url_as_text(cls, url: Any) -> Any:
        if hasattr(url, "render_as_string"):
            return url.render_as_string(hide_password=False)
        if isinstance(url, str) and "://" not in url:
            raise ValueError("a URL looks like dialect://user@host/database")
        return url

    def address(self) -> URL:
        """The SQLAlchemy URL."""
        from sqlalchemy import URL, make_url

        if self.url is None:
            return URL.create("")
        # SQLAlchemy ends a password at its first @, and would show the rest as the host's name.
        scheme, _, rest = self.url.get_secret_value().partition("://")
        place, mark, query = rest.partition("?")
        if not place.startswith("/"):
            place = place.replace("@", "%40", max(place.count("@") - 1, 0))
        return make_url(f"{scheme}://{place}{mark}{query}")

    def driver_arguments(self) -> dict[str, Any]:
        return dict(self.driver_options)

    def location(self) -> str:
        url = self.url.get_secret_value() if self.url else ""
        return url.partition("://")[2].rpartition("@")[2].partition("?")[0]


class FileOptions(SqlOptions):
    database: FilePath | None = None
    """The database file."""

    @model_validator(mode="after")
    def _has_a_file(self) -> Self:
        if not (self.database or self.url):
            raise ValueError("give the setting 'database', the path of the file")
        return self

    def location(self) -> str:
        if self.database or self.url is None:
            return self.database or ""
        parts = urlsplit(self.url.get_secret_value())
        return unquote(parts.netloc + parts.path if parts.netloc else parts.path[1:]) or IN_MEMORY

    def path(self) -> Path:
        return Path(self.location()).expanduser().absolute()


class SqliteOptions(FileOptions):
    opener = "transport.providers.sql.sqlite:connect"


class DuckdbOptions(FileOptions):
    opener = "transport.providers.sql.duckdb:connect"


class ServerOptions(SqlOptions):
    scheme: ClassVar[str]
    """SQLAlchemy's dialect and driver, for a URL that names no driver."""

    host: str | None = None
    """The server's name or address."""
    port: Port | None = None
    """The server's port, if it is not the usual one."""
    database: str | None = None
    """The database's name."""
    username: str | None = None
    """Who signs in. `user` means the same."""
    password: Secret | None = None
    """Their password."""

    def address(self) -> URL:
        url = super().address()
        return url.set(
            drivername=url.drivername if "+" in url.drivername else self.scheme,
            host=self.host or url.host or (None if self.url else "localhost"),
            port=self.port,
            database=self.database,
            username=self.username,
            password=self.password.get_secret_value() if self.password else None,
        )

    def parts(self, database: str) -> dict[str, Any]:
        """The address when there is no URL, without the time that SQLAlchemy takes to import.

        `database` is the driver's word for that setting.
        """
        password = self.password.get_secret_value() if self.password else None
        given = {"port": self.port, database: self.database, "user": self.username}
        given |= {"host": self.host or "localhost", "password": password}
        return {name: value for name, value in given.items() if value}

    def driver_arguments(self) -> dict[str, Any]:
        tls = {name: value for name, value in self if name.startswith("ssl") and value is not None}
        return {**tls, **self.driver_options}

    def location(self) -> str:
        if self.url:
            return super().location()
        port = f":{self.port}" if self.port else ""
        return f"{self.host or 'localhost'}{port}/{self.database or ''}"


class PostgresqlOptions(ServerOptions):
    opener = "transport.providers.sql.postgresql:connect"
    scheme = "postgresql+psycopg"

    sslmode: str | None = None
    """How much TLS is demanded, from `disable` to `verify-full`."""
    sslrootcert: FilePath | None = None
    """The file of the authority that signed the server's certificate."""
    sslcert: FilePath | None = None
    """The file of the client's certificate."""
    sslkey: FilePath | None = None
    """The file of the client's key."""


class MysqlOptions(ServerOptions):
    opener = "transport.providers.sql.mysql:connect"
    scheme = "mysql+pymysql"

    ssl_ca: FilePath | None = None
    """The file of the authority that signed the server's certificate, which is then checked."""
    ssl_cert: FilePath | None = None
    """The file of the client's certificate."""
    ssl_key: FilePath | None = None
    """The file of the client's key."""
    ssl_verify_cert: bool | None = None
    """Whether to check the server's certificate."""
    ssl_verify_identity: bool | None = None
    """Whether to check that the certificate names the host."""


class GenericOptions(SqlOptions):
    engine: SkipValidation[Any] = None
    """A SQLAlchemy engine, in place of `url`."""

    @model_validator(mode="after")
    def _has_a_database(self) -> Self:
        if (self.engine is None) == (self.url is None):
            raise ValueError("give either 'url' or 'engine'")
        if self.engine is not None and not hasattr(self.engine, "raw_connection"):
            raise ValueError("'engine' must come from sqlalchemy.create_engine")
        return self

    def location(self) -> str:
        if self.engine is None:
            return super().location()
        return "/".join(filter(None, [self.engine.url.host, self.engine.url.database]))
