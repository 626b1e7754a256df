"""API tokens. The plaintext is returned only at creation."""

import secrets
from contextlib import suppress
from typing import NamedTuple

from django.contrib.auth.models import User
from django.db import OperationalError
from django.utils import timezone

from workspace.accounts.digests import hash_secret
from workspace.accounts.models import ApiToken


def create_token(user: User, name: str, *, capture: bool = True) -> str:
    raw_token = f"sidecall_{secrets.token_urlsafe(32)}"
    user.api_tokens.create(
        name=name, digest=hash_secret(raw_token), ending=raw_token[-4:], capture=capture
    )
    return raw_token


class TokenIdentity(NamedTuple):
    user: User
    capture: bool


def authenticate_token(raw_token: str) -> TokenIdentity | None:
    digest, today = hash_secret(raw_token.strip()), timezone.localdate()
    token = ApiToken.objects.find_by_digest(digest)
    if token is None:
        return None
    if token.last_used != today:
        # A failed write, such as on a full disk, must not block read requests.
        with suppress(OperationalError):
            ApiToken.objects.filter(digest=digest).update(last_used=today)
    return TokenIdentity(token.user, token.capture)


def parse_bearer_token(header: str) -> str | None:
    """Return the token of an Authorization header, or None unless its scheme is Bearer."""
    scheme, _, raw_token = header.partition(" ")
    return raw_token if scheme.lower() == "bearer" else None
