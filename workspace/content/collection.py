"""Deletes the content that nothing references.

Deleting a referrer only releases its references. Collection follows the commit, in short
transactions, and any later collection finishes one that was interrupted.
"""

from collections.abc import Collection
from uuid import UUID

from django.db import connection, transaction
from django.db.models import Exists, Model, OuterRef

from workspace.content.models import Content, Reference
from workspace.runtime import sql

_BATCH_SIZE = 200
_COLLECTOR_LOCK_ID = 0x5CA11C0


def release_referrers(referrer_ids: Collection[UUID]) -> None:
    """Call it in the transaction that deletes the referrers, after their rows are deleted."""
    placeholders = sql.format_placeholders(len(referrer_ids))
    statement = (
        f"UPDATE content_reference SET referrer_id = NULL WHERE referrer_id IN ({placeholders})"
    )
    if referrer_ids and sql.execute_statement(statement, *referrer_ids):
        transaction.on_commit(collect_garbage, robust=True)


def release_deleted_referrer(instance: Model, **_: object) -> None:
    """The `post_delete` receiver of each model whose rows are referrers."""
    release_referrers([instance.pk])


def _list_released_references() -> list[tuple[int, int]]:
    return sql.fetch_rows(
        "SELECT id, content_id FROM content_reference "
        "WHERE referrer_id IS NULL AND parent_id IS NULL ORDER BY id LIMIT %s",
        _BATCH_SIZE,
    )


@transaction.atomic
def collect_batch() -> int:
    """Delete some released references and the content that only they had. Return their count."""
    if connection.vendor == "postgresql":
        # Two collectors could each see the other's reference, and both retain the content.
        sql.fetch_rows("SELECT pg_advisory_xact_lock(%s)", _COLLECTOR_LOCK_ID)
    released = dict(_list_released_references())
    Reference.objects.filter(id__in=released).delete()
    unreferenced = Content.objects.filter(
        ~Exists(Reference.objects.filter(content=OuterRef("id")))
    ).values_list("id", flat=True)
    # The lock waits for writers that are reusing a row. Only a later query sees their references.
    locked_ids = list(unreferenced.filter(id__in=released.values()).select_for_update())
    deleted_ids = list(unreferenced.filter(id__in=locked_ids))
    Reference.objects.filter(parent_id__in=deleted_ids).update(parent_id=None)
    Content.objects.filter(id__in=deleted_ids).delete()
    return len(released)


def collect_garbage() -> None:
    """Delete all unreferenced content. Call it outside a transaction."""
    while _list_released_references():
        collect_batch()
