"""Encrypts keys and headers under the workspace's secret key, which is not in the database."""

import base64
import zlib
from functools import lru_cache
from typing import TYPE_CHECKING

from django.conf import settings
from django.utils.crypto import salted_hmac

from workspace.common import json_text
from workspace.common.json_text import JsonObject

if TYPE_CHECKING:
    from cryptography.fernet import Fernet


@lru_cache(maxsize=1)
def _build_cipher(secret_key: str) -> "Fernet":
    from cryptography.fernet import Fernet

    key = salted_hmac("sidecall.vault", "", secret_key, algorithm="sha256").digest()
    return Fernet(base64.urlsafe_b64encode(key))


def encrypt_secrets(secrets: JsonObject) -> str:
    if not secrets:
        return ""
    return (
        _build_cipher(settings.SECRET_KEY)
        .encrypt(zlib.compress(json_text.dump_bytes(secrets)))
        .decode()
    )


def decrypt_secrets(ciphertext: str) -> JsonObject | None:
    """Return the secrets, or None if `ciphertext` was encrypted with another secret key."""
    if not ciphertext:
        return {}
    from cryptography.fernet import InvalidToken

    try:
        plaintext = _build_cipher(settings.SECRET_KEY).decrypt(ciphertext)
    except InvalidToken:
        return None
    if not plaintext.startswith(b"{"):  # Version 0.1.0 stored uncompressed JSON.
        plaintext = zlib.decompress(plaintext)
    secrets: JsonObject = json_text.loads(plaintext.decode())
    return secrets
