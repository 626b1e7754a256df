"""Parses a Chat Completions request, and translates, forwards, omits or rejects each field."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from workspace.common import json_pointer
from workspace.common.errors import BadInput
from workspace.common.json_text import Json, JsonObject
from workspace.common.memoization import memoize
from workspace.connections.endpoint import Endpoint
from workspace.llm import importers
from workspace.llm.types import Notice, Request

# Omitting these would change the kind of response, so they are rejected.
# Each maps to its default value, which is accepted.
_UNSUPPORTED_FIELDS: dict[str, Json] = {
    "n": 1,
    "logprobs": False,
    "top_logprobs": 0,
    "modalities": ["text"],
    "audio": None,
    "functions": None,
    "function_call": None,
}
# These also change the response, but can be forwarded unchanged to a Chat Completions server.
_PASS_THROUGH_FIELDS = ("logit_bias", "web_search_options")
# Notices that change the request's meaning, as `(code, pointer)`. None matches any pointer.
_SEMANTIC_NOTICES = {("unavailable", "/stop"), ("image-dropped", None), ("file-dropped", None)}

# The fields that `importers` translates, or that only describe the structure. Others are omitted.
_MESSAGE_FIELDS = frozenset(
    (
        *("role", "type", "content", "parts", "images", "name", "refusal", "tool_plan"),
        *("tool_calls", "function_call", "tool_call_id", "tool_name", "is_error"),
        *("reasoning", "reasoning_content", "thinking"),
    )
)
_PART_FIELDS = frozenset(("type", "text", "refusal", "image_url", "file"))
_CALL_FIELDS = frozenset(("type", "index", "id", "function", "custom"))


@dataclass(frozen=True, slots=True)
class ClientRequest:
    model: str
    request: Request
    include_usage: bool


def parse_client_request(body: Json) -> ClientRequest:
    if not isinstance(body, dict):
        raise BadInput("The request body must be a JSON object.")
    for name, default in _UNSUPPORTED_FIELDS.items():
        if body.get(name) not in (None, default):
            hint = " Use `tools` and `tool_choice`." if name.startswith("function") else ""
            raise BadInput(f"`{name}` is not supported by this endpoint.{hint}", pointer=f"/{name}")
    if not isinstance(body.get("messages"), list) or not body["messages"]:
        raise BadInput("`messages` must be a list of at least one message.", pointer="/messages")
    request = importers.parse_request(
        {k: v for k, v in body.items() if k not in _UNSUPPORTED_FIELDS}
    )
    provider, _, model = request.model.partition("/")
    if not (provider and model):
        raise BadInput(
            f"`model` must have the form provider/model, got {request.model[:80]!r}.",
            pointer="/model",
        )
    options = body.get("stream_options")
    return ClientRequest(
        request.model,
        replace(request, model=model),
        include_usage=isinstance(options, dict) and options.get("include_usage") is True,
    )


def adapt_request(
    client_request: ClientRequest, body: JsonObject, endpoint: Endpoint
) -> tuple[Request, list[Notice]]:
    """Return the request and its notices. Only an unshared `openai-chat` endpoint gets `raw`."""
    request = client_request.request
    notices = list(_report_ignored_fields(body))
    if endpoint.profile.dialect == "openai-chat" and endpoint.grant_id is None:
        return request, notices
    for name, value in request.raw.items():
        if value and name in _PASS_THROUGH_FIELDS:
            raise BadInput(
                f"`{name}` cannot be sent to {client_request.model}.", pointer=f"/{name}"
            )
        message = f"`{name}` was not sent: this connection does not support it."
        notices.append(Notice("unavailable", f"/{name}", message))
    return replace(request, raw={}), notices


def _report_ignored_fields(body: JsonObject) -> Iterator[Notice]:
    if body.get("store"):
        yield Notice("unavailable", "/store", "`store` is never sent to the provider.")
    for name in ("include", "truncate"):
        if body.get(name):
            yield Notice("unavailable", f"/{name}", f"`{name}` was not sent.")
    has_conversation_started = False
    for index, message in enumerate(body["messages"]):
        if not isinstance(message, dict):
            continue
        is_system = message.get("role") in ("system", "developer")
        if is_system and has_conversation_started:
            reason = "This message was moved to the system prompt."
            yield Notice("system-moved", f"/messages/{index}", reason)
        has_conversation_started = has_conversation_started or not is_system
        yield from _list_message_notices(message, index)


@memoize
def _list_message_notices(message: JsonObject, index: int) -> list[Notice]:
    pointer, notices = f"/messages/{index}", []
    if message.get("name") and message.get("role") != "tool":
        notices.append(Notice("unavailable", f"{pointer}/name", "A message's `name` is not sent."))
    notices += _report_omitted_message_fields(message, pointer)
    for part in message["content"] if isinstance(message.get("content"), list) else ():
        image = part.get("image_url") if isinstance(part, dict) else None
        if isinstance(image, dict) and image.get("detail") not in (None, "auto"):
            reason = "An image's `detail` is not sent."
            notices.append(Notice("unavailable", f"{pointer}/content", reason))
    return notices


def _report_omitted_message_fields(message: JsonObject, pointer: str) -> Iterator[Notice]:
    if "role" not in message:  # another API's item, such as a Responses function call
        return
    yield from _report_omitted_fields(message, pointer, _MESSAGE_FIELDS)
    for name, translated_fields in (("content", _PART_FIELDS), ("tool_calls", _CALL_FIELDS)):
        items = message.get(name)
        for index, item in enumerate(items if isinstance(items, list) else ()):
            if not isinstance(item, dict):
                continue
            # Of another API's block, such as `tool_use`, only a cache mark is known to be omitted.
            if item.get("type") not in translated_fields:
                item = {"cache_control": item.get("cache_control")}
            yield from _report_omitted_fields(item, f"{pointer}/{name}/{index}", translated_fields)


def _report_omitted_fields(
    value: JsonObject, pointer: str, translated_fields: frozenset[str]
) -> Iterator[Notice]:
    for name, field_value in value.items():
        if field_value and name not in translated_fields:
            message = f"`{name}` was not sent: Sidecall does not translate it inside a message."
            yield Notice("unavailable", json_pointer.append_key(pointer, name), message)


def reject_semantic_changes(notices: Iterable[Notice]) -> None:
    for notice in notices:
        if {(notice.code, notice.pointer), (notice.code, None)} & _SEMANTIC_NOTICES:
            message = f"{notice.message} That would change the answer, so nothing was sent."
            raise BadInput(message, pointer=notice.pointer)
