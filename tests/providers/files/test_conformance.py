import pytest

from transport.testing import Conformance, Store

# Text formats have no spelling of their own for these.
AS_TEXT = {"bytes": "text", "duration": "text", "time": "text"}


class TestTypedFile(Conformance):
    @pytest.fixture(params=["t.parquet", "t.feather", "t.xlsx"])
    def store(self, request, tmp_path):
        return Store({"path": tmp_path / request.param})


class TestDelimitedText(Conformance):
    @pytest.fixture(params=["t.csv", "t.tsv.gz"])
    def store(self, request, tmp_path):
        return Store({"path": tmp_path / request.param}, returns=AS_TEXT | {"json": "text"})


class TestJson(Conformance):
    @pytest.fixture(params=["t.json", "t.jsonl", "t.jsonl.zst"])
    def store(self, request, tmp_path):
        settings = {"path": tmp_path / request.param}
        return Store(settings, returns=AS_TEXT, keeps_empty_columns=False)


class TestFolder(Conformance):
    @pytest.fixture(params=[{}, {"table": "t"}, {"partition_by": "id"}], ids=str)
    def store(self, request, tmp_path):
        settings = {"path": f"{tmp_path}/out/", **request.param}
        return Store(settings)
