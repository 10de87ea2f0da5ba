"""The conformance suite. A provider joins by subclassing `Conformance` with a `store` fixture."""

import pytest

pytest.register_assert_rewrite("transport.testing.suite")

from transport.testing.suite import Conformance, Store  # noqa: E402

__all__ = ["Conformance", "Store"]
