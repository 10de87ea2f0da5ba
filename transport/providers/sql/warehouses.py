"""Named settings over the generic path, for databases whose drivers are extras."""

from typing import TYPE_CHECKING, Any

from transport.options import Secret
from transport.providers.sql.options import FilePath, Port, ServerOptions, SqlOptions

if TYPE_CHECKING:
    from sqlalchemy import URL


class SqlServerOptions(ServerOptions):
    scheme = "mssql+pymssql"


class RedshiftOptions(ServerOptions):
    scheme = "redshift+psycopg2"

    def address(self) -> URL:
        url = super().address()
        return url.set(port=url.port or 5439)


class NetezzaOptions(ServerOptions):
    scheme = "netezza+nzpy"

    def address(self) -> URL:
        url = super().address()
        return url.set(port=url.port or 5480)


class DrillOptions(ServerOptions):
    scheme = "drill+sadrill"

    use_ssl: bool = False
    """Whether Drill's REST interface is served over TLS."""

    def address(self) -> URL:
        url = super().address()
        secure = {"use_ssl": "True"} if self.use_ssl else {}
        return url.set(port=url.port or 8047).update_query_dict(secure)

    def driver_arguments(self) -> dict[str, Any]:
        return {"verify_ssl": True, **self.driver_options}


class BigQueryOptions(SqlOptions):
    project: str | None = None
    """The Google Cloud project."""
    dataset: str | None = None
    """The dataset of tables whose names have none."""
    credentials_path: FilePath | None = None
    """A service account's key file. Without it, Google's default credentials are used."""

    def address(self) -> URL:
        url = super().address().set("bigquery", host=self.project, database=self.dataset)
        key = {"credentials_path": self.credentials_path} if self.credentials_path else {}
        return url.update_query_dict(key)

    def location(self) -> str:
        return super().location() or "/".join(filter(None, [self.project, self.dataset]))


class DatabricksOptions(SqlOptions):
    host: str | None = None
    """The workspace's host name."""
    port: Port | None = None
    """The workspace's port, if it is not 443."""
    http_path: str | None = None
    """The SQL warehouse's HTTP path."""
    token: Secret | None = None
    """An access token."""
    catalog: str | None = None
    """The Unity catalog."""

    def address(self) -> URL:
        token = self.token.get_secret_value() if self.token else None
        url = super().address().set("databricks", "token", token, self.host, self.port)
        given = {"http_path": self.http_path, "catalog": self.catalog, "schema": self.schema}
        return url.update_query_dict({name: value for name, value in given.items() if value})

    def driver_arguments(self) -> dict[str, Any]:
        return {"enable_telemetry": False, **self.driver_options}

    def location(self) -> str:
        return super().location() or self.host or ""
