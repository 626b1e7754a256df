"""Serializes a turn's exact request, its raw response, and the changes to each tool."""

import base64

from typing_extensions import TypedDict

from workspace.client.curl import build_curl_command
from workspace.common.errors import BadInput
from workspace.llm.negotiate import adapt_request
from workspace.run_types import SerializedRequest, SerializedResponse
from workspace.runs import columns, services, turns
from workspace.runs.models import Turn


class SerializedToolChange(TypedDict):
    """`diff` is a unified diff of the tool's schema, and empty if only its name changed."""

    name: str
    wire_name: str
    diff: str


class TurnDetails(TypedDict):
    """`raw_base64` is null unless the response body is binary."""

    request: SerializedRequest | None
    curl: str | None
    response: SerializedResponse | None
    raw: str
    raw_base64: str | None
    tool_changes: list[SerializedToolChange] | None


def get_turn_details(turn: Turn) -> TurnDetails:
    request, response = turn.request, turn.response
    raw = turns.get_raw_response(turn)
    is_binary = response and "eventstream" in response["content_type"]
    return {
        "request": request,
        "curl": build_curl_command(request) if request else None,
        "response": response,
        "raw": raw.decode(errors="replace"),
        "raw_base64": base64.b64encode(raw).decode() if is_binary else None,
        "tool_changes": _compute_tool_changes(turn),
    }


def _compute_tool_changes(turn: Turn) -> list[SerializedToolChange] | None:
    """Negotiate the tools again. Return None for an inherited turn or a removed connection."""
    run = turn.lane.run
    spec = services.get_spec(run)
    if turn.inherited:
        return None
    try:
        endpoint, request = columns.resolve_column(run.owner, spec, spec.models[turn.lane.column])
        changes = adapt_request(request, endpoint.profile).list_tool_changes()
    except BadInput:
        return None
    return [
        {"name": change.name, "wire_name": change.wire_name, "diff": change.diff}
        for change in changes
    ]
