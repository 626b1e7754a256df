from django.db import models


class Content(models.Model):
    """One node of `splitting`: compressed JSON text, with references to other rows of its owner.

    `digest` is not unique. Concurrent transactions each insert a copy, because waiting for one
    another could deadlock them.
    """

    # Not a foreign key: the rows of a deleted user are collected like any other unreferenced rows.
    owner_id = models.BigIntegerField()
    digest = models.BinaryField()
    data = models.BinaryField()

    class Meta:
        indexes = [models.Index(fields=["owner_id", "digest"], name="content_digest")]

    def __str__(self) -> str:
        return str(self.pk)


class Reference(models.Model):
    """Keeps `content` stored for a referrer or for a parent `Content`.

    A reference with neither is released. The released references are the collector's work queue.
    """

    content = models.ForeignKey(Content, models.DO_NOTHING, related_name="references")
    referrer_id = models.UUIDField(null=True)  # a run or a suite result
    parent_id = models.BigIntegerField(null=True)

    class Meta:
        indexes = [
            models.Index(
                fields=["referrer_id", "content"],
                condition=models.Q(referrer_id__isnull=False),
                name="reference_referrer",
            ),
            models.Index(
                fields=["parent_id"],
                condition=models.Q(parent_id__isnull=False),
                name="reference_parent",
            ),
            models.Index(
                fields=["id"],
                condition=models.Q(referrer_id=None, parent_id=None),
                name="reference_released",
            ),
        ]

    def __str__(self) -> str:
        return str(self.pk)
