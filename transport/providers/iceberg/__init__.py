"""Apache Iceberg tables."""

import os
from typing import Annotated

from pydantic import BeforeValidator, Field

from transport.contract import Provider
from transport.options import Options, Secret


class IcebergOptions(Options):
    catalog: str = "default"
    """The catalog's name. With no `uri`, its settings come from PyIceberg's own configuration."""
    uri: str | None = None
    """The catalog's address: `https://` for REST, `thrift://` for Hive, or a SQLAlchemy URL."""
    warehouse: Annotated[str, BeforeValidator(os.fspath)] | None = None
    """Where new tables are kept, or the warehouse's name in a REST catalog."""
    namespace: str = Field("default", alias="database")
    """The namespace that holds the tables."""
    token: Secret | None = None
    """A bearer token for a REST catalog."""
    credential: Secret | None = None
    """`client_id:client_secret`, for a REST catalog that uses OAuth2."""
    properties: dict[str, str] = Field(default_factory=dict)
    """Further PyIceberg properties, such as `s3.endpoint`."""
    snapshot_id: int | None = None
    """Read the table as it was in this snapshot."""

    def location(self) -> str:
        return f"{self.uri or self.catalog} {self.namespace}"


ICEBERG = Provider(
    "iceberg",
    "Apache Iceberg tables",
    IcebergOptions,
    source="transport.providers.iceberg.source:IcebergSource",
    sink="transport.providers.iceberg.sink:IcebergSink",
    modes=("append", "replace", "upsert"),
    atomic="stream",
    drivers={"pyiceberg": "pyiceberg[sql-sqlite,pyarrow]"},
    tested="real",
)
