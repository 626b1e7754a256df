"""The arena's pages. Their content comes from the API."""

from uuid import UUID

from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import path
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from workspace.arena import guests, links
from workspace.arena.models import Battle, Queue
from workspace.web.request_types import PageRequest


@require_safe
def show_arena(request: PageRequest, battle_id: UUID | None = None) -> HttpResponse:
    if battle_id:
        get_object_or_404(Battle, owner=request.user, id=battle_id)
    return render(request, "arena/arena.html")


@require_safe
def show_queue(request: PageRequest, queue_id: UUID) -> HttpResponse:
    get_object_or_404(Queue, owner=request.user, id=queue_id)
    return render(request, "arena/queue.html", {"queue_id": queue_id})


@require_safe
def show_leaderboard(request: HttpRequest) -> HttpResponse:
    return render(request, "arena/leaderboard.html")


@login_not_required
@never_cache
@require_safe
def show_guest_ballot(request: HttpRequest, token: str) -> HttpResponse:
    link = links.find_link(token)
    response = render(request, "arena/guest.html", {"link": link}, status=200 if link else 404)
    response["X-Robots-Tag"] = "noindex"
    guests.ensure_guest_cookie(request, response)
    return response


urlpatterns = [
    path("arena", show_arena, name="arena"),
    path("arena/battles/<uuid:battle_id>", show_arena, name="battle"),
    path("arena/queues/<uuid:queue_id>", show_queue, name="queue"),
    path("leaderboard", show_leaderboard, name="leaderboard"),
    path("vote/<str:token>", show_guest_ballot, name="voting-link"),
]
