from collections.abc import Collection

from django.conf import settings
from django.db import models
from django.utils import timezone

from workspace.runtime import sql


class CachedReplyQuerySet(sql.FastInsertQuerySet["CachedReply"]):
    def fetch_latest(self, owner_id: int, keys: Collection[str]) -> dict[str, tuple[str, object]]:
        """Return the newest row's ciphertext and raw conversation id for each stored key."""
        if not keys:
            return {}
        rows = sql.fetch_rows(
            'SELECT id, "key", sealed, conversation FROM gateway_keptturn '
            f'WHERE owner_id = %s AND "key" IN ({sql.format_placeholders(len(keys))})',
            owner_id,
            *keys,
        )
        return {
            key: (ciphertext, conversation) for _, key, ciphertext, conversation in sorted(rows)
        }


class CachedReply(models.Model):
    """A cached reply in its provider's native format, restored when a client sends it back."""

    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, db_index=False)
    key = models.CharField(max_length=64)  # a digest of the reply as the client received it
    # The capture of this reply, whose deletion cascades. Null if capture was off.
    run = models.ForeignKey("runs.Run", models.CASCADE, null=True, related_name="+")
    conversation = models.UUIDField()
    created = models.DateTimeField(default=timezone.now, db_index=True)
    # Encrypted, because the row is stored even when capture is off.
    ciphertext = models.TextField(db_column="sealed")

    objects = CachedReplyQuerySet.as_manager()

    class Meta:
        db_table = "gateway_keptturn"
        indexes = [models.Index(fields=["owner", "key"], name="kept_turn")]

    def __str__(self) -> str:
        return self.key
