"""Sample replies with server-side tool activity, streaming and non-streaming."""

from typing import NamedTuple

from tests.support.dialects import samples


class VendorReply(NamedTuple):
    dialect: str
    frames: list
    body: dict
    expected_activities: list  # each activity's kind and summary


def _build_responses_reply(items, *activities):
    frames, body = samples.make_response_frames(items), samples.make_response(items)
    return VendorReply("openai-responses", frames, body, list(activities))


def _build_anthropic_reply(blocks, *activities, stop="end_turn", **fields):
    frames = samples.make_anthropic_frames(blocks, stop, **fields)
    return VendorReply(
        "anthropic",
        frames,
        samples.make_anthropic_message(blocks, stop, **fields),
        list(activities),
    )


def _build_gemini_reply(parts, *activities, **fields):
    frames = [samples.make_gemini_chunk(parts), samples.make_gemini_chunk([], "STOP", **fields)]
    return VendorReply(
        "gemini", frames, samples.make_gemini_chunk(parts, "STOP", **fields), list(activities)
    )


def _build_interactions_reply(steps, *activities):
    frames = []
    for index, step in enumerate(steps):
        frames.append({"event_type": "step.start", "index": index, "step": step})
        frames.append({"event_type": "step.stop", "index": index})
    interaction = samples.make_interaction([], "completed")
    frames.append({"event_type": "interaction.completed", "interaction": interaction})
    return VendorReply(
        "gemini-interactions", frames, interaction | {"steps": steps}, list(activities)
    )


def _build_cohere_reply():
    source = {"type": "document", "id": "d", "document": {"title": "Almanac"}}
    citation = {"start": 0, "end": 4, "text": "Cold", "sources": [source]}
    frames = [
        samples.make_cohere_frame("tool-plan-delta", tool_plan="I will read."),
        samples.make_cohere_frame("content-delta", content={"text": "Cold"}),
        samples.make_cohere_frame("citation-start", citations=citation),
        {"type": "message-end", "delta": {"finish_reason": "COMPLETE"}},
    ]
    message = {"role": "assistant", "tool_plan": "I will read.", "citations": [citation]}
    message["content"] = [{"type": "text", "text": "Cold"}]
    body = {"id": "c", "finish_reason": "COMPLETE", "message": message}
    activities = [("citation", "Citation: Cold"), ("plan", "Plan: I will read.")]
    return VendorReply("cohere", frames, body, activities)


def _make_item(kind, **fields):
    return {"type": kind, "id": kind, **fields}


def _make_server_tool_blocks(name, tool_input, result_type, content):
    return [
        {"type": "server_tool_use", "id": "srv", "name": name, "input": tool_input},
        {"type": result_type, "tool_use_id": "srv", "content": content},
    ]


URL = "https://weather.example/oslo"
COMPLETED = {"status": "completed"}
CALL = {"call_id": "a", "name": "get_weather", "arguments": '{"city": "Oslo"}'}
TOOL_USE = {"type": "tool_use", "id": "a", "name": "get_weather", "input": {"city": "Oslo"}}
MCP = {"server_label": "docs", "name": "lookup", "arguments": '{"q": 1}'}
PAGE = {"url": URL, "title": "Oslo"}
SEARCH_RESULT_TOOL = {"type": "function", "name": "get_weather", "parameters": {}, "strict": False}
PROGRAM_CALLER = {"type": "program", "caller_id": "p"}
CODE_CALLER = {"type": "code_execution_20260120", "tool_id": "srv"}

REPLIES = {
    "responses-web-search": _build_responses_reply(
        [
            _make_item("web_search_call", action={"type": "search", "query": "Oslo"}, **COMPLETED),
            samples.make_output_message(
                "Cold", [{"type": "url_citation", "start_index": 0, "end_index": 4} | PAGE]
            ),
        ],
        ("web_search", "Web search: Oslo"),
        ("citation", "Citation: Oslo"),
    ),
    "responses-file-search": _build_responses_reply(
        [_make_item("file_search_call", queries=["rain", "snow"], **COMPLETED)],
        ("file_search", "File search: rain, snow"),
    ),
    "responses-code": _build_responses_reply(
        [
            _make_item(
                "code_interpreter_call", code="1 + 1", container_id="c", outputs=[], **COMPLETED
            )
        ],
        ("code_execution", "Code execution: 1 + 1"),
    ),
    "responses-tool-search": _build_responses_reply(
        [
            _make_item(
                "tool_search_call", arguments={"paths": ["sky"]}, execution="server", **COMPLETED
            ),
            _make_item(
                "tool_search_output", tools=[SEARCH_RESULT_TOOL], execution="server", **COMPLETED
            ),
            _make_item("function_call", namespace="sky", **CALL),
        ],
        ("tool_search", "Tool search: sky"),
        ("tool_search", "Tool search result: get_weather"),
    ),
    "responses-mcp": _build_responses_reply(
        [
            _make_item(
                "mcp_list_tools",
                server_label="docs",
                tools=[{"name": "lookup", "input_schema": {}}],
            ),
            _make_item("mcp_call", output="42", **MCP),
            _make_item("mcp_approval_request", **MCP),
        ],
        *[("mcp", "Remote MCP: lookup")] * 3,
    ),
    "responses-program": _build_responses_reply(
        [
            _make_item("program", call_id="p", code="await go()", fingerprint="sealed"),
            _make_item("function_call", caller=PROGRAM_CALLER, **CALL),
        ],
        ("program", "Program: await go()"),
    ),
    "responses-custom": _build_responses_reply(
        [_make_item("custom_tool_call", call_id="a", name="sql", input="SELECT * FROM sky")]
    ),
    "anthropic-web-search": _build_anthropic_reply(
        [
            *_make_server_tool_blocks(
                "web_search",
                {"query": "Oslo"},
                "web_search_tool_result",
                [{"type": "web_search_result", "encrypted_content": "sealed"} | PAGE],
            ),
            {
                "type": "text",
                "text": "Cold",
                "citations": [
                    {"type": "web_search_result_location", "cited_text": "Cold"}
                    | {"encrypted_index": "sealed"}
                    | PAGE
                ],
            },
        ],
        ("web_search", "Web search: Oslo"),
        ("web_search", f"Web search result: {URL}"),
        ("citation", "Citation: Oslo"),
    ),
    "anthropic-web-fetch": _build_anthropic_reply(
        _make_server_tool_blocks(
            "web_fetch",
            {"url": URL},
            "web_fetch_tool_result",
            {"type": "web_fetch_tool_result_error", "error_code": "url_not_accessible"},
        ),
        ("web_fetch", f"Web fetch: {URL}"),
        ("web_fetch", "Web fetch result: url_not_accessible"),
        stop="pause_turn",
    ),
    "anthropic-code": _build_anthropic_reply(
        _make_server_tool_blocks(
            "bash_code_execution",
            {"command": "expr 1 + 1"},
            "bash_code_execution_tool_result",
            {"type": "bash_code_execution_result", "stdout": "2\n", "stderr": ""}
            | {"return_code": 0, "content": []},
        ),
        ("code_execution", "Code execution: expr 1 + 1"),
        ("code_execution", "Code execution result: 2"),
    ),
    "anthropic-tool-search": _build_anthropic_reply(
        _make_server_tool_blocks(
            "tool_search_tool_bm25",
            {"query": "weather"},
            "tool_search_tool_result",
            {"type": "tool_search_tool_search_result"}
            | {"tool_references": [{"type": "tool_reference", "tool_name": "get_weather"}]},
        ),
        ("tool_search", "Tool search: weather"),
        ("tool_search", "Tool search result: get_weather"),
    ),
    "anthropic-program": _build_anthropic_reply(
        [
            {"type": "server_tool_use", "id": "srv", "name": "code_execution"}
            | {"input": {"code": "await go()"}},
            TOOL_USE | {"caller": CODE_CALLER},
        ],
        ("code_execution", "Code execution: await go()"),
        stop="tool_use",
        container={"id": "box", "expires_at": "2027-01-01T00:00:00Z"},
    ),
    "anthropic-mcp": _build_anthropic_reply(
        [
            {"type": "mcp_tool_use", "id": "m", "name": "lookup", "server_name": "docs"}
            | {"input": {"q": 1}},
            {"type": "mcp_tool_result", "tool_use_id": "m", "is_error": False, "content": "42"},
        ],
        ("mcp", "Remote MCP: lookup"),
        ("mcp", "Remote MCP result: 42"),
    ),
    "gemini-tools": _build_gemini_reply(
        [
            {"executableCode": {"language": "PYTHON", "code": "1 + 1"}},
            {"codeExecutionResult": {"outcome": "OUTCOME_OK", "output": "2"}},
        ],
        ("code_execution", "Code execution: 1 + 1"),
        ("code_execution", "Code execution result: 2"),
        ("web_search", "Web search: Oslo"),
        ("web_fetch", f"Web fetch: {URL}"),
        ("citation", "Citation: Oslo"),
        groundingMetadata={
            "webSearchQueries": ["Oslo"],
            "groundingChunks": [{"web": {"uri": URL, "title": "Oslo"}}],
        },
        urlContextMetadata={"urlMetadata": [{"retrievedUrl": URL}]},
    ),
    "interactions-tools": _build_interactions_reply(
        [
            _make_item("google_search_call", arguments={"queries": ["Oslo"]}),
            _make_item("url_context_call", arguments={"urls": [URL]}),
            {"type": "code_execution_result", "call_id": "c", "result": "2"},
        ],
        ("web_search", "Web search: Oslo"),
        ("web_fetch", f"Web fetch: {URL}"),
        ("code_execution", "Code execution result: 2"),
    ),
    "cohere-plan-and-citation": _build_cohere_reply(),
}


def _make_partial_argument(path, **value):
    return {"functionCall": {"partialArgs": [{"jsonPath": path, **value}], "willContinue": True}}


# Vertex's streamed arguments.
PARTIAL_CALL = [
    samples.make_gemini_chunk([part])
    for part in (
        {"functionCall": {"name": "f", "willContinue": True}},
        _make_partial_argument("$.city", stringValue="Os", willContinue=True),
        _make_partial_argument("$.city", stringValue="lo"),
        _make_partial_argument("$.days[0].at", numberValue=1),
        _make_partial_argument("$.days[1]['a.b']", boolValue=False),
        _make_partial_argument("$.unit", nullValue="NULL_VALUE"),
    )
] + [samples.make_gemini_chunk([{"functionCall": {}}], "STOP")]

# The reasoning that Mistral and OpenRouter put in Chat Completions.
HOSTED_REASONING = [
    samples.make_chat_chunk(**delta)
    for delta in (
        {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]}]},
        {"content": [{"type": "thinking", "thinking": [], "signature": "s"}]},
        {"reasoning_details": [{"type": "reasoning.text", "index": 0, "text": ", we"}]},
        {"reasoning_details": [{"type": "reasoning.text", "index": 0, "text": "ll"}]},
        {"reasoning_details": [{"type": "reasoning.text", "index": 0, "signature": "t"}]},
        {"reasoning_details": [{"type": "reasoning.encrypted", "index": 0, "data": "u"}]},
        {"content": "Cold"},
        {"finish": "stop"},
    )
]


def list_samples(dialect):
    streams = {"gemini": [PARTIAL_CALL], "openai-chat": [HOSTED_REASONING]}.get(dialect, [])
    return [
        *((reply.frames, reply.body) for reply in REPLIES.values() if reply.dialect == dialect),
        *((frames, frames[0]) for frames in streams),
    ]
