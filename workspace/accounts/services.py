"""Owner and member lookup, sign-in links and invitations."""

import secrets
from contextlib import suppress
from datetime import timedelta

from django.contrib.auth.hashers import make_password
from django.contrib.auth.models import User
from django.core import signing
from django.core.exceptions import PermissionDenied
from django.db import IntegrityError, transaction
from django.db.models import QuerySet
from django.utils import timezone

from workspace.accounts.digests import hash_secret
from workspace.accounts.models import Invitation

SIGN_IN_LINK_TTL = timedelta(days=1)
INVITATION_TTL = timedelta(days=7)


def get_or_create_owner() -> User:
    user, _ = User.objects.get_or_create(
        is_superuser=True, defaults={"username": "owner", "password": make_password(None)}
    )
    return user


def list_members() -> QuerySet[User]:
    return User.objects.filter(is_superuser=False).order_by("username")


def require_owner(user: User) -> None:
    if not user.is_superuser:
        raise PermissionDenied("This operation requires the workspace owner's account.")


def _build_link_signer(user: User) -> signing.TimestampSigner:
    # The salt includes the password hash, so a password change invalidates earlier links.
    return signing.TimestampSigner(sep=".", salt=f"sign-in:{user.password}")


def create_sign_in_path() -> str:
    return f"/sign-in?token={_build_link_signer(get_or_create_owner()).sign('owner')}"


def authenticate_link_token(token: str) -> User | None:
    user = get_or_create_owner()
    try:
        _build_link_signer(user).unsign(token, max_age=SIGN_IN_LINK_TTL)
    except signing.BadSignature:
        return None
    return user


def create_invitation(note: str = "", member: User | None = None) -> str:
    """Return the path of a new invitation link, or of a password reset link for `member`."""
    if member:
        Invitation.objects.filter(member=member).delete()
    secret = secrets.token_urlsafe(24)
    expires = timezone.now() + INVITATION_TTL
    Invitation.objects.create(digest=hash_secret(secret), note=note, member=member, expires=expires)
    return f"/join/{secret}"


def list_pending_invitations() -> QuerySet[Invitation]:
    return Invitation.objects.filter(expires__gt=timezone.now()).select_related("member")


def find_invitation(secret: str) -> Invitation | None:
    return list_pending_invitations().filter(digest=hash_secret(secret)).first()


def accept_invitation(invitation: Invitation, user: User) -> bool:
    """Atomically save `user` and delete `invitation`. Return False if it is used or expired.

    Also return False if the username is taken. At most one concurrent caller gets True.
    """
    with suppress(IntegrityError), transaction.atomic():
        if list_pending_invitations().filter(pk=invitation.pk).delete()[0]:
            user.save()
            return True
    return False
