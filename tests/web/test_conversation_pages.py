import pytest
from playwright.sync_api import expect

from tests.support.booking_server import BOOKING_FIELDS
from tests.support.browsers import click_button
from tests.support.compare_page import locate_column, locate_finding, open_run, run_comparison
from tests.support.fake_provider import build_json_response, stream_calls, stream_text
from tests.support.samples import OSLO, WEATHER, build_spec

pytestmark = pytest.mark.browser

SEAT_1A, SEAT_2B = ("book", {"seat": "1A"}), ("book", {"seat": "2B"})
BAD_REQUEST = build_json_response({"error": {"message": "Rejected."}}, 400)
CLICK_CONFIRMATION_ON_OPEN = """() => new MutationObserver((_, observer) => {
    const button = document.querySelector("dialog .primary");
    if (button) observer.disconnect();
    button?.click();
}).observe(document.body, { childList: true, subtree: true })"""


def send_follow_up(page, prompt):
    expect(locate_finding(page)).to_be_visible()
    page.get_by_label("Follow-up").fill(prompt)
    page.keyboard.press("Enter")


def test_large_actions_require_confirmation(page, server, provider):
    provider.set_replies(stream_calls(OSLO))
    results = {"get_weather": {"result": 4}}
    open_run(page, server, build_spec(repeats=20, max_turns=1, results=results, title="Numbat"))
    dialog = page.get_by_role("dialog", name="This is a large run")

    def cancel_confirmation():
        expect(dialog).to_contain_text("Send 20 requests")
        click_button(dialog, "Cancel")

    send_follow_up(page, "More?")
    cancel_confirmation()
    expect(page.get_by_label("Follow-up")).to_have_value("More?")
    click_button(page, "Continue")
    cancel_confirmation()
    click_button(page, "Fork")
    click_button(page, "Fork onto 1 model")
    cancel_confirmation()
    page.goto("/history?q=Numbat")
    click_button(page, "Run again")
    cancel_confirmation()
    assert len(provider.requests) == 20

    click_button(page, "Run again")
    click_button(dialog, "Send 20 requests")
    expect(locate_finding(page)).to_be_visible()
    assert len(provider.requests) == 40


def test_repeated_input_does_not_confirm_a_large_run(page, server, provider):
    provider.set_replies(stream_text("Hi."))
    open_run(page, server, build_spec(repeats=20))
    expect(locate_finding(page)).to_be_visible()
    page.evaluate(CLICK_CONFIRMATION_ON_OPEN)
    page.get_by_label("Follow-up").fill("More?")
    page.keyboard.down("Enter")
    confirm_button = page.get_by_role("button", name="Send 20 requests")
    expect(confirm_button).to_have_attribute("aria-disabled", "false")
    page.keyboard.down("Enter")  # the key is still down, so this event has `repeat`
    page.keyboard.up("Enter")
    expect(confirm_button).to_be_focused()
    assert len(provider.requests) == 20
    page.keyboard.press("Enter")
    expect(locate_column(page, 0).locator(".said")).to_contain_text("More?")
    expect(locate_finding(page)).to_be_visible()


def test_checkbox_shows_and_controls_stored_run_tools(page, server, provider, booking):
    server.write_config(provider.to_toml() + booking.get_toml())
    booking.release_calls()
    provider.set_replies(stream_calls(SEAT_1A), stream_text("Done."), stream_calls(SEAT_2B))
    started = server.finish_run(build_spec(**BOOKING_FIELDS), "?run_tools=true")
    page.goto(started["url"])
    checkbox = page.get_by_label("without asking")
    expect(checkbox).to_be_checked()
    with page.expect_response(lambda response: response.request.method == "PATCH"):
        checkbox.click()
    page.reload()
    expect(checkbox).not_to_be_checked()
    send_follow_up(page, "And 2B?")
    expect(page.get_by_role("button", name="Approve on booking")).to_be_visible()
    assert booking.list_calls() == ["1A"]


def test_run_tools_does_not_carry_over(page, server, provider, booking):
    server.write_config(provider.to_toml() + booking.get_toml() + booking.get_toml("other"))
    provider.set_replies(stream_text("Done."))
    page.goto(f"/?from={server.finish_run(build_spec(**BOOKING_FIELDS))['id']}")
    checkbox = page.get_by_label("without asking")
    checkbox.check()
    click_button(page, "From MCP")
    page.get_by_role("dialog").get_by_role("combobox").select_option("other")
    click_button(page, "Use 1 tool")
    expect(checkbox).not_to_be_checked()

    checkbox.check()
    run_comparison(page)
    expect(checkbox).to_be_checked()
    click_button(page, "Fork")
    click_button(page, "Fork onto 1 model")
    expect(checkbox).not_to_be_checked()
    run_comparison(page)
    expect(checkbox).not_to_be_checked()


def test_approved_call_shows_its_state_in_every_tab(page, server, provider, booking):
    server.write_config(provider.to_toml() + booking.get_toml(timeout=0.2))
    provider.set_replies(stream_calls(SEAT_1A, SEAT_2B))
    open_run(page, server, build_spec(**BOOKING_FIELDS))
    click_button(page.locator(".call").first, "Approve on booking")
    expect(page.locator(".call").first).to_contain_text("did not answer")

    server.write_config(provider.to_toml() + booking.get_toml())
    click_button(page, "Retry on booking")
    expect(page.locator(".call").first).to_contain_text("Running on booking")
    second_tab = page.context.new_page()
    second_tab.goto(page.url)
    expect(second_tab.locator(".call").first).to_contain_text("Running on booking")
    expect(second_tab.get_by_role("button", name="Deny")).to_have_count(1)
    booking.release_calls()
    for tab in (page, second_tab):
        expect(tab.locator(".call").first).to_contain_text("Booked 1A.")


@pytest.mark.parametrize("source", ["toolset", "capture"])
def test_opening_a_source_can_be_undone(page, server, provider, source):
    provider.set_replies(stream_text("Hi."))
    if source == "toolset":
        toolset = server.post("/api/toolsets", {"name": "Dingo", "tools": [WEATHER]}).json()
        path = f"/?toolset={toolset['id']}"
    else:
        path = f"/?from={server.finish_run(build_spec())['id']}"
    page.goto("/")
    page.get_by_label("Prompt", exact=True).fill("My unsaved prompt")
    page.goto(path)
    expect(page.get_by_role("button", name="Undo")).to_be_visible()
    page.get_by_label("Prompt", exact=True).fill("Edited afterwards")
    page.reload()
    click_button(page, "Undo")
    expect(page.get_by_label("Prompt", exact=True)).to_have_value("My unsaved prompt")


def test_failed_regenerate_shows_the_previous_answer(page, server, provider):
    provider.set_replies(stream_text("First answer."), BAD_REQUEST)
    open_run(page, server, build_spec())
    page.locator(".lane-tools .icon-retry").click()
    expect(locate_column(page, 0)).to_contain_text("Rejected.")
    expect(locate_column(page, 0)).to_contain_text("First answer.")
    click_button(page, "Keep the previous answer")
    expect(page.locator(".verdict")).to_have_text("no call")


def test_follow_up_is_visible_after_a_failed_first_turn(page, server, provider):
    provider.set_replies(BAD_REQUEST, stream_text("Recovered."))
    open_run(page, server, build_spec("lab/m", "anthropic/claude-sonnet-4-5"))
    send_follow_up(page, "Are you there?")
    expect(locate_column(page, 0)).to_contain_text("Recovered.")
    expect(page.locator(".row-heading.message").last).to_contain_text("Are you there?")
    # The second column never sent the follow-up, so it shows it as pending input.
    expect(locate_column(page, 1).locator(".said")).to_contain_text("Are you there?")


def test_repeated_run_shortcut_starts_one_run(page, server, provider):
    provider.set_replies(stream_text("Hi."))
    page.clock.set_fixed_time(0)
    page.goto(f"/?from={server.finish_run(build_spec())['id']}")
    page.get_by_label("Prompt", exact=True).press("Control+Enter")
    expect(locate_finding(page)).to_be_visible()
    first_url = page.url
    page.keyboard.press("Control+Enter")
    send_follow_up(page, "More?")
    expect(locate_column(page, 0).locator(".said")).to_contain_text("More?")
    assert page.url == first_url


def test_matrix_does_not_deny_a_call_that_is_running(page, server, provider, booking):
    server.write_config(provider.to_toml() + booking.get_toml())
    provider.set_replies(stream_calls(SEAT_1A), stream_text("Done."), model="a")
    provider.set_replies(stream_text("No."), model="b")
    started = open_run(page, server, build_spec("lab/a", "lab/b", **BOOKING_FIELDS))
    expect(page.locator(".matrix")).to_be_visible()
    click_button(page, "Approve on booking")
    expect(page.locator(".matrix")).to_have_count(0)
    expect(page.get_by_text("No column made a call")).to_have_count(0)
    booking.release_calls()
    server.wait_for_run(started)
