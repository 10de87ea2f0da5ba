"""The base of every settings model, and validation errors that never echo a value."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, AliasChoices, BaseModel, ConfigDict, SecretStr, ValidationError

from transport.errors import SettingsError, suggestion
from transport.redaction import remember, scrub

_PANDAS_NAMES = {
    "sep": "delimiter",
    "dtype": "types",
    "usecols": "columns",
    "nrows": "limit",
    "na_values": "null_values",
    "sheet_name": "table",
    "query": "sql",
    "mode": "if_exists",
}


def _remembered(secret: SecretStr) -> SecretStr:
    remember(secret.get_secret_value())
    return secret


Secret = Annotated[SecretStr, AfterValidator(_remembered)]
"""A masked setting. Unwrap it with `get_secret_value()` at the driver call."""


class Options(BaseModel):
    """A provider's settings. The docstring under each field is its description."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        arbitrary_types_allowed=True,
        coerce_numbers_to_str=True,
        defer_build=True,
        hide_input_in_errors=True,
        use_attribute_docstrings=True,
        validate_by_name=True,
    )

    def location(self) -> str:
        """Where the store is, for messages and reprs. It is scrubbed before it is shown."""
        return ""

    def __repr__(self) -> str:
        return f"{type(self).__name__}({scrub(self.location())})"

    __str__ = __repr__


def setting_names(model: type[BaseModel]) -> dict[str, str]:
    """Every name by which a model takes a setting, and the field that it stands for."""
    names: dict[str, str] = {}
    for name, field in model.model_fields.items():
        alias = field.validation_alias
        aliases = alias.choices if isinstance(alias, AliasChoices) else [alias]
        names |= {spelling: name for spelling in (name, *aliases) if isinstance(spelling, str)}
    return {"user": "username"} | names if "username" in names else names


def validate[Model: BaseModel](
    model: type[Model], settings: Mapping[str, Any], owner: str, also_known: tuple[str, ...] = ()
) -> Model:
    """Check settings against a model. `also_known` are further names to suggest for a typo.

    Of two spellings of one setting, the later counts.
    """
    known = setting_names(model)
    latest = {known.get(name, name): name for name in settings}
    spelled = {field if name == "user" else name: settings[name] for field, name in latest.items()}
    try:
        return model.model_validate(spelled)
    except ValidationError as error:
        problems = error.errors(include_input=False)
    unknown = [problem for problem in problems if problem["type"] == "extra_forbidden"]
    problem = (unknown or problems)[0]
    name = ".".join(str(part) for part in problem["loc"] if "[" not in str(part))
    reason = problem["msg"].removeprefix("Value error, ").rstrip(".")
    if unknown:
        names = [*known, *also_known]
        meant = _PANDAS_NAMES[name] if _PANDAS_NAMES.get(name) in names else name
        hint = suggestion(meant, names) if len(problem["loc"]) == 1 else "Check its spelling."
        if name == "index":
            hint = "Leave it out: an index of unnamed integers is never written."
        raise SettingsError(f"{owner} has no setting {name!r}. {hint}")
    if problem["type"] == "missing":
        raise SettingsError(f"{owner} needs the setting {name!r}.")
    where = f"{owner}, setting {name!r}" if name else owner
    raise SettingsError(f"{where}: {reason}.")
