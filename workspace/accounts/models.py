"""Account models. Secrets are stored as digests, so a database copy cannot authenticate."""

from datetime import date
from typing import NamedTuple

from django.conf import settings
from django.contrib.auth.models import User
from django.db import DEFAULT_DB_ALIAS, models
from django.utils import timezone

from workspace.runtime import sql

# In the model's order. The timestamps are deferred, because a raw query returns them unconverted.
_USER_FIELDS = [
    field.attname for field in User._meta.fields if not isinstance(field, models.DateTimeField)
]


class TokenMatch(NamedTuple):
    user: User
    capture: bool
    last_used: date | None


class ApiTokenQuerySet(models.QuerySet["ApiToken"]):
    def find_by_digest(self, digest: str) -> TokenMatch | None:
        """Return None unless a token has `digest` and its user is active."""
        # Raw SQL: every API request runs this query, and the ORM takes four times as long.
        user_columns = ", ".join(f"auth_user.{name}" for name in _USER_FIELDS)
        rows = sql.fetch_rows(
            f"SELECT capture, last_used, {user_columns} FROM auth_user "
            "JOIN accounts_apitoken ON user_id = auth_user.id WHERE digest = %s AND is_active",
            digest,
        )
        for capture, last_used, *user_values in rows:
            user = User.from_db(DEFAULT_DB_ALIAS, _USER_FIELDS, user_values)
            return TokenMatch(user, bool(capture), last_used)
        return None


class ApiToken(models.Model):
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="api_tokens")
    name = models.CharField(max_length=100)
    digest = models.CharField(max_length=64, unique=True)
    ending = models.CharField(max_length=4)  # last characters, to identify the token in a list
    capture = models.BooleanField(default=True)
    created = models.DateTimeField(default=timezone.now)
    last_used = models.DateField(null=True)

    objects = ApiTokenQuerySet.as_manager()

    class Meta:
        ordering = ["-created"]

    def __str__(self) -> str:
        return self.name


class Invitation(models.Model):
    """A single-use link that creates a member, or resets the password of `member`."""

    digest = models.CharField(max_length=64, unique=True)
    note = models.CharField(max_length=100, blank=True)
    member = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, null=True)
    expires = models.DateTimeField()

    class Meta:
        ordering = ["-expires"]

    def __str__(self) -> str:
        return self.note


class RateWindow(models.Model):
    digest = models.CharField(max_length=64, primary_key=True)
    spent = models.PositiveIntegerField(default=0)
    ends = models.DateTimeField(db_index=True)

    def __str__(self) -> str:
        return self.digest


class IdempotencyRecord(models.Model):
    """A POST that had an `Idempotency-Key`. It holds no request or response text."""

    digest = models.CharField(max_length=64, primary_key=True)
    status_code = models.PositiveSmallIntegerField(null=True)  # null while the request executes
    resource = models.JSONField(default=dict)  # the response's `id` and `url`
    expires = models.DateTimeField(db_index=True)

    def __str__(self) -> str:
        return self.digest
