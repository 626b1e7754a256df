"""The compatible endpoint on recorded replies, and on the real local model."""

import json

import openai
import pytest
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from tests.gateway.test_endpoint import build_history_with_results, create_completion
from tests.support.dialects import recordings
from tests.support.fake_provider import MockResponse, stream_calls, stream_text
from tests.support.samples import OSLO
from workspace.llm import dialects

RECORDED_DIALECTS = [name for name in dialects.NAMES if name != "completions"]
QUESTION = "What is the weather in Oslo?"


def build_recorded_reply(case):
    response = case["response"]
    return MockResponse(
        [recordings.get_response_body(case)], response["status"], response["content_type"]
    )


def build_case_tools(case):
    names = {call["name"] for call in case["expect"]["tool_calls"]} or {"unused"}
    return [{"type": "function", "function": {"name": name, "parameters": {}}} for name in names]


def try_parse_json(text):
    try:
        return json.loads(text)
    except ValueError:
        return None


@pytest.mark.parametrize("dialect", RECORDED_DIALECTS)
def test_completion_matches_recorded_calls_or_error(server, provider, dialect):
    server.write_config(provider.to_toml(dialect=dialect))
    for case in recordings.load_cases(dialect):
        provider.set_replies(build_recorded_reply(case))
        expect = case["expect"]
        if expect["stop"] == "error":
            with pytest.raises(openai.APIError):
                create_completion(server, case["stream"], tools=build_case_tools(case))
            continue
        message = (
            create_completion(server, case["stream"], tools=build_case_tools(case))
            .choices[0]
            .message
        )
        tool_calls = message.tool_calls or []
        actual = [
            (call.function.name, try_parse_json(call.function.arguments)) for call in tool_calls
        ]
        assert actual == [(call["name"], call["arguments"]) for call in expect["tool_calls"]], case[
            "id"
        ]
        assert len({call.id for call in tool_calls if call.id}) == len(tool_calls), case["id"]
        assert (message.content or "") == expect["text"], case["id"]


def collect_signatures(value):
    if isinstance(value, dict):
        top_level = [value[key] for key in ("signature", "thoughtSignature") if value.get(key)]
        return top_level + collect_signatures(list(value.values()))
    return (
        [signature for item in value for signature in collect_signatures(item)]
        if isinstance(value, list)
        else []
    )


def list_signed_cases(dialect):
    cases_with_calls = (
        case for case in recordings.load_cases(dialect) if case["expect"]["stop"] == "tool_calls"
    )
    return [case for case in cases_with_calls if "signature" in case["tags"]]


def assert_signatures_replayed(case, provider):
    sent = collect_signatures(provider.requests[-1].body)
    recorded = (
        recordings.get_response_body(case).decode().replace("\\u003d", "=").replace("\\/", "/")
    )
    assert sent and all(signature in recorded for signature in sent), case["id"]


@pytest.mark.parametrize("dialect", ["anthropic", "gemini"])
def test_signatures_are_in_the_second_request(server, provider, dialect):
    server.write_config(provider.to_toml(dialect=dialect))
    for case in list_signed_cases(dialect):
        provider.set_replies(build_recorded_reply(case))
        first = create_completion(server, case["stream"], tools=build_case_tools(case))
        create_completion(
            server,
            case["stream"],
            messages=build_history_with_results(first),
            tools=build_case_tools(case),
        )
        assert_signatures_replayed(case, provider)


def create_agent(server, model="lab/m", tools=()):
    provider = OpenAIProvider(base_url=f"{server.url}/v1", api_key=server.token)
    settings = {"temperature": 0}
    return Agent(OpenAIChatModel(model, provider=provider), tools=tools, model_settings=settings)


def build_weather_tool(requested_cities):
    def get_weather(city: str) -> dict:
        """Get the current weather in a city."""
        requested_cities.append(city)
        return {"celsius": 17}

    return get_weather


async def test_agent_runs_tool_and_answers(server, provider):
    provider.set_replies(stream_calls(OSLO), stream_text("17 degrees."))
    requested_cities = []
    async with create_agent(server, tools=[build_weather_tool(requested_cities)]).run_stream(
        QUESTION
    ) as result:
        assert (await result.get_output(), requested_cities) == ("17 degrees.", ["Oslo"])


@pytest.mark.parametrize("dialect", ["anthropic", "gemini"])
async def test_agent_replays_recorded_signatures(server, provider, dialect):
    from pydantic_ai import Tool

    server.write_config(provider.to_toml(dialect=dialect))
    case = list_signed_cases(dialect)[0]
    final = next(
        recording
        for recording in recordings.load_cases(dialect)
        if "plain-text" in recording["tags"]
    )
    provider.set_replies(build_recorded_reply(case), build_recorded_reply(final))
    names = [tool["function"]["name"] for tool in build_case_tools(case)]
    tools = [Tool.from_schema(lambda **_: "Done.", name, "", {"type": "object"}) for name in names]
    assert (await create_agent(server, tools=tools).run(QUESTION)).output == final["expect"]["text"]
    assert_signatures_replayed(case, provider)


@pytest.mark.real_model
@pytest.mark.parametrize("dialect", ["ollama", "anthropic"])
async def test_granite_completes_tool_loop(server, granite_url, dialect):
    server.write_config(f'[providers.lab]\ndialect = "{dialect}"\nbase_url = "{granite_url}"')
    requested_cities = []
    result = await create_agent(server, "lab/granite", [build_weather_tool(requested_cities)]).run(
        QUESTION
    )
    assert (requested_cities, "17" in result.output) == (["Oslo"], True)
    question = [{"role": "user", "content": QUESTION}]
    first = create_completion(server, True, "lab/granite", question, temperature=0)
    second = create_completion(
        server, True, "lab/granite", question + build_history_with_results(first)[1:], temperature=0
    )
    assert "4" in second.choices[0].message.content
