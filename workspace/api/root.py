"""The Ninja API object, with its parser, renderer and exception handlers."""

from collections.abc import Callable
from functools import wraps
from importlib import metadata
from typing import Any

from django.core.exceptions import PermissionDenied, RequestDataTooBig
from django.db import OperationalError
from django.http import Http404, HttpRequest, HttpResponse
from ninja import Status, Swagger
from ninja.errors import HttpError, ValidationError
from ninja.parser import Parser
from ninja.renderers import BaseRenderer
from ninja.responses import NinjaJSONEncoder

from workspace.api import (
    accounts,
    arena,
    environments,
    experiments,
    history,
    leaderboard,
    providers,
    runs,
    sharing,
    suites,
    tools,
    training,
    voting_links,
)
from workspace.api.auth import AUTH
from workspace.api.idempotency import make_idempotent
from workspace.api.openapi import DocumentedAPI
from workspace.common import documents
from workspace.common.errors import BadInput, Conflict, LimitExceeded
from workspace.common.json_text import Json
from workspace.common.limits import MAX_REQUEST_BYTES
from workspace.executors.interface import ExecutionFailure


class DocumentParser(Parser):
    def parse_body(self, request: HttpRequest) -> Json:
        return documents.load_document(request.body)


class LosslessRenderer(BaseRenderer):
    media_type = "application/json"
    encoder = NinjaJSONEncoder(separators=(",", ":"))

    def render(self, request: HttpRequest, data: Any, *, response_status: int) -> str:
        return self.encoder.encode(data)


ROUTERS = [
    runs.router,
    accounts.router,
    arena.router,
    environments.router,
    experiments.router,
    history.router,
    leaderboard.router,
    providers.router,
    sharing.router,
    suites.router,
    tools.router,
    training.router,
    voting_links.router,
]

api = DocumentedAPI(
    ROUTERS,
    title="Sidecall",
    version=metadata.version("sidecall"),
    description="## Signing in\n\nSend `Authorization: Bearer TOKEN`. `sidecall token` prints one.",
    # Deep links would be links inside buttons, which a screen reader cannot tell apart.
    docs=Swagger({"deepLinking": False}),
    auth=AUTH,
    parser=DocumentParser(),
    renderer=LosslessRenderer(),
    urls_namespace="api",
)


def render_status_body(operation: Callable[..., Any]) -> Callable[..., Any]:
    """Render the body of a `Status` directly. Ninja would first copy it through pydantic."""

    @wraps(operation)
    def execute_and_render(request: HttpRequest, **parameters: Any) -> Any:
        result = operation(request, **parameters)
        if isinstance(result, Status) and result.value is not None:
            return api.create_response(request, result.value, status=result.status_code)
        return result

    return execute_and_render


api.add_decorator(lambda operation: render_status_body(make_idempotent(operation)))


def _build_error_response(
    request: HttpRequest, status: int, detail: str, **location: Json
) -> HttpResponse:
    fields = {key: value for key, value in location.items() if value}
    return api.create_response(request, {"detail": detail, **fields}, status=status)


@api.exception_handler(BadInput)
def handle_bad_input(request: HttpRequest, error: BadInput) -> HttpResponse:
    status = (
        409 if isinstance(error, Conflict) else 429 if isinstance(error, LimitExceeded) else 400
    )
    location = {"pointer": error.pointer, "line": error.line, "column": error.column}
    is_owner = getattr(getattr(request, "auth", None), "is_superuser", False)
    traceback = error.traceback if is_owner and isinstance(error, ExecutionFailure) else None
    return _build_error_response(request, status, str(error), **location, traceback=traceback)


@api.exception_handler(ValidationError)
def handle_validation_error(request: HttpRequest, error: ValidationError) -> HttpResponse:
    first = error.errors[0]
    if first["loc"][0] == "path":
        reason = f"`{first['loc'][1]}` is invalid"
        return handle_not_found(request, Http404(f"{request.path[:200]} was not found: {reason}."))
    # A body error's `loc` starts with "body" and the view's parameter, which are not JSON keys.
    location = first["loc"][2:] if first["loc"][0] == "body" else first["loc"][1:]
    pointer = "".join(f"/{part}" for part in location)
    return _build_error_response(
        request, 400, f"{pointer or 'The body'}: {first['msg']}.", pointer=pointer
    )


@api.exception_handler(RequestDataTooBig)
def handle_body_too_large(request: HttpRequest, error: RequestDataTooBig) -> HttpResponse:
    return _build_error_response(
        request, 413, f"The request body exceeds {MAX_REQUEST_BYTES >> 20} MB."
    )


@api.exception_handler(HttpError)
def handle_http_error(request: HttpRequest, error: HttpError) -> HttpResponse:
    # Ninja wraps whatever the parser raises.
    match error.__cause__:
        case BadInput() as cause:
            return handle_bad_input(request, cause)
        case RequestDataTooBig() as cause:
            return handle_body_too_large(request, cause)
    return _build_error_response(request, error.status_code, str(error))


@api.exception_handler(Http404)
def handle_not_found(request: HttpRequest, error: Http404) -> HttpResponse:
    return _build_error_response(request, 404, str(error))


@api.exception_handler(PermissionDenied)
def handle_permission_denied(request: HttpRequest, error: PermissionDenied) -> HttpResponse:
    return _build_error_response(request, 403, str(error) or "Only the owner may do this.")


@api.exception_handler(OperationalError)
def handle_database_error(request: HttpRequest, error: OperationalError) -> HttpResponse:
    return _build_error_response(request, 503, f"Nothing was saved. Database error: {error}.")
