"""Lists, exports, excludes and deletes vote sources."""

from collections.abc import Callable, Iterator
from functools import cache
from itertools import repeat

from django.contrib.auth.models import User
from django.db.models import Q, QuerySet
from typing_extensions import TypedDict

from workspace.arena import imports, toolsets
from workspace.arena.model_names import load_model_names
from workspace.arena.models import Source, Vote
from workspace.arena.vote_files import EXPORT_LABELS, VoteRecord
from workspace.common.errors import BadInput
from workspace.runtime.batches import iterate_in_batches


class SerializedSource(TypedDict):
    """An import or a voting link. `open` is true while a link accepts votes."""

    id: int
    kind: str
    name: str
    votes: int
    counted: bool
    created: str
    open: bool
    queue: str | None


def get_built_in_source(kind: Source.Kind) -> Source:
    return Source.objects.get_or_create(kind=kind, defaults={"name": kind.label})[0]


def get_display_name(user: User, source: Source) -> str:
    """Return the name of `source`. A link's name has a run title, so only its owner sees it."""
    private = source.kind == Source.Kind.LINK and source.owner_id != user.pk
    return f"A member's link ({source.pk})" if private else source.name


def list_managed_sources(user: User) -> QuerySet[Source]:
    """Return the links and imports that `user` may exclude from the ratings."""
    sources = Source.objects.filter(kind__in=[Source.Kind.LINK, Source.Kind.IMPORT]).order_by("pk")
    sources = sources.defer("roster")
    return sources if user.is_superuser else sources.filter(owner=user)


def serialize_source(user: User, source: Source) -> SerializedSource:
    link = getattr(source, "link", None)
    is_owner = source.owner_id == user.pk
    return {
        "id": source.pk,
        "kind": source.kind,
        "name": get_display_name(user, source),
        "votes": source.votes,
        "counted": source.counted,
        "created": source.created.isoformat(),
        "open": link is not None,
        "queue": link.queue.get_absolute_url() if link and is_owner else None,
    }


def set_counted(source: Source, is_counted: bool) -> None:
    source.counted = is_counted
    source.save(update_fields=["counted"])


def delete_import(source: Source) -> None:
    if source.kind != Source.Kind.IMPORT:
        raise BadInput("Only imported votes can be removed. A link's votes can be excluded.")
    source.delete()


def export_votes(user: User) -> Iterator[VoteRecord]:
    """Yield all votes for a superuser, or else those that `user` cast or collected by link.

    No record contains a prompt, an answer, a voter, or another member's tool or link names.
    """
    sources = Source.objects.defer("roster").in_bulk()
    names = {pk: get_display_name(user, source) for pk, source in sources.items()}
    tool_names = toolsets.get_visible_toolsets(user)
    resolve_model = cache(load_model_names().resolve_name)
    votes = Vote.objects.filter(held=False, source__in=list(sources)).order_by("pk")
    if not user.is_superuser:
        votes = votes.filter(Q(voter_user=user) | Q(source__owner=user))
    for vote in iterate_in_batches(votes.defer("change")):
        source = sources[vote.source_id]
        model_a, model_b = resolve_model(vote.model_a), resolve_model(vote.model_b)
        yield VoteRecord(
            model_a,
            model_b,
            EXPORT_LABELS[vote.winner],
            vote.created.isoformat(timespec="seconds"),
            vote.kind,
            tool_names.get(vote.toolset, ""),
            names[source.pk],
            source.counted and not vote.unrated and model_a != model_b,
            source.key,
        )
    for source in sources.values():
        if source.kind == Source.Kind.IMPORT and user.is_superuser:
            yield from _iter_imported_records(source, tool_names, resolve_model)


def _iter_imported_records(
    source: Source, tool_names: dict[str, str], resolve_model: Callable[[str], str]
) -> Iterator[VoteRecord]:
    for (day, kind, toolset), (a, b, winner), votes in imports.iter_stored_votes(
        source, tool_names
    ):
        iso_date = day.isoformat() if day else ""
        a, b = resolve_model(a), resolve_model(b)
        rest = iso_date, kind, toolset, source.name, source.counted and a != b, source.key
        yield from repeat(VoteRecord(a, b, EXPORT_LABELS[winner], *rest), votes)
