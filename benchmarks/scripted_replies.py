"""The mock provider's replies to agent requests and suite cases."""

import json
from collections.abc import Iterator

from aiohttp import web

from benchmarks import workloads
from benchmarks.wire_formats import (
    encode_anthropic_end,
    encode_anthropic_start,
    encode_chat_chunk,
    encode_chat_end,
    encode_typed_event,
)
from benchmarks.workloads import AgentTurn, JsonObject, Workload

_DELTA_LENGTH = 24


def _split_text(text: str) -> list[str]:
    return [text[start : start + _DELTA_LENGTH] for start in range(0, len(text), _DELTA_LENGTH)]


def _iter_content_blocks(turn: AgentTurn) -> Iterator[tuple[JsonObject, list[JsonObject]]]:
    """Yield each block's initial value and its deltas."""
    if turn.thinking:
        deltas = [
            {"type": "thinking_delta", "thinking": text} for text in _split_text(turn.thinking)
        ]
        deltas.append({"type": "signature_delta", "signature": turn.signature})
        yield {"type": "thinking", "thinking": "", "signature": ""}, deltas
    if turn.text:
        deltas = [{"type": "text_delta", "text": text} for text in _split_text(turn.text)]
        yield {"type": "text", "text": ""}, deltas
    for call in turn.calls:
        fragments = _split_text(json.dumps(call.arguments))
        deltas = [{"type": "input_json_delta", "partial_json": text} for text in fragments]
        yield {"type": "tool_use", "id": call.id, "name": call.name, "input": {}}, deltas


def _validate_history(body: JsonObject, workload: Workload, turns: list[AgentTurn]) -> None:
    """Respond with 400 if a gateway has dropped a tool, a signature or a result."""
    blocks = [
        block
        for message in body["messages"]
        if isinstance(message["content"], list)
        for block in message["content"]
    ]
    actual_and_expected = {
        "tools": (len(body["tools"]), len(workloads.load_tools(workload.tool_sets))),
        "signatures": (
            [block["signature"] for block in blocks if block["type"] == "thinking"],
            [turn.signature for turn in turns if turn.signature],
        ),
        "results": (
            [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"],
            [call.id for turn in turns for call in turn.calls],
        ),
    }
    for name, (actual, expected) in actual_and_expected.items():
        if actual != expected:
            raise web.HTTPBadRequest(text=f"Expected {name} {expected}, got {actual}.")


def encode_agent_reply(body: JsonObject, workload: Workload, seed: int) -> list[bytes]:
    """Return the Anthropic events of the turn that follows the history in `body`."""
    turn_index = sum(message["role"] == "assistant" for message in body["messages"])
    *previous_turns, turn = (
        workloads.generate_turn(workload, seed, index) for index in range(turn_index + 1)
    )
    _validate_history(body, workload, previous_turns)
    events = [encode_anthropic_start()]
    for index, (block, deltas) in enumerate(_iter_content_blocks(turn)):
        events.append(encode_typed_event("content_block_start", index=index, content_block=block))
        events += [
            encode_typed_event("content_block_delta", index=index, delta=delta) for delta in deltas
        ]
        events.append(encode_typed_event("content_block_stop", index=index))
    return [*events, encode_anthropic_end("tool_use", len(events))]


def parse_requested_call(body: JsonObject) -> JsonObject:
    """Return the Chat Completions tool call that the prompt's last line specifies."""
    call = json.loads(body["messages"][-1]["content"].rpartition("\n")[2])
    function = {"name": call["name"], "arguments": json.dumps(call["arguments"])}
    return {"id": "call_1", "type": "function", "function": function}


def encode_chat_call(tool_call: JsonObject) -> list[bytes]:
    delta = {"role": "assistant", "tool_calls": [{"index": 0, **tool_call}]}
    return [encode_chat_chunk(delta), encode_chat_end("tool_calls", 9)]
