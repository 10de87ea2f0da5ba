import pytest

from transport.providers.sql import generic
from transport.testing import Conformance, Store


class TestDatabases(Conformance):
    @pytest.fixture
    def store(self, db):
        return Store({**db.settings, "table": "t"})


@pytest.mark.parametrize("db", ["postgresql-generic"], indirect=True)
class TestStandardSql(Conformance):
    """The session for dialects that have none of their own, with PostgreSQL standing in."""

    @pytest.fixture
    def store(self, db, monkeypatch):
        monkeypatch.delitem(generic.SESSIONS, "postgresql")
        return Store({**db.settings, "table": "t"}, returns={"json": "text", "duration": "text"})
