"""What travels to a worker: settings, secrets and plugins, in a form that Dask cannot print."""

import inspect
import os
import pickle
import sys
import sysconfig
import threading
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import cloudpickle
from pydantic import SecretStr

from transport import documents
from transport.endpoint import Endpoint
from transport.errors import PluginError, SettingsError
from transport.plugins.pipeline import Pipeline
from transport.plugins.steps import Step
from transport.redaction import remember, secrets_in

_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
# cloudpickle's list of modules to send by value is global.
_PICKLING = threading.Lock()


class Parcel[Content]:
    """Its name and repr say nothing of its content, and each `open` gives a fresh copy."""

    def __init__(
        self, content: Content, endpoints: Iterable[Endpoint[Any]] = (), steps: Sequence[Step] = ()
    ) -> None:
        """The secrets of `endpoints` and `steps` are kept out of the worker's messages too."""
        self._token = uuid.uuid4().hex
        self._secrets = [secret for endpoint in endpoints for secret in _secrets_of(endpoint)]
        self._secrets += secrets_in([{**step.params, "use": step.name} for step in steps])
        try:
            self._pickled = _pickled(content, steps)
        except (pickle.PicklingError, TypeError, AttributeError) as error:
            raise SettingsError(
                f"A setting or plugin cannot be sent to the workers: {error}. Give url= in place "
                "of engine=, and open connections and locks inside a plugin, not beside it."
            ) from None

    def open(self) -> Content:
        for secret in self._secrets:
            remember(secret)
        try:
            content: Content = pickle.loads(self._pickled)
        except ImportError as error:
            raise SettingsError(f"A worker lacks {error.name!r}. Install it there.") from None
        return content

    def __dask_tokenize__(self) -> str:
        return self._token

    def __repr__(self) -> str:
        return "<Parcel>"


def portable(pipeline: Pipeline) -> list[Step]:
    """The steps, if each can run on a partition, without the user's own files."""
    for step in pipeline.steps:
        if not step.per_chunk:
            raise PluginError(
                f"Plugin {step.name!r} needs the whole table, and a Dask worker sees only one "
                "partition. If its result is the same in pieces, declare it with "
                "@transport.Plugin(per_chunk=True). Otherwise run it without Dask."
            )
    return [_with_policy(step) for step in pipeline.steps]


def _with_policy(step: Step) -> Step:
    policy = step.params.get("policy")
    if step.name != "deidentify" or not isinstance(policy, str | os.PathLike):
        return step
    return replace(step, params={**step.params, "policy": documents.load_settings(policy)})


def _secrets_of(endpoint: Endpoint[Any]) -> Iterator[str]:
    yield from secrets_in(endpoint.settings)
    for _, value in endpoint.options:
        if isinstance(value, SecretStr):
            yield value.get_secret_value()


def _pickled(content: object, steps: Sequence[Step]) -> bytes:
    """A plugin from a module of the user's own goes as code, since a worker cannot import it."""
    with _PICKLING, ExitStack() as cleanup:
        for module in {inspect.getmodule(step.function) for step in steps}:
            if module is None or sys.modules.get(name := module.__name__) is not module:
                continue
            installed = (getattr(module, "__file__", None) or _INSTALLED[0]).startswith(_INSTALLED)
            listed = name in cloudpickle.list_registry_pickle_by_value()
            if not (installed or listed or name.startswith("transport.")):
                cloudpickle.register_pickle_by_value(module)
                cleanup.callback(cloudpickle.unregister_pickle_by_value, module)
        return bytes(cloudpickle.dumps(content))
