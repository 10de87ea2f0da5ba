"""Opens Ansible Vault secrets, in memory only."""

import hashlib
import hmac
import os
from pathlib import Path

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.padding import PKCS7

from transport.errors import NotFoundError, SettingsError

HEADER = "$ANSIBLE_VAULT;"
_FORMATS = (["1.1", "AES256"], ["1.2", "AES256"])
_ROUNDS = 10_000


class VaultError(Exception):
    """A secret cannot be opened. The caller knows where it is."""


def read_password(path: str | os.PathLike[str]) -> bytes:
    try:
        password = Path(path).expanduser().read_bytes().strip()
    except FileNotFoundError:
        raise NotFoundError(f"There is no file {os.fspath(path)!r}. Check --secret.") from None
    if not password:
        raise SettingsError(f"{os.fspath(path)} is empty. Give --secret the vault's password file.")
    return password


def opened(secret: str, password: bytes | None) -> str:
    header, *lines = secret.split() or [""]
    if not header.startswith(HEADER) or header.split(";")[1:3] not in _FORMATS:
        raise VaultError("this is not an Ansible Vault 1.1 or 1.2 secret. Encrypt it again")
    if password is None:
        raise VaultError("this is a vault secret. Give its password file with --secret")
    try:
        salt, tag, sealed = map(bytes.fromhex, bytes.fromhex("".join(lines)).split(b"\n"))
    except ValueError:
        raise VaultError("the vault secret is cut off or damaged. Encrypt it again") from None
    keys = hashlib.pbkdf2_hmac("sha256", password, salt, _ROUNDS, dklen=80)
    if not hmac.compare_digest(hmac.digest(keys[32:64], sealed, "sha256"), tag):
        raise VaultError("the password does not open this vault secret. Check the --secret file")
    cipher = Cipher(algorithms.AES(keys[:32]), modes.CTR(keys[64:])).decryptor()
    padding = PKCS7(128).unpadder()
    try:
        return (padding.update(cipher.update(sealed)) + padding.finalize()).decode()
    except ValueError:
        raise VaultError("the vault secret is not UTF-8 text. Encrypt it again") from None
