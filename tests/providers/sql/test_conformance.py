import pytest

from transport.testing import Conformance, Store


class TestDatabases(Conformance):
    @pytest.fixture
    def store(self, db):
        return Store({**db.settings, "table": "t"})
