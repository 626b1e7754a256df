"""POST /v1/chat/completions and GET /v1/models, in OpenAI's format."""

import asyncio
import json
import math
from collections.abc import Callable, Coroutine, Sequence
from functools import wraps
from typing import Any

from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.models import User
from django.core.exceptions import RequestDataTooBig
from django.http import HttpRequest, HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.urls import path
from django.views.decorators.csrf import csrf_exempt
from ninja.errors import HttpError

from workspace.accounts import hosts, tokens
from workspace.api.auth import BrowserAuth
from workspace.common import json_text
from workspace.common.errors import BadInput
from workspace.common.json_text import Json
from workspace.common.limits import MAX_REQUEST_BYTES
from workspace.gateway import errors, proxy, request_body
from workspace.llm.types import Notice, Reply
from workspace.providers import services as providers
from workspace.runs import turns
from workspace.runtime import db_executor
from workspace.runtime.owner_cache import content_cache

# Reverse proxies reject a response whose headers exceed 4 KB.
_MAX_NOTICE_HEADER_BYTES = 2500

View = Callable[[HttpRequest], Coroutine[Any, Any, HttpResponseBase]]


def _build_json_response(value: Json, status: int = 200) -> HttpResponse:
    return HttpResponse(json_text.dump_bytes(value), "application/json", status)


def _build_error_response(
    status: int, message: str, code: str | None = None, pointer: str = ""
) -> HttpResponse:
    return _build_json_response(
        errors.build_error_body(status, message, code, pointer) | {"detail": message}, status
    )


def _define_endpoint(method: str) -> Callable[[View], View]:
    def decorate_view(view: View) -> View:
        @wraps(view)
        async def handle_request(request: HttpRequest) -> HttpResponseBase:
            if request.method != method:
                return _build_error_response(
                    405, f"Method {request.method} is not allowed. Use {method}."
                )
            try:
                return await view(request)
            except errors.ModelNotFound as error:
                return _build_error_response(404, str(error), "model_not_found", error.pointer)
            except BadInput as error:
                return _build_error_response(400, str(error), None, error.pointer)
            except HttpError as error:
                code = "invalid_api_key" if error.status_code == 401 else None
                return _build_error_response(error.status_code, str(error), code)
            except RequestDataTooBig:
                return _build_error_response(
                    413, f"The request body exceeds {MAX_REQUEST_BYTES >> 20} MB."
                )

        # `_authenticate_request` checks the session and CSRF: a token needs neither.
        return login_not_required(csrf_exempt(handle_request))

    return decorate_view


def _authenticate_request(request: HttpRequest) -> tuple[User, bool]:
    """Return the user, and whether their requests are captured."""
    if (token := tokens.parse_bearer_token(request.headers.get("authorization", ""))) is None:
        return BrowserAuth()(request), True
    if user_and_capture := tokens.authenticate_token(token):
        return user_and_capture
    raise HttpError(401, "Invalid Sidecall API token. Create one with `sidecall token`.")


def _resolve_request(request: HttpRequest) -> proxy.ResolvedRequest:
    user, capture = _authenticate_request(request)
    body = request_body.parse_body(request.body, content_cache.get_partition(user.pk))
    return proxy.resolve_request(user, body, capture=capture)


def _format_notice_header(notices: Sequence[Notice]) -> str:
    entries: list[str] = []
    remaining_bytes = _MAX_NOTICE_HEADER_BYTES
    for notice in notices:
        entry = json.dumps(
            {key: turns.to_json(notice)[key] for key in ("code", "pointer", "message")}
        )
        if (remaining_bytes := remaining_bytes - len(entry)) < 0:
            overflow_message = f"{len(notices) - len(entries)} more notices omitted. See the run."
            entries.append(json.dumps({"code": "more", "pointer": "", "message": overflow_message}))
            break
        entries.append(entry)
    return f"[{','.join(entries)}]"


def _build_non_streaming_response(relay: proxy.CompletionRelay, reply: Reply) -> HttpResponse:
    if reply.error is None:
        return _build_json_response(relay.writer.encode_completion(reply))
    response = _build_json_response(
        errors.serialize_failure(reply.error), errors.get_http_status(reply.error)
    )
    if reply.error.retry_after is not None:
        response["Retry-After"] = str(math.ceil(reply.error.retry_after))
    return response


@_define_endpoint("POST")
async def create_chat_completion(request: HttpRequest) -> HttpResponseBase:
    resolved = await db_executor.run_read(_resolve_request, request)
    relay = await proxy.CompletionRelay.start_request(resolved)
    # This task also sends the body, and Django cancels it when the client disconnects.
    if task := asyncio.current_task():
        task.add_done_callback(lambda _: relay.cancel_request())
    await relay.wait_for_output()
    reply = relay.reply
    response: HttpResponseBase
    if reply and not (resolved.request.stream and (relay.has_output or not reply.error)):
        response = _build_non_streaming_response(relay, reply)
    else:
        no_buffering_headers = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
        response = StreamingHttpResponse(
            relay.stream_frames(), content_type="text/event-stream", headers=no_buffering_headers
        )
    if notices := reply.notices if reply else relay.exchange.notices:
        response["X-Sidecall-Notices"] = _format_notice_header(notices)
    if resolved.capture:
        response["X-Sidecall-Run"] = hosts.build_absolute_url(request, relay.run.get_absolute_url())
    return response


@_define_endpoint("GET")
async def list_models(request: HttpRequest) -> HttpResponseBase:
    choices = await db_executor.run_read(
        lambda: providers.get_model_choices(_authenticate_request(request)[0])
    )
    model_entries = [
        {
            "id": f"{provider['name']}/{model}",
            "object": "model",
            "created": 0,
            "owned_by": provider["name"],
        }
        for provider in choices["providers"]
        for model in provider["models"]
    ]
    return _build_json_response({"object": "list", "data": model_entries})


@_define_endpoint("POST")
async def reject_missing_v1_prefix(request: HttpRequest) -> HttpResponseBase:
    return _build_error_response(400, "Sidecall's base URL ends in /v1.")


urlpatterns = [
    path("v1/chat/completions", create_chat_completion),
    path("v1/models", list_models),
    path("chat/completions", reject_missing_v1_prefix),
]
