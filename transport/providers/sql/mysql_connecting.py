"""Opens PyMySQL connections."""

from typing import Any

from transport.providers.sql import advice
from transport.providers.sql.link import Link
from transport.providers.sql.options import ServerOptions
from transport.providers.sql.session import Access


def linked(options: ServerOptions, access: Access) -> Link:
    import pymysql
    from pymysql.constants import CLIENT

    address = options.parts("database")
    if options.url:
        from sqlalchemy.dialects.mysql.pymysql import dialect

        address = dict(dialect(dbapi=pymysql).create_connect_args(options.address())[1])
    arguments = {
        "connect_timeout": options.connect_timeout,
        **address,
        **options.driver_arguments(),
    }
    if "ssl_ca" in arguments:
        arguments.setdefault("ssl_verify_cert", True)
    arguments |= {"charset": "utf8mb4", "local_infile": False}
    arguments["client_flag"] = CLIENT.FOUND_ROWS | CLIENT.LOCAL_FILES * (access is Access.WRITE)
    if isinstance(password := arguments.get("password"), str):
        # PyMySQL would encode it as Latin-1.
        arguments["password"] = password.encode()

    def opened() -> Any:
        # The connect timeout does not cover a server that accepts and then says nothing.
        raw = pymysql.connect(**{**arguments, "read_timeout": arguments["connect_timeout"]})
        raw._read_timeout = arguments.get("read_timeout")
        return raw

    try:
        raw = opened()
    except (pymysql.Error, OSError) as error:
        raise advice.connection_failure(options.location(), error.args[-1]) from None
    return Link(raw, (pymysql.Error,), raw.close, pymysql.paramstyle, another=opened)
