from importlib.metadata import EntryPoint

import pytest

# ruff: noqa: E501
from tests.support import real_templates
from tests.support.text_formats import build_tool, list_calls, parse_reply_text
from workspace.common.errors import BadInput
from workspace.llm import textformats
from workspace.llm.events import ArgumentsDelta, CallStarted
from workspace.llm.textformats import JsonCalls, Results, Shape, TextFormat, registry
from workspace.llm.types import ToolCall, ToolResult

A = '{"k": "v"}'
CALL = f'{{"name": "f", "arguments": {A}}}'
CALL_SAMPLES = [
    ("hermes", f"<tool_call>\n{CALL}\n</tool_call><|im_end|>"),
    ("hermes", f"<tool_call>{CALL}"),
    ("hermes", f'<tool_call>{{"arguments": {A}, "name": "f"}}</tool_call>'),
    ("qwen3_xml", "<tool_call>\n<function=f>\n<parameter=k>\nv\n</parameter>\n</function>\n</tool_call>"),
    ("qwen3_xml", "<function=f><parameter=k>v</parameter></function>"),
    ("llama3_json", f'{{"name": "f", "parameters": {A}}}<|eot_id|>'),
    ("llama3_json", f'<|python_tag|>{{"type": "function", "name": "f", "parameters": {A}}}'),
    ("llama3_json", '<|python_tag|>f.call(k="v")<|eom_id|>'),
    ("pythonic", "[ f(k = 'v',) ]"),
    ("pythonic", '[f(k="""v""")]'),
    ("llama4_pythonic", '<|python_start|>[f(k="v")]<|python_end|><|eot|>'),
    ("mistral", f'[TOOL_CALLS] [{{"name": "f", "arguments": {A}, "id": "abcdefghi"}}]</s>'),
    ("mistral", f"[TOOL_CALLS]f[CALL_ID]abcdefghi[ARGS]{A}"),
    ("mistral", f"[TOOL_CALLS]f[ARGS]{A}"),
    ("mistral", f"[TOOL_CALLS]f{A}"),
    ("deepseek_v3", f"<｜tool▁call▁begin｜>function<｜tool▁sep｜>f\n```json\n{A}\n```<｜tool▁call▁end｜>"),
    ("deepseek_v3", f"<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>f<｜tool▁sep｜>{A}<｜tool▁call▁end｜>"),
    ("kimi_k2", f"<|tool_call_begin|> functions.f:0 <|tool_call_argument_begin|> {A} <|tool_call_end|>"),
    ("glm45", "<tool_call>f\n<arg_key>k</arg_key>\n<arg_value>v</arg_value>\n</tool_call>"),
    ("glm45", "<tool_call>f<arg_key>k</arg_key><arg_value>v</arg_value></tool_call>"),
    ("openai", f" to=functions.f<|channel|>commentary json<|message|>{A}<|call|>"),
    ("openai", f"<|channel|>commentary to=functions.f <|constrain|>json<|message|>{A}"),
    ("granite", f"<|tool_call|>[{CALL}]"),
    ("granite", f"<tool_call>[{CALL}]"),
    ("xlam", f"[{CALL}]"),
    ("xlam", f"```json\n[{CALL}]\n```"),
    ("xlam", f'{{"tool_calls": [{CALL}]}}'),
    ("xlam", f"<tool_call>[{CALL}]</tool_call>"),
    ("internlm", f'<|action_start|><|plugin|>\n{{"name": "f", "parameters": {A}}}<|action_end|>'),
    ("jamba", f"<tool_calls>[\n  {CALL}\n]</tool_calls>"),
]  # fmt: skip


@pytest.mark.parametrize(("name", "text"), CALL_SAMPLES)
def test_reader_parses_call_and_strips_markers(name, text):
    reply = parse_reply_text(name, text)
    assert (list_calls(reply), reply.text) == ([("f", {"k": "v"})], "")


@pytest.mark.parametrize(("name", "text"), CALL_SAMPLES)
def test_leak_notice_includes_format_and_parser_flag(name, text):
    notice = textformats.leaked(f"One moment.\n{text}", [build_tool()])
    assert (notice.code, notice.pointer, notice.suggestion) == ("leaked-call", "/text_format", name)
    assert f"--tool-call-parser {name}" in notice.message


PROSE = [
    "It is 4 °C in Oslo.\n\n",
    '  {"name": "Alice", "age": 3}',
    '{"name": "f", "description": "A tool.", "parameters": {}}',
    "See [the docs](https://example.com) and [1], or `[len(x) for x in y]`.",
    '```json\n[{"city": "Oslo"}]\n```',
    "a < b, {a} and [ f ] <tool",
    "I could use f, or <think> about it.",
]


@pytest.mark.parametrize("name", textformats.names())
def test_reader_preserves_prose(name):
    for text in PROSE:
        reply = parse_reply_text(name, text)
        assert (reply.text, reply.tool_calls) == (text, ())


@pytest.mark.parametrize("text", [*PROSE, "Models put calls in <tool_call> tags."])
def test_leak_detection_ignores_prose(text):
    assert textformats.leaked(text, [build_tool()]) is None


def test_leak_detection_finds_truncated_call_in_long_reply():
    text = "word " * 50_000 + '<tool_call>{"name": "f", "arguments": {"k": "'
    assert textformats.leaked(text, [build_tool()]).suggestion == "hermes"


@pytest.mark.parametrize(
    ("name", "text", "tool_name", "arguments_text"),
    [
        ("hermes", '<tool_call>{"name": "f", "arguments": {"k": "v</tool_call>', "f", '{"k": "v'),
        ("hermes", f'<tool_call>{{"name": "f", "arguments": {A}\n</tool_call>', "f", A),
        ("hermes", f"<tool_call>{CALL}}}</tool_call>", "f", A + "}"),
        ("hermes", '<tool_call>{"name": "f", "arguments": {k: 1}}</tool_call>', "f", "{k: 1}"),
        ("hermes", '<tool_call>{"name": "f", "k": 1}</tool_call>', "f", '{"name": "f", "k": 1}'),
        ("hermes", "<tool_call>{'name': 'f'}</tool_call>", "f", "{'name': 'f'}"),
        ("hermes", "<tool_call>nonsense</tool_call>", "", "nonsense"),
        ("hermes", '<tool_call>{"name": "f"', "f", '{"name": "f"'),
        ("llama3_json", '{"name": "f", "parameters": {"k"', "f", '{"k"'),
        ("mistral", "[TOOL_CALLS]f[ARGS]", "f", ""),
        ("qwen3_xml", "<tool_call><function=f><parameter=k>v</function></tool_call>", "f", None),
        ("qwen3_xml", "<tool_call><function=f><parameter=k>v</parameter>", "f", '{"k":"v"'),
        ("glm45", "<tool_call>f<arg_key>k</arg_key></tool_call>", "f", ""),
        ("pythonic", '[f("v")]', "f", '"v"'),
        ("pythonic", "[f(k=1+1)]", "f", '{"k":1+1'),
        ("pythonic", "[f(k=1e999)]", "f", '{"k":1e999'),
        ("pythonic", "[f(k=" + "[" * 3000 + "]" * 3000 + ")]", "f", None),
        ("pythonic", '[f(k="v', "f", '{"k":"v'),
    ],
    ids=lambda value: str(value)[:60],
)
def test_reader_marks_malformed_call_invalid(name, text, tool_name, arguments_text):
    reply = parse_reply_text(name, text)
    [call] = reply.tool_calls
    assert (call.name, call.arguments, call.valid, reply.text) == (tool_name, None, False, "")
    assert call.problems
    assert arguments_text in (None, call.arguments_text)


def test_reader_recovers_after_malformed_call():
    text = f'<tool_call>\n{{"name": "g", "arguments": {{"k": "v}}}}\n</tool_call>And\n<tool_call>{CALL}'
    reply = parse_reply_text("hermes", text)
    assert (list_calls(reply), reply.text) == ([("g", None), ("f", {"k": "v"})], "And")


def test_pythonic_reader_does_not_execute_code(tmp_path):
    reply = parse_reply_text("pythonic", f"[f(k=open({str(tmp_path / 'made')!r}, 'w')), g()]")
    assert list_calls(reply) == [("f", None), ("g", {})]
    assert not (tmp_path / "made").exists()


def test_code_after_python_tag_becomes_code_interpreter_call():
    reply = parse_reply_text("llama3_json", "<|python_tag|>print(1 + 1)<|eom_id|>")
    assert list_calls(reply) == [("code_interpreter", {"code": "print(1 + 1)"})]


@pytest.mark.parametrize(
    ("schema", "text", "value"),
    [
        ({"type": "string"}, "00123", "00123"),
        ({"type": "string"}, "true", "true"),
        ({"type": "string"}, "  indented\n", "  indented\n"),
        ({"type": "integer"}, "9007199254740993", 9007199254740993),
        ({"type": "integer"}, "two", "two"),
        ({"type": "integer"}, "1,000", "1,000"),
        ({"type": "boolean"}, "True", True),
        ({"type": "array"}, "['a', None]", ["a", None]),
        ({"type": ["string", "null"]}, "null", None),
        ({"anyOf": [{"type": "string"}, {"type": "null"}]}, "5", "5"),
        ({"enum": ["1", "2"]}, "1", "1"),
        ({"$ref": "#/properties/other"}, "5", "5"),
        ({"$ref": "#/properties/k"}, "5", 5),
    ],
)
def test_tagged_values_are_coerced_to_schema_type(schema, text, value):
    tools = [build_tool(k=schema, other={"type": "string"})]
    for name, source in (
        ("qwen3_xml", f"<tool_call><function=f><parameter=k>\n{text}\n</parameter></function>"),
        ("glm45", f"<tool_call>f<arg_key>k</arg_key><arg_value>{text}</arg_value></tool_call>"),
    ):
        assert repr(list_calls(parse_reply_text(name, source, tools))) == repr(
            [("f", {"k": value})]
        )


def test_call_inside_reasoning_is_not_parsed():
    reasoning = f"Perhaps <tool_call>{CALL}</tool_call>?"
    for prompt, opening in (("", "<think>\n"), ("assistant\n<think>\n", "")):
        reply = parse_reply_text("hermes", f"{opening}{reasoning}\n</think>\n\nNo.", prompt=prompt)
        assert (reply.reasoning, reply.text, reply.tool_calls) == (reasoning, "No.", ())


def test_harmony_channels_map_to_reasoning_and_text():
    reply = parse_reply_text(
        "openai",
        "<|channel|>analysis<|message|>Hm.<|end|>"
        "<|start|>assistant<|channel|>final<|message|>Cold.<|return|>",
    )
    assert (reply.reasoning, reply.text, reply.tool_calls) == ("Hm.", "Cold.", ())


@pytest.mark.parametrize("name", ["hermes", "mistral", "llama3_json", "qwen3_xml", "openai"])
def test_arguments_stream_before_the_call_ends(name):
    text_format = textformats.get(name)
    text = text_format.write_calls([ToolCall("abcdefghi", "f", {"k": "first second"})])
    reader = textformats.TextReader(text_format, [build_tool(k={"type": "string"})])
    events = reader.feed(text.partition("second")[0])
    assert events[0] == CallStarted(0, "", "f")
    assert "first" in "".join(event.text for event in events if type(event) is ArgumentsDelta)


ARGUMENTS = {"city": 'Tromsø "N" {東京}', "days": 3, "exact": True, "at": {"tags": ["a", "b"]}}
TYPES = {"city": "string", "days": "integer", "exact": "boolean", "at": "object"}


@pytest.mark.parametrize(
    ("template", "name"),
    [
        ("qwen2_5", "hermes"),
        ("qwen3", "hermes"),
        ("qwen3_coder", "qwen3_xml"),
        ("qwen3_5_think", "qwen3_xml"),
        ("nemotron_3_nano", "qwen3_xml"),
        ("llama3_1", "llama3_json"),
        ("mistral_7b_v0_3", "mistral"),
        ("mistral_nemo", "mistral"),
        ("mistral_medium_3_5", "mistral"),
        ("glm4moe", "glm45"),
        ("glm4_7", "glm45"),
        ("gptoss", "openai"),
        ("deepseekv3", "deepseek_v3"),
        ("lfm2_2_5_v3", "pythonic"),
        ("olmo3_instruct", "pythonic"),
    ],
)
def test_reader_parses_calls_rendered_by_real_templates(template, name):
    typed_tool = build_tool(
        **{key: {"type": kind, "description": key} for key, kind in TYPES.items()}
    )
    tools = [
        {
            "type": "function",
            "function": {"name": "f", "description": "F", "parameters": typed_tool.parameters},
        }
    ]
    arguments = textformats.spaced_json(ARGUMENTS) if name == "deepseek_v3" else ARGUMENTS
    call = {
        "id": "abcdefghi",
        "type": "function",
        "function": {"name": "f", "arguments": arguments},
    }
    count = 1 if name in ("llama3_json", "openai") else 2
    messages = [
        {"role": "user", "content": "QUESTION"},
        {"role": "assistant", "content": "", "tool_calls": [call] * count},
    ]
    turn = real_templates.apply_chat_template(template, messages, tools).rpartition("QUESTION")[2]
    assert list_calls(parse_reply_text(name, turn, [typed_tool])) == [("f", ARGUMENTS)] * count
    assert textformats.detect(turn, [typed_tool]).name == name


@pytest.mark.parametrize(
    ("template", "name"),
    [
        ("qwen2_5", "hermes"),
        ("qwen3_coder", "qwen3_xml"),
        ("llama3_1", "llama3_json"),
        ("mistral_nemo", "mistral_v3"),
        ("mistral_medium_3_5", "mistral"),
        ("glm4moe", "glm45"),
        ("gptoss", "openai"),
    ],
)
def test_rendered_calls_and_results_match_real_templates(template, name):
    call = {
        "id": "abcdefghi",
        "type": "function",
        "function": {"name": "f", "arguments": {"k": "v"}},
    }
    messages = [
        {"role": "user", "content": "Go."},
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "abcdefghi", "name": "f", "content": "R"},
    ]
    rendered, text_format = (
        real_templates.apply_chat_template(template, messages, None),
        textformats.get(name),
    )
    assert text_format.write_calls([ToolCall("abcdefghi", "f", {"k": "v"})]) in rendered
    assert text_format.write_results([ToolResult("abcdefghi", "f", "R")]) in rendered


ACME = TextFormat("acme", "Acme", (Shape("<act>", JsonCalls(), "</act>"),), Results("$content"))


def test_registry_loads_plugin_and_skips_failing_plugin(monkeypatch, caplog, request):
    values = ["no_such_module:X", "tests.llm.textformats.test_reading:ACME"]
    entries = [EntryPoint("acme", value, "sidecall.text_formats") for value in values]
    monkeypatch.setattr(
        registry, "entry_points", lambda group: [e for e in entries if e.group == group]
    )
    registry.load_plugins.cache_clear()
    request.addfinalizer(registry.load_plugins.cache_clear)
    assert list_calls(parse_reply_text("acme", f"<act>{CALL}</act>")) == [("f", {"k": "v"})]
    assert textformats.leaked(f"<act>{CALL}</act>", [build_tool()]).suggestion == "acme"
    assert "no_such_module" in caplog.text


def test_unknown_format_error_lists_available_formats():
    with pytest.raises(BadInput, match=r"'hermez'.*hermes, qwen3_xml"):
        textformats.get("hermez")
