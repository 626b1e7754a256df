"""The leaderboard, and the sources of its votes."""

from datetime import date
from typing import Annotated, Any, Literal

from django.http import StreamingHttpResponse
from ninja import Router, Status
from typing_extensions import TypedDict

from workspace.api import downloads
from workspace.api.auth import ApiRequest
from workspace.api.openapi import MediaTypes
from workspace.arena import imports, sources, vote_files
from workspace.arena.models import Source
from workspace.arena.sources import SerializedSource
from workspace.arena.types import FilterChoices, Standings
from workspace.runtime.lookups import get_or_404
from workspace.spec.models import StrictModel

router = Router(tags=["Arena"])

MEDIA_TYPES = {"csv": "text/csv; charset=utf-8", "jsonl": "application/jsonl"}
FILE_BODY = {"requestBody": {"content": {"text/csv": {"schema": {"type": "string"}}}}}


class VoteSourceUpdate(StrictModel):
    counted: bool


class Leaderboard(Standings):
    filters: FilterChoices


class SourceList(TypedDict):
    sources: list[SerializedSource]


class VoteImportResult(TypedDict):
    """`source` is null if no vote was added."""

    summary: str
    source: SerializedSource | None


def get_managed_source(request: ApiRequest, source_id: int) -> Source:
    return get_or_404(
        f"Vote source {source_id}", sources.list_managed_sources(request.auth), pk=source_id
    )


@router.get("/leaderboard", operation_id="get_leaderboard")
def get_leaderboard(
    request: ApiRequest,
    toolset: str = "",
    kind: str = "",
    source: str = "",
    since: date | None = None,
    until: date | None = None,
) -> Leaderboard:
    """Returns ratings, highest first. `filters` lists the valid filter values. Dates are UTC."""
    from workspace.arena import leaderboard

    filters = leaderboard.LeaderboardFilters(toolset, kind, source, since, until)
    standings = leaderboard.compute_standings(request.auth, filters)
    return {**standings, "filters": leaderboard.list_filter_choices(request.auth)}


@router.get("/arena/sources", operation_id="list_vote_sources")
def list_sources(request: ApiRequest) -> SourceList:
    """Lists the imports and voting links that you manage."""
    managed = sources.list_managed_sources(request.auth).select_related("link__queue")
    return {"sources": [sources.serialize_source(request.auth, source) for source in managed]}


@router.post(
    "/arena/sources",
    response={200: Any, 201: Any},
    openapi_extra=FILE_BODY,
    operation_id="import_votes",
)
def import_votes(request: ApiRequest, name: str) -> Status[VoteImportResult]:
    """Imports the CSV or JSON Lines file in the body. Only the workspace owner may import."""
    imported = imports.import_votes(request.auth, name, request.body)
    added = sources.serialize_source(request.auth, imported.source) if imported.source else None
    return Status(201 if added else 200, {"summary": imported.summary, "source": added})


@router.patch("/arena/sources/{source_id}", operation_id="update_vote_source")
def update_source(request: ApiRequest, source_id: int, body: VoteSourceUpdate) -> SerializedSource:
    """Includes a source's votes in the ratings, or excludes them if `counted` is false."""
    sources.set_counted(source := get_managed_source(request, source_id), body.counted)
    return sources.serialize_source(request.auth, source)


@router.delete(
    "/arena/sources/{source_id}", response={204: None}, operation_id="delete_vote_source"
)
def remove_source(request: ApiRequest, source_id: int) -> Status[None]:
    """Removes an import and its votes."""
    sources.delete_import(get_managed_source(request, source_id))
    return Status(204, None)


@router.get("/arena/votes", operation_id="export_votes")
def export_votes(
    request: ApiRequest, format: Literal["csv", "jsonl"] = "csv"
) -> Annotated[StreamingHttpResponse, MediaTypes("text/csv", "application/jsonl")]:
    """Exports all votes for the workspace owner, or those that a member cast or collected."""
    chunks = vote_files.WRITERS[format](sources.export_votes(request.auth))
    return downloads.stream_download(
        map(str.encode, chunks), MEDIA_TYPES[format], f"votes.{format}"
    )
