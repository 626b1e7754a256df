import json
from dataclasses import replace
from datetime import date

import pytest
from openai.types.chat import ChatCompletion, ChatCompletionChunk

from tests.support.shared_data import get_shared_path
from workspace import simulator
from workspace.common.errors import BadInput
from workspace.llm import importers
from workspace.llm.dialects.openai_chat.reply_encoding import DONE, ChatReplyEncoder
from workspace.llm.events import ArgumentsDelta, CallStarted
from workspace.llm.schema.validation import find_problems
from workspace.llm.types import Request, Text, Tool, ToolChoice, Usage, UserMessage
from workspace.simulator.replies import generate_reply
from workspace.simulator.simulated_models import MODEL_BEHAVIORS

MONDAY = date(2030, 1, 7)
STRING, INTEGER = {"type": "string"}, {"type": "integer"}


def make_object_schema(*required, **properties):
    return {"type": "object", "properties": properties, "required": list(required or properties)}


RESERVE = Tool(
    "reserve_table",
    "Reserve a table.",
    make_object_schema(
        "city",
        "guests",
        "day",
        city=STRING,
        guests=INTEGER,
        day={"type": "string", "format": "date"},
        seating={"enum": ["inside", "terrace"], "default": "inside"},
    ),
)
MAIL = Tool(
    "send_email", "", make_object_schema(to={"type": "string", "format": "email"}, subject=STRING)
)
PROMPT = "Reserve a table in Porto for four guests next Friday."


def simulate_reply(prompt, *tools, model="plain", **controls):
    request = Request(model, (UserMessage((Text(prompt),)),), tools=tools, **controls)
    return generate_reply(request, MODEL_BEHAVIORS[model], MONDAY)


def simulate_calls(*args, **kwargs):
    return [(call.name, call.arguments) for call in simulate_reply(*args, **kwargs).tool_calls]


def generate_arguments(schema, prompt="Go."):
    [(_, arguments), *_] = simulate_calls(
        prompt, Tool("t", "", schema), tool_choice=ToolChoice("required")
    )
    return arguments


def test_simulated_models_differ_by_behavior():
    expected = {"city": "Porto", "guests": 4, "day": "2030-01-11"}
    assert {
        model: simulate_calls(PROMPT, RESERVE, MAIL, model=model)[0][1]
        for model in simulator.MODELS
    } == {
        "careful": expected,
        "plain": expected,
        "eager": expected | {"seating": "inside"},
        "hasty": expected | {"guests": "four", "day": "next Friday"},
    }
    assert simulate_calls(PROMPT, replace(RESERVE, strict=True), model="hasty")[0][1] == expected


def test_series_in_prompt_generates_parallel_calls():
    prompt = "Reserve a terrace table for 2 in Porto, São Paulo and Bern on 3 May."
    calls = [arguments for _, arguments in simulate_calls(prompt, RESERVE)]
    assert [arguments["city"] for arguments in calls] == ["Porto", "São Paulo", "Bern"]
    assert {(arguments["day"], arguments["seating"]) for arguments in calls} == {
        ("2030-05-03", "terrace")
    }
    assert len(simulate_calls(prompt, RESERVE, parallel=False)) == 1


def test_tools_are_called_in_prompt_order():
    calls = simulate_calls(
        f'Send an email to ann@example.org saying "Dinner". {PROMPT}', RESERVE, MAIL
    )
    assert calls[0] == ("send_email", {"to": "ann@example.org", "subject": "Dinner"})
    assert [name for name, _ in calls] == ["send_email", "reserve_table"]


@pytest.mark.parametrize(
    ("prompt", "choice", "names"),
    [
        ("Who wrote Hamlet?", ToolChoice(), []),
        ("Who wrote Hamlet?", ToolChoice("required"), ["reserve_table"]),
        (PROMPT, ToolChoice("none"), []),
        (PROMPT, ToolChoice("required", name="send_email"), ["send_email"]),
        (PROMPT, ToolChoice(allowed=("send_email",)), []),
    ],
)
def test_tool_choice_is_respected(prompt, choice, names):
    response = simulate_reply(prompt, RESERVE, MAIL, tool_choice=choice)
    assert [call.name for call in response.tool_calls] == names
    assert bool(response.text) is not bool(names)


def test_array_argument_receives_series():
    schema = make_object_schema(
        cities={"type": "array", "items": STRING},
        fields={"type": "array", "items": {"enum": ["area", "height", "population"]}},
    )
    assert generate_arguments(schema, "Give the population and area of Lima and Quito.") == {
        "cities": ["Lima", "Quito"],
        "fields": ["population", "area"],
    }


NODE = {"$ref": "#/$defs/node"}


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "integer", "exclusiveMinimum": 10, "multipleOf": 7},
        {"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 0.5},
        {"type": "number", "maximum": -1e300},
        {"type": "string", "pattern": r"^[A-Z]{2}-\d{4}(?:x|y)$"},
        {"type": "string", "pattern": r"^[^a-z\s]{5}\W$"},
        {"type": "string", "minLength": 40, "maxLength": 41},
        *({"type": "string", "format": f} for f in ("uuid", "date-time", "time", "ipv6", "uri")),
        {"type": "array", "prefixItems": [INTEGER, STRING], "items": False},
        {"type": "array", "items": INTEGER, "minItems": 3},
        {
            "oneOf": [
                make_object_schema(kind={"const": "a"}),
                make_object_schema(kind={"const": "b"}, n=INTEGER),
            ]
        },
        {"allOf": [make_object_schema(a=INTEGER), make_object_schema(a={"minimum": 5}, b=STRING)]},
        {"type": ["integer", "null"]},
        True,
        NODE,
    ],
)
def test_generated_arguments_match_schema(schema):
    children = {"type": "array", "items": NODE}
    node = make_object_schema("name", "children", name=STRING, children=children, next=NODE)
    root_schema = make_object_schema(value=schema) | {"$defs": {"node": node}}
    assert find_problems(root_schema, generate_arguments(root_schema)) == ()


def test_generation_terminates_for_infinite_schema():
    infinite_schema = make_object_schema(
        a={"$ref": "#"}, b={"$ref": "#"}, c={"pattern": "((a{999}){999}){999}"}
    )
    assert len(json.dumps(generate_arguments(infinite_schema))) < 2_000_000


def test_generated_arguments_match_real_mcp_schemas():
    files = get_shared_path("tool-schemas").glob("*.json")
    tools = [
        tool for file in files for tool in importers.parse_tools(json.loads(file.read_bytes()))
    ]
    assert len(tools) == 100
    assert [
        t.name
        for t in tools
        if find_problems(t.parameters, generate_arguments(t.parameters, PROMPT))
    ] == []


@pytest.fixture
def no_delays(monkeypatch):
    for name, character in MODEL_BEHAVIORS.items():
        monkeypatch.setitem(
            MODEL_BEHAVIORS, name, replace(character, first_token_delay=0, token_interval=0)
        )


@pytest.mark.parametrize("controls", [{"stream": True}, {"stream": False, "strict": True}])
def test_tool_loop_completes_in_every_dialect(api, no_delays, controls):
    spec = {
        "models": [f"demo/{model}" for model in simulator.MODELS],
        "prompt": "Reserve a table for 2 in Porto and Bern on 2031-05-03.",
        "tools": importers.serialize_tools((RESERVE,)),
        "results": {"reserve_table": {"result": {"table": 12}}},
    }
    run = api.finish_run(spec | controls)
    for lane in run["lanes"]:
        assert (lane["status"], lane["simulated"]) == ("done", True)
        first = lane["turns"][0]
        assert [call["arguments"]["city"] for call in first["tool_calls"]] == ["Porto", "Bern"]
        assert first["usage"]["output"] > 0
        if expects_invalid := lane["label"] == "hasty" and "strict" not in controls:
            assert first["tool_calls"][0]["problems"][0]["pointer"] == "/guests"
        assert all(call["valid"] for call in first["tool_calls"]) is not expects_invalid
        assert expects_invalid or '{"table":12}' in lane["turns"][-1]["text"]


def test_hasty_model_fixes_call_on_retry(api, no_delays):
    tools = importers.serialize_tools((RESERVE,))
    run = api.finish_run({"models": ["demo/hasty"], "prompt": PROMPT, "tools": tools})
    api.post(f"/api/runs/{run['id']}/mend", {"lane": run["lanes"][0]["id"]})
    turns = api.wait_for_run(run)["lanes"][0]["turns"]
    assert [turn["tool_calls"][0]["valid"] for turn in turns] == [False, True]


def test_unknown_model_is_rejected():
    with pytest.raises(BadInput, match="careful, plain"):
        simulator.get_endpoint("gpt")


def test_openai_sdk_parses_chat_reply_encoder_output():
    response = replace(simulate_reply(PROMPT, RESERVE), usage=Usage(3, 4))
    encoder = ChatReplyEncoder("id", "model", 0)
    [choice] = ChatCompletion.model_validate(encoder.encode_completion(response)).choices
    assert (choice.finish_reason, choice.message.content) == ("tool_calls", None)
    stream = encoder.encode_stream_start() + encoder.encode_event(CallStarted(0, "c", "f"))
    stream += encoder.encode_event(ArgumentsDelta(0, "{}")) + encoder.encode_stream_end(
        response, include_usage=True
    )
    frames = stream.removesuffix(DONE).split(b"data: ")[1:]
    chunks = [ChatCompletionChunk.model_validate_json(frame) for frame in frames]
    assert chunks[2].choices[0].delta.tool_calls[0].function.arguments == "{}"
    assert chunks[-1].usage.total_tokens == 7


def test_decomposed_accents_are_normalized():
    ((_, arguments),) = simulate_calls(PROMPT.replace("Porto", "Sa\u0303o Tome\u0301"), RESERVE)
    assert arguments["city"] == "São Tomé"
