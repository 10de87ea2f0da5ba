import re
import tomllib
from pathlib import Path

import pytest

import transport
from tests.support.processes import run_transport
from transport.providers import registry
from transport.testing import Conformance, Store

HERE = Path(__file__).parent


@pytest.fixture(autouse=True)
def shelf_installed(tmp_path_factory, monkeypatch):
    """Lays the package out as an installer does, in a folder that only these tests search."""
    project = tomllib.loads((HERE / "pyproject.toml").read_text())["project"]
    site = tmp_path_factory.mktemp("site")
    (HERE / "transport_shelf.py").copy_into(site)
    (info := site / "transport_shelf-1.0.dist-info").mkdir()
    (info / "METADATA").write_text(f"Name: {project['name']}\nVersion: {project['version']}\n")
    ((group, entries),) = project["entry-points"].items()
    (info / "entry_points.txt").write_text(f"[{group}]\nshelf = {entries['shelf']}\n")
    monkeypatch.syspath_prepend(site)
    monkeypatch.setenv("PYTHONPATH", str(site))
    registry._entry_points.cache_clear()
    yield
    registry._entry_points.cache_clear()


class TestShelf(Conformance):
    @pytest.fixture
    def store(self, tmp_path):
        return Store({"provider": "shelf", "folder": tmp_path / "shelf", "table": "t"})


def test_it_is_listed_with_the_built_in_providers():
    assert "shelf" in list(transport.supported()["provider"])
    assert "The folder that holds the tables." in run_transport("providers", "shelf").stdout


def test_the_docs_show_this_code():
    page = (HERE.parents[1] / "docs/writing-a-provider.md").read_text()
    code = "".join(file.read_text() for file in HERE.iterdir() if file.is_file())
    shown = re.findall(r"^```(?:python|toml).*?\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    assert shown
    assert [block for block in shown if block not in code] == []
