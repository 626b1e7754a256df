"""Compares the verdicts of `sidecall test` with those of the `bfcl-eval` package's own checker."""

import itertools
import json
import random
import re
import subprocess
import sys

import pytest

from tests.support.scripted_agent import play_script
from tests.support.servers import run_sidecall
from tests.support.shared_data import ROOT

pytestmark = pytest.mark.bfcl

EXAMPLE = ROOT / "examples" / "bfcl_multi_turn"
ENTRY_COUNT = 200
# By class: a call that changes no public attribute, and one that usually does.
READ_ONLY_CALLS = {
    "GorillaFileSystem": "ls(a=True)",
    "MessageAPI": "list_users()",
    "TicketAPI": "ticket_get_login_status()",
    "TradingBot": "get_watchlist()",
    "TravelAPI": "list_all_airports()",
    "TwitterAPI": "posting_get_login_status()",
    "VehicleControlAPI": "check_tire_pressure()",
}
MUTATING_CALLS = {
    "GorillaFileSystem": "mkdir(dir_name='extra')",
    "MessageAPI": "add_contact(user_name='extra')",
    "TicketAPI": "ticket_login(username='extra', password='extra')",
    "TradingBot": "add_to_watchlist(stock='EXTRA')",
    "TravelAPI": "authenticate_travel('id', 'secret', 'token', 'read', 'extra', 'extra')",
    "TwitterAPI": "follow_user(username_to_follow='extra')",
    "VehicleControlAPI": "set_navigation(destination='extra')",
}
_checker_run_ids = itertools.count()


@pytest.fixture(scope="module")
def converter():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(EXAMPLE)
        import convert

        yield convert


def insert_call(steps, sources_by_class, entry, generator, converter):
    sources = [
        sources_by_class[name] for name in entry["involved_classes"] if name in sources_by_class
    ]
    calls = generator.choice(steps)
    calls.insert(generator.randint(0, len(calls)), converter.parse_call(generator.choice(sources)))


def drop_call(steps, generator):
    calls = generator.choice([calls for calls in steps if calls])
    del calls[generator.randrange(len(calls))]


def change_value(value):
    match value:
        case bool():
            return not value
        case str():
            return value + "x"
        case list():
            return value[1:] if value else ["x"]
        case dict():
            return {key: change_value(item) for key, item in value.items()}
    return value + 1


def change_argument(steps, generator):
    candidates = [call.arguments for calls in steps for call in calls if call.arguments]
    arguments = generator.choice(candidates)
    key = generator.choice(list(arguments))
    arguments[key] = change_value(arguments[key])


def build_trajectory(kind, entry, converter):
    steps = converter.parse_ground_truth(entry)
    generator = random.Random(f"{kind} {entry['id']}")
    match kind:
        case "dropped_call":
            drop_call(steps, generator)
        case "changed_argument":
            change_argument(steps, generator)
        case "extra_read_only_call":
            insert_call(steps, READ_ONLY_CALLS, entry, generator, converter)
        case "extra_mutating_call":
            insert_call(steps, MUTATING_CALLS, entry, generator, converter)
    return steps


def format_calls(calls):
    return [
        f"{name}({', '.join(f'{key}={value!r}' for key, value in arguments.items())})"
        for name, arguments in calls
    ]


def run_state_checker(entry, steps):
    """Return the verdict of the package's state check, applied after each step that it checks."""
    from bfcl_eval.eval_checker.multi_turn_eval import multi_turn_checker as checker

    run_id = next(_checker_run_ids)  # the package caches instances by model name

    def execute_calls(sources, role):
        scenario = entry["initial_config"], entry["involved_classes"]
        model_name = f"{role}{run_id}"
        return checker.execute_multi_turn_func_call(sources, *scenario, model_name, entry["id"])[1]

    for calls, ground_truth in zip(steps, entry["ground_truth"], strict=True):
        actual = execute_calls(format_calls(calls), "actual")
        expected = execute_calls(ground_truth, "expected")
        if ground_truth and not (verdict := checker.state_checker(actual, expected))["valid"]:
            return verdict
    return {"valid": True}


def run_complete_checker(entry, steps):
    from bfcl_eval.eval_checker.multi_turn_eval.multi_turn_checker import multi_turn_checker

    replies = [[format_calls(calls)] if calls else [] for calls in steps]
    model_name = f"complete{next(_checker_run_ids)}"
    return multi_turn_checker(replies, entry["ground_truth"], entry, "multi_turn_base", model_name)


@pytest.fixture(scope="module", params=["state", "complete"])
def check(request):
    return request.param


@pytest.fixture(scope="module")
def suite_path(check, tmp_path_factory):
    options = ["--state-only"] if check == "state" else []
    source = subprocess.check_output([sys.executable, EXAMPLE / "convert.py", *options])
    suite = json.loads(source)
    for case in suite["cases"]:
        case["system"] = case["name"]  # identifies the entry to the provider: prompts repeat
    path = tmp_path_factory.mktemp("bfcl") / "suite.json"
    path.write_text(json.dumps(suite))
    return path


@pytest.fixture
def run_trajectories(suite_path, data_dir, provider):
    def run_suite(trajectories):
        def reply(request):
            steps = trajectories[request.body["messages"][0]["content"]]
            return play_script(
                request, [[calls, "Done."] if calls else ["Done."] for calls in steps]
            )

        provider.set_replies(reply)
        (data_dir / "providers.toml").write_text(provider.to_toml())
        environment = f"bfcl={EXAMPLE / 'bfcl_environment.py'}:BfclEnvironment"
        options = ["--environment", environment, "--run-tools", "--model", "lab/script", "--json"]
        process = run_sidecall(data_dir, "test", suite_path, *options, timeout=900)
        assert process.returncode in (0, 1) and process.stdout, process.stderr
        results = json.loads(process.stdout)["results"]
        assert len(results) == ENTRY_COUNT
        assert [result for result in results if result["outcome"] == "outage"] == []
        return {result["case"]: result for result in results}

    return run_suite


def read_documented_result(check, kind):
    """Return the package's pass count and the differing entry IDs, as docs/bfcl.md states them."""
    row_start = f"| {check} | {kind.replace('_', ' ').replace('read only', 'read-only')} |"
    lines = (ROOT / "docs" / "bfcl.md").read_text().splitlines()
    [row] = [line for line in lines if line.startswith(row_start)]
    _, _, passed_count, differences = row.strip("|").split("|")
    return int(passed_count), {f"multi_turn_base_{n}" for n in re.findall(r"\d+", differences)}


def test_ground_truth_passes_every_entry(converter, run_trajectories):
    entries = converter.load_entries()
    results = run_trajectories({e["id"]: converter.parse_ground_truth(e) for e in entries})
    assert {
        name: result["reason"] for name, result in results.items() if not result["passed"]
    } == {}


@pytest.mark.parametrize(
    "kind", ["dropped_call", "changed_argument", "extra_read_only_call", "extra_mutating_call"]
)
def test_perturbed_verdicts_match_package(check, kind, converter, run_trajectories):
    entries = {entry["id"]: entry for entry in converter.load_entries()}
    trajectories = {name: build_trajectory(kind, e, converter) for name, e in entries.items()}
    run_checker = run_state_checker if check == "state" else run_complete_checker
    expected = {name: run_checker(entry, trajectories[name]) for name, entry in entries.items()}

    results = run_trajectories(trajectories)

    differing_ids = {name for name in entries if results[name]["passed"] != expected[name]["valid"]}
    passed_count = sum(verdict["valid"] for verdict in expected.values())
    assert (passed_count, differing_ids) == read_documented_result(check, kind)
    for name in differing_ids:
        assert expected[name]["error_type"] == "multi_turn:empty_turn_model_response"
