"""Remove a member together with their runs."""

from asgiref.sync import async_to_sync
from channels.layers import get_channel_layer
from django.contrib.auth.models import User

from workspace.runs import cache_eviction, services
from workspace.runs.models import Run
from workspace.runtime.batches import delete_in_batches


def remove_member(member: User) -> None:
    """Stop the runs of `member`, delete all their data, and close their websockets."""
    member_id = member.pk
    runs = Run.objects.filter(owner=member)
    for run in runs.filter(outcome=Run.Outcome.RUNNING):
        services.delete_run(run)
    delete_in_batches(runs)
    member.delete()
    cache_eviction.evict_owner(member_id)
    async_to_sync(get_channel_layer().group_send)(f"user.{member_id}", {"type": "member.removed"})
