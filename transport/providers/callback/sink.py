"""Calls a function with rows once they are committed."""

from transport.contract import Batch, Plan, Sink, State
from transport.frames import to_frame
from transport.providers.callback import CallbackOptions
from transport.providers.staging import Staging


class CallbackSink(Sink):
    schemaless = True
    keeps_dictionaries = True

    def __init__(self, options: CallbackOptions) -> None:
        self._callback = options.callback
        self._staging = Staging()

    def default_stream(self) -> str:
        return "callback"

    def describe(self, stream: str) -> None:
        return None

    def prepare(self, plan: Plan) -> None:
        pass

    def write(self, batch: Batch) -> None:
        self._staging.write(batch)

    def commit(self, state: State | None) -> None:
        for batch in self._staging.batches():
            self._callback(to_frame(batch.data))
        self._staging.clear()

    def close(self) -> None:
        self._staging.clear()
