"""The built-ins that apply one kind of protection to some columns."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from transport.errors import SettingsError, suggestion
from transport.plugins.builtins import ciphers, coarsening, dates, masks, pseudonyms
from transport.plugins.builtins.editing import Names, column_names
from transport.plugins.builtins.keys import Key, KeyMaterial
from transport.plugins.builtins.rules import Protection, Rule
from transport.plugins.decorator import Plugin

_MASK_FIELDS = ("columns", "column", "type", "when", "field_paths")
_MASK_FORM = (
    "Give {'use': 'mask', 'columns': […], 'type': 'HASH'}, or several such entries "
    "as a list under 'transformations'."
)


@Plugin(name="pseudonymize", per_chunk=True)
class Pseudonymize(Protection):
    """Replaces identifiers with keyed pseudonyms that are the same in every source."""

    def __init__(self, columns: Names, key: KeyMaterial) -> None:
        secret = Key(key)
        super().__init__(pseudonyms.pseudonymize(name, secret) for name in column_names(columns))


@Plugin(name="shift_dates", per_chunk=True)
class ShiftDates(Protection):
    """Moves all of a subject's dates by one keyed number of days."""

    def __init__(
        self,
        columns: Names,
        subject: str,
        key: KeyMaterial,
        max_days: int = 365,
        unshifted: Sequence[object] = (),
    ) -> None:
        secret = Key(key)
        super().__init__(
            dates.shift_dates(name, secret, subject, max_days, unshifted)
            for name in column_names(columns)
        )


@Plugin(name="year_only", per_chunk=True)
class YearOnly(Protection):
    """Replaces dates with their year."""

    def __init__(self, columns: Names) -> None:
        super().__init__(map(dates.year_only, column_names(columns)))


@Plugin(name="cap_age", per_chunk=True)
class CapAge(Protection):
    """Replaces ages of 90 and over with 90."""

    def __init__(self, columns: Names, maximum: int = 90) -> None:
        super().__init__(coarsening.cap_age(name, maximum) for name in column_names(columns))


@Plugin(name="zip3", per_chunk=True)
class Zip3(Protection):
    """Cuts US ZIP codes to three digits, and to 000 where few people share those."""

    def __init__(self, columns: Names, restricted: Iterable[str | int] | None = None) -> None:
        super().__init__(coarsening.zip3(name, restricted) for name in column_names(columns))


@Plugin(name="encrypt", per_chunk=True)
class Encrypt(Protection):
    """Replaces values with tokens that only the key opens."""

    def __init__(self, columns: Names, key: KeyMaterial) -> None:
        secret = Key(key)
        super().__init__(ciphers.encrypt(name, secret) for name in column_names(columns))


@Plugin(name="decrypt", per_chunk=True)
class Decrypt(Protection):
    """Gives back the values that `encrypt` hid, in their own types."""

    def __init__(self, columns: Names, key: KeyMaterial) -> None:
        secret = Key(key)
        super().__init__(ciphers.decrypt(name, secret) for name in column_names(columns))


@Plugin(name="mask", per_chunk=True)
class Mask(Protection):
    """Applies PipelineWise transformations, such as HASH, SET-NULL and MASK-DATE."""

    def __init__(
        self,
        columns: Names | Mapping[str, str] | None = None,
        type: str | None = None,  # noqa: A002
        when: Any = None,
        field_paths: Names | None = None,
        column: str | None = None,
        transformations: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        given = dict(zip(_MASK_FIELDS, (columns, column, type, when, field_paths), strict=True))
        own = {name: value for name, value in given.items() if value is not None}
        if transformations is None:
            transformations = [own]
        elif own or not transformations or not isinstance(transformations, list | tuple):
            raise SettingsError(_MASK_FORM)
        super().__init__(*map(_mask_rules, transformations))


def _mask_rules(entry: object) -> list[Rule]:
    if not isinstance(entry, Mapping):
        raise SettingsError(_MASK_FORM)
    for name in entry.keys() - _MASK_FIELDS:
        hint = suggestion(str(name), _MASK_FIELDS)
        raise SettingsError(f"A transformation has no {name!r}. {hint}")
    named = [entry[field] for field in ("columns", "column") if field in entry]
    if len(named) != 1 or isinstance(named[0], Mapping) == ("type" in entry):
        raise SettingsError(_MASK_FORM)
    types: Mapping[str, Any] = (
        dict.fromkeys(column_names(named[0]), entry["type"]) if "type" in entry else named[0]
    )
    if not types:
        raise SettingsError(_MASK_FORM)
    when, paths = entry.get("when"), entry.get("field_paths")
    return [masks.mask(str(name), kind, when, paths) for name, kind in types.items()]
