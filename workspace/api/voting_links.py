"""Voting links: the owner's operations, and the two guest operations."""

from typing import Any
from uuid import UUID

from django.core.exceptions import PermissionDenied
from django.http import HttpRequest
from ninja import Router, Status
from ninja.errors import HttpError
from ninja.utils import check_csrf
from typing_extensions import TypedDict

from workspace.accounts import hosts
from workspace.api.arena import VoteBody, get_owned_queue
from workspace.api.auth import ApiRequest
from workspace.api.leaderboard import get_managed_source
from workspace.api.runs import JsonUuid
from workspace.arena import guests, links
from workspace.arena.models import VotingLink
from workspace.arena.types import QueueProgress
from workspace.runtime.lookups import get_or_404

router = Router(tags=["Arena"])


class GuestVoteBody(VoteBody):
    battle: JsonUuid


class SerializedVotingLink(TypedDict):
    """`source` is the id of the vote source that collects the link's votes."""

    url: str
    source: int
    counted: bool
    votes: int


class VotingLinkList(TypedDict):
    links: list[SerializedVotingLink]


def _serialize_link(request: HttpRequest, link: VotingLink) -> SerializedVotingLink:
    return {
        "url": hosts.build_absolute_url(request, link.get_absolute_url()),
        "source": link.source.pk,
        "counted": link.source.counted,
        "votes": link.source.cast.count(),
    }


@router.post("/queues/{queue_id}/links", response={201: Any}, operation_id="create_voting_link")
def create_link(request: ApiRequest, queue_id: UUID) -> Status[SerializedVotingLink]:
    """Creates a link. Anyone with it can see the queue's prompts, tools and answers, and vote."""
    return Status(
        201, _serialize_link(request, links.create_link(get_owned_queue(request, queue_id)))
    )


@router.get("/queues/{queue_id}/links", operation_id="list_voting_links")
def list_links(request: ApiRequest, queue_id: UUID) -> VotingLinkList:
    queue_links = get_owned_queue(request, queue_id).links.select_related("source").order_by("pk")
    return {"links": [_serialize_link(request, link) for link in queue_links]}


@router.delete(
    "/arena/sources/{source_id}/link", response={204: None}, operation_id="close_voting_link"
)
def close_link(request: ApiRequest, source_id: int) -> Status[None]:
    """Closes the voting link. Its votes are retained."""
    source = get_managed_source(request, source_id)
    get_or_404(f"Voting link of source {source_id}", VotingLink, source=source).delete()
    return Status(204, None)


def _get_link_or_404(token: str) -> VotingLink:
    if link := links.find_link(token):
        return link
    raise HttpError(404, "This voting link is closed.")


@router.get("/vote/{token}", auth=None, include_in_schema=False, operation_id="get_guest_progress")
def get_guest_progress(request: HttpRequest, token: str) -> QueueProgress:
    link, voter = _get_link_or_404(token), guests.identify_voter(request)
    links.enforce_view_limit(hosts.get_client_ip(request))
    return links.get_guest_progress(link, voter)


@router.post("/vote/{token}", auth=None, include_in_schema=False, operation_id="cast_guest_vote")
def cast_guest_vote(request: HttpRequest, token: str, body: GuestVoteBody) -> QueueProgress:
    link, voter = _get_link_or_404(token), guests.identify_voter(request)
    if check_csrf(request):
        raise PermissionDenied("The CSRF token is missing or invalid. Reload the page.")
    links.cast_link_vote(link, voter, hosts.get_client_ip(request), body.battle, body.winner)
    return links.get_guest_progress(link, voter)
