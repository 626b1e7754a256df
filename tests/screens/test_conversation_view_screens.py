import pytest
from playwright.sync_api import expect

from tests.runs.environments.conftest import pay, script_turns
from tests.screens.test_screens import send_request
from tests.support.diverging_run import QUESTION, script_diverging_run
from tests.support.fake_provider import HANG, build_json_response, stream_text
from tests.support.samples import OSLO, build_spec
from tests.support.shop_environment import build_shop_toml

pytestmark = [pytest.mark.browser, pytest.mark.screens]


def test_conversation_view_renders(start_server, new_page, provider, check_screen):
    server = start_server(provider.to_toml() + build_shop_toml())
    page, spec = new_page(server), script_diverging_run(provider)
    provider.set_replies(
        script_turns(QUESTION, [pay(5)], [("read_clock", "{}")], [pay(35)], "Paid."),
        model="careful",
    )
    spec["models"].insert(2, "lab/careful")
    run = server.finish_run(spec, "?run_tools=true")
    check_screen(page, "finished", run["url"])
    check_screen(page, "shared", send_request(server, f"/api/runs/{run['id']}/share")["url"])

    provider.set_replies(stream_text(QUESTION), stream_text("Let me", HANG), model="hasty")
    provider.set_replies(
        build_json_response({"error": {"message": "Bad key."}}, 401), model="careful"
    )
    page.goto(server.start_run(spec)["url"])
    expect(page.locator(".row-heading.message")).to_have_count(2)
    check_screen(page, "streaming")

    bergen = ("get_weather", {"city": "Bergen"})
    provider.set_replies(script_turns([OSLO], "It is cold."), model="alpha")
    provider.set_replies(script_turns([bergen], [OSLO], "Cold."), model="bravo")
    battle_spec = build_spec("lab/alpha", "lab/bravo", results={"get_weather": {"result": 4}})
    page.goto(f"/arena/queues/{send_request(server, '/api/queues', battle_spec)['id']}")
    expect(page.locator(".row-heading.divergence")).to_be_visible()
    check_screen(page, "ballot")
