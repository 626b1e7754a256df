import json
import threading

from tests.runs.environments.conftest import pay, script_turns
from tests.support import shop_environment
from tests.support.fake_provider import MockResponse, build_json_response, stream_calls, stream_text
from tests.support.servers import run_sidecall, wait_until
from workspace import library
from workspace.runs.execution import lane_tools
from workspace.runs.execution.session_registry import get_session_registry
from workspace.runs.models import Lane

TARGET = f"{shop_environment.__file__}:Shop"


def pay_prompted_amount_twice(request):
    messages = request.body["messages"]
    return stream_calls(pay(int(messages[0]["content"]))) if len(messages) < 5 else stream_text(".")


def build_suite(case_count, **fields):
    """The case for the amount 3 expects a wrong balance."""
    cases = [
        {
            "name": f"pay {amount}",
            "prompt": str(amount),
            "expect": {"state": {"balance": 100 - 2 * amount - (amount == 3)}},
        }
        for amount in range(case_count)
    ]
    return {"models": ["lab/a"], "environment": "shop", "concurrency": 8, "cases": cases} | fields


def start_suite(api, suite):
    saved = api.post("/api/suites", {"source": json.dumps(suite)}).json()
    return api.post(f"/api/suites/{saved['id']}/results", {}).json()


def wait_for_result(api, result):
    path = f"/api/suite-results/{result['id']}"
    return wait_until(lambda: (body := api.get(path).json())["status"] != "running" and body, 60)


def list_lane_results(result):
    lanes = Lane.objects.filter(run__cases__result=result["id"]).order_by("run__cases__position")
    return [(lane.passed, lane.state, lane.failures) for lane in lanes]


def test_suite_run_twice_with_eight_parallel_lanes_gives_the_same_results(auto_shop, provider):
    barrier = threading.Barrier(8, timeout=30)

    def respond(request):
        if len(request.body["messages"]) == 3:  # each waiting lane has an instance by now
            barrier.wait()
        return pay_prompted_amount_twice(request)

    provider.set_replies(respond)
    api = auto_shop.api
    first, second = (
        list_lane_results(wait_for_result(api, start_suite(api, build_suite(8)))) for _ in range(2)
    )
    assert first == second
    assert [(passed, state) for passed, state, _ in first] == [
        (amount != 3, {"balance": 100 - 2 * amount}) for amount in range(8)
    ]
    wait_until(lambda: not get_session_registry().groups)


def test_hanging_model_holds_only_its_share_of_the_instances(auto_shop, provider, monkeypatch):
    monkeypatch.setattr(lane_tools, "_MAX_WORKING_INSTANCES", 4)
    release = threading.Event()

    def hang_after_first_call(request):
        response = pay_prompted_amount_twice(request)
        has_called = len(request.body["messages"]) > 1
        return MockResponse([release, *response.chunks]) if has_called else response

    provider.set_replies(hang_after_first_call, model="slow")
    provider.set_replies(pay_prompted_amount_twice, model="a")
    result = start_suite(auto_shop.api, build_suite(4, models=["lab/slow", "lab/a"]))
    wait_until(lambda: Lane.objects.filter(model="lab/a", status="done").count() == 4)
    wait_until(lambda: len(get_session_registry().groups) == 2)
    release.set()
    wait_for_result(auto_shop.api, result)
    assert Lane.objects.filter(passed=True).count() == 6


def test_resume_starts_an_unjudged_attempt_over_on_a_new_instance(auto_shop, provider):
    provider.set_replies(stream_calls(pay(1)), build_json_response({}, 500))
    api, suite = auto_shop.api, build_suite(2, retries=0)
    result = wait_for_result(api, start_suite(api, suite | {"cases": suite["cases"][1:]}))
    provider.set_replies(pay_prompted_amount_twice)
    assert api.post(f"/api/suite-results/{result['id']}/resume", {}).status_code == 200
    assert list_lane_results(wait_for_result(api, result)) == [(True, {"balance": 98}, [])]


def test_command_line_and_library_define_an_environment(data_dir, provider, monkeypatch):
    provider.set_replies(pay_prompted_amount_twice)
    (data_dir / "providers.toml").write_text(provider.to_toml())
    (suite_path := data_dir / "suite.json").write_text(json.dumps(build_suite(2)))
    options = ["--environment", f"shop={TARGET}", "--run-tools"]
    process = run_sidecall(data_dir, "test", suite_path, *options)
    assert process.returncode == 0, process.stdout + process.stderr

    provider.set_replies(script_turns([pay(10)], "Paid."))
    monkeypatch.setenv("SIDECALL_DATA_DIR", str(data_dir))
    monkeypatch.delenv("DJANGO_SETTINGS_MODULE", raising=False)
    spec = {"models": ["lab/a"], "prompt": "Pay.", "environment": "shop"}
    [lane] = library.run(spec, run_tools=True, environments={"shop": TARGET}).lanes
    assert lane.state == {"balance": 90}
