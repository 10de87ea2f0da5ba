"""Connects to a MongoDB database."""

from typing import Any

from pymongo import MongoClient
from pymongo.database import Database

from transport.providers.mongodb import MongoOptions

type Document = dict[str, Any]


def connect(options: MongoOptions) -> Database[Any]:
    """The caller closes `database.client`."""
    given: dict[str, Any] = {
        "username": options.username,
        "password": options.password and options.password.get_secret_value(),
        "authSource": options.auth_source,
        "authMechanism": options.mechanism,
    }
    client: MongoClient[Any] = MongoClient(
        options.url or options.host,
        None if options.url else options.port,
        tz_aware=True,
        datetime_conversion="DATETIME_AUTO",
        uuidRepresentation="standard",
        serverSelectionTimeoutMS=options.timeout * 1000,
        appname="transport",
        **{name: value for name, value in given.items() if value is not None},
    )
    return client[options.database_name()]


def collection_info(database: Database[Any], name: str) -> Document | None:
    """The collection's type and options, or None if it does not exist."""
    found = next(database.list_collections(filter={"name": name}), None)
    return None if found is None else dict(found)
