"""Readiness probes. They require no authentication."""

from datetime import timedelta

from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.db import connection
from django.http import HttpRequest, HttpResponse
from django.urls import path
from django.utils import timezone

from workspace.runtime import db_executor

# Three of Procrastinate's heartbeat intervals.
_HEARTBEAT_TIMEOUT = timedelta(seconds=30)


def _has_live_worker() -> bool:
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT 1 FROM procrastinate_workers WHERE last_heartbeat > %s LIMIT 1",
            [timezone.now() - _HEARTBEAT_TIMEOUT],
        )
        return cursor.fetchone() is not None


@login_not_required
def check_health(request: HttpRequest, requires_worker: bool = False) -> HttpResponse:
    """The server listens only after migrating, so a single node that responds is ready."""
    status, text = 200, "ok"
    if settings.CLUSTER:
        try:
            if not _has_live_worker():
                status, text = 503 if requires_worker else 200, "No worker is running."
        except db_executor.UNAVAILABLE_ERRORS:
            status, text = 503, "The database is unreachable."
    return HttpResponse(text, status=status, content_type="text/plain")


urlpatterns = [
    path("healthz", check_health, name="health"),
    path("healthz/workers", check_health, {"requires_worker": True}),
]
