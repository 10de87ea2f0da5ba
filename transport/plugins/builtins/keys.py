"""Secret keys: the check that refuses weak ones, and the keys derived for each purpose."""

import numpy as np
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.hmac import HMAC
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from numpy.typing import NDArray
from pydantic import SecretBytes, SecretStr

from transport.documents import REFERENCE
from transport.errors import SettingsError
from transport.values.kinds import Column

type KeyMaterial = str | bytes | SecretStr | SecretBytes

_FEWEST_BYTES = 16
_FEWEST_DISTINCT_BYTES = 6
_HOW = "Make one with secrets.token_hex(32), and keep it."


class Key:
    def __init__(self, given: object) -> None:
        if isinstance(given, SecretStr | SecretBytes):
            given = given.get_secret_value()
        if isinstance(given, str | int):
            # A key read from a file ends in a newline, and must be the same key without it.
            given = str(given).strip()
            if REFERENCE.fullmatch(given):
                raise SettingsError(
                    "The 'key' is a reference, which only job files, auth files and saved "
                    "connections resolve. In Python, give os.environ[NAME]."
                )
            given = given.encode()
        if not isinstance(given, bytes) or not given:
            raise SettingsError(f"The secret 'key' is empty, or is not text or bytes. {_HOW}")
        if len(given) < _FEWEST_BYTES or len(set(given)) < _FEWEST_DISTINCT_BYTES:
            raise SettingsError(
                f"The secret 'key' is too weak: it needs {_FEWEST_BYTES} characters or more, "
                f"{_FEWEST_DISTINCT_BYTES} of them different. {_HOW}"
            )
        self._secret = given
        self._last_signed: dict[str | None, tuple[Column, NDArray[np.uint8]]] = {}
        self.fingerprint = self.derived("fingerprint")[:8].hex()

    def derived(self, purpose: str) -> bytes:
        """A key that says nothing about this one, or about those for other purposes."""
        return HKDF(SHA256(), 32, None, f"transport {purpose} 1".encode()).derive(self._secret)

    def signatures(self, messages: Column, purpose: str | None = None) -> NDArray[np.uint8]:
        """A row of HMAC-SHA-256 for each message, under this key or the one for a purpose."""
        # Each date column of a table asks for the same subjects.
        if (last := self._last_signed.get(purpose)) and last[0].equals(messages):
            return last[1]
        started = HMAC(self.derived(purpose) if purpose else self._secret, SHA256()).copy
        joined = bytearray()
        for message in messages.to_pylist():
            running = started()
            running.update(message)
            joined += running.finalize()
        signed = np.frombuffer(joined, np.uint8).reshape(-1, 32)
        self._last_signed[purpose] = messages, signed
        return signed
