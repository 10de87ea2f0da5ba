import pytest

from transport.testing import Conformance, Store


class TestSqlite(Conformance):
    @pytest.fixture
    def store(self, tmp_path):
        return Store({"provider": "sqlite", "database": tmp_path / "t.db", "table": "t"})
