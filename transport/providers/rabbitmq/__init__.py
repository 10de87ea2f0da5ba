"""RabbitMQ queues."""

from typing import Literal

from pydantic import NonNegativeInt, PositiveFloat

from transport.contract import Provider
from transport.options import Options, Secret


class RabbitOptions(Options):
    url: str | None = None
    """An `amqp://` or `amqps://` address, in place of `host`, `port` and `vhost`."""
    host: str = "localhost"
    """The broker's name or address."""
    port: int = 5672
    """The broker's port."""
    vhost: str = "/"
    """The virtual host."""
    queue: str | None = None
    """The queue. `table` names one too."""
    username: str | None = None
    """The user to sign in as."""
    password: Secret | None = None
    """The user's password."""
    format: Literal["json", "text"] = "json"
    """How a reader takes a message: as JSON, or as text in a column named `body`."""
    delivery_limit: NonNegativeInt | None = None
    """A quorum queue's `delivery-limit`, if a policy sets it: the broker does not tell of those."""
    timeout: PositiveFloat = 60
    """Seconds to wait for the broker."""

    def location(self) -> str:
        return f"{self.url or f'{self.host}:{self.port}'} {self.queue or ''}".strip()


RABBITMQ = Provider(
    "rabbitmq",
    "RabbitMQ queues",
    RabbitOptions,
    source="transport.providers.rabbitmq.source:RabbitSource",
    sink="transport.providers.rabbitmq.sink:RabbitSink",
    modes=("append",),
    resumes=True,
    drivers={"pika": "pika"},
    tested="real",
)
