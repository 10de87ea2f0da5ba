import pytest

from transport.testing import Conformance, Store


class TestParquet(Conformance):
    @pytest.fixture
    def store(self, tmp_path):
        return Store({"path": tmp_path / "t.parquet"})
