"""Installs a connector in an environment of its own, and learns what it can about it."""

import json
import re
import stat
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib.metadata import Distribution, distributions
from pathlib import Path
from typing import Any

import yaml
from uv import find_uv_bin

from transport import home
from transport.errors import NotFoundError, SettingsError, StoreError, suggestion
from transport.options import validate
from transport.providers.singer import connectors
from transport.providers.singer.connectors import Connector
from transport.providers.singer.process import Run
from transport.providers.singer.program import answer, catalog_flags_in
from transport.providers.singer.properties import Properties, normal_name, profile_of
from transport.redaction import MASK, scrub

_CANNOT_START = re.compile(r"^(?:Import|ModuleNotFound|Syntax|Attribute)Error.*", re.MULTILINE)
_REQUIREMENTS_FILE = re.compile(r"(?:-r|--requirement)[ =]*(.+)")
_URL_USER = re.compile(r"(https?://)[^/@\s]+@")
_OLDER_PYTHON = "If the connector is old, try an older Python, such as --python 3.11."


def add(
    name: str,
    requirement: str,
    *,
    python: str | None = None,
    program: str | None = None,
    properties: Mapping[str, Any] | None = None,
    replace: bool = False,
) -> Connector:
    """Install and register a connector, or change nothing.

    The requirement is a name on PyPI, a git URL, a path, or `-r` and a requirements file.
    """
    folder = connectors.folder_of(name)
    given = validate(Properties, properties or {}, f"The connector {name!r}")
    arguments = _install_arguments(requirement)
    if folder.exists() and not replace:
        raise SettingsError(f"The connector {name!r} exists. Give --replace, or another name.")
    parent = home.own().folder("connectors")
    with tempfile.TemporaryDirectory(prefix=".new-", dir=parent) as staging:
        (staged := Path(staging, "new")).mkdir()
        environment = staged / "env"
        _build(environment, arguments, python)
        found = _inspected(environment, name, program)
        recorded = _URL_USER.sub(rf"\1{MASK}@", scrub(" ".join(arguments)))
        defaults = given.over(profile_of(found["package"])).given()
        connector = Connector(name=name, requirement=recorded, **found, **defaults)
        record = connector.model_dump(exclude={"name"})
        record["packages"] = record.pop("packages")
        (staged / connectors.RECORD).write_text(yaml.safe_dump(record, sort_keys=False))
        _make_private(staged)
        with home.own().lock(f"connector-{name}"):
            if replace and folder.exists():
                folder.rename(Path(staging, "old"))
            staged.rename(folder)
    return connector


def _install_arguments(requirement: str) -> list[str]:
    requirement = requirement.strip()
    if listed := _REQUIREMENTS_FILE.fullmatch(requirement):
        if not (path := Path(listed[1]).expanduser()).is_file():
            raise NotFoundError(f"There is no requirements file {listed[1]!r}. Check the path.")
        return ["-r", str(path.resolve())]
    if not requirement or requirement.startswith("-"):
        raise SettingsError("A requirement is a PyPI name, a git URL, a path, or -r and a file.")
    if "://" in requirement:
        is_bare_git = re.fullmatch(r"(https?|ssh|file)://\S+\.git(@\S+)?", requirement)
        return [f"git+{requirement}" if is_bare_git else requirement]
    path = Path(requirement).expanduser()
    if requirement.startswith((".", "/", "~")) and "[" not in requirement and not path.exists():
        raise NotFoundError(f"There is no file or folder {requirement!r}. Check the path.")
    if requirement.endswith(".txt"):
        return _install_arguments(f"-r {requirement}")
    # A bare name that is also a project folder here means that folder, not a stranger's package.
    is_project = path.is_file() or any((path / n).exists() for n in ("pyproject.toml", "setup.py"))
    return [str(path.resolve()) if is_project else requirement]


def _build(environment: Path, arguments: Sequence[str], python: str | None) -> None:
    create = ["venv", "--no-project", "--relocatable", "--python", python or sys.executable]
    _uv([*create, str(environment)], "make an environment", "Check --python.")
    # Linked files would share their permissions with uv's cache.
    install = ["pip", "install", "--link-mode", "copy", "--compile-bytecode"]
    _uv([*install, "--python", str(environment), *arguments], "install it", _OLDER_PYTHON)


def _uv(arguments: Sequence[str], action: str, advice: str) -> None:
    with Run("uv") as run:
        command = [find_uv_bin(), "--quiet", "--color", "never", *arguments]
        run.start(command, connectors.isolated_environment(), one_output=True)
        printed = b"".join(run.blocks()).decode(errors="replace").strip()
        if run.process.returncode:
            printed = _URL_USER.sub(rf"\1{MASK}@", printed)
            said = printed if len(printed) < 3000 else f"{printed[:1000]}\n…\n{printed[-2000:]}"
            raise StoreError(
                f"The connector was not added, as uv could not {action}:\n{said}\n{advice}"
            )


def _inspected(environment: Path, name: str, program: str | None) -> dict[str, Any]:
    (site,) = environment.glob("lib/*/site-packages")
    installed = list(distributions(path=[str(site)]))
    program, package = _chosen_program(installed, name, program)
    command = str(environment / "bin" / program)
    usage, status = _asked(command, "--help")
    if status and (crash := _CANNOT_START.findall(usage)):
        raise StoreError(
            f"{program} was not added, as it cannot start ({crash[-1]}). {_OLDER_PYTHON}"
        )
    about = about_in(_asked(command, "--about", "--format=json")[0]) if "--about" in usage else {}
    settings = (about.get("settings") or {}).get("properties") or {}
    says_tap = any(flag in usage for flag in ("--discover", "--catalog", "--properties"))
    is_target = "target" in program.split("-")[0] or not (says_tap or "tap" in program)
    version = re.search(r"version_info = (\S+)", (environment / "pyvenv.cfg").read_text())
    return {
        "python": version[1] if version else site.parent.name.removeprefix("python"),
        "program": program,
        "role": "target" if is_target else "tap",
        "package": package,
        "packages": dict(sorted((normal_name(d.name), d.version) for d in installed)),
        "catalog_flags": [] if is_target else catalog_flags_in(usage),
        "capabilities": [str(capability) for capability in about.get("capabilities") or ()],
        "settings": list(settings),
        "secret_settings": [
            n for n, s in settings.items() if s.get("secret") or s.get("writeOnly")
        ],
    }


def _asked(*command: str) -> tuple[str, int | None]:
    with Run(Path(command[0]).name) as run:
        return answer(run, command, connectors.isolated_environment()), run.process.returncode


def about_in(printed: str) -> dict[str, Any]:
    """The object that `--about` printed, among any log lines."""
    for start in re.finditer(r"^\{", printed, re.MULTILINE):
        with suppress(ValueError):
            about: dict[str, Any] = json.JSONDecoder().raw_decode(printed, start.start())[0]
            if "capabilities" in about or "settings" in about:
                return about
    return {}


def _chosen_program(
    installed: Sequence[Distribution], name: str, program: str | None
) -> tuple[str, str]:
    """The connector's program, and the package that holds it."""
    owners = {
        file.name: normal_name(distribution.name)
        for distribution in installed
        for file in distribution.files or ()
        if file.parts[0] == ".." and file.parent.name == "bin"
    }
    if program is not None:
        if program not in owners:
            raise NotFoundError(
                f"No program {program!r} was installed. {suggestion(program, owners)}"
            )
        return program, owners[program]
    required = {
        normal_name(re.split(r"[^\w.-]", requirement)[0])
        for distribution in installed
        for requirement in distribution.requires or ()
        if "extra" not in requirement.partition(";")[2]
    }
    asked_for = [found for found, owner in owners.items() if owner not in required]
    singer = [found for found in owners if re.match(r"(tap|target)[-_]", found)]
    choices = [found for found in singer if found in asked_for] or singer or asked_for
    choices = [name] if name in choices else choices
    if len(choices) != 1:
        problem = f"several programs ({', '.join(choices)})" if choices else "no program"
        raise SettingsError(f"The requirement installs {problem}. Name one with --program.")
    return choices[0], owners[choices[0]]


def _make_private(root: Path) -> None:
    for folder, _, files in root.walk():
        folder.chmod(0o700)
        for path in (folder / name for name in files):
            if not stat.S_ISLNK(mode := path.lstat().st_mode):
                path.chmod(0o700 if mode & stat.S_IXUSR else 0o600)
