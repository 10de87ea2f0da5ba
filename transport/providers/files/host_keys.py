"""Makes sure of an SFTP server before a password goes to it. fsspec would trust any."""

from pathlib import Path
from typing import Any

import paramiko

from transport.errors import StoreError


class KnownHost(paramiko.MissingHostKeyPolicy):  # type: ignore[misc]
    """Accepts the key with the given fingerprint, or else the one in `~/.ssh/known_hosts`."""

    def __init__(self, fingerprint: str | None) -> None:
        self._fingerprint = fingerprint

    def missing_host_key(self, client: Any, hostname: str, key: Any) -> None:
        known = Path("~/.ssh/known_hosts").expanduser()
        if self._fingerprint is not None:
            trusted = key.fingerprint == self._fingerprint.strip().rstrip("=")
        else:
            trusted = known.exists() and paramiko.HostKeys(str(known)).check(hostname, key)
        if not trusted:
            client.close()
            raise StoreError(
                f"The SFTP server {hostname} showed a key that is not the known one. If its "
                f"administrator confirms that key, give host_key={key.fingerprint!r}."
            )
