import json
import random
from dataclasses import replace

import pytest

from tests.support.adapted_schemas import STRING, build_object
from tests.support.dialects.translation import DIALECTS, QUESTION, WEATHER, prepare_dialect_request
from workspace.common import documents, json_text
from workspace.common.errors import BadInput
from workspace.llm import importers, lint
from workspace.llm.types import (
    AssistantMessage,
    Features,
    Grammar,
    Image,
    Namespace,
    ResponseFormat,
    Text,
    Tool,
    ToolCall,
    ToolChoice,
    ToolMessage,
    ToolResult,
    UserMessage,
)
from workspace.spec.models import Column, parse_spec

TOOL_HEADER = {"name": WEATHER.name, "description": WEATHER.description}
SCHEMA = WEATHER.parameters
NEUTRAL = TOOL_HEADER | {"parameters": SCHEMA}
OPENAPI = {"type": "OBJECT", "properties": {"city": {"type": "STRING"}}, "required": ["city"]}
REQUIRED_TEXT = {"type": "str", "required": True}
TOOL_FORMATS = {
    "": NEUTRAL,
    " in the OpenAI Chat shape": [{"type": "function", "function": NEUTRAL}],
    " in the OpenAI Responses shape": {"type": "function"} | NEUTRAL,
    " in the Anthropic shape": {"tools": [TOOL_HEADER | {"input_schema": SCHEMA}]},
    " in the Gemini shape": [{"function_declarations": [TOOL_HEADER | {"parameters": OPENAPI}]}],
    " in the Bedrock shape": {"toolSpec": TOOL_HEADER | {"inputSchema": {"json": SCHEMA}}},
    " in the Cohere v1 shape": TOOL_HEADER | {"parameter_definitions": {"city": REQUIRED_TEXT}},
    " from MCP": {
        "jsonrpc": "2.0",
        "id": 1,
        "result": {"tools": [TOOL_HEADER | {"inputSchema": SCHEMA}]},
    },
}
PIXEL = Image("data:image/png;base64,iVBORw0KGgo=")
CALLS = tuple(
    ToolCall(f"id{i}", "get_weather", {"city": city}, f'{{"city":"{city}"}}')
    for i, city in enumerate(("Oslo", "Bergen"))
)
RESULTS = (ToolResult("id0", "get_weather", "4 C"), ToolResult("id1", "get_weather", "rain"))
HISTORY = (
    UserMessage((Text("Here?"), PIXEL)),
    AssistantMessage("Looking.", CALLS),
    ToolMessage(RESULTS),
    AssistantMessage("Cold."),
    QUESTION,
)
PYTHON = '''
from enum import Enum

class Cabin(str, Enum):
    ECONOMY = "economy"
    FIRST = "first"

class Traveller(BaseModel):
    """One person."""
    name: str = Field(description="As in the passport.")
    age: int | None = Field(None, ge=0)

@tool
async def book(ctx: Context, to: Literal["OSL", "BGO"], day: "date", who: list[Traveller],
               *, cabin: Cabin = Cabin.ECONOMY, notes: Optional[dict[str, str]] = None, **extra):
    """Book a flight.

    Args:
        to: The airport.
        day (date): When to
            leave.

    Returns:
        The booking.
    """
    raise SystemExit
'''


def parse_value(value):
    return importers.parse_paste(value if isinstance(value, str) else json.dumps(value))


@pytest.mark.parametrize("suffix", TOOL_FORMATS)
def test_parse_paste_accepts_vendor_tool_format(suffix):
    as_json, as_yaml = (
        json.dumps(TOOL_FORMATS[suffix], indent=2),
        documents.dump_yaml(TOOL_FORMATS[suffix]),
    )
    fenced = f"Here it is:\r\n\r\n```json\r\n{as_json}\r\n```\r\nEnjoy."
    for text in (
        as_json,
        as_yaml,
        fenced,
        f"~~~yaml\n{as_yaml}",
        f"tools = {TOOL_FORMATS[suffix]!r}",
    ):
        assert parse_value(text).request.tools == (WEATHER,)
    assert parse_value(as_json).summary == f"1 tool{suffix}."


def test_bare_schema_takes_tool_name_from_title():
    schema = build_object(name=STRING, messages=STRING) | {"title": "New user"}
    assert parse_value(schema).request.tools == (Tool("New_user", "", schema),)


def test_parse_tools_converts_gemini_openapi_schema():
    tags = {"type": "ARRAY", "items": {"type": "STRING"}, "nullable": True, "maxItems": "3"}
    declared = {"name": "f", "parameters": {"type": "OBJECT", "properties": {"type": tags}}}
    (tool,) = importers.parse_tools({"functionDeclarations": [declared]})
    assert tool.parameters == build_object(
        type={"type": ["array", "null"], "items": STRING, "maxItems": 3}
    )


@pytest.mark.parametrize("dialect", DIALECTS)
def test_parse_request_round_trips_dialect_body(dialect):
    settings = {"system": "Be brief.", "max_tokens": 99, "temperature": 0.5, "messages": HISTORY}
    if dialect != "ollama":
        settings["tool_choice"] = ToolChoice("required")
    body = prepare_dialect_request(dialect, **settings).body
    request = importers.parse_request(body)
    assert {name: getattr(request, name) for name in settings} == settings
    assert [replace(tool, strict=None) for tool in request.tools] == [WEATHER]
    assert request.raw == {}
    assert parse_value(body).summary == "A request with 1 tool, 5 messages and a system prompt."


@pytest.mark.parametrize("dialect", ["openai-chat", "openai-responses", "anthropic", "gemini"])
def test_parse_request_round_trips_effort_and_response_format(dialect):
    response_format = ResponseFormat(build_object(a=STRING) | {"additionalProperties": False})
    request = importers.parse_request(
        prepare_dialect_request(
            dialect, reasoning_effort="low", response_format=response_format
        ).body
    )
    assert (request.reasoning_effort, request.response_format.schema) == (
        "low",
        response_format.schema,
    )


def test_results_without_ids_match_calls_by_name_and_order():
    calls = [{"functionCall": {"name": name}} for name in "fgf"]
    results = [{"functionResponse": {"name": name, "response": {"error": "x"}}} for name in "gff"]
    _, (call_message, result_message) = importers.parse_messages(
        [{"role": "model", "parts": calls}, {"role": "user", "parts": results}]
    )
    assert result_message.results == tuple(
        ToolResult(call_message.tool_calls[i].id, "fgf"[i], "x", is_error=True) for i in (1, 0, 2)
    )


def test_serialize_request_round_trips_through_spec():
    results = (
        ToolResult("id0", "get_weather", [{"type": "text", "text": "data"}], images=(PIXEL,)),
        ToolResult("id1", "get_weather", {"why": "closed"}, is_error=True),
    )
    custom = importers.parse_tools({"type": "custom", "name": "sql"})[0]
    request = prepare_dialect_request(
        "openai-responses",
        messages=(*HISTORY[:2], ToolMessage(results), QUESTION),
        tools=(
            replace(WEATHER, strict=False, input_examples=({"city": "a"},), defer_loading=True),
            replace(custom, grammar=Grammar("regex", "a+"), namespace=Namespace("db", "Data.")),
        ),
        tool_choice=ToolChoice("required", allowed=("sql",)),
        parallel=False,
        temperature=0,
        response_format=ResponseFormat(),
        features=Features(web_search=True, file_search=("vs1",)),
    ).request
    assert (
        parse_spec(importers.serialize_request(request)).build_request(Column(model="lab/m"))
        == request
    )


def test_paste_summary_lists_omitted_fields():
    paste = parse_value(
        {"messages": [], "thinking": {"type": "enabled"}, "tools": [{"googleSearch": {}}]}
    )
    assert paste.summary.endswith("Left out: thinking.")
    assert importers.serialize_request(paste.request) == {"features": {"web_search": True}}


def test_python_function_is_parsed_without_execution():
    (tool,) = parse_value(f"```python{PYTHON}```").request.tools
    null = {"type": "null"}
    assert (tool.name, tool.description) == ("book", "Book a flight.")
    assert tool.parameters == build_object(
        ["to", "day", "who"],
        to=STRING | {"enum": ["OSL", "BGO"], "description": "The airport."},
        day=STRING | {"format": "date", "description": "When to leave."},
        who={"type": "array", "items": {"$ref": "#/$defs/Traveller"}},
        cabin={"$ref": "#/$defs/Cabin", "default": "economy"},
        notes={
            "anyOf": [{"type": "object", "additionalProperties": STRING}, null],
            "default": None,
        },
    ) | {
        "$defs": {
            "Traveller": build_object(
                ["name"],
                name=STRING | {"description": "As in the passport."},
                age={"anyOf": [{"type": "integer"}, null], "minimum": 0, "default": None},
            )
            | {"description": "One person."},
            "Cabin": STRING | {"enum": ["economy", "first"]},
        }
    }


@pytest.mark.parametrize(
    ("text", "message", "line"),
    [
        ('Try:\n```\n{"a": 1 2}\n```', "Invalid JSON", 3),
        ("name: f\nparameters:\n  properties:\n    a:\n      type: str", '"str" is not a type', 5),
        ("name: f\nparamters: {}", 'Unknown tool field "paramters"', 2),
        ("- name: f\n- name: f", "Duplicate tool name", 2),
        ("name: f\nparameters: {type: string}", 'must be "object"', 2),
        ("tools: [{name: f}]\ntool_choice: {name: g}", "undefined tool", 2),
        ("- role: user\n  content: a\n- role: tool\n  tool_call_id: x", "No pending call", 3),
        ("- role: user\n  content: [{type: input_audio}]", "input_audio", 2),
        ("def f(\n  a: Unknown): ...", "Unknown is unknown", 2),
        ("def f(a):\nreturn", "Invalid Python", 2),
        ("```\n{}\n```\n```\n{}\n```", "second code block", 4),
        ("What is the weather?", "plain text", 1),
        pytest.param(json.dumps([{"name": f"t{i}"} for i in range(513)]), "512", 1, id="many"),
    ],
)
def test_parse_paste_error_has_cause_and_line(text, message, line):
    with pytest.raises(BadInput, match=message) as caught:
        parse_value(text)
    assert caught.value.line == line


EDGE_VALUES = [
    None,
    True,
    0,
    -1,
    1.5,
    "",
    "x",
    "\ud800",
    "object",
    [],
    {},
    [[]],
    [None],
    [{}],
    ["x"],
]
KEYS = ["type", "name", "text", "content", "parts", "role", "$ref", "anyOf", "tools", "function"]
KEYS += ["$schema", "$id", "items", "enum", "required", "properties", "$defs", "not", "pattern"]
FRAGMENTS = ["\x00", "\ud800", "\n", "```\n", "&a ", "*a", "[", "{", '"', ": ", "- ", "'", "(", "="]


def mutate_value(value, rng):
    locations, stack = [], [value]
    while stack:
        node = stack.pop()
        for key in node if isinstance(node, dict) else range(len(node)):
            locations.append((node, key))
            stack += [node[key]] if isinstance(node[key], dict | list) else []
    node, key = rng.choice(locations)
    other, other_key = rng.choice(locations)
    if isinstance(node, dict) and rng.random() < 0.4:
        key = rng.choice(KEYS)
    node[key] = json.loads(json.dumps(rng.choice([other[other_key], rng.choice(EDGE_VALUES)])))


def mutate_text(text, rng):
    offset, start = rng.randrange(len(text)), rng.randrange(len(text))
    fragment = rng.choice([rng.choice(FRAGMENTS), text[start : start + rng.randrange(20)]])
    return text[:offset] + fragment + text[offset + rng.randrange(3) :]


@pytest.mark.parametrize("rounds", [400, pytest.param(40_000, marks=pytest.mark.fuzz)])
def test_mutated_paste_parses_or_raises_bad_input(rounds):
    complex_schema = build_object(
        a={"$ref": "#/$defs/A"}, b={"anyOf": [STRING, {"type": "array"}]}
    ) | {"$defs": {"A": SCHEMA}}
    values = [
        *TOOL_FORMATS.values(),
        complex_schema,
        complex_schema,
        complex_schema | {"$schema": "http://json-schema.org/draft-04/schema#"},
    ]
    values += [
        prepare_dialect_request(dialect, messages=HISTORY, reasoning_effort="low").body
        for dialect in DIALECTS
    ]
    texts = [PYTHON, PYTHON, PYTHON, *map(documents.dump_yaml, values[:4]), json.dumps(NEUTRAL)]
    profiles = [
        lint.get_preset_profile(name) for name in ("openai", "anthropic", "ollama", "gemini")
    ]
    parsed_count = 0
    for seed in range(rounds):
        rng = random.Random(seed)
        if seed % 3:
            value = json.loads(json.dumps(rng.choice(values)))
            for _ in range(rng.randint(1, 3)):
                mutate_value(value, rng)
            text = json.dumps(value)
        else:
            text = mutate_text(rng.choice(texts), rng)
        try:
            request = importers.parse_paste(text).request
        except BadInput:
            continue
        parsed_count += 1
        spec = json_text.loads(json_text.dumps(importers.serialize_request(request)))
        assert importers.parse_tools(spec.get("tools")) == request.tools, text
        importers.parse_messages(spec.get("messages", []))
        lint.lint_request(replace(request, strict=bool(seed % 2)), rng.choice(profiles))
    assert rounds * 0.1 < parsed_count < rounds * 0.9


def test_parse_tools_converts_cohere_python_types():
    def parse_schema(**definitions):
        return importers.parse_tools({"name": "f", "parameter_definitions": definitions})[
            0
        ].parameters

    assert parse_schema(ids={"type": "List[int]", "description": "Ids."}, q={"type": "string"}) == {
        "type": "object",
        "properties": {
            "ids": {"type": "array", "items": {"type": "integer"}, "description": "Ids."},
            "q": STRING,
        },
        "required": [],
    }
    with pytest.raises(BadInput, match="parameter_definitions/x/type: Expected a JSON-compatible"):
        parse_schema(x={"type": "a thing"})
    with pytest.raises(BadInput, match="exceeds 1,000 characters"):
        parse_schema(x={"type": "int" + " " * 1000 + "| str"})
    with pytest.raises(BadInput, match="Invalid schema"):
        parse_schema(x={"type": "Annotated[int, Field(ge='one')]"})
