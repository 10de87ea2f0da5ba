"""`deidentify`: a rule for every column, and no column without one."""

import inspect
import os
from collections.abc import Callable, Mapping
from typing import Any

from transport import documents
from transport.errors import DataError, SettingsError, suggestion
from transport.plugins.builtins import ciphers, coarsening, dates, masks, pseudonyms
from transport.plugins.builtins.editing import Layout, Rows, column_names
from transport.plugins.builtins.keys import Key, KeyMaterial
from transport.plugins.builtins.rules import Protection, Rule
from transport.plugins.decorator import Plugin

_RULES: dict[str, Callable[..., Rule]] = {
    "keep": lambda column: Rule("keep", column, None),
    "drop": lambda column: Rule("drop", column, None),
    "pseudonymize": pseudonyms.pseudonymize,
    "shift_dates": dates.shift_dates,
    "year_only": dates.year_only,
    "cap_age": coarsening.cap_age,
    "zip3": coarsening.zip3,
    "encrypt": ciphers.encrypt,
    "mask": masks.mask,
}
_FORM = (
    "Give 'policy' as {column: rule}, like {'mrn': 'pseudonymize', 'name': 'drop', "
    "'seen': {'use': 'shift_dates', 'subject': 'mrn'}, 'ward': 'keep'}."
)


@Plugin(name="deidentify", per_chunk=True)
class Deidentify(Protection):
    """Applies a policy with a rule for every column. A column without one stops the load."""

    def __init__(
        self,
        policy: Mapping[str, Any] | str | os.PathLike[str] | None = None,
        key: KeyMaterial | None = None,
        subject: str | None = None,
        columns: Mapping[str, Any] | None = None,
    ) -> None:
        if isinstance(policy, str | os.PathLike):
            policy = documents.load_settings(policy)
        given = [each for each in (policy, columns) if each is not None]
        if len(given) != 1 or not given[0] or not isinstance(given[0], Mapping):
            raise SettingsError(_FORM)
        shared = {"key": None if key is None else Key(key), "subject": subject}
        rules = [_rule(name, entry, shared) for name, entry in _by_column(given[0]).items()]
        self._kept = {rule.column: rule.name != "drop" for rule in rules}
        if not any(self._kept.values()):
            raise SettingsError("The policy drops every column. Keep at least one.")
        super().__init__(rules)

    def edit(self, rows: Rows) -> Layout:
        if unknown := [name for name in rows.names if name not in self._kept]:
            raise DataError(
                f"The policy has no rule for {', '.join(map(repr, unknown))}. "
                "Give each column one, such as 'drop' or 'keep'."
            )
        return {name: column for name, column in super().edit(rows).items() if self._kept[name]}


def _by_column(policy: Mapping[str, Any]) -> dict[str, Any]:
    """The policy as `{column: rule}`. Columns that share a rule may be given as `{rule: […]}`."""
    entries: dict[str, Any] = {}
    for name, entry in policy.items():
        grouped = isinstance(entry, list | tuple)
        for column in (column_names(entry) if entry else []) if grouped else [str(name)]:
            if column in entries:
                raise SettingsError(f"The policy has two rules for {column!r}. Remove one.")
            entries[column] = name if grouped else entry
    return entries


def _rule(column: str, entry: object, shared: Mapping[str, Any]) -> Rule:
    params = dict(entry) if isinstance(entry, Mapping) else {"use": entry}
    name = params.pop("use", None) or params.pop("rule", "mask" if "type" in params else None)
    if not isinstance(name, str):
        raise SettingsError(f"The policy names no rule for {column!r}. {_FORM}")
    if name.upper().startswith(("HASH", "MASK-", "SET-")):
        name, params = "mask", {"type": name, **params}
    if name not in _RULES:
        hint = suggestion(name, [*_RULES, *masks.TYPES])
        raise SettingsError(f"The policy's rule for {column!r}, {name!r}, is not known. {hint}")
    _, *parameters = inspect.signature(_RULES[name]).parameters.values()
    own = [parameter.name for parameter in parameters if parameter.name != "key"]
    for unknown in params.keys() - own:
        hint = "Give it beside 'policy'." if unknown == "key" else suggestion(str(unknown), own)
        raise SettingsError(f"The {name} rule for {column!r} takes no {unknown!r}. {hint}")
    for parameter in parameters:
        if parameter.default is parameter.empty and parameter.name not in params:
            if shared.get(parameter.name) is None:
                where = "beside 'policy'" if parameter.name in shared else "in the rule"
                raise SettingsError(
                    f"The {name} rule for {column!r} needs {parameter.name!r}. Give it {where}."
                )
            params[parameter.name] = shared[parameter.name]
    return _RULES[name](column, **params)
