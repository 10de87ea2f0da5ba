"""fsspec's SFTP file system, which by itself would give a password to any server."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import paramiko
from fsspec.implementations.sftp import SFTPFileSystem

from transport.errors import StoreError


class _KnownHost(paramiko.MissingHostKeyPolicy):  # type: ignore[misc]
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


class Sftp(SFTPFileSystem):  # type: ignore[misc]
    def __init__(self, host_key: str | None = None, **arguments: Any) -> None:
        super().__init__(**{"host_key_policy": _KnownHost(host_key)} | arguments)
        self.ftp.get_channel().settimeout(arguments["timeout"])

    def _open(self, path: str, mode: str = "rb", **arguments: Any) -> Any:
        file = super()._open(path, mode, **arguments)
        # Otherwise each 32 kB waits for a round trip of its own.
        file.prefetch(max_concurrent_requests=64)
        return file

    def touch_like(self, path: str, like: str) -> None:
        """Make an empty file with another's permissions, if that one exists."""
        with suppress(FileNotFoundError):
            mode = self.ftp.stat(like).st_mode & 0o777
            self.ftp.open(path, "wb").close()
            self.ftp.chmod(path, mode)

    def disconnect(self) -> None:
        self.client.close()
