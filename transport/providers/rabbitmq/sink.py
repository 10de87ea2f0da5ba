"""Publishes a persistent JSON message for each row, and waits for the broker to confirm them."""

from contextlib import closing

import pika
import pyarrow as pa

from transport.contract import Batch, Plan, Sink, State
from transport.formats.json_records import json_lines
from transport.providers.rabbitmq import RabbitOptions
from transport.providers.rabbitmq.broker import connect, waiting_in
from transport.providers.rabbitmq.publisher import Publisher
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
            publisher = Publisher(connection.channel(timeout), timeout)
            for step in self._staging:
                if isinstance(step, Batch):
                    for start in range(0, len(step.data), _MESSAGES_AT_ONCE):
                        lines = json_lines(step.data.slice(start, _MESSAGES_AT_ONCE))
                        messages = [(line, _PERSISTENT_JSON) for line in lines.splitlines()]
                        publisher.publish(step.stream, messages)
                elif step.create and waiting_in(connection.channel(), step.stream, timeout) is None:
                    connection.channel().queue_declare(step.stream, durable=True, timeout=timeout)
        self._staging.clear()

    def close(self) -> None:
        self._staging.clear()
