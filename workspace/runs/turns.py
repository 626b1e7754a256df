"""Converts between the JSON columns of turns and lanes and the `llm.types` dataclasses."""

import gzip
from collections.abc import Iterable
from dataclasses import fields, is_dataclass, replace
from functools import cache
from uuid import UUID

from pydantic import TypeAdapter

from workspace.client.provider_request import ProviderRequest
from workspace.common.json_fragments import FrozenDict, FrozenList
from workspace.common.json_text import Json
from workspace.common.memoization import memoize
from workspace.content.fields import load_content
from workspace.llm.types import Message, Native, Notice, Reply, ToolResult, UserMessage
from workspace.run_types import (
    SerializedMessage,
    SerializedNotice,
    SerializedToolResult,
    StoredReply,
)
from workspace.runs.models import Lane, Turn

# These columns are most of a turn's size, so queries that do not need them defer them.
RAW_EXCHANGE_FIELDS = ("request", "response", "raw")

_ROUNDS_PER_USER_MESSAGE = 10_000
_get_adapter = cache(TypeAdapter[Json])


@cache
def _get_field_names(value_type: type) -> tuple[str, ...]:
    if not is_dataclass(value_type):
        return ()
    return tuple(field.name for field in fields(value_type) if not field.metadata.get("transient"))


def to_json(value: Json) -> Json:
    """Convert dataclasses and tuples to JSON. Unlike `asdict`, do not copy dicts and lists."""
    value_type: type = type(value)
    if value_type is str or value is None:
        return value
    if isinstance(value, tuple):
        return [to_json(item) for item in value]
    names = _get_field_names(value_type)
    if not names:
        return value
    serialized = {name: to_json(getattr(value, name)) for name in names}
    if value_type is UserMessage and value.simulated:
        serialized["simulated"] = True
    elif value_type is ToolResult and value.shared_state:
        serialized["shared_state"] = value.shared_state
    return serialized


@memoize
def serialize_notices(notices: tuple[Notice, ...]) -> list[SerializedNotice]:
    """A request can have hundreds of notices, so the lanes of a column share the result."""
    return FrozenList(FrozenDict(to_json(notice)) for notice in notices)


def _serialize_reply(reply: Reply, request_notices: tuple[Notice, ...]) -> StoredReply:
    """Serialize `reply` without `native`, reusing the JSON of the notices of its request."""
    shared_count = len(request_notices)
    if reply.notices[:shared_count] != request_notices:
        request_notices, shared_count = (), 0
    stored: StoredReply = to_json(replace(reply, native=None, notices=reply.notices[shared_count:]))
    shared_notices = serialize_notices(request_notices)
    stored["notices"] = shared_notices + stored["notices"] if stored["notices"] else shared_notices
    return stored


def parse_messages(value: list[SerializedMessage]) -> tuple[Message, ...]:
    messages: tuple[Message, ...] = _get_adapter(tuple[Message, ...]).validate_python(value)
    return messages


def parse_tool_result(value: SerializedToolResult) -> ToolResult:
    result: ToolResult = _get_adapter(ToolResult).validate_python(value)
    return result


def get_input(turn: Turn) -> tuple[Message, ...]:
    return parse_messages(turn.input)


def get_reply(turn: Turn) -> Reply:
    reply: Reply = _get_adapter(Reply).validate_python(turn.reply)
    return replace(reply, native=_get_adapter(Native | None).validate_python(turn.native))


def build_history(path: Iterable[Turn]) -> list[Message]:
    return [
        message for turn in path for message in (*get_input(turn), get_reply(turn).as_message())
    ]


def compute_round(history: Iterable[Message]) -> int:
    """Return a number that encodes the user message count and the replies since the last one.

    Lanes share a tool result only if their round numbers are equal.
    """
    follow_ups = turns_since = 0
    for message in history:
        if message.role == "user":
            follow_ups, turns_since = follow_ups + 1, 0
        turns_since += message.role == "assistant"
    return follow_ups * _ROUNDS_PER_USER_MESSAGE + turns_since


def get_raw_response(turn: Turn) -> bytes:
    return gzip.decompress(turn.raw)


def populate_turn(turn: Turn, reply: Reply, exchange: ProviderRequest | None = None) -> Turn:
    """Set `reply` on `turn`, and the timings, request and raw response of `exchange`, if any."""
    turn.reply = _serialize_reply(reply, exchange.prepared.notices if exchange else ())
    turn.native = to_json(reply.native)
    if exchange:
        turn.first_token, turn.first_call = exchange.first_token, exchange.first_call
        turn.duration = exchange.duration
        turn.request = exchange.serialize_request()
        turn.response = {
            "status": exchange.status,
            "content_type": exchange.headers.get("content-type", "").partition(";")[0],
            "attempts": exchange.attempts,
        }
        turn.raw = exchange.get_gzipped_response()
    return turn


def find_path(head: UUID | None, turns: Iterable[Turn]) -> list[Turn]:
    """Return the turns from the root to `head`, which excludes turns replaced by a retry."""
    turns_by_id = {turn.id: turn for turn in turns}
    path: list[Turn] = []
    while head in turns_by_id:
        path.append(turns_by_id.pop(head))
        head = path[-1].parent
    return path[::-1]


def load_path(lane: Lane) -> list[Turn]:
    stored_turns = lane.turns.defer(*RAW_EXCHANGE_FIELDS) if lane.head else ()
    return load_content(find_path(lane.head, stored_turns))
