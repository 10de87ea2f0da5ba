"""Calls a function with rows once they are committed."""

from transport.contract import State
from transport.frames import to_frame
from transport.providers.callback import CallbackOptions
from transport.providers.staging import SendingSink


class CallbackSink(SendingSink):
    keeps_dictionaries = True

    def __init__(self, options: CallbackOptions) -> None:
        self._callback = options.callback
        super().__init__()

    def default_stream(self) -> str:
        return "callback"

    def commit(self, state: State | None) -> None:
        for batch in self._staging.batches():
            self._callback(to_frame(batch.data))
        self._staging.clear()
