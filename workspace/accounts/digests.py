import hashlib


def hash_secret(secret: str) -> str:
    """Return the SHA-256 hex digest. `secret` is random, so it needs no salt or slow hash."""
    return hashlib.sha256(secret.encode(errors="backslashreplace")).hexdigest()
