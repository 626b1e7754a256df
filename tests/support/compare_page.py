"""User actions and locators on the compare page, for the browser tests."""

import json
import sys

from tests.support.shared_data import ROOT


def paste_tools(page, tools):
    if page.get_by_role("button", name="Edit tools").count():
        page.get_by_role("button", name="Edit tools").click()
    page.get_by_role("textbox", name="Tools").click()
    page.keyboard.press("Control+a")
    page.keyboard.insert_text(tools if isinstance(tools, str) else json.dumps(tools))


def choose_models(page, *models):
    remove = page.get_by_role("group", name="Models").get_by_role("button", name="Remove")
    while remove.count():
        remove.first.click()
    for model in models:
        page.get_by_role("button", name="Add a model").click()
        page.get_by_role("combobox", name="Search models").fill(model)
        page.keyboard.press("Enter")


def set_options(page, tab="Calls", **by_label):
    page.get_by_role("button", name="Options").click()
    page.get_by_role("tab", name=tab).click()
    for label, text in by_label.items():
        page.get_by_role("dialog").get_by_label(label).fill(text)
    page.get_by_role("button", name="Done").click()


def locate_finding(page):
    """Locate the summary above the columns, which appears when the run has finished."""
    return page.locator(".finding:has(.badge)")


def run_comparison(page):
    previous_url = page.url
    page.get_by_role("button", name="Run", exact=True).click()
    page.wait_for_url(lambda url: url != previous_url)
    locate_finding(page).wait_for(timeout=120_000)


def open_run(page, server, spec, fragment=""):
    started = server.start_run(spec)
    page.goto(f"/runs/{started['id']}{fragment}")
    return started


def locate_column(page, index):
    return page.locator(".lane").nth(index)


def build_weather_server_toml(calls_file):
    command = json.dumps([sys.executable, str(ROOT / "tests" / "support" / "mcp_server.py")])
    env = f"{{CALLS_FILE = {json.dumps(str(calls_file))}}}"
    return f"[mcp.weather]\ncommand = {command}\nenv = {env}\n"


def import_weather_tool(page):
    page.get_by_role("button", name="From MCP").click()
    page.get_by_role("checkbox", name="4 tools").uncheck()
    page.get_by_role("checkbox", name="get_weather").check()
    page.get_by_role("button", name="Use 1 tool").click()
