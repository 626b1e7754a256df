import secrets
import uuid

from django.conf import settings
from django.db import models
from django.utils import timezone

from workspace.runs.models import Run
from workspace.runtime.json_field import JsonTextField


def new_secret() -> str:
    return secrets.token_urlsafe(24)


class LinkQuerySet(models.QuerySet["Link"]):
    def exclude_expired(self) -> "LinkQuerySet":
        return self.exclude(expires__lte=timezone.now())


class Link(models.Model):
    """A snapshot that anyone with the secret may read. Revoking deletes it."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    secret = models.CharField(max_length=32, unique=True, default=new_secret)
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, db_index=False)
    # Deleting a run deletes its links. Null for other kinds of snapshot.
    run = models.ForeignKey(Run, models.CASCADE, null=True)
    kind = models.CharField(max_length=20)
    subject = models.CharField(max_length=80)
    title = JsonTextField[str]()  # JSON, so that it can hold NUL and lone surrogates
    digest = models.CharField(max_length=64)
    snapshot = models.BinaryField()  # JSON, compressed with zlib
    created = models.DateTimeField(default=timezone.now)
    expires = models.DateTimeField(null=True)

    objects = LinkQuerySet.as_manager()

    class Meta:
        ordering = ["-created"]
        indexes = [models.Index(fields=["owner", "subject"], name="link_subject")]

    def __str__(self) -> str:
        return self.subject

    def get_absolute_url(self) -> str:
        return f"/s/{self.secret}"
