from typing import Annotated, Any, Literal, NotRequired
from uuid import UUID

from django.http import HttpResponse
from ninja import Body, Router, Status
from pydantic import Field
from typing_extensions import TypedDict

from workspace.accounts import hosts
from workspace.api.auth import ApiRequest
from workspace.api.openapi import MediaTypes
from workspace.api.runs import get_user_run, serialize_run_response
from workspace.common.errors import Conflict
from workspace.common.limits import MAX_IMPORT_BYTES
from workspace.run_types import SerializedRun
from workspace.runtime.lookups import get_or_404
from workspace.sharing import importing, links, pages, presentation
from workspace.sharing.models import Link
from workspace.sharing.snapshots import build_run_export
from workspace.sharing.types import ExportedRun, PackedRun, SerializedShareLink
from workspace.spec.models import StrictModel

router = Router(tags=["Sharing"])

EXPORT_BODY = {
    "requestBody": {
        "required": True,
        "content": {"application/json": {"schema": {"type": "object"}}},
    }
}


class ShareBody(StrictModel):
    expires_in_days: int | None = Field(None, ge=1, le=3650, description="Default: no expiry.")
    digest: str | None = Field(
        None, description="The preview's `digest`. Returns 409 if the run has changed."
    )


class PreviewedShareLink(SerializedShareLink):
    """`current` is true if the link's snapshot equals the preview."""

    current: bool


class PreviewedColumn(TypedDict):
    """A column's first lane. `id` is its URL fragment."""

    id: str
    label: str
    turn_count: int


class SharePreview(TypedDict):
    """`failure` is the URL fragment of the run's first failure."""

    digest: str
    summary: str
    failure: str | None
    columns: list[PreviewedColumn]
    run: NotRequired[ExportedRun]
    links: list[PreviewedShareLink]


class ShareLinkList(TypedDict):
    links: list[SerializedShareLink]


def serialize_share_link(request: ApiRequest, link: Link) -> SerializedShareLink:
    return {
        **links.serialize_link(link),
        "url": hosts.build_absolute_url(request, link.get_absolute_url()),
    }


@router.get("/runs/{run_id}/share", operation_id="preview_run_share")
def preview_link(request: ApiRequest, run_id: UUID, include_run: bool = True) -> SharePreview:
    """Returns the snapshot that a link would publish, and the run's links. Publishes nothing."""
    snapshot = links.build_run_snapshot(get_user_run(request, run_id))
    run: ExportedRun = snapshot.data["run"]
    failure = presentation.find_first_failure(run["lanes"])
    digest = snapshot.digest
    preview: SharePreview = {
        "digest": digest,
        "summary": snapshot.summary,
        "failure": failure[1] if failure else None,
        "columns": [
            {"id": lane["id"], "label": lane["label"], "turn_count": len(lane["turns"])}
            for lane in run["lanes"]
            if lane["repeat"] == 0
        ],
        "links": [
            {**serialize_share_link(request, link), "current": link.digest == digest}
            for link in links.list_links(request.auth, snapshot.subject)
        ],
    }
    if include_run:
        preview["run"] = run
    return preview


@router.post("/runs/{run_id}/share", operation_id="share_run")
def share_run(
    request: ApiRequest, run_id: UUID, body: Annotated[ShareBody, Body(ShareBody())]
) -> SerializedShareLink:
    """Creates a public link to a snapshot of the run's current state."""
    snapshot = links.build_run_snapshot(run := get_user_run(request, run_id))
    if body.digest not in (None, snapshot.digest):
        raise Conflict("The run has changed since this preview. Review it again before sharing.")
    return serialize_share_link(
        request, links.publish_snapshot(request.auth, snapshot, body.expires_in_days, run)
    )


@router.delete("/runs/{run_id}/share", response={204: None}, operation_id="unshare_run")
def unshare_run(request: ApiRequest, run_id: UUID) -> Status[None]:
    """Revokes all the run's links."""
    links.revoke_links(request.auth, links.format_run_subject(get_user_run(request, run_id)))
    return Status(204, None)


@router.get("/links", operation_id="list_share_links")
def list_links(request: ApiRequest) -> ShareLinkList:
    return {
        "links": [serialize_share_link(request, link) for link in links.list_links(request.auth)]
    }


@router.delete("/links/{link_id}", response={204: None}, operation_id="revoke_share_link")
def revoke_link(request: ApiRequest, link_id: UUID) -> Status[None]:
    get_or_404(
        f"Share link {link_id}", Link.objects.only("id"), owner=request.auth, id=link_id
    ).delete()
    return Status(204, None)


@router.get("/runs/{run_id}/export", operation_id="export_run")
def export_run(
    request: ApiRequest, run_id: UUID, format: Literal["json", "html"] = "json"
) -> PackedRun | Annotated[HttpResponse, MediaTypes("text/html")]:
    """Exports a run as importable JSON, or as a self-contained HTML file.

    Returns 409 with the cause if an import would reject the JSON.
    """
    run = get_user_run(request, run_id)
    if format == "html":
        return pages.build_html_download(links.build_run_snapshot(run))
    return pages.build_json_download(build_run_export(run, include_raw=True))


@router.post("/imports", response={201: Any}, openapi_extra=EXPORT_BODY, operation_id="import_run")
def import_run(request: ApiRequest) -> Status[SerializedRun]:
    """Stores an exported run as a new one. Nothing is sent to any provider."""
    document = importing.parse_export(request.read(MAX_IMPORT_BYTES + 1))
    return Status(
        201, serialize_run_response(request, importing.import_run(request.auth, document))
    )
