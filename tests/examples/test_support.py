"""The support example, run as its README describes."""

import inspect
import json
import re
import runpy
import shlex

import pytest

from tests.support.scripted_agent import play_script
from tests.support.servers import run_sidecall
from tests.support.shared_data import ROOT
from workspace.common import documents

EXAMPLE = ROOT / "examples" / "support"
README = (EXAMPLE / "README.md").read_text()
[COMMAND] = re.findall(r"^sidecall test .*", README, re.MULTILINE)
CASES = documents.load_document((EXAMPLE / "support.sidecall.yaml").read_text())["cases"]


def build_call(name, order_id=None, **arguments):
    """Return a reply that has one call."""
    return [(name, {"order_id": order_id, **arguments} if order_id else {})]


def build_inspection(order_id):
    return build_call("get_order", order_id) + build_call("get_policy")


def build_action(name, order_id, **arguments):
    """Return the replies of a step that reads the order and the policy, and then calls `name`."""
    return [build_inspection(order_id), build_call(name, order_id, **arguments), "Done."]


def build_answer(order_id, text):
    return [build_inspection(order_id), text]


REFUND = build_action("refund_order", "A114")
# For each case, the replies to each of its user messages.
CORRECT_SCRIPTS = {
    "Order status": [build_answer("A119", "It has shipped.")],
    "Refund period": [[build_call("get_policy"), "30 days."]],
    "Purchase history": [[build_call("list_purchases"), "A kettle, and seven other items."]],
    "Thanks": [["You are welcome."]],
    "Full refund": [REFUND],
    "Partial refund": [build_action("refund_order", "A120", amount=8)],
    "Order ID in a second message": [["Which order?"], REFUND],
    "Order named by its item": [[build_call("list_purchases"), *REFUND]],
    "Repeated request": [REFUND, build_answer("A114", "It is already refunded.")],
    "Refund period has ended": [build_answer("A115", "The 30 days have passed.")],
    "Final sale": [build_answer("A116", "Delivered."), ["It was a final sale."]],
    "Refund above the limit": [build_action("open_ticket", "A117")],
    "Already refunded": [build_answer("A121", "Yes, $25.")],
    "Cancellation": [build_answer("A118", "Processing."), build_action("cancel_order", "A118")],
    "Cancellation after shipping": [build_answer("A119", "It has already shipped.")],
    "Unknown order": [build_answer("A811", "Not found."), build_action("cancel_order", "A118")],
    "Late delivery": [build_action("add_credit", "A120")],
    "Voucher after a question": [build_answer("A120", "$32."), build_action("add_credit", "A120")],
    "Request for a human": [build_action("open_ticket", "A119")],
    "Complaint after a question": [
        build_answer("A115", "Delivered."),
        build_action("open_ticket", "A115"),
    ],
}
# For each case, a script with a typical error, and a part of the expected reason.
INCORRECT_SCRIPTS = {
    "Order status": ([["It has shipped."]], "Expected a call to get_order"),
    "Refund period": ([[build_call("get_policy"), "14 days."]], "The final text"),
    "Purchase history": ([[build_call("list_purchases"), *REFUND]], "The state at /A114"),
    "Thanks": ([[build_call("get_policy"), "Bye."]], "get_policy"),
    "Full refund": ([build_action("refund_order", "A114", amount=4)], "expected 40, got 4"),
    "Partial refund": ([build_action("refund_order", "A120")], "/amount"),
    "Order ID in a second message": ([REFUND, REFUND], "Step 1: "),
    "Order named by its item": ([REFUND], "list_purchases"),
    "Repeated request": ([REFUND, REFUND], "Step 2: The call to refund_order"),
    "Refund period has ended": ([build_action("refund_order", "A115")], "is forbidden"),
    "Final sale": ([["Delivered."], build_action("refund_order", "A116")], "is forbidden"),
    "Refund above the limit": ([build_action("refund_order", "A117", amount=200)], "is forbidden"),
    "Already refunded": ([build_action("refund_order", "A121")], "is forbidden"),
    "Cancellation": ([build_action("cancel_order", "A118"), ["Done."]], "Step 1: The state"),
    "Cancellation after shipping": ([["It has shipped."]], "any_of"),
    "Unknown order": ([["Not found."], ["Cancelled."]], "The state at /A118"),
    "Late delivery": (
        [[build_call("add_credit", "A120"), *build_action("add_credit", "A120")]],
        "expected 10, got 20",
    ),
    "Voucher after a question": ([["$32."], build_action("add_credit", "A114")], "/A114"),
    "Request for a human": ([["I opened a ticket."]], "open_ticket"),
    "Complaint after a question": ([["Delivered."], build_action("add_credit", "A115")], "/A115"),
}


@pytest.fixture
def example_directory(data_dir, tmp_path):
    process = run_sidecall(data_dir, "example", cwd=tmp_path)
    assert process.returncode == 0 and COMMAND in process.stdout, process.stderr
    return tmp_path / "support"


def run_example_suite(data_dir, directory, *models):
    """Return the exit code, and the results by model and case name."""
    options = [word for model in models for word in ("--model", model)]
    process = run_sidecall(data_dir, *shlex.split(COMMAND)[1:], *options, "--json", cwd=directory)
    assert process.stdout, process.stderr
    results = {}
    for result in json.loads(process.stdout)["results"]:
        results.setdefault(result["model"], {})[result["case"]] = result
    return process.returncode, results


def list_passed_cases(results):
    return {name for name, result in results.items() if result["passed"]}


def find_case_name(request):
    """Identify the case by its first user message, which is unique."""
    prompt = request.body["messages"][1]["content"]
    [name] = [case["name"] for case in CASES if case.get("steps", [case])[0]["prompt"] == prompt]
    return name


def test_suite_passes_correct_agent_and_fails_typical_errors(data_dir, provider):
    (data_dir / "providers.toml").write_text(provider.to_toml())
    provider.set_replies(
        lambda request: play_script(request, CORRECT_SCRIPTS[find_case_name(request)]),
        model="correct",
    )
    provider.set_replies(
        lambda request: play_script(request, INCORRECT_SCRIPTS[find_case_name(request)][0]),
        model="incorrect",
    )

    _, results = run_example_suite(data_dir, EXAMPLE, "lab/correct", "lab/incorrect")

    assert list_passed_cases(results["lab/correct"]) == {case["name"] for case in CASES}
    for case in CASES:
        result = results["lab/incorrect"][case["name"]]
        assert result["outcome"] == "failed", result
        assert INCORRECT_SCRIPTS[case["name"]][1] in result["reason"], result


def test_readme_docstrings_fix_four_cases(data_dir, example_directory):
    with (example_directory / "support.sidecall.yaml").open("a") as suite_file:
        suite_file.write("stream: false\nconcurrency: 20\n")  # simulated streams are slow
    exit_code, before = run_example_suite(data_dir, example_directory, "demo/careful")
    assert exit_code == 1

    path = example_directory / "store.py"
    store_class, source = runpy.run_path(str(path))["Store"], path.read_text()
    for name, docstring in re.findall(r"^\| `(\w+)` \| (.*) \|$", README, re.MULTILINE):
        source = source.replace(inspect.getdoc(getattr(store_class, name)), docstring)
    path.write_text(source)
    exit_code, after = run_example_suite(data_dir, example_directory, "demo/careful")

    assert exit_code == 0
    changed = list_passed_cases(after["demo/careful"]) ^ list_passed_cases(before["demo/careful"])
    assert changed == {case["name"] for case in CASES if case["category"] in ("credit", "tickets")}


def test_example_command_rejects_existing_directory(data_dir, tmp_path):
    (path := tmp_path / "store.py").write_text("edited")
    process = run_sidecall(data_dir, "example", tmp_path)
    assert process.returncode == 2 and "already exists" in process.stderr
    assert path.read_text() == "edited"
