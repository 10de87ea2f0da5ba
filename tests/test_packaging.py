import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

ROOT = Path(__file__).parents[1]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_importing_loads_no_heavy_library():
    code = "import sys, transport, transport.cli.app; print(*sys.modules)"
    loaded = set(run(sys.executable, "-c", code).split())
    assert not loaded & {"pandas", "pyarrow", "IPython", "sqlalchemy", "requests", "pydantic"}


@pytest.mark.slow
def test_the_wheel_runs_the_demo_outside_the_checkout(tmp_path):
    uv, environment, home = find_uv_bin(), tmp_path / "environment", tmp_path / "home"
    run(uv, "build", "--wheel", "--out-dir", tmp_path, ROOT)
    run(uv, "venv", "--no-project", "--python", sys.executable, environment)
    (wheel,) = tmp_path.glob("*.whl")
    run(uv, "pip", "install", "-p", environment, "--constraint", ROOT / "constraints.txt", wheel)
    home.mkdir()
    outside = {"cwd": tmp_path, "env": {"HOME": str(home)}}
    printed = run(environment / "bin/transport", "demo", **outside)
    assert "9007199254740993" in printed
    assert "02134" in printed
    assert list(home.iterdir()) == []
    assert "postgresql" in run(environment / "bin/transport", "providers", **outside)
    assert "tap-transport" in run(environment / "bin/tap-transport", "--about", **outside)
    run(environment / "bin/python", "-c", "import transport_jupyter", **outside)
