"""Executes a POST at most once for each `Idempotency-Key`, across threads and nodes."""

import hashlib
import time
from collections.abc import Callable
from datetime import timedelta
from functools import wraps
from typing import Any

from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponseBase, JsonResponse
from django.utils import timezone
from ninja import Status

from workspace.accounts.models import IdempotencyRecord
from workspace.common.errors import Conflict

_RETENTION = timedelta(days=1)
_WAIT_TIMEOUT_SECONDS = 30
_POLL_SECONDS = 0.05


def _hash_request(request: HttpRequest, user: User, key: str) -> str:
    scope = ascii((user.pk, key, request.get_full_path())).encode()
    # A multipart body has a random boundary, and Django has already consumed it.
    body = b"" if request.content_type == "multipart/form-data" else request.body
    return hashlib.sha256(scope + body).hexdigest()


def _acquire_record(digest: str) -> IdempotencyRecord | None:
    """Return the completed record for `digest`, or None if the caller must execute the request."""
    IdempotencyRecord.objects.filter(expires__lte=timezone.now()).delete()
    deadline = time.monotonic() + _WAIT_TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        record, is_new = IdempotencyRecord.objects.get_or_create(
            digest=digest, defaults={"expires": timezone.now() + _RETENTION}
        )
        if is_new or record.status_code is not None:
            return None if is_new else record
        time.sleep(_POLL_SECONDS)
    raise Conflict("A request with this Idempotency-Key is still executing, or was interrupted.")


def _summarize_result(result: Any) -> tuple[int, dict[str, str]]:
    """Return the status code of an operation's `result`, and the `id` and `url` in its body."""
    if isinstance(result, HttpResponseBase):
        return result.status_code, {}
    status_code, body = (
        (result.status_code, result.value) if isinstance(result, Status) else (200, result)
    )
    fields = body if isinstance(body, dict) else {}
    return status_code, {name: str(fields[name]) for name in ("id", "url") if name in fields}


def make_idempotent(operation: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(operation)
    def execute_once(request: HttpRequest, **parameters: Any) -> Any:
        key, user = request.headers.get("Idempotency-Key"), getattr(request, "auth", None)
        if not (key and request.method == "POST" and isinstance(user, User)):
            return operation(request, **parameters)
        digest = _hash_request(request, user, key)
        if record := _acquire_record(digest):
            headers = {"Idempotent-Replayed": "true"}
            return JsonResponse(record.resource, status=record.status_code, headers=headers)
        pending_record = IdempotencyRecord.objects.filter(digest=digest)
        try:
            result = operation(request, **parameters)
        except Exception:
            pending_record.delete()
            raise
        status_code, resource = _summarize_result(result)
        pending_record.update(status_code=status_code, resource=resource)
        return result

    return execute_once
