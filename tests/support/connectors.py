"""Installs real Singer connectors and other outside programs, each in an environment of its own."""

import re
import shutil
import subprocess

from filelock import FileLock
from uv import find_uv_bin

from tests.support.processes import CACHE, absent


def installed(*requirements, python="3.14"):
    """The `bin` folder of an environment that has these packages. It is kept between runs."""
    folder = CACHE / "environments" / re.sub(r"\W+", "-", " ".join([*requirements, python]))
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not (folder / "complete").exists():
            shutil.rmtree(folder, ignore_errors=True)
            install = ["pip", "install", "--compile-bytecode", "--python", folder, *requirements]
            for step in (["venv", "--no-project", "--python", python, folder], install):
                done = subprocess.run(
                    [find_uv_bin(), *step], capture_output=True, text=True, check=False
                )
                if done.returncode:
                    absent(f"{requirements[0]} could not be installed: {done.stderr[-1000:]}")
            (folder / "complete").touch()
    return folder / "bin"
