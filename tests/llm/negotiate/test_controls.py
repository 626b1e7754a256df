import pytest

from tests.support.adapted_schemas import (
    INTEGER,
    STRING,
    build_call,
    build_object,
    get_notice_keys,
    negotiate_request,
)
from tests.support.dialects.translation import WEATHER, prepare_dialect_request
from workspace.llm import catalog
from workspace.llm.types import (
    Features,
    Grammar,
    Namespace,
    RemoteMcp,
    ResponseFormat,
    Tool,
    ToolCall,
    ToolChoice,
)

TOOLS = (WEATHER, Tool("time", parameters=build_object(["zone"], zone=STRING)))
REQUIRED, NAMED = ToolChoice("required"), ToolChoice("required", "time")
SUBSET = ToolChoice(allowed=("time",))
CLAUDE = "anthropic/claude-opus-5-5"
CONTROLS = {
    "required": ("tool_choice", REQUIRED),
    "named": ("tool_choice", NAMED),
    "none": ("tool_choice", ToolChoice("none")),
    "subset": ("tool_choice", SUBSET),
    "parallel": ("parallel", False),
    "strict": ("strict", True),
    "effort": ("reasoning_effort", "high"),
    "no-effort": ("reasoning_effort", "none"),
    "cap": ("max_tokens", 333),
    "temperature": ("temperature", 0.5),
    "top_p": ("top_p", 0.5),
    "seed": ("seed", 7),
    "stop": ("stop", ("END",)),
    "json": ("response_format", ResponseFormat()),
    "schema": ("response_format", ResponseFormat(build_object(a=STRING))),
}


def list_tool_names(negotiated):
    return [tool.name for tool in negotiated.request.tools]


@pytest.mark.parametrize("preset", catalog.load_presets().values(), ids=lambda preset: preset.name)
def test_every_control_is_sent_or_reported(preset):
    for model in preset.models or ["m"]:
        common = {"preset": preset.name, "model": model, "tools": TOOLS}
        baseline = prepare_dialect_request(preset.dialect, **common)
        for control, (field, value) in CONTROLS.items():
            prepared = prepare_dialect_request(preset.dialect, **common, **{field: value})
            is_reported = any(notice.pointer == f"/{field}" for notice in prepared.notices)
            always = control == "strict" and prepared.profile.capabilities.strict == "always"
            assert prepared.body != baseline.body or is_reported or always, (model, control)


def test_claude_forced_call_is_emulated_with_strict_auto_and_instruction():
    adapted = negotiate_request(CLAUDE, tools=TOOLS, tool_choice=NAMED, system="Be brief.")
    assert adapted.request.tool_choice == ToolChoice()
    assert [tool.strict for tool in adapted.request.tools] == [True, True]
    assert adapted.request.system == "Be brief.\n\nYou must call the tool time before you answer."
    assert ("forced-emulated", "/tool_choice") in get_notice_keys(adapted)
    assert (
        negotiate_request("anthropic/claude-haiku-5-5", tools=TOOLS, tool_choice=NAMED).notices
        == ()
    )


@pytest.mark.parametrize("model", [CLAUDE, "anthropic/claude-haiku-5-5", "cohere", "openai"])
def test_satisfied_choice_becomes_auto_and_keeps_system_and_tools(model):
    first = negotiate_request(model, tools=TOOLS, tool_choice=NAMED)
    later = negotiate_request(model, tools=TOOLS, tool_choice=NAMED, choice_met=True)
    assert later.request.tool_choice == ToolChoice()
    assert (later.request.system, later.request.tools) == (
        first.request.system,
        first.request.tools,
    )
    assert later.check_tool_controls([], "end") == ()


def test_deepseek_supports_forced_call_only_without_reasoning():
    assert negotiate_request("deepseek", tool_choice=REQUIRED).request.tool_choice == ToolChoice()
    assert (
        negotiate_request("deepseek", tool_choice=REQUIRED, reasoning_effort="none").notices == ()
    )


@pytest.mark.parametrize("model", ["cohere", "llamacpp"])
def test_named_choice_is_emulated_as_single_required_tool(model):
    adapted = negotiate_request(model, tools=TOOLS, tool_choice=NAMED)
    assert (list_tool_names(adapted), adapted.request.tool_choice) == (["time"], REQUIRED)


def test_subset_is_emulated_by_filtering_tools():
    assert list_tool_names(negotiate_request("groq", tools=TOOLS, tool_choice=SUBSET)) == ["time"]
    assert (
        negotiate_request("openai", tools=TOOLS, tool_choice=SUBSET).request.tool_choice == SUBSET
    )


def test_notice_pointer_uses_original_tool_index():
    adapted = negotiate_request(
        "groq", tools=(WEATHER, Tool("a.b")), tool_choice=ToolChoice(allowed=("a.b",))
    )
    assert ("tool-renamed", "/tools/1/name") in get_notice_keys(adapted)


@pytest.mark.parametrize(
    ("settings", "called", "stop", "expected_pointers"),
    [
        ({"tool_choice": REQUIRED}, [], "end", ["/tool_choice"]),
        ({"tool_choice": REQUIRED}, [], "length", []),
        ({"tool_choice": NAMED}, ["get_weather"], "tool_calls", ["/tool_choice"]),
        ({"tool_choice": NAMED}, ["time"], "tool_calls", []),
        ({"tool_choice": SUBSET}, ["get_weather"], "tool_calls", ["/tool_choice"]),
        ({"tool_choice": SUBSET}, [], "end", []),
        ({"tool_choice": ToolChoice("none")}, ["time"], "tool_calls", ["/tool_choice"]),
        ({"parallel": False}, ["time", "time"], "tool_calls", ["/parallel"]),
    ],
)
def test_check_tool_controls_reports_violations(settings, called, stop, expected_pointers):
    notices = negotiate_request("ollama", tools=TOOLS, **settings).check_tool_controls(
        [build_call(name) for name in called], stop
    )
    assert [(n.code, n.pointer) for n in notices] == [
        ("disobeyed", pointer) for pointer in expected_pointers
    ]


@pytest.mark.parametrize(
    ("model", "requested", "expected"),
    [
        ("deepseek", "xhigh", "high"),
        ("openai/gpt-6.2-sol", "none", "low"),
        ("openai-chat/gpt-5.4", "max", "xhigh"),
        ("bedrock/us.amazon.nova-lite-v1:0", "high", None),
    ],
)
def test_nearest_supported_effort_is_sent(model, requested, expected):
    adapted = negotiate_request(model, reasoning_effort=requested)
    assert adapted.request.reasoning_effort == expected
    assert "/reasoning_effort" in {notice.pointer for notice in adapted.notices}


def test_sampling_depends_on_model_and_reasoning():
    assert negotiate_request(CLAUDE, temperature=0).request.temperature is None
    assert negotiate_request("anthropic/granite", temperature=0).request.temperature == 0
    assert negotiate_request("openai/gpt-6-luna", temperature=0).request.temperature is None
    assert (
        negotiate_request(
            "openai/gpt-6-luna", temperature=0, reasoning_effort="none"
        ).request.temperature
        == 0
    )


def test_anthropic_receives_default_max_tokens():
    adapted = negotiate_request(CLAUDE, max_tokens=None)
    assert adapted.request.max_tokens == 16000
    assert get_notice_keys(adapted) == {("max-tokens-default", "/max_tokens")}
    assert negotiate_request("groq", max_tokens=None).request.max_tokens is None


@pytest.mark.parametrize(
    ("model", "count", "levels"),
    [
        ("groq", 128, []),
        ("groq", 129, ["refusal"]),
        ("xai", 400, ["advice"]),
        ("gemini", 21, ["advice"]),
        ("openai-chat/gpt-6.3-astra", 1, ["refusal"]),
    ],
)
def test_only_verified_limit_predicts_rejection(model, count, levels):
    adapted = negotiate_request(model, tools=tuple(Tool(f"t{i}") for i in range(count)))
    assert [notice.level for notice in adapted.notices] == levels
    assert len(adapted.request.tools) == count


def test_strict_schema_over_depth_limit_is_reported():
    deep = STRING
    for _ in range(11):
        deep = build_object(["a"], a=deep)
    for model, level in (("openai", "refusal"), ("azure", "advice")):
        notices = negotiate_request(model, tools=(Tool("f", parameters=deep),), strict=True).notices
        assert [notice.level for notice in notices if notice.code == "over-limit"] == [level]


def test_claude_strict_tool_count_is_limited():
    adapted = negotiate_request(CLAUDE, tools=tuple(Tool(f"t{i}") for i in range(22)), strict=True)
    assert [tool.strict for tool in adapted.request.tools] == [True] * 20 + [None] * 2


def test_strict_mode_follows_provider_capability():
    assert negotiate_request("openai").request.tools[0].strict is False
    assert negotiate_request("groq").request.tools[0].strict is None
    assert negotiate_request("gemini", strict=True).request.features.validated
    mixed = negotiate_request("deepseek", tools=(WEATHER, Tool("f", strict=True)))
    assert [tool.strict for tool in mixed.request.tools] == [True, True]


def test_unsupported_features_are_dropped():
    adapted = negotiate_request("openai", features=Features(web_search=True, web_fetch=True))
    assert adapted.request.features == Features(web_search=True)
    assert get_notice_keys(adapted) == {("unavailable", "/features/web_fetch")}


def test_mcp_server_requiring_approval_is_dropped_if_unsupported():
    guarded, unguarded = RemoteMcp("a", "u"), RemoteMcp("b", "u", require_approval=False)
    features = Features(remote_mcp=(guarded, unguarded))
    assert negotiate_request(CLAUDE, features=features).request.features.remote_mcp == (unguarded,)
    assert negotiate_request("openai", features=features).request.features == features


def test_claude_programmatic_calling_disables_tool_controls():
    settings = {"features": Features(programmatic=True), "strict": True, "parallel": False}
    request = negotiate_request(
        "anthropic/claude-haiku-5-5", tool_choice=REQUIRED, **settings
    ).request
    assert (request.tool_choice, request.parallel, request.strict) == (ToolChoice(), True, False)


def test_invalid_input_example_is_dropped():
    tool = Tool("f", parameters=build_object(n=INTEGER), input_examples=({"n": "x"}, {"n": 1}))
    adapted = negotiate_request(CLAUDE, tools=(tool,))
    assert adapted.request.tools[0].input_examples == ({"n": 1},)
    assert get_notice_keys(adapted) == {("example-invalid", "/tools/0/input_examples/0")}


def test_unsupported_tool_options_are_dropped():
    extras = {
        "namespace": Namespace("crm"),
        "grammar": Grammar("regex", "a+"),
        "defer_loading": True,
    }
    adapted = negotiate_request("groq", tools=(Tool("f", **extras),))
    assert adapted.request.tools == (Tool("f", "`input` must follow this regex grammar:\na+"),)
    assert {pointer for _, pointer in get_notice_keys(adapted)} == {
        f"/tools/0/{name}" for name in extras
    }


@pytest.mark.parametrize(
    ("wire_call", "rule"),
    [
        (build_call("nope"), "unknown-tool"),
        (ToolCall("c", "get_weather", None, '{"a'), "json"),
        (build_call("get_weather", [1]), "json"),
        (build_call("get_weather", {}), "required"),
    ],
)
def test_restore_call_marks_invalid_call(wire_call, rule):
    restored, _ = negotiate_request("openai").restore_call(wire_call)
    assert (restored.valid, [problem.rule for problem in restored.problems]) == (False, [rule])
