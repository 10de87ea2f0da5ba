"""The six properties with which PipelineWise describes a tap, and the profiles of its taps."""

import functools
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, NonNegativeInt

from transport import documents
from transport.errors import suggestion
from transport.options import Options

_PLACEHOLDER = re.compile(r"\{\{\s*(.*?)\s*\}\}")
_TABLE_PARTS = ("database_name", "schema_name", "table_name")
_RUN_VALUES = ("tap_id", "database_name", "tables", "s3_csv_tables", "server_id", "temp_dir")


def _require_known(text: str, known: Collection[str]) -> None:
    for name in _PLACEHOLDER.findall(text):
        if name not in known:
            raise ValueError(f"there is no placeholder {{{{{name}}}}}. {suggestion(name, known)}")


def _pattern(pattern: str) -> str:
    _require_known(pattern, _TABLE_PARTS)
    if "table_name" not in _PLACEHOLDER.findall(pattern):
        raise ValueError("a pattern needs {{table_name}}")
    return pattern


def _extras(extras: dict[str, Any]) -> dict[str, Any]:
    for value in extras.values():
        if isinstance(value, str):
            _require_known(value, _RUN_VALUES)
    return extras


Method = Annotated[
    Literal["FULL_TABLE", "INCREMENTAL", "LOG_BASED"],
    BeforeValidator(lambda given: str(given).upper()),
]
_Pattern = Annotated[str, AfterValidator(_pattern)]
_Flag = Annotated[
    Literal["--catalog", "--properties"],
    BeforeValidator(lambda given: "--" + str(given).removeprefix("--")),
]


class Properties(Options):
    tap_stream_id_pattern: _Pattern | None = None
    """Turns a table into the `tap_stream_id` to select, as in `{{schema_name}}-{{table_name}}`."""
    tap_stream_name_pattern: _Pattern | None = None
    """Turns a table into the name in the tap's messages."""
    tap_catalog_argument: _Flag | None = None
    """`--catalog` or `--properties`. Without it, the tap's `--help` decides."""
    default_replication_method: Method | None = None
    """The method for a stream that names none."""
    default_data_flattening_max_level: NonNegativeInt | None = None
    """How many levels of objects become columns, unless `flatten` says otherwise."""
    tap_config_extras: Annotated[dict[str, Any], AfterValidator(_extras)] | None = None
    """Settings that are merged over the tap's config."""

    def given(self) -> dict[str, Any]:
        """Those of the six that are set."""
        return self.model_dump(include=set(Properties.model_fields), exclude_none=True)

    def over(self, defaults: Properties) -> Self:
        return self.model_copy(update=defaults.given() | self.given())


def rendered(template: str, values: Mapping[str, Any]) -> Any:
    """The text with its placeholders filled, or None if one has no value.

    A placeholder that stands alone gives its value in that value's own type.
    """
    if any(values.get(name) is None for name in _PLACEHOLDER.findall(template)):
        return None
    if (alone := _PLACEHOLDER.match(template)) and alone[0] == template:
        return values[alone[1]]
    return _PLACEHOLDER.sub(lambda found: str(values[found[1]]), template)


def profile_of(package: str) -> Properties:
    """What is known of a package, such as `pipelinewise-tap-postgres`. For most, nothing."""
    return Properties.model_validate(_profiles().get(normal_name(package), {}))


def normal_name(package: str) -> str:
    return re.sub(r"[-_.]+", "-", package).lower()


@functools.cache
def _profiles() -> dict[str, Any]:
    return documents.load_settings(Path(__file__).with_name("profiles.yaml"))
