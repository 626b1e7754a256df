"""Converts failures to OpenAI's HTTP statuses and error bodies."""

from workspace.common.errors import BadInput
from workspace.common.json_text import JsonObject
from workspace.llm.types import ErrorKind, Failure

_STATUS_BY_ERROR_KIND: dict[ErrorKind, int] = {
    # Groq's status for a malformed call. Clients do not retry a 400, and a retry would be billed.
    "bad_call": 400,
    "auth": 401,
    "not_found": 404,
    "bad_request": 400,
    "setup": 400,
    "rate_limit": 429,
    "budget": 429,
    "timeout": 504,
    "storage": 503,
    "internal": 500,
}
_ERROR_TYPE_BY_STATUS = {
    401: "authentication_error",
    403: "permission_error",
    429: "rate_limit_error",
}


class ModelNotFound(BadInput):
    pass


def get_http_status(failure: Failure) -> int:
    """Return the provider's HTTP error status if there is one, or else one for `failure.kind`."""
    if failure.status and 400 <= failure.status < 600:
        return failure.status
    return _STATUS_BY_ERROR_KIND.get(failure.kind, 502)


def build_error_body(
    status: int, message: str, code: str | None = None, pointer: str = ""
) -> JsonObject:
    error_type = _ERROR_TYPE_BY_STATUS.get(
        status, "server_error" if status >= 500 else "invalid_request_error"
    )
    param = pointer.strip("/").replace("/", ".") or None
    return {"error": {"message": message, "type": error_type, "param": param, "code": code}}


def serialize_failure(failure: Failure) -> JsonObject:
    return build_error_body(get_http_status(failure), failure.message, failure.kind)
