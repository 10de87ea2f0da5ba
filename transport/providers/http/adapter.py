"""A requests adapter whose waiting requests can be woken from another thread."""

import socket
import weakref
from contextlib import suppress
from typing import Any

from requests.adapters import HTTPAdapter


class InterruptibleAdapter(HTTPAdapter):
    def __init__(self, pool_size: int) -> None:
        super().__init__(pool_maxsize=pool_size)
        self._sockets: weakref.WeakSet[socket.socket] = weakref.WeakSet()

    def get_connection_with_tls_context(self, *args: Any, **settings: Any) -> Any:
        pool: Any = super().get_connection_with_tls_context(*args, **settings)
        if "ConnectionCls" not in vars(pool):
            pool.ConnectionCls = _recording(pool.ConnectionCls, self._sockets)
        return pool

    def close(self) -> None:
        for open_socket in self._sockets.copy():
            # A TLS socket's own shutdown would take its state from under the thread that reads.
            with suppress(OSError):
                socket.socket.shutdown(open_socket, socket.SHUT_RDWR)
        super().close()


def _recording(connection: Any, sockets: weakref.WeakSet[socket.socket]) -> type:
    def connect(self: Any) -> None:
        connection.connect(self)
        if isinstance(self.sock, socket.socket):
            sockets.add(self.sock)

    return type(connection.__name__, (connection,), {"connect": connect})
