"""The pages of a run with steps, a simulated user and a judge."""

import pytest

from tests.screens.test_screens import send_request
from tests.support.browsers import click_button
from tests.support.compare_page import locate_finding, open_run
from tests.support.samples import build_spec

pytestmark = [pytest.mark.browser, pytest.mark.screens]


def test_conversation_roles(page, server, check_screen):
    spec = build_spec(
        "demo/hasty",
        "demo/eager",
        results={"get_weather": {"result": {"celsius": 4}}},
        judge="demo/hasty",
        expect={"rubric": "It states the temperature in celsius."},
    )
    user = {"model": "demo/hasty", "instructions": "What is the weather in Lima?"}
    run = open_run(page, server, spec | {"simulated_user": user})
    locate_finding(page).wait_for()
    check_screen(page, "simulated-user")
    click_button(page, "Options")
    page.get_by_role("tab", name="Conversation").click()
    check_screen(page, "options")
    check_screen(page, "shared", send_request(server, f"/api/runs/{run['id']}/share")["url"])
    steps = [{"prompt": "Hello."}, {"prompt": "What is the weather in Oslo?"}]
    open_run(page, server, spec | {"prompt": None, "steps": steps})
    locate_finding(page).wait_for()
    check_screen(page, "steps")
