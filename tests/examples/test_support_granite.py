"""A real model runs a two-step case of the support example, beside a scripted column."""

import json

import pytest
from playwright.sync_api import expect

from tests.support.compare_page import locate_finding, open_run
from tests.support.scripted_agent import play_script
from tests.support.shared_data import ROOT
from workspace.common import documents

pytestmark = [pytest.mark.browser, pytest.mark.real_model]

EXAMPLE = ROOT / "examples" / "support"
# The script reads the order in step 1, as the model does, but refunds it in step 2.
SCRIPT = [
    [[("get_order", {"order_id": "A118"})], "It is processing."],
    [[("refund_order", {"order_id": "A118"})], "It is refunded."],
]


def load_case_spec(name):
    suite = documents.load_document((EXAMPLE / "support.sidecall.yaml").read_text())
    [case] = [case for case in suite["cases"] if case["name"] == name]
    return {key: (suite | case)[key] for key in ("system", "environment", "steps", "expect")}


def test_page_marks_first_divergence_from_granite(start_server, new_page, granite_url, provider):
    target = json.dumps(f"{EXAMPLE / 'store.py'}:Store")
    server = start_server(
        f'[providers.native]\ndialect = "ollama"\nbase_url = "{granite_url}"\n'
        f'[providers.chat]\ndialect = "openai-chat"\nbase_url = "{granite_url}/v1"\n'
        f"[environments.store]\ntarget = {target}\nauto_approve = true\n{provider.to_toml()}"
    )
    provider.set_replies(lambda request: play_script(request, SCRIPT))
    spec = load_case_spec("Cancellation") | {"temperature": 0, "max_tokens": 200}
    spec["models"] = ["native/granite", "chat/granite", "lab/script"]
    page = new_page(server)

    run = open_run(page, server, spec)
    locate_finding(page).wait_for(timeout=300_000)
    page.screenshot(path=ROOT / "build" / "screens" / "granite-conversation.png", full_page=True)

    run = server.get_run(run)
    assert [lane["passed"] for lane in run["lanes"]] == [True, True, False]
    assert [lane["state"]["A118"] for lane in run["lanes"]] == [
        {"status": "cancelled"},
        {"status": "cancelled"},
        {"refunded": 80},
    ]
    conversation = server.get(f"/api/runs/{run['id']}/comparison").json()["conversation"]
    rows, divergence_index = conversation["rows"], conversation["first_divergence"]
    _, second_step_index = [index for index, row in enumerate(rows) if row["kind"] == "message"]
    assert divergence_index == second_step_index + 1
    differing_models = [
        lane["model"]
        for lane in run["lanes"]
        for cell in conversation["lanes"][lane["id"]]["cells"]
        if cell["row"] == divergence_index and cell["difference"]
    ]
    assert differing_models == ["lab/script"]

    expect(locate_finding(page)).to_contain_text("script diverges at step 2")
    expect(page.locator(".row-heading.divergence")).to_be_visible()
    expect(page.locator(".aligned-cell.differs", has_text="refund_order")).to_be_visible()
    expect(page.locator(".aligned-cell.differs", has_text="get_order")).to_have_count(0)
    expect(page.locator(".row-heading.final-state")).to_be_visible()
    expect(page.locator(".state-value.differs", has_text="80")).to_be_visible()
