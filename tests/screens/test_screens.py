"""Every page, empty, streaming, failed and very full. Screenshots go to build/screens."""

import json

import pytest
from playwright.sync_api import expect

from tests.support.arena import wait_until_finished
from tests.support.browsers import click_button
from tests.support.compare_page import choose_models, locate_finding, paste_tools
from tests.support.fake_provider import (
    HANG,
    MockResponse,
    build_json_response,
    encode_call_chunk,
    encode_chunk,
    encode_final_chunk,
    stream_calls,
    stream_text,
)
from tests.support.samples import OSLO, WEATHER, build_spec
from tests.support.shared_data import get_shared_path
from tests.support.team import PASSWORD

pytestmark = [pytest.mark.browser, pytest.mark.screens]

MULTILINGUAL_TEXTS = ["Какая погода в Москве?", "北京今天天气怎么样？", "ما حالة الطقس في القاهرة؟"]
LONG_WORD = "Donaudampfschifffahrtsgesellschaft" * 3
LONG_TEXT = f"{' '.join(MULTILINGUAL_TEXTS)} {LONG_WORD}"[:100]
CASES = [
    {"name": f"Case {n}", "prompt": f"Oslo, day {n}?", "expect": [{"name": "get_weather"}]}
    for n in range(4)
]


def send_request(server, path, body=None, method="POST"):
    response = server.http.request(method, path, content=json.dumps(body or {}))
    assert response.is_success, response.text
    return response.json() if response.content else None


def start_suite(server, **suite):
    saved = send_request(server, "/api/suites", {"name": "suite.json", "source": json.dumps(suite)})
    return saved["id"], send_request(server, f"/api/suites/{saved['id']}/results")["id"]


def build_pool_toml(*models):
    return f"[arena]\nmodels = {json.dumps(models)}\n"


def test_empty_pages_render(start_server, new_page, check_screen):
    server = start_server()
    page, anonymous_page = new_page(server), new_page(server, signed_in=False)
    for name in ("arena", "leaderboard", "suites", "history", "toolsets", "links", "providers"):
        check_screen(page, name, f"/{name}")
    for name in ("account", "team", "reference"):
        check_screen(page, name, f"/{name}")
    page.goto("/api/docs")
    page.locator("h1").first.wait_for(state="attached")  # rendered after the schema has loaded
    check_screen(page, "api-docs")
    check_screen(anonymous_page, "sign-in", "/")
    check_screen(anonymous_page, "join", send_request(server, "/api/invitations")["url"])

    check_screen(page, "compare", "/")
    for name in ("Options", "Tool sets", "From MCP", "Add a model"):
        click_button(page, name)
        check_screen(page, name.lower().replace(" ", "-"))
        page.keyboard.press("Escape")
    page.goto("/providers")
    page.get_by_role("button", name="Any compatible server").click()
    check_screen(page, "connection")


def test_streaming_pages_render(start_server, new_page, provider, check_screen):
    server = start_server(provider.to_toml() + build_pool_toml("lab/calling", "lab/writing"))
    partial_call = encode_call_chunk("get_weather", '{"city": "Oslo", "day": "2027-0')
    provider.set_replies(MockResponse([partial_call, HANG]), model="calling")
    provider.set_replies(stream_text("Let me look at the **forecast** for", HANG), model="writing")
    provider.set_replies(
        MockResponse([encode_chunk({"reasoning": "The user wants"}), HANG]), model="thinking"
    )
    provider.set_replies(MockResponse([HANG]), model="silent")
    provider.set_replies(stream_calls(OSLO), model="quick")
    models = [f"lab/{name}" for name in ("calling", "writing", "thinking", "silent", "quick")]
    page = new_page(server)

    run = server.start_run(build_spec(*models))
    check_screen(page, "compare", run["url"])
    check_screen(page, "history", "/history")
    question = {"prompt": "Oslo?", "tools": [WEATHER]}
    check_screen(
        page, "battle", f"/arena/battles/{send_request(server, '/api/battles', question)['id']}"
    )
    check_screen(
        page,
        "queue",
        f"/arena/queues/{send_request(server, '/api/queues', build_spec(*models))['id']}",
    )
    _, result = start_suite(server, models=models[-2:], tools=[WEATHER], cases=CASES)
    check_screen(page, "suite-result", f"/suites/results/{result}")
    check_screen(page, "suites", "/suites")


def test_failure_pages_render(start_server, new_page, provider, check_screen):
    server = start_server(provider.to_toml() + build_pool_toml("lab/refused", "lab/cut"))
    provider.set_replies(build_json_response({"error": {"message": "Incorrect API key."}}, 401))
    provider.set_replies(
        MockResponse([encode_call_chunk("get_weather", '{"city": "Os')], disconnect=True),
        model="cut",
    )
    provider.set_replies(
        stream_calls(("get_weather", {"day": "tomorrow"}), ("nothing", {})), model="invalid"
    )
    leaked = '<tool_call>{"name": "get_weather", "arguments": {"city": "Oslo"}}</tool_call>'
    provider.set_replies(stream_text(leaked), model="leaking")
    provider.set_replies(stream_calls(OSLO), model="good")
    models = [f"lab/{name}" for name in ("good", "invalid", "leaking", "cut", "refused")]
    page, anonymous_page = new_page(server), new_page(server, signed_in=False)

    run = server.finish_run(build_spec(*models, retries=0))
    check_screen(page, "compare", run["url"])
    page.get_by_role("button", name="Details").nth(1).click()
    for tab in ("Why", "Request", "Raw reply", "Code"):
        page.get_by_role("tab", name=tab).click()
        check_screen(page, f"drawer-{tab.split()[0].lower()}")
    page.keyboard.press("Escape")
    for name in ("Save as test", "Share"):
        click_button(page, name)
        check_screen(page, name.lower().replace(" ", "-"))
        page.keyboard.press("Escape")
    link = send_request(server, f"/api/runs/{run['id']}/share")["url"]
    check_screen(anonymous_page, "shared", link)
    check_screen(page, "open-shared", f"{link.partition('#')[0]}/open")
    send_request(server, f"/api/runs/{run['id']}/share", method="DELETE")
    check_screen(anonymous_page, "revoked", link.partition("#")[0])

    page.goto("/")
    paste_tools(page, '[{"name": "f", "parameters": {"type": "obejct"}}]')
    check_screen(page, "bad-tools")
    battle = send_request(
        server, "/api/battles", {"prompt": "Oslo?", "tools": [WEATHER], "retries": 0}
    )
    wait_until_finished(server, f"/api/battles/{battle['id']}")
    check_screen(page, "battle", f"/arena/battles/{battle['id']}")
    saved, result = start_suite(server, models=models, tools=[WEATHER], cases=CASES, retries=0)
    wait_until_finished(server, f"/api/suite-results/{result}")
    check_screen(page, "suite-result", f"/suites/results/{result}")
    page.goto(f"/suites/{saved}")
    rows = {"name": "c.csv", "mimeType": "text/csv", "buffer": b"prompt,tool\nRome,wether"}
    page.get_by_label("Add cases", exact=True).set_input_files(rows)
    check_screen(page, "suite")
    check_screen(page, "history", "/history")
    page.goto("/leaderboard")
    page.locator("input[type=file]").set_input_files(rows)
    check_screen(page, "leaderboard")
    page.goto("/providers")
    page.get_by_role("button", name="Test").first.click()
    check_screen(page, "providers")
    server.write_config("[providers.lab]\ndialect = openai")
    check_screen(page, "bad-configuration", "/")
    check_screen(page, "not-found", "/nowhere")
    check_screen(anonymous_page, "closed-vote", "/vote/closed")
    anonymous_page.goto("/sign-in")
    anonymous_page.get_by_label("Username").fill("owner")
    anonymous_page.get_by_label("Password").fill("wrong")
    anonymous_page.keyboard.press("Enter")
    check_screen(anonymous_page, "sign-in")


@pytest.fixture
def populated_server(start_server, provider):
    """A server, and its twelve long-named models. Each sends a long, multilingual reply."""
    names = [f"an-organisation/a-long-model-name-{n}-instruct-2027-01-04" for n in range(12)]
    models = [f"lab/{name}" for name in names]
    for n, name in enumerate(names):
        arguments = {
            "owner": MULTILINGUAL_TEXTS[n % 3],
            "repo": LONG_WORD,
            "labels": MULTILINGUAL_TEXTS * (n % 4),
        }
        text = encode_chunk(
            {"content": "\n\n".join([*MULTILINGUAL_TEXTS, LONG_WORD, f"```\n{LONG_WORD}\n```"])}
        )
        chunks = [
            encode_call_chunk("list_issues", arguments | {"perPage": k + n % 2}, k)
            for k in range(3)
        ]
        provider.set_replies(
            MockResponse([text, *chunks, encode_final_chunk("tool_calls")]), model=name
        )
    others = "".join(provider.to_toml(f"via-{to}", to) for to in ("anthropic", "gemini", "ollama"))
    return start_server(provider.to_toml(models=names) + others + build_pool_toml(*models)), models


@pytest.fixture
def github_tools():
    return json.loads(get_shared_path("tool-schemas/github.json").read_text())["tools"]


def test_run_pages_render_large_data(populated_server, github_tools, new_page, check_screen):
    server, models = populated_server
    page, anonymous_page = new_page(server), new_page(server, signed_in=False)
    page.goto("/")
    paste_tools(page, github_tools)
    choose_models(page, *models[:5], "via-anthropic/m", "via-gemini/m", "via-ollama/m")
    check_screen(page, "composer")
    click_button(page, "Options")
    page.get_by_label("Strict schemas").check()
    click_button(page, "Done")
    click_button(page, "Check all providers")
    expect(page.get_by_text("not all strict").first).to_be_visible()
    check_screen(page, "all-providers")

    body = {
        "models": models,
        "tools": github_tools,
        "prompt": "\n".join(MULTILINGUAL_TEXTS * 10),
        "title": LONG_TEXT,
    }
    run = server.finish_run(body | {"repeats": 25})
    page.goto(run["url"])
    locate_finding(page).wait_for()
    for text in MULTILINGUAL_TEXTS:
        expect(page.locator(".lane").first).to_contain_text(text)
    check_screen(page, "compare")
    later = server.finish_run(
        body | {"models": models[1:6], "tools": github_tools[:-1], "system": LONG_TEXT}
    )
    check_screen(page, "diff", f"/runs/{run['id']}/diff/{later['id']}")
    for n in range(40):
        small = server.finish_run(
            {"models": models[:2], "prompt": f"{MULTILINGUAL_TEXTS[n % 3]} {n}"}
        )
        send_request(server, f"/api/runs/{small['id']}/share")
    check_screen(
        anonymous_page, "shared", send_request(server, f"/api/runs/{later['id']}/share")["url"]
    )
    for text in MULTILINGUAL_TEXTS:
        expect(anonymous_page.locator(".lane").first).to_contain_text(text)
    for tools in (github_tools[:-3], github_tools):
        toolset = send_request(server, "/api/toolsets", {"name": LONG_TEXT, "tools": tools})
    check_screen(page, "toolset", f"/toolsets/{toolset['id']}/2")
    for name in ("history", "links", "toolsets"):
        check_screen(page, name, f"/{name}")


def test_arena_pages_render_large_data(populated_server, github_tools, new_page, check_screen):
    server, models = populated_server
    page, guest = new_page(server), new_page(server, signed_in=False)
    votes = get_shared_path("arena/llmfao-votes.csv").read_bytes()
    server.http.post("/api/arena/sources?name=llmfao", content=votes).raise_for_status()
    body = {"tools": github_tools, "prompt": "\n".join(MULTILINGUAL_TEXTS * 10)}
    page.goto(f"/arena/battles/{send_request(server, '/api/battles', body)['id']}")
    expect(page.get_by_role("group", name="Your vote")).to_be_focused()
    check_screen(page, "battle")
    page.keyboard.press("1")
    check_screen(page, "voted")

    queue = f"/queues/{send_request(server, '/api/queues', body | {'models': models})['id']}"
    wait_until_finished(server, f"/api{queue}")
    check_screen(page, "queue", f"/arena{queue}")
    check_screen(guest, "guest", send_request(server, f"/api{queue}/links")["url"])
    send_request(server, f"/api{queue}/reveal")
    check_screen(page, "queue-revealed", f"/arena{queue}")
    for name in ("arena", "leaderboard"):
        check_screen(page, name, f"/{name}")


def test_suite_pages_render_large_data(populated_server, github_tools, new_page, check_screen):
    server, models = populated_server
    page, anonymous_page = new_page(server), new_page(server, signed_in=False)
    expected_calls = [
        {"name": "list_issues", "arguments": {"$contains": {"owner": s}}}
        for s in MULTILINGUAL_TEXTS
    ]
    cases = [
        {
            "name": f"{n} {LONG_TEXT}"[:100],
            "category": MULTILINGUAL_TEXTS[n % 3],
            "prompt": LONG_TEXT,
        }
        | {"expect": [expected_calls[n % 3]] * 3}
        for n in range(40)
    ]
    saved, result = start_suite(
        server, title=LONG_TEXT, models=models, tools=github_tools, cases=cases
    )
    wait_until_finished(server, f"/api/suite-results/{result}", 120)
    check_screen(page, "result", f"/suites/results/{result}")
    check_screen(page, "suite", f"/suites/{saved}")
    check_screen(page, "suites", "/suites")
    check_screen(
        anonymous_page, "shared", send_request(server, f"/api/suite-results/{result}/share")["url"]
    )


def test_settings_pages_render_large_data(populated_server, provider, new_page, check_screen):
    server, _ = populated_server
    page, member = new_page(server), new_page(server, signed_in=False)
    member.goto(send_request(server, "/api/invitations")["url"])
    member.get_by_label("Username").fill(LONG_WORD)
    member.get_by_label("Password", exact=True).fill(PASSWORD)
    member.get_by_label("Password confirmation").fill(PASSWORD)
    click_button(member, "Create my account")
    member.get_by_role("link", name="Account").wait_for()
    (joined,) = server.get("/api/team").json()["members"]
    for n in range(8):
        name = f"a-connection-with-a-long-name-{n}"
        connection = {"dialect": "openai-chat", "base_url": f"{provider.url}/{LONG_WORD}"}
        send_request(server, f"/api/providers/{name}", connection, "PUT")
        budget = {"daily_dollars": 1000, "daily_requests": 100_000}
        send_request(server, f"/api/members/{joined['id']}/loans/{name}", budget, "PUT")
        send_request(server, "/api/tokens", {"name": f"{n} {LONG_TEXT}"[:100]})
        send_request(server, "/api/invitations", {"note": LONG_TEXT})
    for name in ("providers", "account", "team"):
        check_screen(page, name, f"/{name}")
    check_screen(member, "lent", "/providers")
