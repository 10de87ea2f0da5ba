"""How one stream is to be written."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import pyarrow as pa

from transport.contract import Mode, Provider
from transport.errors import SettingsError
from transport.values.casting import STRICT, Leeway

type SchemaChanges = Literal["forbid", "add", "text"]


@dataclass(frozen=True)
class Rules:
    stream: str
    """The name in the target."""
    mode: Mode
    refuse: Literal["existing", "rows"] | None = None
    """Stop if the stream exists, or if it holds rows."""
    key: tuple[str, ...] = ()
    types: Mapping[str, pa.DataType] = field(default_factory=dict)
    schema_changes: SchemaChanges = "forbid"
    leeway: Leeway = STRICT
    delete_missing: bool = False
    place: str = "the target"
    """The store, for messages."""

    def check(self, provider: Provider) -> None:
        """Refuse what this provider cannot do."""
        if self.mode not in provider.modes:
            raise SettingsError(
                f"The {provider.name} provider cannot {self.mode}. "
                f"Give if_exists= one of: {', '.join(provider.modes)}."
            )
        if self.mode == "upsert" and not self.key:
            raise SettingsError("An upsert needs key=, the columns that identify a row.")
        if self.delete_missing and not (provider.deletes and self.mode == "upsert"):
            raise SettingsError("delete_missing needs a key, and a target that can delete rows.")
