"""The pages for history, run diffs and tool sets."""

from uuid import UUID

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.urls import path
from django.views.decorators.http import require_safe

from workspace.history import toolsets
from workspace.history.diff import compute_run_diff
from workspace.runs.models import Run
from workspace.sharing.pages import render_html
from workspace.web.request_types import PageRequest


def _render_history_page(request: HttpRequest, name: str, **context: object) -> HttpResponse:
    return HttpResponse(
        render_html(f"history/{name}.html", {"section": "history", **context}, request)
    )


@require_safe
def show_history(request: HttpRequest) -> HttpResponse:
    return _render_history_page(request, "runs")


@require_safe
def show_run_diff(request: PageRequest, run_id: UUID, later_id: UUID) -> HttpResponse:
    visible = Run.objects.visible_to(request.user)
    before, after = (get_object_or_404(visible, id=pk) for pk in (run_id, later_id))
    return _render_history_page(
        request, "diff", before=before, after=after, diff=compute_run_diff(before, after)
    )


@require_safe
def show_toolsets(request: HttpRequest) -> HttpResponse:
    return _render_history_page(request, "toolsets")


@require_safe
def show_toolset_version(request: PageRequest, toolset_id: int, number: int) -> HttpResponse:
    user = request.user
    version = toolsets.get_version(user, toolset_id, number)
    changes, omitted_count = toolsets.list_version_changes(user, version)
    return _render_history_page(
        request, "toolset", toolset=version, changes=changes, omitted_count=omitted_count
    )


urlpatterns = [
    path("history", show_history, name="history"),
    path("runs/<uuid:run_id>/diff/<uuid:later_id>", show_run_diff, name="run-diff"),
    path("toolsets", show_toolsets, name="toolsets"),
    path("toolsets/<int:toolset_id>/<int:number>", show_toolset_version, name="toolset"),
]
