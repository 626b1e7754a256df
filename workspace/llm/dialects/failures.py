"""Parse any vendor's error body into a `Failure` with the provider's message and an error kind."""

import re
from http import HTTPStatus

from workspace.common import json_text
from workspace.common.json_text import Json
from workspace.llm.dialects.framing import AutoDetectFramer
from workspace.llm.dialects.json_access import (
    MalformedReplyError,
    get_nested,
    get_string,
    make_excerpt,
)
from workspace.llm.types import ErrorKind, Failure

_MAX_MESSAGE_LENGTH = 4000
_MESSAGE_KEYS = (
    "error",
    "message",
    "Message",
    "detail",
    "msg",
    "errors",
    "error_description",
    "title",
)

# Servers that validate tool calls themselves: Groq, Cohere, Bedrock, Ollama, llama.cpp.
_BAD_CALL_CODE = re.compile(
    r"tool_use_failed|output_parse_failed|malformed_(function|tool)_|invalid_tool_generation"
    r"|unexpected_tool_call|too_many_tool_calls|hallucinated_all_tool_calls"
)
_BAD_CALL_MESSAGE = re.compile(
    r"error parsing tool call|invalid tool generation|invalid sequence as part of tooluse"
    r"|tool call validation failed|failed to call a function|all generated tool calls were halluc",
    re.IGNORECASE,
)
# xAI and Gemini return HTTP 400 for an invalid API key.
_BAD_KEY_MESSAGE = re.compile(
    r"(incorrect|invalid) api[ -]key|api key (not valid|expired)", re.IGNORECASE
)
_KIND_BY_CODE: tuple[tuple[re.Pattern[str], ErrorKind], ...] = (
    (re.compile(r"rate_?limit|throttl|quota|resource_exhausted|too_many_requests"), "rate_limit"),
    (re.compile(r"authenticat|permission|api_key|access_?denied|unauthorized"), "auth"),
    (re.compile(r"not_?found"), "not_found"),
    (re.compile(r"timeout|deadline"), "timeout"),
    (re.compile(r"invalid|validation|bad_?request|context_length|too_large"), "bad_request"),
)
_KIND_BY_STATUS: dict[int, ErrorKind] = {
    401: "auth",
    402: "auth",
    403: "auth",
    404: "not_found",
    408: "timeout",
    409: "provider",
    424: "provider",
    429: "rate_limit",
    498: "auth",  # Cohere: an invalid token
    504: "timeout",
}


def parse_http_error(status: int, body: bytes) -> Failure:
    frames: list[Json] = []
    framing = AutoDetectFramer(frames.append)
    try:
        framing.feed(body)
        framing.close()
    except MalformedReplyError:
        frames.clear()
    if frames and _extract_message(frames[0]):
        return parse_json_error(frames[0], status)
    text = body.decode("utf-8", "replace")
    if title := re.search(r"<title>([^<]+)</title>", text[:10_000], re.IGNORECASE):
        text = title[1]
    phrase = HTTPStatus(status).phrase if status in list(HTTPStatus) else ""
    message = (
        make_excerpt(text, 500) or f"The provider answered HTTP {status} {phrase}".strip() + "."
    )
    return parse_json_error(message, status)


def parse_json_error(body: Json, status: int | None = None) -> Failure:
    """Convert an error body to a `Failure`. `status` is None for an error in a 200 response."""
    error = get_nested(body, "error") if isinstance(get_nested(body, "error"), dict) else body
    message = _extract_message(body) or json_text.dumps(body)
    # OpenRouter's own message is generic, and the upstream provider's is the cause.
    if (
        upstream := _extract_upstream_message(get_nested(error, "metadata", "raw"))
    ) and upstream not in message:
        message = f"{message}: {upstream}"
    kind = _classify_error(error, message, status)
    if kind == "bad_call" and (failed_generation := get_string(error, "failed_generation")):
        message = f"{message}\nThe model wrote: {failed_generation}"
    return Failure(kind, message[:_MAX_MESSAGE_LENGTH], status, _parse_retry_delay(error))


def is_bad_call_code(code: str) -> bool:
    return bool(_BAD_CALL_CODE.search(code.lower()))


def _parse_retry_delay(error: Json) -> float | None:
    """Return `retryDelay` in seconds. Google sends it in the body, with no Retry-After header."""
    details = get_nested(error, "details")
    for detail in details if isinstance(details, list) else ():
        if match := re.fullmatch(r"([0-9]{1,9}(\.[0-9]+)?)s", get_string(detail, "retryDelay")):
            return float(match[1])
    return None


def _extract_message(value: Json, depth: int = 0) -> str:
    if isinstance(value, str):
        return value
    if depth > 5:
        return ""
    if isinstance(value, list):
        return "; ".join(filter(None, (_extract_message(item, depth + 1) for item in value)))
    if not isinstance(value, dict):
        return ""
    message = next(
        filter(None, (_extract_message(value.get(key), depth + 1) for key in _MESSAGE_KEYS)), ""
    )
    if message and isinstance(location := value.get("loc"), list):  # pydantic's validation errors
        return f"{'.'.join(map(str, location))}: {message}"
    return message


def _extract_upstream_message(raw: Json) -> str:
    try:
        return _extract_message(
            json_text.loads(raw) if isinstance(raw, str) else raw
        ) or _extract_message(raw)
    except ValueError:
        return str(raw)


def _classify_error(error: Json, message: str, status: int | None) -> ErrorKind:
    codes = " ".join(
        get_string(error, key) for key in ("code", "type", "status", "error_type")
    ).lower()
    if is_bad_call_code(codes) or _BAD_CALL_MESSAGE.search(message):
        return "bad_call"
    if _BAD_KEY_MESSAGE.search(message):
        return "auth"
    status_codes = (
        status,
        get_nested(error, "code"),
        get_nested(error, "status_code"),
        get_nested(error, "status"),
    )
    for number in status_codes:
        if type(number) is int and 400 <= number < 600:
            return _KIND_BY_STATUS.get(number, "bad_request" if number < 500 else "provider")
    return next((kind for code, kind in _KIND_BY_CODE if code.search(codes)), "provider")
