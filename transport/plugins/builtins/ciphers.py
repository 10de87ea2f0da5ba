"""Reversible protection, with AES-256-GCM-SIV.

A token is `v1:` and then, in base64, a random nonce and the sealed text `TYPE:VALUE`. That text is
padded, or a token's length would tell `true` from `false`.
"""

import base64
import os

import numpy as np
import pyarrow as pa
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCMSIV

from transport.plugins.builtins.keys import Key
from transport.plugins.builtins.rules import Rule, UnfitError, nulls, wrong_type
from transport.values.casting import try_cast
from transport.values.kinds import Column, as_json, kind, parse_type, storage
from transport.values.text import to_json, to_text
from transport.values.unify import unify_columns

_VERSION = "v1:"
_NONCE_BYTES = 12
_BLOCK_BYTES = 32
_END = b"\x80"
_NOT_OURS = "it was not encrypted with this key, or has been altered. Check the key"


def encrypt(column: str, key: Key) -> Rule:
    seal = AESGCMSIV(key.derived("encryption")).encrypt

    def token(text: bytes, nonce: bytes) -> str:
        padded = text + bytes(-len(text) % _BLOCK_BYTES)
        return _VERSION + base64.b64encode(nonce + seal(nonce, padded, None)).decode()

    def apply(values: Column) -> Column:
        label, texts = _labelled(values)
        random = os.urandom(_NONCE_BYTES * len(texts))
        starts = range(0, len(random), _NONCE_BYTES)
        tokens = [
            None if text is None else token(label + text + _END, random[at : at + _NONCE_BYTES])
            for text, at in zip(texts.cast(pa.large_binary()).to_pylist(), starts, strict=True)
        ]
        return pa.chunked_array([tokens], pa.large_string())

    return Rule("encrypt", column, apply, key=key)


def decrypt(column: str, key: Key) -> Rule:
    unseal = AESGCMSIV(key.derived("encryption")).decrypt

    def opened(token: str) -> bytes:
        try:
            sealed = base64.b64decode(token.removeprefix(_VERSION), validate=True)
            if _VERSION + base64.b64encode(sealed).decode() != token:
                raise UnfitError(_NOT_OURS)
            padded = unseal(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], None)
        except InvalidTag, ValueError:
            raise UnfitError(_NOT_OURS) from None
        return padded.rstrip(b"\0").removesuffix(_END)

    def apply(tokens: Column) -> Column:
        if tokens.null_count == len(tokens):
            return nulls(tokens, pa.null())
        if kind(tokens.type) != "text":
            raise wrong_type(tokens, "the text that `encrypt` makes")
        groups: dict[bytes, dict[int, bytes]] = {}
        for row, token in enumerate(tokens.to_pylist()):
            if token is not None:
                label, _, text = opened(token).partition(b":")
                groups.setdefault(label, {})[row] = text
        values = unify_columns(
            [_restored(label.decode(), list(texts.values())) for label, texts in groups.items()]
        )
        places = np.full(len(tokens), -1)
        places[[row for texts in groups.values() for row in texts]] = np.arange(len(values))
        return values.take(pa.array(places, mask=places < 0))

    return Rule("decrypt", column, apply, key=key)


def _labelled(values: Column) -> tuple[bytes, Column]:
    """A name for the values' type, and the values as text or bytes."""
    match kind(values.type):
        case "bytes":
            return b"bytes:", values
        case "json" | "nested" | "other":
            return b"json:", storage(to_json(values))
        case label:
            return f"{label}:".encode(), to_text(values)


def _restored(label: str, texts: list[bytes]) -> Column:
    raw = pa.chunked_array([texts], pa.large_binary())
    if label == "bytes":
        return raw
    text = raw.cast(pa.large_string())
    if label in {"text", "json"}:
        return text if label == "text" else as_json(text)
    roomier = {
        "integer": (pa.uint64(), parse_type("decimal")),
        "timestamp": (pa.timestamp("ns"),),
        "timestamptz": (pa.timestamp("ns", "UTC"),),
        "time": (pa.time64("ns"),),
    }
    for target in (parse_type(label), *roomier.get(label, ())):
        if (typed := try_cast(text, target)) is not None:
            return typed
    return text
