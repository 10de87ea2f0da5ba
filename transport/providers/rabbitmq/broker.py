"""Connects to a RabbitMQ broker."""

import re
import socket
from contextlib import suppress
from typing import Any

import pika
from pika.adapters.thread_safe_connection import Connection
from pika.exceptions import AMQPError, ChannelClosedByBroker

from transport.errors import StoreError
from transport.providers.rabbitmq import RabbitOptions

_NOT_FOUND = 404
_DEFAULT_DELIVERY_LIMIT = 20
_DIFFERENCE = re.compile(
    r"arg '(x-[\w-]+)'.* current is (?:the value )?'(.*?)'(?: of type '(\w+)')?$"
)


def _parameters(options: RabbitOptions) -> Any:
    if options.url:
        return pika.URLParameters(options.url)
    return pika.ConnectionParameters(options.host, options.port, options.vhost)


def address_of(options: RabbitOptions) -> tuple[str, int, str]:
    """The virtual host, the same however its settings spell it."""
    parameters = _parameters(options)
    host = parameters.host
    with suppress(OSError):
        host = min(socket.gethostbyname_ex(host)[2])
    return host, parameters.port, parameters.virtual_host


def connect(options: RabbitOptions) -> Any:
    """A connection with a thread of its own, so heartbeats go on while a notebook is idle."""
    parameters = _parameters(options)
    if options.username is not None:
        password = options.password.get_secret_value() if options.password else ""
        parameters.credentials = pika.PlainCredentials(options.username, password)
    parameters.blocked_connection_timeout = options.timeout
    try:
        return Connection(parameters, timeout=options.timeout)
    except (AMQPError, OSError) as error:
        raise StoreError(
            f"Could not connect to RabbitMQ at {parameters.host}:{parameters.port} "
            f"({type(error).__name__}). Check host, port, vhost, username and password."
        ) from None


def waiting_in(channel: Any, queue: str, timeout: float) -> int | None:
    """The messages that are ready. None if there is no such queue, which closes the channel."""
    try:
        declared = channel.queue_declare(queue, passive=True, timeout=timeout)
    except ChannelClosedByBroker as error:
        if error.reply_code != _NOT_FOUND:
            raise
        return None
    return int(declared.method.message_count)


def delivery_limit(connection: Any, queue: str, timeout: float) -> int:
    """How often a message may return to an existing quorum queue before it is dropped.

    AMQP shows a queue's arguments only one at a time, in its refusal of a declaration that differs.
    """
    known: dict[str, Any] = {"x-queue-type": "quorum"}
    while "x-delivery-limit" not in known:
        try:
            channel = connection.channel(timeout)
            channel.queue_declare(queue, durable=True, arguments=known, timeout=timeout)
            break
        except ChannelClosedByBroker as error:
            found = _DIFFERENCE.search(error.reply_text)
        if not found or found[1] in known:
            break
        name, value, value_type = found.groups()
        is_number = value_type != "longstr" and value.lstrip("-").isdecimal()
        known[name] = (
            int(value) if is_number else value == "true" if value_type == "bool" else value
        )
    return int(known.get("x-delivery-limit", _DEFAULT_DELIVERY_LIMIT))
