import re
from dataclasses import replace

import pytest

from tests.support.adapted_schemas import (
    STRING,
    build_call,
    build_object,
    build_profile,
    get_notice_keys,
    negotiate_request,
)
from tests.support.dialects.translation import QUESTION
from workspace.llm import catalog
from workspace.llm.types import (
    AssistantMessage,
    Native,
    Origin,
    Tool,
    ToolCall,
    ToolChoice,
    ToolMessage,
    ToolResult,
)

TOOLS = (Tool("cal.list", parameters=build_object(**{"$top": STRING})),)
FOREIGN_NATIVE = Native(Origin("other", "anthropic", "claude"), {"signature": "s"})


def build_turn(*calls, native=FOREIGN_NATIVE):
    results = tuple(ToolResult(tool_call.id, tool_call.name, "ok") for tool_call in calls)
    return AssistantMessage("", calls, "hmm", native), ToolMessage(results)


def test_foreign_ids_names_and_state_are_adapted():
    history = (
        QUESTION,
        *build_turn(
            build_call("cal.list", call_id="call_1"), build_call("cal.list", call_id="call_2")
        ),
    )
    negotiated = negotiate_request("mistral", tools=TOOLS, messages=history)
    _, assistant, tool_message = negotiated.request.messages
    ids = [tool_call.id for tool_call in assistant.tool_calls]
    assert all(re.fullmatch("[a-zA-Z0-9]{9}", call_id) for call_id in ids)
    assert len(set(ids)) == 2
    assert [(r.call_id, r.name) for r in tool_message.results] == [(i, "cal_list") for i in ids]
    assert (assistant.native, assistant.reasoning) == (None, "")
    assert get_notice_keys(negotiated) >= {
        ("ids-remapped", "/messages"),
        ("state-dropped", "/messages"),
    }


def test_same_origin_turn_is_replayed_unchanged():
    native = Native(build_profile("mistral").origin, {"content": "x"})
    negotiated = negotiate_request(
        "mistral",
        messages=(
            QUESTION,
            *build_turn(build_call("get_weather", call_id="any id"), native=native),
        ),
    )
    assistant = negotiated.request.messages[1]
    assert (assistant.native, assistant.tool_calls[0].id, negotiated.notices) == (
        native,
        "any id",
        (),
    )


def test_native_message_of_other_model_is_dropped():
    sibling = Native(replace(build_profile("mistral").origin, model="other"), {})
    assert (
        negotiate_request("mistral", messages=(QUESTION, *build_turn(native=sibling)))
        .request.messages[1]
        .native
        is None
    )


@pytest.mark.parametrize("preset", catalog.load_presets())
def test_adapted_history_prefix_is_stable(preset):
    same_id = build_call("cal.list", {"$top": "1"}, "call.0")
    history = (
        QUESTION,
        *build_turn(same_id),
        *build_turn(same_id, build_call("no such")),
        QUESTION,
        *build_turn(same_id),
    )
    full_history = negotiate_request(preset, tools=TOOLS, messages=history).request.messages
    for length in range(1, len(history)):
        prefix = negotiate_request(preset, tools=TOOLS, messages=history[:length]).request.messages
        assert full_history[: len(prefix)] == prefix
    ids = [c.id for message in full_history for c in getattr(message, "tool_calls", ())]
    assert len(set(ids)) == 4


def test_history_arguments_use_wire_names():
    negotiated = negotiate_request(
        "anthropic",
        tools=TOOLS,
        messages=(QUESTION, *build_turn(build_call("cal.list", {"$top": "1"}))),
    )
    assert negotiated.request.messages[1].tool_calls[0].arguments == {"_top": "1"}


def test_malformed_arguments_are_replayed_as_valid_json():
    negotiated = negotiate_request(
        "vllm", messages=(QUESTION, *build_turn(ToolCall("c", "get_weather", None, '{"a')))
    )
    assert negotiated.request.messages[1].tool_calls[0].arguments_text == "{}"
    assert ("arguments-replaced", "/messages") in get_notice_keys(negotiated)


def test_foreign_approval_is_dropped_with_its_result():
    approval = ToolCall("a1", "remote", {}, kind="approval")
    negotiated = negotiate_request("groq", messages=(QUESTION, *build_turn(approval)))
    assert negotiated.request.messages == (QUESTION, AssistantMessage())


def test_mistral_inserts_assistant_turn_after_results():
    negotiated = negotiate_request(
        "mistral", messages=(QUESTION, *build_turn(build_call()), QUESTION)
    )
    roles = [message.role for message in negotiated.request.messages]
    assert roles == ["user", "assistant", "tool", "assistant", "user"]


def test_bedrock_choice_none_keeps_tools_if_history_has_calls():
    none = ToolChoice("none")
    assert negotiate_request("bedrock", tool_choice=none).request.tools == ()
    later = negotiate_request(
        "bedrock", tool_choice=none, messages=(QUESTION, *build_turn(build_call()))
    ).request
    assert (len(later.tools), later.system) == (1, "Do not call any tool.")
