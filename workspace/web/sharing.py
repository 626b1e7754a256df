"""The pages for public snapshots, the share preview, and the user's list of links."""

from http import HTTPStatus
from uuid import UUID

from django.contrib.auth.decorators import login_not_required
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import path, re_path
from django.views.decorators.http import require_http_methods, require_safe

from workspace.arena import guests
from workspace.common.errors import BadInput, Conflict
from workspace.runs.models import Run
from workspace.sharing import importing, links, pages
from workspace.sharing.export_format import PACKED_VERSION
from workspace.web.request_types import PageRequest

LINK_PATTERN = r"^s/(?P<secret>[A-Za-z0-9_-]+)"


def _get_snapshot_or_404(secret: str, kind: str | None = None) -> links.ShareSnapshot:
    snapshot = links.load_snapshot(secret)
    if snapshot is None or kind not in (None, snapshot.kind):
        raise Http404
    return snapshot


@login_not_required
@require_safe
def show_snapshot(request: HttpRequest, secret: str) -> HttpResponse:
    snapshot = _get_snapshot_or_404(secret)
    response = pages.build_page_response(request, snapshot, secret)
    if snapshot.kind == "run":
        guests.record_seen_run(request, response, snapshot.subject.removeprefix("run:"))
    return response


@login_not_required
@require_safe
def download_shared_run(request: HttpRequest, secret: str) -> HttpResponseBase:
    run = _get_snapshot_or_404(secret, "run").data["run"]
    if request.GET.get("version") != str(PACKED_VERSION):
        return pages.stream_unpacked_json(run)
    try:
        return pages.build_json_download(run)
    except Conflict as error:
        return HttpResponse(str(error), "text/plain", HTTPStatus.CONFLICT, headers=pages.HEADERS)


@login_not_required
@require_http_methods(["GET", "HEAD", "POST"])
def import_shared_run(request: HttpRequest, secret: str) -> HttpResponse:
    snapshot = _get_snapshot_or_404(secret, "run")
    context = {"title": snapshot.title, "secret": secret}
    if request.method == "POST" and request.user.is_authenticated:
        try:
            return redirect(importing.import_run(request.user, snapshot.data["run"]))
        except BadInput as error:
            context["error"] = str(error)
    # Under `no-referrer` a browser sends no Origin with the form, and the CSRF check needs it.
    headers = pages.HEADERS | {"Referrer-Policy": "same-origin"}
    return HttpResponse(pages.render_html("sharing/open.html", context, request), headers=headers)


@require_safe
def preview_snapshot(request: PageRequest, run_id: UUID) -> HttpResponse:
    run = get_object_or_404(Run.objects.visible_to(request.user), id=run_id)
    return pages.build_page_response(request, links.build_run_snapshot(run))


@require_safe
def show_share_links(request: HttpRequest) -> HttpResponse:
    return render(request, "sharing/links.html", {"section": "history"})


urlpatterns = [
    re_path(LINK_PATTERN + "$", show_snapshot, name="shared"),
    re_path(LINK_PATTERN + r"/run\.json$", download_shared_run, name="shared-json"),
    re_path(LINK_PATTERN + "/open$", import_shared_run, name="shared-open"),
    path("runs/<uuid:run_id>/preview", preview_snapshot, name="share-preview"),
    path("links", show_share_links, name="links"),
]
