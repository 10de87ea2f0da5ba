"""No server can be had for these databases, so their settings are checked against the drivers."""

import json
import os
import subprocess
from pathlib import Path

import pytest

import transport
from tests.support.connectors import installed

PACKAGES = ("pymssql", "sqlalchemy-redshift", "psycopg2-binary", "nzalchemy", "sqlalchemy-drill")
PACKAGES += (
    "sqlalchemy-bigquery",
    "databricks-sqlalchemy",
    "sqlalchemy>=2.1",
    "pydantic",
    "msgspec",
)
SERVER = {"host": "127.0.0.1", "database": "ehr", "username": "ana", "password": "p@ss: /%41"}
SETTINGS = {
    "SQLSERVER": SERVER,
    "REDSHIFT": SERVER,
    "NETEZZA": SERVER,
    "DRILL": {**SERVER, "use_ssl": True},
    "DATABRICKS": {"host": "127.0.0.1", "http_path": "/sql/1", "token": "t/k", "catalog": "c"},
    "BIGQUERY": {"project": "p", "dataset": "d", "credentials_path": "key.json"},
}
# Nothing here connects: each dialect only says what it would hand to its driver.
INSPECT = """
import json, sys
import transport.providers.sql as providers
import pyarrow as pa, sqlalchemy as sa
from transport.providers.sql.session import Access
from transport.providers.sql.standard import StandardSession

found = {}
for name, settings in json.loads(sys.argv[1]).items():
    options = getattr(providers, name).options(**settings)
    url = options.address()
    dialect = url.get_dialect()()
    if name == "BIGQUERY":
        from sqlalchemy_bigquery.parse_url import parse_url
        arguments = [part for part in parse_url(url) if isinstance(part, str)]
    else:
        arguments = dialect.create_connect_args(url)[1]
    connection = sa.create_engine("sqlite://").connect()
    connection.dialect = dialect
    session = StandardSession(None, options, Access.WRITE, connection)
    types = [pa.int64(), pa.float64(), pa.string(), pa.bool_(), pa.binary(), pa.date32()]
    types += [pa.timestamp("us"), pa.timestamp("us", "UTC"), pa.time64("us"), pa.decimal128(20, 2)]
    declared = [session.type_sql(session.storable(pa.field("c", t))) for t in types]
    found[name] = {"arguments": arguments, "types": declared, "quoted": session.quote("a b%")}
print(json.dumps(found, default=str))
"""


@pytest.mark.parametrize("name", SETTINGS)
def test_a_missing_driver_is_named(name, monkeypatch):
    monkeypatch.setattr("transport.providers.registry._importable", lambda _: False)
    with pytest.raises(transport.SettingsError, match=r"pip install \w"):
        transport.get.reader(provider=name.lower(), **SETTINGS[name])


@pytest.mark.slow
def test_each_driver_gets_its_settings_and_types(tmp_path):
    done = subprocess.run(
        [installed(*PACKAGES) / "python", "-c", INSPECT, json.dumps(SETTINGS)],
        env={**os.environ, "PYTHONPATH": str(Path(transport.__file__).parents[1])},
        cwd=tmp_path,  # nzalchemy starts a log wherever it is imported.
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    password = SERVER["password"]
    for name, expected in {
        "SQLSERVER": {"user": "ana", "password": password, "database": "ehr"},
        "REDSHIFT": {"port": 5439, "password": password, "sslmode": "verify-full"},
        "NETEZZA": {"port": 5480, "user": "ana", "password": password},
        "DRILL": {"port": 8047, "drillpass": password, "use_ssl": "True", "db": "ehr"},
        "DATABRICKS": {"access_token": "t/k", "http_path": "/sql/1", "catalog": "c"},
    }.items():
        assert expected.items() <= found[name]["arguments"].items()
    assert found["BIGQUERY"]["arguments"] == ["p", "d", "key.json"]
    assert found["SQLSERVER"]["quoted"] == "[a b%]"
    assert found["BIGQUERY"]["quoted"] == found["DATABRICKS"]["quoted"] == "`a b%`"
    assert {"NVARCHAR(max)", "DATETIME2(6)"} <= set(found["SQLSERVER"]["types"])
    assert {"DOUBLE", "TIMESTAMP_NTZ"} <= set(found["DATABRICKS"]["types"])
