import json
import re

import pytest
from playwright.sync_api import expect

from tests.support.arena import POOL, SPEC, TOOLS, mock_differing_replies
from tests.support.fake_provider import MockResponse, encode_call_chunk, encode_final_chunk

pytestmark = pytest.mark.browser


def build_anthropic_call(call_id, arguments):
    block = {"type": "tool_use", "id": call_id, "name": "get_weather", "input": {}}
    delta = {"type": "input_json_delta", "partial_json": arguments}
    events = {
        "message_start": {"message": {"model": "claude-x", "usage": {"input_tokens": 9}}},
        "content_block_start": {"index": 0, "content_block": block},
        "content_block_delta": {"index": 0, "delta": delta},
        "content_block_stop": {"index": 0},
        "message_delta": {"delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 5}},
        "message_stop": {},
    }
    frames = (f"event: {k}\ndata: {json.dumps({'type': k, **v})}\n\n" for k, v in events.items())
    return MockResponse([frame.encode() for frame in frames])


@pytest.fixture
def arena_server(server, provider):
    server.write_config(f"{provider.to_toml()}[arena]\nmodels = {json.dumps(POOL)}\n")
    mock_differing_replies(provider)
    return server


def test_responses_before_vote_identify_no_model(page, server, provider):
    server.write_config(
        provider.to_toml("northlab")
        + provider.to_toml("southlab", "anthropic")
        + '[arena]\nmodels = ["northlab/gpt-kestrel", "southlab/claude-osprey"]\n'
    )
    chunk = encode_call_chunk("get_weather", '{"days":2,"city":"Oslo"}', id="call_Zx81Qq")
    provider.set_replies(
        MockResponse([0.2, chunk, encode_final_chunk("tool_calls")]), model="gpt-kestrel"
    )
    provider.set_replies(build_anthropic_call("toolu_01Hh72", '{"city": "Oslo", "days": "2"}'))
    received, sockets = [], []

    def record_response(route):
        response = route.fetch()
        received.extend([response.url.encode(), str(response.headers).encode(), response.body()])
        route.fulfill(response=response)

    page.route("**/*", record_response)
    page.on("websocket", lambda socket: sockets.append(socket.url))
    page.goto("/arena")
    page.get_by_role("tab", name="Your own tools").click()
    page.get_by_role("textbox", name="Tools").fill(json.dumps(TOOLS))
    page.get_by_label("Prompt", exact=True).fill("Weather in Oslo for two days?")
    page.keyboard.press("Control+Enter")
    expect(page.get_by_role("button", name="A is better")).to_be_visible()
    expect(page.locator(".argument.odd")).to_contain_text("differs")
    expect(page.locator(".argument.invalid")).to_contain_text("days")
    page.reload()
    expect(page.get_by_role("button", name="A is better")).to_be_visible()

    names = "thlab|kestrel|osprey|claude|anthropic|openai|gpt-|call_Zx|toolu_|/runs/[0-9a-f]"
    traffic = b"\n".join([*received, page.content().encode()])
    assert b"Weather in Oslo for two days?" in traffic
    assert (re.findall(names.encode(), traffic, re.IGNORECASE), sockets) == ([], [])
    assert {request.path for request in provider.requests} == {
        "/v1/chat/completions",
        "/v1/messages",
    }

    valid = page.locator(".lane", has=page.locator(".argument.odd"))
    valid_side = valid.get_attribute("data-side")
    page.keyboard.press("1" if valid_side == "a" else "2")
    expect(valid).to_contain_text("northlab/gpt-kestrel")
    expect(valid).to_contain_text("Rating")
    assert b"kestrel" in b"".join(received), "the recording would have caught a name"
    page.unroute_all(behavior="wait")


def test_arena_supports_keyboard_only_voting(page, arena_server):
    before = arena_server.get("/api/leaderboard").json()["votes"]
    page.goto("/arena")
    expect(page.get_by_role("button", name="Start a battle")).to_be_focused()
    titles = set()
    for key in "12tb" * 5:
        page.keyboard.press("Enter")
        expect(page.get_by_role("group", name="Your vote")).to_be_focused()
        titles.add(page.locator(".question h2").inner_text())
        page.keyboard.press(key)
        expect(page.get_by_role("button", name="Next battle")).to_be_focused()
    assert len(titles) == 20
    assert arena_server.get("/api/leaderboard").json()["votes"] == before + 20


def test_pool_dialog_preselects_default_models(start_server, new_page, provider):
    server = start_server(provider.to_toml(models=["a"]) + provider.to_toml("other", models=["b"]))
    page = new_page(server)
    page.goto("/arena")
    expect(page.get_by_role("button", name="Choose models")).to_be_focused()
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Save the pool").click()
    expect(page.get_by_role("button", name="Start a battle")).to_be_focused()
    assert server.get("/api/arena/pool").json()["models"] == ["lab/a", "other/b"]


def test_guest_votes_on_blind_run(page, new_page, arena_server):
    page.goto(f"/?from={arena_server.finish_run(SPEC | {'models': POOL})['id']}")
    page.get_by_role("button", name="Run blind").click()
    page.get_by_role("button", name="Invite guests").click()
    page.get_by_role("button", name="Make a link").click()
    guest = new_page(arena_server, signed_in=False)
    guest.goto(page.get_by_role("textbox", name="Voting link").input_value())
    guest.get_by_role("button", name="Tie").click()
    expect(guest.get_by_role("heading", name="Thank you")).to_be_visible()

    page.get_by_role("button", name="Close", exact=True).click()
    page.get_by_role("button", name="B is better").click()
    for text in ("kestrel-7b", "Tie: 1"):
        expect(page.get_by_role("table")).to_contain_text(text)


def test_leaderboard_page_imports_filters_and_removes_votes(page, server):
    page.goto("/leaderboard")
    content = b"Model A;Model B;Winner;Kind\n<b>x</b>;y;A;pages\np;q;tie;pages\n"
    file = {"name": "page.csv", "mimeType": "text/csv", "buffer": content}
    page.locator("input[type=file]").set_input_files(file)
    page.get_by_label("Kind of task").select_option("pages")
    expect(page.get_by_text("These 2 groups have never met")).to_be_visible()
    expect(page.locator(".standings tbody th").first).to_contain_text("provisional")
    expect(page.get_by_role("region", name="Win rates").first).to_contain_text("<b>x</b>")
    with page.expect_download() as download:
        page.get_by_role("link", name="CSV").click()
    assert "p,q,tie" in download.value.path().read_text()
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Remove").click()
    expect(page.get_by_text("No votes match these filters")).to_be_visible()
