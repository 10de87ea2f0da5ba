"""The plugins that need no alias."""

from collections.abc import Callable
from typing import Any

BUILTINS: dict[str, Callable[..., Any]] = {}
