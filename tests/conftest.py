import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import transport  # noqa: F401  (before any test module imports pyarrow)

# Every module in tests/support may define fixtures.
pytest.register_assert_rewrite("tests.support")
pytest_plugins = [
    f"tests.support.{path.stem}"
    for path in sorted(Path(__file__).with_name("support").glob("*.py"))
]

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    DO_NOT_TRACK="1",
    MELTANO_SEND_ANONYMOUS_USAGE_STATS="false",
    RUNTIME__DLTHUB_TELEMETRY="false",
)


@pytest.fixture(autouse=True)
def transport_home(tmp_path_factory, monkeypatch):
    """Each test has a home folder of its own, and starts with no remembered secret."""
    folder = tmp_path_factory.mktemp("home") / ".data-transport"
    monkeypatch.setenv("DATA_TRANSPORT_REGISTRY_PATH", str(folder))
    monkeypatch.delenv("DATA_TRANSPORT_SHARED_PATH", raising=False)
    monkeypatch.setattr("transport.redaction._spellings", set())
    return folder
