"""Identifies the visitors of a voting link by signed cookies."""

import secrets

from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponseBase

from workspace.arena.voting import Voter
from workspace.common.errors import BadInput

GUEST_COOKIE, SEEN_RUNS_COOKIE = "sidecall_guest", "sidecall_seen"
COOKIE_MAX_AGE_SECONDS = 365 * 24 * 60 * 60
MAX_SEEN_RUNS = 50


def ensure_guest_cookie(request: HttpRequest, response: HttpResponseBase) -> None:
    if not request.get_signed_cookie(GUEST_COOKIE, None):
        _set_cookie(request, response, GUEST_COOKIE, secrets.token_hex(16))


def record_seen_run(request: HttpRequest, response: HttpResponseBase, run_id: str) -> None:
    """Record that the visitor saw the model names of `run_id`, so their votes on it are unrated."""
    seen = dict.fromkeys([run_id, *_get_seen_run_ids(request)])
    _set_cookie(request, response, SEEN_RUNS_COOKIE, "_".join(list(seen)[:MAX_SEEN_RUNS]))


def identify_voter(request: HttpRequest) -> Voter:
    if isinstance(request.user, User):
        return Voter.from_user(request.user, _get_seen_run_ids(request))
    if guest := request.get_signed_cookie(GUEST_COOKIE, None):
        return Voter(f"guest:{guest}", None, _get_seen_run_ids(request))
    raise BadInput("Voting requires a cookie. Allow cookies for this site, then reload the page.")


def _get_seen_run_ids(request: HttpRequest) -> list[str]:
    seen = request.get_signed_cookie(SEEN_RUNS_COOKIE, None)
    return seen.split("_") if seen else []


def _set_cookie(request: HttpRequest, response: HttpResponseBase, name: str, value: str) -> None:
    response.set_signed_cookie(
        name,
        value,
        max_age=COOKIE_MAX_AGE_SECONDS,
        httponly=True,
        samesite="Lax",
        secure=request.is_secure(),
    )
