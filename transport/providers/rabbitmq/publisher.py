"""Publishes messages, and waits for the broker to confirm them."""

import threading
from collections.abc import Sequence
from typing import Any

import pika
from pika.exceptions import AMQPError

from transport.errors import StoreError

type Message = tuple[bytes, pika.BasicProperties]


class Publisher:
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

    def publish(self, queue: str, messages: Sequence[Message]) -> None:
        with self._changed:
            self._open = set(range(self._sent + 1, self._sent + len(messages) + 1))
        self._sent += len(messages)
        problem = "did not confirm them in time, or closed the channel (a message may be too large)"
        try:
            for body, properties in messages:
                self._channel.basic_publish("", queue, body, properties, mandatory=True)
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
