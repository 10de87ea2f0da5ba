"""Messages that are taken from a queue, and go back to it unless they are acknowledged."""

import queue
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from pika.exceptions import AMQPError

from transport.errors import NotFoundError, StoreError
from transport.providers.rabbitmq import RabbitOptions
from transport.providers.rabbitmq.broker import connect, delivery_limit, waiting_in
from transport.providers.rabbitmq.publisher import Message, Publisher

_MESSAGES_AT_ONCE = 5000
_QUIET_SECONDS = 1
_RETURNS = "x-delivery-count"


class Loan:
    def __init__(self, options: RabbitOptions, name: str) -> None:
        self._name, self._timeout = name, options.timeout
        self._connection = connect(options)
        self._channel = self._connection.channel(self._timeout)
        self._ended = threading.Lock()
        self._limit = options.delivery_limit
        self._last_chance: dict[int, Message] = {}
        """Messages that a quorum queue would drop if they went back once more."""

    def _waiting(self) -> int:
        if (count := waiting_in(self._channel, self._name, self._timeout)) is None:
            raise NotFoundError(f"There is no queue {self._name!r}. Check queue= and vhost=.")
        return count

    @property
    def at_delivery_limit(self) -> int:
        return len(self._last_chance)

    def messages(self, most: int | None) -> Iterator[list[tuple[int, bytes]]]:
        """Tags and bodies of what is in the queue now. Later arrivals wait for the next read."""
        left = self._waiting() if most is None else min(self._waiting(), most)
        while left > 0 and (taken := self._take(min(left, _MESSAGES_AT_ONCE))):
            left -= len(taken)
            for tag, body, properties in taken:
                if self._is_last_chance((properties.headers or {}).get(_RETURNS)):
                    self._last_chance[tag] = body, properties
            yield [(tag, body) for tag, body, _ in taken]

    def _is_last_chance(self, returns: object) -> bool:
        if not isinstance(returns, int):
            return False
        if self._limit is None:
            self._limit = delivery_limit(self._connection, self._name, self._timeout)
        return 0 <= self._limit <= returns

    def _take(self, count: int) -> list[tuple[int, bytes, Any]]:
        # The prefetch limit counts what is not acknowledged, so each piece needs a new consumer.
        arrivals: queue.SimpleQueue[tuple[int, bytes, Any]] = queue.SimpleQueue()
        self._channel.basic_qos(prefetch_count=count, timeout=self._timeout)
        consumer = self._channel.basic_consume(
            self._name,
            lambda _, method, properties, body: arrivals.put(
                (method.delivery_tag, body, properties)
            ),
            timeout=self._timeout,
        )
        taken: list[tuple[int, bytes, Any]] = []
        quiet = 0
        while len(taken) < count:
            try:
                taken.append(arrivals.get(timeout=_QUIET_SECONDS))
                quiet = 0
            except queue.Empty:
                quiet += _QUIET_SECONDS
                # Another consumer may have taken the rest, or they may have expired.
                if quiet > _QUIET_SECONDS and not self._waiting() and arrivals.empty():
                    break
                if quiet >= self._timeout:
                    raise StoreError(
                        f"Queue {self._name!r} holds messages and delivers none. "
                        "It may be reserved for a single active consumer."
                    ) from None
        self._channel.basic_cancel(consumer, timeout=self._timeout)
        return taken

    def acknowledge(self, tags: Sequence[int]) -> None:
        """Let the queue drop these messages, and give back any others."""
        for tag in tags if self._last_chance else ():
            self._last_chance.pop(tag, None)
        try:
            if tags and tags[-1] == len(tags):
                self._channel.basic_ack(tags[-1], multiple=True)
            else:
                for tag in tags:
                    self._channel.basic_ack(tag)
            # An acknowledgement has no reply, so this round trip shows that it was taken.
            self._waiting()
        except AMQPError, OSError:
            raise StoreError(
                f"The messages went back to {self._name!r} before they were acknowledged, so "
                "they will be read again. The reader was closed, the queue was read again, or "
                "the broker's consumer_timeout passed."
            ) from None
        finally:
            self.give_back()

    def give_back(self) -> None:
        if not self._ended.acquire(blocking=False):
            return
        try:
            self._renew()
        finally:
            self._return_and_close()

    def _renew(self) -> None:
        """Put a copy in place of each message that could not go back, so its count starts anew."""
        if not self._last_chance:
            return
        for _, properties in self._last_chance.values():
            del properties.headers[_RETURNS]
            # The broker refuses a message that names another user as its sender.
            properties.user_id = None
        try:
            publisher = Publisher(self._connection.channel(self._timeout), self._timeout)
            publisher.publish(self._name, list(self._last_chance.values()))
            for tag in self._last_chance:
                self._channel.basic_ack(tag)
        except AMQPError, OSError, StoreError:
            raise StoreError(
                f"{len(self._last_chance)} messages of {self._name!r} reached its delivery limit "
                "and could not be published again, so RabbitMQ drops or dead-letters them."
            ) from None

    def _return_and_close(self) -> None:
        # Closing would requeue them too, but only after a next read may have counted the queue.
        with suppress(AMQPError, OSError, NotFoundError):
            self._channel.basic_nack(0, multiple=True)
            self._waiting()
        with suppress(AMQPError, OSError):
            self._connection.close()
