"""The compare page. It shows a run, or a draft: empty, or from a run's spec or a tool set."""

from importlib import resources
from uuid import UUID

from django import forms
from django.contrib.auth.models import User
from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import path
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from workspace.common import json_text
from workspace.common.json_text import Json
from workspace.history import toolsets
from workspace.llm import textformats
from workspace.providers import environments
from workspace.providers import services as providers
from workspace.runs import conversation, serializers
from workspace.runs.models import Run
from workspace.web.request_types import PageRequest

EXAMPLES = json_text.loads(
    resources.files("workspace.web").joinpath("examples.json").read_text("utf-8")
)


class DraftSourceForm(forms.Form):
    toolset = forms.IntegerField(required=False, min_value=1)
    version = forms.IntegerField(required=False)


# `from` is a keyword, so the class body cannot declare it.
DraftSourceForm.base_fields["from"] = forms.UUIDField(required=False)


def _get_run_or_404(user: User, run_id: UUID) -> Run:
    return get_object_or_404(Run.objects.visible_to(user), id=run_id)


def _render_page(request: PageRequest, **initial_state: Json) -> HttpResponse:
    page = {
        "user": request.user.pk,
        "now": timezone.now().isoformat(),
        "choices": providers.get_model_choices(request.user),
        "environments": environments.serialize_environments(request.user),
        "examples": EXAMPLES,
        "text_formats": list(textformats.names()),
        **initial_state,
    }
    return render(request, "compare.html", {"page": page, "section": "compare"})


@require_safe
@never_cache
def show_new_comparison(request: PageRequest) -> HttpResponse:
    user, source = request.user, DraftSourceForm(request.GET)
    if not source.is_valid():
        raise Http404
    query = source.cleaned_data
    if query["from"]:
        return _render_page(request, spec=_get_run_or_404(user, query["from"]).spec)
    if query["toolset"]:
        toolset = toolsets.get_version(user, query["toolset"], query["version"])
        return _render_page(request, tools=toolset["tools"])
    return _render_page(request, first_visit=not Run.objects.visible_to(user).exists())


@require_safe
@never_cache
def show_saved_comparison(request: PageRequest, run_id: UUID) -> HttpResponse:
    run = _get_run_or_404(request.user, run_id)
    return _render_page(
        request,
        run=serializers.serialize_run_header(run),
        inherited_turn_count=conversation.count_inherited_turns(run),
    )


urlpatterns = [
    path("", show_new_comparison, name="compare"),
    path("runs/<uuid:run_id>", show_saved_comparison, name="run"),
]
