"""Voting links, by which guests vote on a queue."""

from collections.abc import Iterator
from uuid import UUID

from django.db import transaction

from workspace.accounts import rate_limits
from workspace.arena import queues, voting
from workspace.arena.models import Queue, Source, VotingLink
from workspace.arena.outcomes import Winner
from workspace.arena.types import BlindBattle, BlindToolResult, QueueProgress
from workspace.arena.voting import Voter
from workspace.common.errors import BadInput
from workspace.sharing.redaction import Scrubber

MINUTE, DAY = 60, 24 * 60 * 60
MAX_VOTES_PER_IP_PER_MINUTE = 60
MAX_VOTES_PER_IP_PER_DAY = 1000
MAX_VOTES_PER_LINK_PER_DAY = 5000
MAX_VIEWS_PER_IP_PER_MINUTE = 240


@transaction.atomic
def create_link(queue: Queue) -> VotingLink:
    source = Source.objects.create(kind=Source.Kind.LINK, owner=queue.owner, name="")
    source.name = f"Link {source.pk}: {queue.title}"[:300]
    source.save(update_fields=["name"])
    return VotingLink.objects.create(queue=queue, source=source)


def find_link(token: str) -> VotingLink | None:
    return VotingLink.objects.filter(token=token).first() if token.isalnum() else None


def _iter_tool_results(battle: BlindBattle | None) -> Iterator[BlindToolResult]:
    if battle is None or "answers" not in battle:
        return
    for turn in (*battle["answers"]["a"]["turns"], *battle["answers"]["b"]["turns"]):
        for message in turn["input"]:
            if message["role"] == "tool":
                yield from message["results"]


def get_guest_progress(link: VotingLink, voter: Voter) -> QueueProgress:
    """Return the queue progress of `voter`, with the owner's keys and URLs redacted."""
    scrubber = Scrubber.from_user(link.queue.owner)
    view = queues.get_progress(link.queue, voter)
    for result in _iter_tool_results(view["battle"]):
        redact = scrubber.redact_error if result["is_error"] else scrubber.redact_raw_output
        result["content"] = redact(result["content"])
    return view | {"battle": scrubber.redact_content(view["battle"])}


def enforce_view_limit(ip_address: str) -> None:
    rate_limits.consume_quota(f"guest-looks:{ip_address}", MAX_VIEWS_PER_IP_PER_MINUTE, MINUTE)


def cast_link_vote(
    link: VotingLink, voter: Voter, ip_address: str, battle_id: UUID, winner: Winner
) -> None:
    # A guest can clear their cookies, so the limits apply per IP address and per link.
    rate_limits.consume_quota(
        f"guest-votes-minute:{ip_address}", MAX_VOTES_PER_IP_PER_MINUTE, MINUTE
    )
    rate_limits.consume_quota(f"guest-votes-day:{ip_address}", MAX_VOTES_PER_IP_PER_DAY, DAY)
    rate_limits.consume_quota(f"link-votes:{link.token}", MAX_VOTES_PER_LINK_PER_DAY, DAY)
    battle = link.queue.battles.filter(pk=battle_id).first()
    if battle is None:
        raise BadInput(f"Battle {battle_id} is not in this link's queue.", pointer="/battle")
    # Excluding a link from the ratings must not exclude the votes of its owner.
    is_owner = voter.user is not None and voter.user.pk == battle.owner_id
    voting.cast_vote(battle, voter, winner, None if is_owner else link.source)
