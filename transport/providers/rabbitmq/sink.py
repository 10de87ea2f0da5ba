"""Publishes a persistent JSON message for each row, and waits for the broker to confirm them."""

import threading
from contextlib import closing
from typing import Any

import pika
import pyarrow as pa
from pika.exceptions import AMQPError

from transport.contract import Batch, Plan, Sink, State
from transport.errors import StoreError
from transport.formats.json_records import json_lines
from transport.providers.rabbitmq import RabbitOptions
from transport.providers.rabbitmq.broker import connect, waiting_in
from transport.providers.staging import Staging

_MESSAGES_AT_ONCE = 5000
_PERSISTENT_JSON = pika.BasicProperties("application/json", delivery_mode=2)


class RabbitSink(Sink):
    schemaless = True

    def __init__(self, options: RabbitOptions) -> None:
        self._options = options
        self._staging = Staging()

    def default_stream(self) -> str | None:
        return self._options.queue

    def _waiting(self, stream: str) -> int | None:
        with closing(connect(self._options)) as connection:
            return waiting_in(connection.channel(), stream, self._options.timeout)

    def describe(self, stream: str) -> pa.Schema | None:
        exists = self._staging.plans(stream) or self._waiting(stream) is not None
        return pa.schema([]) if exists else None

    def has_rows(self, stream: str) -> bool:
        return self._staging.holds(stream) or bool(self._waiting(stream))

    def prepare(self, plan: Plan) -> None:
        self._staging.prepare(plan)

    def write(self, batch: Batch) -> None:
        self._staging.write(batch)

    def commit(self, state: State | None) -> None:
        timeout = self._options.timeout
        with closing(connect(self._options)) as connection:
            publisher = _Publisher(connection.channel(timeout), timeout)
            for step in self._staging:
                if isinstance(step, Batch):
                    for start in range(0, len(step.data), _MESSAGES_AT_ONCE):
                        lines = json_lines(step.data.slice(start, _MESSAGES_AT_ONCE))
                        publisher.publish(step.stream, lines.splitlines())
                elif step.create and waiting_in(connection.channel(), step.stream, timeout) is None:
                    connection.channel().queue_declare(step.stream, durable=True, timeout=timeout)
        self._staging.clear()

    def close(self) -> None:
        self._staging.clear()


class _Publisher:
    def __init__(self, channel: Any, timeout: float) -> None:
        self._channel, self._timeout = channel, timeout
        self._sent = self._confirmed = self._refused = 0
        self._open: set[int] = set()
        self._changed = threading.Condition()
        channel.add_on_return_callback(self._on_return)
        channel.confirm_delivery(self._on_confirm, timeout)

    def _on_return(self, *_: object) -> None:
        """The queue is gone. The broker confirms such a message all the same, afterwards."""
        with self._changed:
            self._confirmed, self._refused = self._confirmed - 1, self._refused + 1

    def _on_confirm(self, frame: Any) -> None:
        last = frame.method.delivery_tag
        with self._changed:
            settled = {t for t in self._open if t <= last} if frame.method.multiple else {last}
            self._open -= settled
            if isinstance(frame.method, pika.spec.Basic.Ack):
                self._confirmed += len(settled)
            else:
                self._refused += len(settled)
            self._changed.notify()

    def publish(self, queue: str, bodies: list[bytes]) -> None:
        with self._changed:
            self._open = set(range(self._sent + 1, self._sent + len(bodies) + 1))
        self._sent += len(bodies)
        problem = "did not confirm them in time, or closed the channel (a message may be too large)"
        try:
            for body in bodies:
                self._channel.basic_publish("", queue, body, _PERSISTENT_JSON, mandatory=True)
            with self._changed:
                idle = 0
                while self._open and idle < self._timeout and self._channel.is_open:
                    idle = 0 if self._changed.wait(1) else idle + 1
        except AMQPError as error:
            problem = f"failed ({type(error).__name__})"
        if self._refused:
            problem = f"refused {self._refused}: the queue is full or was deleted"
        if self._confirmed < self._sent:
            raise StoreError(
                f"{self._confirmed} rows were accepted by {queue!r}. "
                f"Of the rest, RabbitMQ {problem}."
            )
