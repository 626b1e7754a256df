"""Repeated input and failed requests on the arena's pages."""

import json

import pytest
from playwright.sync_api import expect

from tests.support.arena import POOL, SPEC, mock_differing_replies, run_battle, wait_until_finished
from tests.support.fake_provider import build_json_response

pytestmark = pytest.mark.browser

PHONE = {"viewport": {"width": 390, "height": 600}, "has_touch": True}
THREE_MODELS = SPEC | {"models": [*POOL, "lab/heron-1b"], "prompt": "Weather in Oslo?\n" * 12}

# Runs in the page, so that the interval does not depend on the test process or on server load.
REPEAT_AFTER_RENDER = """async (key) => {
  const getBar = () => document.querySelector(".bar");
  const { x, y } = getBar().querySelector("button").getBoundingClientRect();
  const sendInput = () => key
    ? getBar().dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }))
    : document.elementFromPoint(x + 9, y + 9).click();
  const initialText = document.body.innerText.match(/Pair \\d|$/)[0];
  const originalFetch = window.fetch;
  let postCount = 0;
  window.fetch = (path, options) => {
    postCount += options.method === "POST";
    return originalFetch(path, options);
  };
  sendInput();
  while (document.body.innerText.includes(initialText)) await new Promise(requestAnimationFrame);
  await new Promise((resolve) => setTimeout(resolve, 150));
  sendInput();
  return postCount;
}"""


@pytest.fixture
def arena_server(server, provider):
    server.write_config(f"{provider.to_toml()}[arena]\nmodels = {json.dumps(POOL)}\n")
    mock_differing_replies(provider)
    return server


def create_queue(server, spec=THREE_MODELS):
    return wait_until_finished(
        server, f"/api/queues/{server.post('/api/queues', spec).json()['id']}"
    )


def open_ballot(new_page, server, page_name):
    page = new_page(server, signed_in=page_name != "guest", **PHONE)
    if page_name == "battle":
        battle = run_battle(server, SPEC | {"prompt": THREE_MODELS["prompt"]})
        page.goto(f"/arena/battles/{battle['id']}")
    else:
        queue = create_queue(server)
        link_path = f"/api/queues/{queue['id']}/links"
        page.goto((server.post(link_path).json() if page_name == "guest" else queue)["url"])
    page.get_by_role("button", name="A is better").click(trial=True)
    return page


def reject_requests(page, method):
    def handle_route(route):
        if route.request.method == method:
            route.fulfill(status=429, json={"detail": "Too many attempts."})
        else:
            route.fallback()

    page.route("**/api/**", handle_route)


@pytest.mark.parametrize("page_name", ["queue", "guest"])
@pytest.mark.parametrize("key", [None, "1"])
def test_repeated_input_casts_single_vote(new_page, arena_server, page_name, key):
    page = open_ballot(new_page, arena_server, page_name)
    assert page.evaluate(REPEAT_AFTER_RENDER, key) == 1
    page.get_by_role("button", name="Tie").click()
    expect(page.get_by_text("Pair 3 of 3")).to_be_visible()


def test_repeated_input_on_vote_does_not_start_next_battle(new_page, arena_server):
    page = open_ballot(new_page, arena_server, "battle")
    page.clock.install(time=0)
    page.clock.pause_at(60)
    page.get_by_role("button", name="Tie").press("Enter")
    next_button = page.get_by_role("button", name="Again, with a new draw")
    expect(next_button).to_be_focused()
    page.evaluate("() => { window.fetch = () => new Promise(() => { window.sent = true; }); }")
    page.keyboard.press("Enter")
    box = next_button.bounding_box()
    page.touchscreen.tap(box["x"] + 9, box["y"] + 9)
    assert page.evaluate("window.sent") is None


@pytest.mark.parametrize("page_name", ["battle", "queue", "guest"])
def test_vote_error_is_in_phone_viewport(new_page, arena_server, page_name):
    page = open_ballot(new_page, arena_server, page_name)
    reject_requests(page, "POST")
    page.evaluate("scrollTo(0, document.body.scrollHeight)")
    page.get_by_role("button", name="Tie").click()
    expect(page.get_by_role("alert")).to_be_in_viewport(ratio=0.9, timeout=5000)


def test_start_error_is_in_phone_viewport(new_page, arena_server):
    page = new_page(arena_server, **PHONE)
    page.goto("/arena")
    reject_requests(page, "POST")
    page.get_by_role("tab", name="Your own tools").click()
    page.get_by_label("Prompt", exact=True).fill("Weather in Oslo?")
    page.get_by_role("button", name="Start a battle").click()
    expect(page.get_by_role("alert")).to_be_in_viewport(ratio=0.9, timeout=5000)


@pytest.mark.parametrize("page_name", ["leaderboard", "dialog"])
def test_counted_checkbox_shows_stored_state(page, arena_server, page_name):
    queue = create_queue(arena_server)
    source_id = arena_server.post(f"/api/queues/{queue['id']}/links").json()["source"]
    page.goto("/leaderboard" if page_name == "leaderboard" else f"{queue['url']}#links")
    checkbox = page.get_by_role("checkbox").last
    for is_counted in (False, True):
        with page.expect_response(lambda response: response.request.method == "PATCH"):
            checkbox.set_checked(is_counted)
    reject_requests(page, "PATCH")
    checkbox.click()
    expect(page.get_by_role("alert")).to_be_in_viewport()
    expect(checkbox).to_be_checked(timeout=5000)
    arena_server.http.patch(f"/api/arena/sources/{source_id}", json={"counted": False})
    page.evaluate("dispatchEvent(new Event('focus'))")
    expect(checkbox).not_to_be_checked(timeout=5000)


def test_failed_blind_run_shows_cause(page, arena_server, provider):
    provider.set_replies(build_json_response({}, 401), model="down")
    page.goto(create_queue(arena_server, SPEC | {"models": ["lab/down"] * 2})["url"])
    expect(page.locator(".empty")).to_contain_text("A provider rejected its API key.", timeout=5000)
    expect(page.locator(".empty")).not_to_contain_text("differ")


def test_second_click_on_run_blind_starts_no_second_run(page, arena_server):
    page.goto(f"/?from={arena_server.finish_run(SPEC | {'models': POOL})['id']}")
    # A 204 response leaves the page open, as it is while the queue page is loading.
    page.route("**/arena/queues/*", lambda route: route.fulfill(status=204))
    queue_urls = set()
    for _ in range(2):
        with page.expect_request("**/arena/queues/*") as navigation:
            page.get_by_role("button", name="Run blind").click(no_wait_after=True)
        queue_urls.add(navigation.value.url)
    assert len(queue_urls) == 1


def test_large_blind_run_requires_confirmation(page, arena_server, provider):
    run = arena_server.finish_run(SPEC | {"models": POOL, "repeats": 10})
    page.goto(f"/?from={run['id']}")
    for button_name, request_count in (("Cancel", 20), ("Send 20 requests", 40)):
        page.get_by_role("button", name="Run blind").click()
        page.get_by_role("dialog").get_by_role("button", name=button_name).click()
        expect(
            page.get_by_role("button", name="Run blind" if request_count == 20 else "Tie")
        ).to_be_enabled()
        assert len(provider.requests) == request_count


def test_retry_after_lost_response_starts_no_second_battle(page, arena_server):
    battle_ids = []

    def drop_response(route):
        battle_ids.append(route.fetch().json()["id"])
        route.fulfill(status=408)

    page.goto("/arena")
    page.route("**/api/arena/battles*", drop_response, times=1)
    page.get_by_role("button", name="Start a battle").click()
    expect(page.get_by_role("alert")).to_be_visible()
    page.get_by_role("button", name="Start a battle").click()
    expect(page.get_by_role("button", name="A is better")).to_be_visible()
    assert page.url.endswith(battle_ids[0])
