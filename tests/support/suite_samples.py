"""A sample suite, fake provider replies for it, and helpers that run it through the API."""

from tests.support.fake_provider import MockResponse, encode_call_chunk, encode_chunk, stream_calls
from tests.support.servers import wait_until
from workspace.common import documents

SUITE = """\
# This comment is preserved.
title: Weather
models: [lab/good, lab/poor]
retries: 0
tools:
  - name: weather
    description: The weather.
    parameters:
      type: object
      properties:
        city: {type: string}
        days: {type: integer}
        exact: {type: boolean}
      required: [city]
cases:
  - name: oslo
    prompt: Oslo
    expect:
      - {name: weather, arguments: {city: Oslo}}
  - name: lima
    prompt: Lima
    expect:
      - {name: weather, arguments: {city: Lima}}
"""
TOOLS = documents.load_document(SUITE)["tools"]


def get_prompt(request):
    return request.body["messages"][-1]["content"]


def reply_correctly(request):
    return stream_calls(("weather", {"city": get_prompt(request)}))


def configure_replies(provider):
    """Make the model `good` always pass, and `poor` always call with Oslo."""
    provider.set_replies(reply_correctly, model="good")
    provider.set_replies(stream_calls(("weather", {"city": "Oslo"})), model="poor")


def build_city_suite(case_count):
    case_template = (
        "  - {{name: c{0}, prompt: c{0}, expect: [{{name: weather, arguments: {{city: c{0}}}}}]}}\n"
    )
    return (
        SUITE.partition("cases:\n")[0]
        + "cases:\n"
        + "".join(map(case_template.format, range(case_count)))
    )


def start_suite(api, source=SUITE, **options):
    """Save and start the suite `source`, and return the API path of its result."""
    suite = api.post("/api/suites", {"source": source}).json()
    return (
        "/api/suite-results/" + api.post(f"/api/suites/{suite['id']}/results", options).json()["id"]
    )


def wait_for_result(api, path):
    return wait_until(lambda: (result := api.get(path).json())["status"] != "running" and result)


def build_usage_chunk(cost, finish="tool_calls"):
    usage = {"prompt_tokens": 61, "completion_tokens": 17, "cost": cost}
    return encode_chunk(finish=finish, usage=usage) + b"data: [DONE]\n\n"


def build_priced_reply(cost):
    """Return a reply function that makes the expected call and reports `cost`."""
    return lambda request: MockResponse(
        [encode_call_chunk("weather", {"city": get_prompt(request)}), build_usage_chunk(cost)]
    )
