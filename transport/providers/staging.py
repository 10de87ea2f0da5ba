"""Holds writes until the commit, for stores that have no transaction to hold them."""

from collections.abc import Iterator

from transport.contract import Batch, Plan, Sink
from transport.values.spool import Spool


class Staging:
    """Plans and batches in the order that they came. The rows wait in a private file."""

    def __init__(self) -> None:
        self._steps: list[Plan | tuple[str, tuple[str, ...]]] = []
        self._spool: Spool | None = None
        self.rows = 0

    def prepare(self, plan: Plan) -> None:
        self._steps.append(plan)

    def write(self, batch: Batch) -> None:
        self._spool = self._spool or Spool()
        self._spool.add(batch.data)
        self._steps.append((batch.stream, batch.key))
        self.rows += len(batch.data)

    def holds(self, stream: str) -> bool:
        """Whether any row of the stream is staged."""
        return any(not isinstance(step, Plan) and step[0] == stream for step in self._steps)

    def plans(self, stream: str) -> list[Plan]:
        return [step for step in self._steps if isinstance(step, Plan) and step.stream == stream]

    def __iter__(self) -> Iterator[Plan | Batch]:
        tables = iter(self._spool or ())
        for step in self._steps:
            yield step if isinstance(step, Plan) else Batch(step[0], next(tables), step[1])

    def batches(self) -> Iterator[Batch]:
        return (step for step in self if isinstance(step, Batch))

    def clear(self) -> None:
        if self._spool is not None:
            self._spool.close()
        self._steps, self._spool, self.rows = [], None, 0


class SendingSink(Sink):
    """A sink for a receiver that cannot be looked into. Its `commit` sends what is staged."""

    schemaless = True

    def __init__(self) -> None:
        self._staging = Staging()

    def describe(self, stream: str) -> None:
        return None

    def prepare(self, plan: Plan) -> None:
        pass

    def write(self, batch: Batch) -> None:
        self._staging.write(batch)

    def close(self) -> None:
        self._staging.clear()
