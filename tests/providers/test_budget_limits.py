"""A shared connection's daily budget, measured at the provider."""

import json
import threading
from decimal import Decimal

import pytest

from tests.support.fake_provider import MockResponse, build_json_response, encode_chunk, stream_text
from tests.support.team import create_api_client, create_member
from workspace.gateway import proxy
from workspace.providers.models import ConnectionGrant
from workspace.runtime import tasks

SPEC = {"models": ["lab/a"], "prompt": "hi", "retries": 0}
BUDGET = {"daily_dollars": 1, "daily_requests": 1000}


def build_reply(**usage):
    usage = {"prompt_tokens": 10, "completion_tokens": 5} | usage
    return MockResponse(
        [0.02, encode_chunk({"content": "Hi"}, "stop", usage=usage), b"data: [DONE]\n\n"]
    )


def get_spending(member):
    grant = member.get("/api/providers").json()["connections"][0]["loan"]
    return grant["spent_dollars"], grant["spent_requests"]


@pytest.fixture
def grant(api):
    return ConnectionGrant.objects.create(
        borrower=create_member(), provider="lab", daily_dollars=Decimal(1), daily_requests=1000
    )


@pytest.fixture
def member(grant, lab):
    return create_api_client(grant.borrower)


@pytest.mark.parametrize(
    ("options", "model"), [({}, "lab/a"), ({"preset": "openrouter"}, "lab/openai/gpt-4o-mini")]
)
def test_reported_cost_limits_concurrent_lanes(member, provider, configure, options, model):
    configure(provider.to_toml(**options))
    provider.set_replies(build_reply(cost=0.3))
    lanes = member.finish_run(SPEC | {"models": [model], "repeats": 12})["lanes"]
    assert len(provider.requests) == 3
    assert [lane["error"]["kind"] for lane in lanes if lane["error"]] == ["budget"] * 9
    assert get_spending(member) == (pytest.approx(0.9), 0)


def test_exceeded_budget_rejects_other_unpriced_models(member, provider):
    provider.set_replies(build_reply(cost=12))
    member.finish_run(SPEC | {"models": ["lab/a", "lab/b", "lab/c"]})
    assert (len(provider.requests), get_spending(member)) == (1, (12, 0))


@pytest.mark.parametrize("is_local", [False, True])
def test_cost_reported_after_a_free_reply_is_limited(member, provider, configure, is_local):
    configure(provider.to_toml(local=is_local))
    provider.set_replies(stream_text("Hi"), build_reply(cost=0.4))
    for _ in range(5):
        member.finish_run(SPEC)
    assert (len(provider.requests), get_spending(member)) == (3, (0.8, 1))


def test_reported_cost_limits_compatible_endpoint(member, provider, grant):
    provider.set_replies(build_reply(cost=0.4))
    body = {"model": "lab/a", "messages": [{"role": "user", "content": "hi"}]}

    async def get_error_kind(admitted):
        started = await proxy.CompletionRelay.start_request(admitted)
        await started.wait_for_output()
        return started.reply.error and started.reply.error.kind

    requests = [proxy.resolve_request(grant.borrower, body, capture=False) for _ in range(5)]
    futures = [tasks.submit_coroutine(get_error_kind(admitted)) for admitted in requests]
    assert [future.result(20) for future in futures].count("budget") == 3
    assert (len(provider.requests), get_spending(member)) == (2, (0.8, 0))


def test_model_without_cost_runs_concurrently_after_first_reply(member, provider, grant):
    ConnectionGrant.objects.update(daily_dollars=0)
    barrier = threading.Barrier(3, timeout=10)

    def reply_when_all_arrive(_):
        barrier.wait()
        return stream_text("Hi")

    provider.set_replies(stream_text("Hi"), reply_when_all_arrive)
    lanes = member.finish_run(SPEC | {"repeats": 4})["lanes"]
    assert [lane["status"] for lane in lanes] == ["done"] * 4
    assert get_spending(member) == (0, 4)


@pytest.mark.parametrize("url", ["https://images.example/a.png", "data:image/png;base64,AAAA"])
def test_images_are_reserved(member, provider, configure, url):
    configure(provider.to_toml(preset="openai-chat"))
    provider.set_replies(build_reply(prompt_tokens=40 * 36_835))
    images = [{"type": "image_url", "image_url": {"url": url}}] * 40
    spec = {"models": ["lab/gpt-4o-mini"], "messages": [{"role": "user", "content": images}]}
    member.finish_run(spec | {"repeats": 10})
    assert 0 < get_spending(member)[0] <= 1


@pytest.mark.parametrize(
    "model",
    [
        "openai/gpt-4o:online",
        "openai/gpt-oss-20b:ONLINE:nitro",
        "openai/gpt-4o@preset/research",
        "perplexity/sonar-pro",
        "gpt-4o-search-preview",
        "groq/compound-mini",
    ],
)
def test_model_with_builtin_vendor_tools_is_rejected(member, provider, model):
    [lane] = member.finish_run(SPEC | {"models": [f"lab/{model}"]})["lanes"]
    body = {"model": f"lab/{model}", "messages": [{"role": "user", "content": "hi"}]}
    response = member.post("/v1/chat/completions", body)
    assert provider.requests == []
    assert "vendor tools" in lane["error"]["message"]
    assert (response.status_code, "vendor tools" in response.text) == (400, True)


def test_granting_again_retains_daily_spending(api, member, provider, grant):
    provider.set_replies(stream_text("Hi"))
    member.finish_run(SPEC)
    path = f"/api/members/{grant.borrower_id}/loans/lab"
    assert api.delete(path).status_code == 204
    assert api.send_request("PUT", path, BUDGET).json()["spent_requests"] == 1


def test_truncated_reply_retains_its_reservation(member, provider, configure):
    configure(provider.to_toml(dialect="anthropic", preset="anthropic"))
    start = {"type": "message_start", "message": {"usage": {"input_tokens": 9, "output_tokens": 1}}}
    provider.set_replies(MockResponse([f"data: {json.dumps(start)}\n\n".encode()]))
    member.finish_run(SPEC | {"models": ["lab/claude-sonnet-4-5"], "max_tokens": 10_000})
    assert get_spending(member)[0] >= 0.15


def test_rejected_request_is_not_charged(member, provider):
    provider.set_replies(
        build_reply(cost=0.3), build_json_response({"error": {"message": "No."}}, 400)
    )
    member.finish_run(SPEC | {"repeats": 5})
    assert (len(provider.requests), get_spending(member)) == (5, (0.3, 0))


def test_billable_retry_needs_its_own_reservation(member, provider, configure):
    configure(provider.to_toml() + "prices.a = {input = 0, output = 40}\n")
    error_frame = b'data: {"error": {"message": "Overloaded."}}\n\n'
    provider.set_replies(MockResponse([error_frame], headers={"retry-after-ms": "1"}))
    member.finish_run(SPEC | {"retries": 5, "max_tokens": 10_000})
    assert (len(provider.requests), get_spending(member)) == (2, (pytest.approx(0.8), 0))


def test_unbounded_request_without_usage_is_charged_for_max_tokens(member, provider, configure):
    configure(provider.to_toml(preset="openrouter"))
    provider.set_replies(MockResponse([encode_chunk({"content": "Hi"})], disconnect=True))
    member.finish_run(SPEC | {"models": ["lab/openai/gpt-4o"], "max_tokens": 16_000})
    assert get_spending(member)[0] >= 0.16
