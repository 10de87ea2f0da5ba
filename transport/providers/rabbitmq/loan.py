"""Messages that are taken from a queue, and go back to it unless they are acknowledged."""

import queue
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress

from pika.exceptions import AMQPError

from transport.errors import NotFoundError, StoreError
from transport.providers.rabbitmq import RabbitOptions
from transport.providers.rabbitmq.broker import connect, waiting_in

_MESSAGES_AT_ONCE = 5000
_QUIET_SECONDS = 1


class Loan:
    def __init__(self, options: RabbitOptions, name: str) -> None:
        self._name, self._timeout = name, options.timeout
        self._connection = connect(options)
        self._channel = self._connection.channel(self._timeout)
        self._ended = threading.Lock()

    def _waiting(self) -> int:
        if (count := waiting_in(self._channel, self._name, self._timeout)) is None:
            raise NotFoundError(f"There is no queue {self._name!r}. Check queue= and vhost=.")
        return count

    def messages(self, most: int | None) -> Iterator[list[tuple[int, bytes]]]:
        """Tags and bodies of what is in the queue now. Later arrivals wait for the next read."""
        left = self._waiting() if most is None else min(self._waiting(), most)
        while left > 0 and (taken := self._take(min(left, _MESSAGES_AT_ONCE))):
            left -= len(taken)
            yield taken

    def _take(self, count: int) -> list[tuple[int, bytes]]:
        # The prefetch limit counts what is not acknowledged, so each piece needs a new consumer.
        arrivals: queue.SimpleQueue[tuple[int, bytes]] = queue.SimpleQueue()
        self._channel.basic_qos(prefetch_count=count, timeout=self._timeout)
        consumer = self._channel.basic_consume(
            self._name,
            lambda _channel, method, _properties, body: arrivals.put((method.delivery_tag, body)),
            timeout=self._timeout,
        )
        taken: list[tuple[int, bytes]] = []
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
        # Closing would requeue them too, but only after a next read may have counted the queue.
        with suppress(AMQPError, OSError, NotFoundError):
            self._channel.basic_nack(0, multiple=True)
            self._waiting()
        with suppress(AMQPError, OSError):
            self._connection.close()
