"""A tap or target as the settings describe it: its command line, properties and config."""

import os
import random
import re
import shutil
import sysconfig
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import msgspec

from transport import documents
from transport.errors import SettingsError, StoreError
from transport.providers.singer import SingerOptions, connectors
from transport.providers.singer.process import Run
from transport.providers.singer.properties import Properties, rendered
from transport.providers.singer.rotation import Rotation, write_back
from transport.redaction import remember, secrets_in
from transport.values.json_values import decode, encode

ANSWER_SECONDS = 60
_LONGEST_ANSWER = 4 << 20
_MESSAGE = re.compile(rb'^\s*\{.*"type"\s*:\s*"(SCHEMA|RECORD|STATE)"', re.MULTILINE)
_SERVER_IDS = (900_000_001, 990_000_000)


class Program:
    def __init__(self, options: SingerOptions, role: Literal["tap", "target"]) -> None:
        given = getattr(options, role)
        if not given:
            verb = "read" if role == "tap" else "write"
            raise SettingsError(f"To {verb}, the singer provider needs {role}=.")
        self._options, self._role = options, role
        words = [str(word) for word in given] if isinstance(given, list) else [str(given)]
        is_registered = isinstance(given, str) and given in connectors.names()
        self.connector = connectors.find(given) if is_registered else None
        self.command = self.connector.command if self.connector else _located(words)
        script = next((word for word in words[1:] if word.endswith(".py")), words[0])
        self.title = f"The {role} {Path(script).name}"
        self.properties: Properties = options.over(self.connector or Properties())
        self._environment = connectors.isolated_environment() if self.connector else None
        self._runs: set[Run] = set()

    @cached_property
    def catalog_flags(self) -> list[str]:
        """A tap that is given the wrong flag may exit 0 with no rows, so its help is asked."""
        if flag := self.properties.tap_catalog_argument:
            return [flag]
        if self.connector and self.connector.catalog_flags:
            return self.connector.catalog_flags
        with self._tracked() as run:
            try:
                return catalog_flags_in(answer(run, [*self.command, "--help"], self._environment))
            except StoreError as error:
                advice = "Give tap_catalog_argument=, so that --help is not asked."
                raise StoreError(f"{error} {advice}") from None

    def config(self) -> dict[str, Any]:
        """The user's own settings."""
        config = self._options.config
        if isinstance(config, Path):
            config = documents.resolve(documents.load_settings(config))
        config = msgspec.to_builtins(config, builtin_types=(Decimal,), enc_hook=os.fspath)
        assert isinstance(config, dict)
        marked = self.connector.secret_settings if self.connector else ()
        for secret in secrets_in([config, {"secret": [config.get(name) for name in marked]}]):
            remember(secret)
        return config

    @contextmanager
    def running(self, *flags: str, catalog: Any = None, state: Any = None) -> Iterator[Run]:
        config = self.config()
        rotation = Rotation(self.title, config)
        catalog_flags = [] if catalog is None else self.catalog_flags
        with self._tracked() as run:
            given = rotation.current() | self._extras(config, run.folder)
            path = run.file("config", given)
            run.callback(self._keep_changes, Path(path), given, rotation)
            command = [*self.command, "--config", path, *flags]
            for flag in catalog_flags:
                command += [flag, run.file("catalog", catalog)]
            # An empty state file crashes some taps.
            command += ["--state", run.file("state", state)] if state else []
            run.start(command, self._environment, takes_input=self._role == "target")
            yield run

    def cancel(self) -> None:
        for run in self._runs.copy():
            run.cancelled = True

    @contextmanager
    def _tracked(self) -> Iterator[Run]:
        with Run(self.title) as run:
            self._runs.add(run)
            run.callback(self._runs.discard, run)
            yield run

    def database_name(self) -> Any:
        config = self.config()
        named = self._options.run_values.get("database_name")
        return named or config.get("dbname") or config.get("database")

    def _extras(self, config: dict[str, Any], folder: Path) -> dict[str, Any]:
        """An extra whose placeholder has no value is left to the user's config."""
        if not (extras := documents.resolve(self.properties.tap_config_extras)):
            return {}
        (scratch := folder / "scratch").mkdir(0o700)
        values = {"server_id": random.randint(*_SERVER_IDS), "temp_dir": str(scratch)}
        values |= {"database_name": self.database_name(), **self._options.run_values}
        for secret in secrets_in(extras):
            remember(secret)
        filled = {n: rendered(v, values) if isinstance(v, str) else v for n, v in extras.items()}
        return {name: v for name, v in filled.items() if v is not None or extras[name] is None}

    def _keep_changes(self, path: Path, given: dict[str, Any], rotation: Rotation) -> None:
        after = None
        with suppress(OSError, ValueError):
            after = decode(path.read_bytes())
        if not isinstance(after, dict):
            return
        before = decode(encode(given))
        changed = {name: v for name, v in after.items() if name not in before or before[name] != v}
        source = self._options.config
        if changed and not (isinstance(source, Path) and write_back(source, changed)):
            rotation.keep(changed)


def answer(run: Run, command: Sequence[str], environment: Mapping[str, str] | None) -> str:
    """All that a program prints for `--help` or the like. One that starts to sync is stopped."""
    run.start(command, environment, one_output=True)
    printed = bytearray()
    for block in run.blocks(ANSWER_SECONDS):
        printed += block
        if len(printed) > _LONGEST_ANSWER or _MESSAGE.search(block[:10_000]):
            break
    return printed.decode(errors="replace")


def catalog_flags_in(help_text: str) -> list[str]:
    if "--properties" not in help_text:
        return ["--catalog"]
    # Legacy taps list both flags and read only one. A tap that lists one may reject the other.
    return ["--catalog", "--properties"] if "--catalog" in help_text else ["--properties"]


def _located(words: list[str]) -> list[str]:
    """A kernel's PATH often lacks its own environment's programs, so those are looked for too."""
    name = str(Path(words[0]).expanduser()) if words[0].startswith("~") else words[0]
    found = shutil.which(name) or shutil.which(name, path=sysconfig.get_path("scripts"))
    return [found or name, *words[1:]]
