"""Views for suites, their results, and the live updates of a result's heat map."""

from typing import Any
from uuid import UUID

from django.core.paginator import Paginator
from django.db.models import QuerySet
from django.http import HttpResponse
from django.shortcuts import get_object_or_404
from django.urls import path
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from workspace.sharing import links
from workspace.sharing.pages import render_html
from workspace.suites import saved_suites
from workspace.suites.models import Result, SavedSuite
from workspace.suites.reports import baseline_comparison, baselines, charts, result_json
from workspace.web.request_types import PageRequest

ROWS_PER_PAGE = 200
RESULTS_PER_PAGE = 20


def _render_template(request: PageRequest, name: str, context: dict[str, Any]) -> HttpResponse:
    return HttpResponse(
        render_html(f"suites/{name}.html", context | {"section": "suites"}, request)
    )


def _query_results(request: PageRequest) -> QuerySet[Result]:
    results = Result.objects.filter(owner=request.user, subject=None)
    return results.defer("defaults").order_by("-created")


def _paginate_results(request: PageRequest, results: QuerySet[Result]) -> dict[str, Any]:
    page = Paginator(results, RESULTS_PER_PAGE).get_page(request.GET.get("page"))
    return {"page": page, "results": [result_json.build_summary(result) for result in page]}


@require_safe
def render_suite_list(request: PageRequest) -> HttpResponse:
    saved = SavedSuite.objects.filter(owner=request.user).defer("source")
    context = {
        "suites": saved.order_by("-updated"),
        **_paginate_results(request, _query_results(request)),
    }
    return _render_template(request, "index", context)


@require_safe
@never_cache
def render_suite(request: PageRequest, suite_id: UUID) -> HttpResponse:
    saved = get_object_or_404(SavedSuite, owner=request.user, id=suite_id)
    results_context = _paginate_results(request, _query_results(request).filter(suite=saved))
    return _render_template(
        request, "suite", {"suite": saved_suites.serialize_suite(saved), **results_context}
    )


def _build_comparison_context(request: PageRequest, result: Result) -> dict[str, Any]:
    """Compare `result` with the `compare` query parameter's result, or else its baseline."""
    earlier_results = baselines.list_earlier_results(result)
    baseline_options = list(earlier_results[:RESULTS_PER_PAGE])
    baseline = baselines.find_baseline(result)
    try:
        selected = earlier_results.filter(id=UUID(request.GET["compare"])).first()
    except KeyError:
        selected = baseline
    except ValueError:  # The "None" option submits an empty value.
        selected = None
    baseline_options += [
        other
        for other in dict.fromkeys((baseline, selected))
        if other and other not in baseline_options
    ]
    changes = selected and baseline_comparison.compare_results(
        result_json.count_attempts(selected), result_json.count_attempts(result)
    )
    return {"others": baseline_options, "earlier": selected, "changes": changes}


@require_safe
@never_cache
def render_result(request: PageRequest, result_id: UUID) -> HttpResponse:
    result = get_object_or_404(_query_results(request), id=result_id)
    running = result.running
    filter_key = request.GET["show"] if request.GET.get("show") in charts.FILTERS else "all"
    positions_by_filter = charts.group_positions_by_filter(result)
    page = Paginator(positions_by_filter[filter_key], ROWS_PER_PAGE).get_page(
        request.GET.get("page")
    )
    overview = None if running else result_json.build_overview(result)
    summary = overview or result_json.build_summary(result)
    cases = result.cases.defer("fields").filter(position__in=list(page))
    context = {
        "stored": result,
        "result": summary,
        "page": page,
        "rows": charts.build_heatmap_rows(cases, len(summary["models"])),
        "show": filter_key,
        "filters": [
            (key, title, len(positions_by_filter[key]))
            for key, (title, _) in charts.FILTERS.items()
        ],
        "page_data": {
            "id": summary["id"],
            "status": summary["status"],
            "outages": summary["outages"],
            "max_cost": summary["max_cost"],
            "run_tools": result.run_tools,
            "mcp": not running
            and bool(
                result.run_tools or result.defaults.get("mcp") or result.defaults.get("environment")
            ),
            "revision": result.revision,
            "rows": [page[0], page[-1]] if page else [0, 0],
            "labels": [model["label"] for model in summary["models"]],
            "choice": overview and overview["choice"],
            "candidate": overview and overview["candidate"],
            "differ": bool(positions_by_filter["differ"]) and len(summary["models"]) > 1,
            "shared": bool(links.list_links(result.owner, result.link_subject)),
        },
        **({} if running else _build_comparison_context(request, result)),
    }
    return _render_template(request, "result", context)


@require_safe
@never_cache
def render_changed_rows(
    request: PageRequest, result_id: UUID, revision: int, first: int, last: int
) -> HttpResponse:
    """Render the heat map rows from position `first` to `last` that changed after `revision`."""
    result = get_object_or_404(_query_results(request), id=result_id)
    summary = result_json.build_summary(result)
    cases = result.cases.defer("fields").filter(
        revision__gt=revision, position__range=(first, last)
    )
    rows = charts.build_heatmap_rows(cases, len(summary["models"]))
    return _render_template(request, "live", {"stored": result, "result": summary, "rows": rows})


urlpatterns = [
    path("suites", render_suite_list, name="suites"),
    path("suites/<uuid:suite_id>", render_suite, name="suite"),
    path("suites/results/<uuid:result_id>", render_result, name="suite-result"),
    path(
        "suites/results/<uuid:result_id>/since/<int:revision>/<int:first>-<int:last>",
        render_changed_rows,
    ),
]
