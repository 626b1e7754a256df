import json
from dataclasses import replace

import pytest

from tests.support import real_templates
from workspace.chat_templates import template_sandbox
from workspace.common.errors import BadInput
from workspace.llm import textformats
from workspace.llm.chat_template import ChatTemplate
from workspace.llm.dialects import completions
from workspace.llm.profile import Profile
from workspace.llm.templates import detect_capabilities
from workspace.llm.types import (
    AssistantMessage,
    Image,
    Request,
    Text,
    Tool,
    ToolCall,
    ToolMessage,
    ToolResult,
    UserMessage,
)

SCHEMA = {
    "type": "object",
    "properties": {
        "zone": {"type": "string", "description": "A <town> & 'so on', such as 東京."},
        "days": {"type": "integer", "description": "How many."},
    },
    "required": ["zone"],
}
ARGUMENTS = {"zone": 'Tromsø "N"', "days": 2}
REQUEST = Request(
    "model",
    (
        UserMessage((Text("Weather in Tromsø?"),)),
        AssistantMessage(
            tool_calls=(ToolCall("abcdefghi", "get_weather", ARGUMENTS),), reasoning="Look it up."
        ),
        ToolMessage((ToolResult("abcdefghi", "get_weather", {"celsius": -4}),)),
    ),
    system="Be brief.",
    tools=(Tool("get_weather", "The weather.", SCHEMA),),
    max_tokens=100,
)
# `REQUEST` in the input format of transformers.
TOOLS = [
    {
        "type": "function",
        "function": {"name": "get_weather", "description": "The weather.", "parameters": SCHEMA},
    }
]
FUNCTION = {"name": "get_weather", "arguments": ARGUMENTS}
MESSAGES = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Weather in Tromsø?"},
    {
        "role": "assistant",
        "content": "",
        "reasoning_content": "Look it up.",
        "tool_calls": [{"id": "abcdefghi", "type": "function", "function": FUNCTION}],
    },
    {
        "role": "tool",
        "tool_call_id": "abcdefghi",
        "name": "get_weather",
        "content": '{"celsius":-4}',
    },
]
FIRST_TURN = replace(REQUEST, messages=REQUEST.messages[:1])


def make_template(source, tokens=(("bos_token", "<s>"), ("eos_token", "</s>"))):
    return ChatTemplate(source, template_sandbox.render_template, tokens)


def encode_prompt(request, chat_template, text_format=None):
    profile = Profile("lab", "completions", "model")
    profile = replace(profile, chat_template=chat_template, text_format=text_format)
    encoded = completions.encode_request(request, profile)
    return encoded.body["prompt"], [notice.code for notice in encoded.notices]


@pytest.mark.parametrize(
    "name",
    [
        *("qwen2_5", "qwen3", "qwen3_coder", "qwen3_training", "llama3_1", "llama3_2"),
        *("mistral_nemo", "mistral_medium_3_5", "glm4moe", "gptoss", "gemma4", "nemotron_3_nano"),
    ],
)
def test_prompt_matches_transformers(name):
    real = make_template(real_templates.read_source(name))
    for request, messages, tools in (
        (FIRST_TURN, MESSAGES[:2], TOOLS),
        (replace(FIRST_TURN, tools=()), MESSAGES[:2], None),
        (REQUEST, MESSAGES, TOOLS),
    ):
        expected = real_templates.apply_chat_template(
            name, messages, tools, add_generation_prompt=True
        )
        assert encode_prompt(request, real) == (expected, [])


@pytest.mark.real_model
async def test_granite_hub_prompt_matches_transformers():
    from transformers import AutoTokenizer

    from workspace.client import http_client, request_preparation

    granite = await request_preparation.load_chat_template(real_templates.GRANITE, trusted=False)
    await http_client.close_transports()
    oracle = AutoTokenizer.from_pretrained(real_templates.GRANITE)
    for request, messages in ((FIRST_TURN, MESSAGES[:2]), (REQUEST, MESSAGES)):
        expected = oracle.apply_chat_template(
            messages, tools=TOOLS, tokenize=False, add_generation_prompt=True
        )
        assert encode_prompt(request, granite) == (expected, [])
    assert detect_capabilities(granite).text_format == "hermes"


def test_template_without_tool_support_is_reported_and_history_is_inlined():
    without_tools = make_template(
        "{% for m in messages if m.role != 'tool' %}{{ m.content }}|{% endfor %}"
    )
    prompt, codes = encode_prompt(REQUEST, without_tools, "pythonic")
    assert codes == ["template-ignores-tools", "history-as-text"]
    assert r'[get_weather(zone="Tromsø \"N\"", days=2)]' in prompt
    assert "celsius" in prompt
    assert encode_prompt(replace(FIRST_TURN, tools=()), without_tools) == (
        "Be brief.|Weather in Tromsø?|",
        [],
    )


def test_real_template_without_tool_support_is_reported():
    assert encode_prompt(FIRST_TURN, make_template(real_templates.read_source("smollm2")))[1] == [
        "template-ignores-tools"
    ]


def test_template_requiring_text_arguments_receives_json():
    prompt, codes = encode_prompt(REQUEST, make_template(real_templates.read_source("deepseekv3")))
    assert "arguments-as-text" in codes
    assert json.loads(prompt.partition("```json")[2].partition("```")[0]) == ARGUMENTS


def test_template_requiring_short_ids_receives_replacements():
    user, assistant, tool_message = REQUEST.messages
    messages = (
        user,
        replace(assistant, tool_calls=(replace(assistant.tool_calls[0], id="call_1"),)),
        ToolMessage((replace(tool_message.results[0], call_id="call_1"),)),
    )
    mistral = make_template(real_templates.read_source("mistral_nemo"))
    prompt, codes = encode_prompt(replace(REQUEST, messages=messages), mistral)
    assert (prompt.count('"id0000000"'), codes) == (2, ["call-id-replaced"])


def test_template_requiring_system_prompt_renders():
    strict = make_template("{{ messages[1].content + tools[0].function.name }}")
    assert encode_prompt(FIRST_TURN, strict) == ("Weather in Tromsø?get_weather", [])


def test_reasoning_effort_is_passed_to_supporting_template():
    request = replace(FIRST_TURN, tools=(), reasoning_effort="none")
    assert encode_prompt(request, make_template("{{ enable_thinking }}")) == ("False", [])
    assert encode_prompt(request, make_template("{{ 1 }}")) == ("1", ["option-dropped"])


def test_unrenderable_content_produces_notices():
    request = Request("model", (UserMessage((Text("This?"), Image("data:image/png;base64,"))),))
    assert encode_prompt(request, make_template("{{ bos_token + messages[0].content }}", ())) == (
        "This?",
        ["template-token-missing", "image-dropped", "max-tokens-added"],
    )


def test_default_prompt_is_chatml_with_text_format():
    prompt, _ = encode_prompt(REQUEST, None, "glm45")
    assert textformats.spaced_json(TOOLS[0]) in prompt
    assert "<arg_key>days</arg_key>\n<arg_value>2</arg_value>" in prompt
    assert prompt.endswith("</tool_response><|im_end|>\n<|im_start|>assistant\n")


@pytest.mark.parametrize(
    ("source", "expected_message"),
    [
        ("{{ raise_exception('No system role.') }}", "failed: No system role"),
        ("a\n{% for %}", "line 2 is not valid Jinja"),
        ("{{ ''.__class__.__mro__ }}", "unsafe"),
        ("{{ messages.pop() }}", "unsafe"),
        ("{% include 'other.jinja' %}", "no loader"),
        ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "recursion"),
    ],
)
def test_template_error_includes_cause(source, expected_message):
    with pytest.raises(BadInput, match=expected_message) as raised:
        encode_prompt(FIRST_TURN, make_template(source))
    assert raised.value.pointer == "/chat_template"
