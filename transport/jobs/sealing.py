"""Encrypts the parts of a job's state that may hold values which a plugin hid."""

import base64
import secrets
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from transport import home
from transport.values.json_values import decode, encode

if TYPE_CHECKING:
    from cryptography.fernet import Fernet

_OWN_KEY = "state/sealing.key"


def seal(content: Any, keys: Sequence[bytes]) -> str:
    """Under the first of the job's 32-byte keys or, if it has none, under the user's own."""
    return _cipher(keys[0] if keys else _own_key()).encrypt(encode(content)).decode()


def unseal(token: str, keys: Sequence[bytes]) -> Any:
    """None if no key here opens it."""
    from cryptography.fernet import InvalidToken

    path = home.own().root / _OWN_KEY
    for key in [*keys, *([path.read_bytes()] if path.exists() else [])]:
        try:
            return decode(_cipher(key).decrypt(token))
        except InvalidToken:
            continue
    return None


def _cipher(key: bytes) -> Fernet:
    from cryptography.fernet import Fernet

    return Fernet(base64.urlsafe_b64encode(key))


def _own_key() -> bytes:
    folder = home.own()
    with folder.lock("sealing"):
        if not (folder.root / _OWN_KEY).exists():
            folder.write(_OWN_KEY, secrets.token_bytes(32))
        return (folder.root / _OWN_KEY).read_bytes()
