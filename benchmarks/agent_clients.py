"""Agent loops that assemble each streamed reply, append it with its results, and resend it all."""

import json
from collections.abc import Iterator
from random import Random

import httpx

from benchmarks import peers, workloads
from benchmarks.load import to_anthropic_tools
from benchmarks.synthetic_text import generate_prose
from benchmarks.workloads import AgentTurn, JsonObject, Workload


def format_agent_model(workload: Workload, seed: int) -> str:
    return f"anthropic/agent-{workload.name}-{seed}"


def _iter_events(response: httpx.Response) -> Iterator[JsonObject]:
    for line in response.text.split("\n"):
        if line.startswith("data: {"):
            event = json.loads(line.removeprefix("data: "))
            if "error" in event:
                raise RuntimeError(f"The stream from {response.url} failed: {event}")
            yield event


def _require_scripted_calls(calls: list[tuple[str, JsonObject]], turn: AgentTurn) -> None:
    expected_calls = [(call.name, call.arguments) for call in turn.calls]
    if calls != expected_calls:
        raise RuntimeError(f"Expected the calls {expected_calls}, got {calls}.")


def _build_common_fields(workload: Workload, seed: int) -> tuple[JsonObject, str]:
    """Return the first request's dialect-independent fields, and the system prompt."""
    rng = Random(seed)
    fields = {
        "model": format_agent_model(workload, seed),
        "stream": True,
        "max_tokens": 8192,
        "messages": [{"role": "user", "content": generate_prose(rng, 60)}],
    }
    return fields, generate_prose(rng, 300)


def _assemble_chat_message(response: httpx.Response) -> JsonObject:
    """Like an OpenAI client, drop the reasoning, which the gateway must restore."""
    text = ""
    calls: dict[int, JsonObject] = {}
    for event in _iter_events(response):
        for choice in event["choices"]:
            text += choice["delta"].get("content") or ""
            for delta in choice["delta"].get("tool_calls", []):
                if delta["index"] not in calls:
                    function = {"name": delta["function"]["name"], "arguments": ""}
                    calls[delta["index"]] = {
                        "id": delta["id"],
                        "type": "function",
                        "function": function,
                    }
                fragment = delta["function"].get("arguments", "")
                calls[delta["index"]]["function"]["arguments"] += fragment
    return {"role": "assistant", "content": text or None, "tool_calls": list(calls.values())}


def run_chat_agent(
    client: httpx.Client, workload: Workload, seed: int, request_count: int
) -> Iterator[httpx.Response]:
    """Yield each response from Sidecall's `/v1/chat/completions`."""
    body, system_prompt = _build_common_fields(workload, seed)
    body["tools"] = workloads.to_chat_tools(workloads.load_tools(workload.tool_sets))
    messages = body["messages"]
    messages.insert(0, {"role": "system", "content": system_prompt})
    for turn_index in range(request_count):
        response = client.post("/v1/chat/completions", json=body)
        if "x-sidecall-run" not in response.headers:
            raise RuntimeError("Capture is off: the response has no X-Sidecall-Run header.")
        turn = workloads.generate_turn(workload, seed, turn_index)
        reply = _assemble_chat_message(response)
        functions = [call["function"] for call in reply["tool_calls"]]
        _require_scripted_calls(
            [(function["name"], json.loads(function["arguments"])) for function in functions], turn
        )
        messages.append(reply)
        messages += [
            {"role": "tool", "tool_call_id": call["id"], "content": scripted_call.result}
            for call, scripted_call in zip(reply["tool_calls"], turn.calls, strict=True)
        ]
        if turn.follow_up:
            messages.append({"role": "user", "content": turn.follow_up})
        yield response


def _assemble_content_blocks(response: httpx.Response) -> list[JsonObject]:
    blocks: list[JsonObject] = []
    for event in _iter_events(response):
        if event["type"] == "content_block_start":
            blocks.append(event["content_block"])
        elif event["type"] == "content_block_delta":
            [key] = event["delta"].keys() - {"type"}
            blocks[-1][key] = blocks[-1].get(key, "") + event["delta"][key]
        elif event["type"] == "content_block_stop" and "partial_json" in blocks[-1]:
            blocks[-1]["input"] = json.loads(blocks[-1].pop("partial_json"))
    return blocks


def run_messages_agent(
    client: httpx.Client, workload: Workload, seed: int, request_count: int
) -> Iterator[httpx.Response]:
    """Yield each response from the Rust gateway's `/v1/messages`."""
    body, system_prompt = _build_common_fields(workload, seed)
    body["system"] = system_prompt
    body["tools"] = to_anthropic_tools(workloads.load_tools(workload.tool_sets))
    for turn_index in range(request_count):
        response = client.post("/v1/messages", json=body)
        peers.require_rust_gateway(response.headers)
        turn = workloads.generate_turn(workload, seed, turn_index)
        blocks = _assemble_content_blocks(response)
        calls = [block for block in blocks if block["type"] == "tool_use"]
        _require_scripted_calls([(call["name"], call["input"]) for call in calls], turn)
        user_blocks = [
            {"type": "tool_result", "tool_use_id": call["id"], "content": scripted_call.result}
            for call, scripted_call in zip(calls, turn.calls, strict=True)
        ]
        if turn.follow_up:
            user_blocks.append({"type": "text", "text": turn.follow_up})
        body["messages"].append({"role": "assistant", "content": blocks})
        body["messages"].append({"role": "user", "content": user_blocks})
        yield response
