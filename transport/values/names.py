"""A check on a table's column names."""

from collections import Counter
from collections.abc import Sequence

from transport.errors import DataError


def require_distinct(names: Sequence[str]) -> None:
    """Columns are matched by name throughout, so one of two with the same name would be lost."""
    if len(set(names)) < len(names):
        ((name, _),) = Counter(names).most_common(1)
        raise DataError(f"The data has several columns named {name!r}. Rename them.")
