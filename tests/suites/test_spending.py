"""What a suite sends and spends: its cost, its estimate, its cost limit and permanent errors."""

import json
import signal

import pytest

from tests.support.fake_provider import HANG, MockResponse, build_json_response, encode_chunk
from tests.support.servers import run_sidecall, wait_until
from tests.support.suite_samples import (
    build_city_suite,
    build_priced_reply,
    get_prompt,
    reply_correctly,
    start_suite,
    wait_for_result,
)

MOCK_RESULTS = "results: {weather: {result: sunny}}\n"
PRICED_MODEL = "paid/gpt-4o"


@pytest.fixture
def paid_provider(provider, configure, monkeypatch):
    """The fake provider as the connection `paid`, with OpenAI's prices."""
    monkeypatch.setenv("PAID_KEY", "test-key-0123456789")
    configure(
        f'[providers.paid]\npreset = "openai"\ndialect = "openai-chat"\n'
        f'base_url = "{provider.url}/v1"\napi_key_env = "PAID_KEY"\n'
    )
    return provider


def test_cost_includes_first_turn_when_second_turn_fails(api, lab):
    lab.set_replies(
        build_priced_reply(0.5), build_json_response({"error": {"message": "Down."}}, 503)
    )
    result = wait_for_result(
        api, start_suite(api, MOCK_RESULTS + build_city_suite(1), models=["lab/good"])
    )
    assert (result["outages"], result["cost"], result["results"][0]["cost"]) == (1, 0.5, 0.5)
    assert (result["requests"], result["unpriced"]) == (2, [])


def test_cost_includes_turns_replaced_by_resume(api, lab):
    failure = b'data: {"error": {"message": "Down."}}\n\n'
    usage = {"prompt_tokens": 61, "completion_tokens": 1, "cost": 0.25}
    lab.set_replies(
        MockResponse([encode_chunk({"content": "Hi"}, usage=usage), failure]),
        build_priced_reply(0.5),
    )
    path = start_suite(api, build_city_suite(1), models=["lab/good"])
    assert wait_for_result(api, path)["outages"] == 1
    api.post(f"{path}/resume")
    result = wait_for_result(api, path)
    assert (result["passed"], result["cost"], result["models"][0]["cost"]) == (True, 0.75, 0.75)


def test_requests_interrupted_by_a_restart_are_counted(start_server, provider):
    server = start_server(provider.to_toml())
    provider.set_replies(build_priced_reply(0.5), build_priced_reply(0.5), MockResponse([HANG]))
    path = start_suite(server, "concurrency: 2\n" + build_city_suite(4), models=["lab/good"])
    wait_until(lambda: len(provider.requests) == 4)
    server.restart_process(signal.SIGKILL)
    stopped = wait_for_result(server, path)
    assert (stopped["cost"], stopped["unpriced"]) == (1, ["lab/good"])
    assert (stopped["requests"], stopped["requests_without_cost"]) == (4, 2)
    provider.set_replies(build_priced_reply(0.5))
    server.post(f"{path}/resume")
    resumed = wait_for_result(server, path)
    assert (resumed["cost"], resumed["unpriced"]) == (2, ["lab/good"])
    assert resumed["requests"] == len(provider.requests) == 6


def test_estimate_range_covers_all_turns(api, paid_provider):
    def get_estimate(source):
        suite = api.post("/api/suites", {"source": source}).json()
        return api.post(f"/api/suites/{suite['id']}/estimate", {"models": [PRICED_MODEL]}).json()

    single_turn = get_estimate(build_city_suite(3))
    tool_loop = get_estimate(MOCK_RESULTS + build_city_suite(3))
    assert single_turn["cost"] == single_turn["cost_high"] == tool_loop["cost"] > 0
    assert tool_loop["cost_high"] > 8 * tool_loop["cost"]
    assert (single_turn["max_requests"], tool_loop["max_requests"]) == (3, 24)


def test_max_cost_reserves_highest_cost_seen_and_resumes(api, lab):
    lab.set_replies(build_priced_reply(0.3))
    stopped = wait_for_result(
        api, path := start_suite(api, build_city_suite(8), models=["lab/good"], max_cost=1)
    )
    assert (stopped["status"], len(lab.requests)) == ("stopped", 3)
    assert "cost limit of $1.00" in stopped["error"]
    assert api.get(f"{path}/estimate").json()["attempts"] == 5
    assert api.post(f"{path}/resume", {"max_cost": -1}).status_code == 400
    api.post(f"{path}/resume")
    assert (wait_for_result(api, path)["status"], len(lab.requests)) == ("stopped", 3)
    api.post(f"{path}/resume", {"max_cost": 1.5})
    assert (wait_for_result(api, path)["cost"], len(lab.requests)) == (pytest.approx(1.5), 5)
    api.post(f"{path}/resume", {"max_cost": None})
    assert wait_for_result(api, path)["passed"]


@pytest.mark.parametrize(("max_cost", "expected_count"), [(0.05, 0), (0.25, 2)])
def test_max_cost_starts_no_request_whose_cost_bound_exceeds_it(
    api, paid_provider, max_cost, expected_count
):
    usage = {"prompt_tokens": 61, "completion_tokens": 10_000}  # $0.10
    paid_provider.set_replies(
        MockResponse(
            [0.05, encode_chunk({"content": "Hi"}), encode_chunk(finish="stop", usage=usage)]
        )
    )
    source = "max_tokens: 10000\n" + build_city_suite(8)
    result = wait_for_result(
        api, start_suite(api, source, models=[PRICED_MODEL], max_cost=max_cost)
    )
    assert (result["status"], len(paid_provider.requests)) == ("stopped", expected_count)
    assert result["cost"] <= max_cost


def test_max_cost_waits_for_reservations_to_be_released(api, paid_provider):
    paid_provider.set_replies(reply_correctly)
    source = "max_tokens: 10000\n" + build_city_suite(8)
    assert wait_for_result(api, start_suite(api, source, models=[PRICED_MODEL], max_cost=0.25))[
        "passed"
    ]


def test_max_cost_keeps_reservation_of_interrupted_request(api, paid_provider):
    paid_provider.set_replies(MockResponse([encode_chunk({"content": "Hi"})], disconnect=True))
    source = "max_tokens: 10000\n" + build_city_suite(8)
    wait_for_result(api, path := start_suite(api, source, models=[PRICED_MODEL], max_cost=0.25))
    api.post(f"{path}/resume")
    assert (wait_for_result(api, path)["status"], len(paid_provider.requests)) == ("stopped", 2)


def test_max_cost_stops_unpriced_model_after_one_request(api, lab):
    lab.set_replies(build_priced_reply(0.01), model="good")
    lab.set_replies(reply_correctly, model="poor")
    result = wait_for_result(api, start_suite(api, build_city_suite(5), max_cost=1))
    assert (len(lab.list_bodies("good")), len(lab.list_bodies("poor"))) == (5, 1)
    assert result["status"] == "stopped" and "lab/poor" in result["error"]


def test_max_cost_does_not_stop_local_model(api, provider, configure):
    configure(provider.to_toml(local=True))
    provider.set_replies(reply_correctly)
    assert wait_for_result(api, start_suite(api, build_city_suite(3), max_cost=0.01))["passed"]


def test_max_cost_option_stops_command_and_applies_on_resume(data_dir, provider, tmp_path):
    (data_dir / "providers.toml").write_text(provider.to_toml())
    (suite_path := tmp_path / "suite.yaml").write_text(build_city_suite(3))
    provider.set_replies(build_priced_reply(0.4))
    stopped = run_sidecall(
        data_dir, "test", suite_path, "-m", "lab/good", "--max-cost", 1, "--json"
    )
    result = json.loads(stopped.stdout)
    assert (stopped.returncode, result["status"], len(provider.requests)) == (1, "stopped", 2)
    assert run_sidecall(data_dir, "test", "--resume", result["id"], "--max-cost", 2).returncode == 0


@pytest.mark.parametrize("status", [401, 402, 404])
def test_permanent_error_stops_only_that_model(api, lab, status):
    lab.set_replies(reply_correctly, model="good")
    lab.set_replies(build_json_response({"error": {"message": "Rejected."}}, status), model="poor")
    result = wait_for_result(
        api, path := start_suite(api, "concurrency: 2\n" + build_city_suite(12))
    )
    assert (len(lab.list_bodies("good")), len(lab.list_bodies("poor"))) == (12, 1)
    assert result["status"] == "stopped"
    assert "lab/poor" in result["error"] and "Rejected." in result["error"]
    lab.set_replies(reply_correctly, model="poor")
    api.post(f"{path}/resume")
    assert wait_for_result(api, path)["passed"]


def test_resume_continues_after_case_that_always_returns_403(api, lab):
    forbidden = build_json_response({"error": {"message": "Blocked."}}, 403)
    lab.set_replies(
        lambda request: forbidden if get_prompt(request) == "c0" else reply_correctly(request)
    )
    wait_for_result(
        api, path := start_suite(api, "concurrency: 1\n" + build_city_suite(4), models=["lab/good"])
    )
    api.post(f"{path}/resume")
    assert wait_for_result(api, path)["models"][0]["passed"] == 3


ERROR_FRAME = b'data: {"error": {"message": "Overloaded."}}\n\n'


def build_billed_error(cost):
    """A 200 response that reports `cost`, and fails before any output."""
    usage = {"prompt_tokens": 61, "completion_tokens": 1, "cost": cost}
    return MockResponse([encode_chunk(usage=usage), ERROR_FRAME], headers={"retry-after-ms": "1"})


def test_cost_includes_billed_attempt_before_a_retry(api, lab):
    lab.set_replies(build_billed_error(0.25), build_priced_reply(0.5))
    source = build_city_suite(1).replace("retries: 0", "retries: 2")
    result = wait_for_result(api, start_suite(api, source, models=["lab/good"], max_cost=1))
    assert (result["passed"], result["requests"], result["cost"]) == (True, 2, 0.75)


@pytest.mark.parametrize(
    "reply",
    [
        build_billed_error(0.1),
        MockResponse([encode_chunk({"content": "Hi"}, usage={"prompt_tokens": 61}), ERROR_FRAME]),
    ],
    ids=["retried", "truncated"],
)
def test_max_cost_charges_reservation_for_failed_requests(api, paid_provider, reply):
    paid_provider.set_replies(reply)
    source = "max_tokens: 10000\n" + build_city_suite(8).replace("retries: 0", "retries: 2")
    result = wait_for_result(api, start_suite(api, source, models=[PRICED_MODEL], max_cost=0.25))
    assert (result["status"], len(paid_provider.requests)) == ("stopped", 2)
