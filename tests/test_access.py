"""Access control for every route and socket, by role. An unlisted route fails these tests."""

import re
from contextlib import closing
from urllib.parse import urlsplit

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import transaction
from django.test import Client
from django.urls import URLResolver, get_resolver
from websockets.exceptions import InvalidStatus

from tests.support.fake_provider import build_json_response, stream_calls
from tests.support.servers import iter_frames, wait_until
from tests.support.shop_environment import build_shop_toml
from tests.support.team import (
    build_socket_headers,
    create_api_client,
    create_member,
    join_workspace,
)
from workspace.accounts import services
from workspace.api.root import api as root
from workspace.asgi import socket_routes

# "anonymous" has no credentials, "guest" has the links, and the creator ran `create_resources`.
ROUTES_BY_AUDIENCE = {
    "anyone": """
        GET /healthz | GET /healthz/workers | GET /sign-in | GET /api/docs | GET /api/openapi.json
        POST /chat/completions
    """,
    "link recipient": """
        GET /s/{secret} | GET /s/{secret}/run.json | GET /s/{secret}/open | GET /join/{invite}
        GET /vote/{token} | GET /api/vote/{token} | POST /api/vote/{token}
    """,
    "anyone signed in": """
        GET / | GET /account | POST /sign-out | GET /providers | GET /reference | GET /links
        GET /arena | GET /leaderboard | GET /history | GET /toolsets
        POST /v1/chat/completions | GET /v1/models
        GET /api/tokens | POST /api/tokens
        GET /api/models | GET /api/providers | POST /api/providers/ollama/connect | GET /api/mcp
        PUT /api/providers/{name} | PUT /api/mcp/{name} | GET /api/environments
        POST /api/runs | POST /api/estimate | POST /api/tools/read | POST /api/lint
        GET /api/history | GET /api/toolsets | POST /api/toolsets | GET /api/links
        POST /api/imports | GET /api/training/{kind}.jsonl
        GET /api/arena | GET /api/arena/pool | PUT /api/arena/pool | POST /api/battles
        POST /api/arena/estimate | POST /api/arena/battles
        POST /api/queues | POST /api/arena/queue
        GET /api/leaderboard | GET /api/arena/sources | GET /api/arena/votes
        GET /suites | GET /api/suites | POST /api/suites | POST /api/suite-files
    """,
    "the creator": """
        GET /runs/{run_id} | GET /runs/{run_id}/preview | GET /runs/{run_id}/diff/{later_id}
        GET /toolsets/{toolset_id}/{number}
        GET /arena/battles/{battle_id} | GET /arena/queues/{queue_id}
        PATCH /api/tokens/{token_id} | DELETE /api/tokens/{token_id}
        DELETE /api/providers/{name} | POST /api/providers/{name}/test
        DELETE /api/mcp/{name} | GET /api/mcp/{name}/tools
        GET /api/runs/{run_id} | GET /api/runs/{run_id}/comparison
        GET /api/runs/{run_id}/turns/{turn_id} | POST /api/runs/{run_id}/cancel
        POST /api/runs/{run_id}/retry | POST /api/runs/{run_id}/results
        POST /api/runs/{run_id}/approve | POST /api/runs/{run_id}/mend
        POST /api/runs/{run_id}/replay | POST /api/runs/{run_id}/restart
        POST /api/runs/{run_id}/messages | POST /api/runs/{run_id}/continue
        POST /api/runs/{run_id}/fork | POST /api/runs/{run_id}/again
        POST /api/runs/{run_id}/estimate | POST /api/runs/{run_id}/restore
        PATCH /api/runs/{run_id}
        GET /api/runs/{run_id}/diff/{later_id} | GET /api/runs/{run_id}/export
        GET /api/runs/{run_id}/share | POST /api/runs/{run_id}/share
        DELETE /api/runs/{run_id}/share | DELETE /api/links/{link_id}
        PATCH /api/history/{run_id} | DELETE /api/history/{run_id}
        GET /api/toolsets/{toolset_id} | DELETE /api/toolsets/{toolset_id}
        GET /api/battles/{battle_id} | POST /api/battles/{battle_id}/vote
        POST /api/battles/{battle_id}/rematch | POST /api/battles/{battle_id}/cancel
        GET /api/battles/{battle_id}/estimate
        POST /api/battles/{battle_id}/reveal | POST /api/runs/{run_id}/queue
        GET /api/queues/{queue_id} | POST /api/queues/{queue_id}/cancel
        POST /api/queues/{queue_id}/reveal
        GET /api/queues/{queue_id}/links | POST /api/queues/{queue_id}/links
        GET /suites/{suite_id} | GET /suites/results/{result_id}
        GET /suites/results/{result_id}/since/{number}/{number}-{number}
        GET /api/suites/{suite_id} | PUT /api/suites/{suite_id} | DELETE /api/suites/{suite_id}
        GET /api/suites/{suite_id}/file | POST /api/suites/{suite_id}/cases
        POST /api/suites/{suite_id}/cases/preview | POST /api/runs/{run_id}/tests
        POST /api/suites/{suite_id}/case-files | POST /api/suites/{suite_id}/estimate
        POST /api/suites/{suite_id}/results
        GET /api/suite-results/{result_id} | DELETE /api/suite-results/{result_id}
        POST /api/suite-results/{result_id}/stop | POST /api/suite-results/{result_id}/resume
        POST /api/suite-results/{result_id}/share | DELETE /api/suite-results/{result_id}/share
        POST /api/suite-results/{result_id}/queue | GET /api/suite-results/{result_id}/code
        GET /api/suite-results/{result_id}/estimate
        GET /api/runs/{run_id}/tests | GET /api/runs/{run_id}/lanes/{lane_id}/code
        GET /api/runs/{run_id}/lanes/{lane_id}/why | POST /api/runs/{run_id}/lanes/{lane_id}/why
        GET /api/runs/{run_id}/lanes/{lane_id}/why/goals
        POST /api/runs/{run_id}/lanes/{lane_id}/why/plan
    """,
    "the creator and the owner": """
        GET /api/environments/{environment}/tools
        PATCH /api/arena/sources/{source_id} | DELETE /api/arena/sources/{source_id}
        DELETE /api/arena/sources/{source_id}/link
    """,
    "the owner": """
        GET /team | GET /api/team | POST /api/arena/sources
        POST /api/invitations | DELETE /api/invitations/{invitation_id}
        POST /api/members/{member_id}/password-link | DELETE /api/members/{member_id}
        PUT /api/members/{member_id}/loans/{provider}
        DELETE /api/members/{member_id}/loans/{provider}
        PUT /api/members/{member_id}/environments/{environment}
        DELETE /api/members/{member_id}/environments/{environment}
    """,
}
ROUTES = {
    tuple(route.split()): audience
    for audience, routes in ROUTES_BY_AUDIENCE.items()
    for route in re.split(r"[|\n]", routes.strip())
}
PRIVATE = "confidential"
TOOLS = [{"name": "find", "parameters": {"type": "object"}}]
BUDGET = {"daily_dollars": 1, "daily_requests": 100}


def normalize_route(path):
    return re.sub(r"\(\?P<.*?\)|<.*?>|\{.*?\}", "*", path).translate(str.maketrans("", "", "^$\\"))


def iter_served_paths(patterns, prefix="/"):
    for pattern in patterns:
        if isinstance(pattern, URLResolver):
            yield from iter_served_paths(pattern.url_patterns, prefix + str(pattern.pattern))
        elif pattern.name != "api-root":  # the API library's anchor for its URLs, which answers 404
            yield normalize_route(prefix + str(pattern.pattern))


def test_every_route_and_socket_is_listed():
    assert set(iter_served_paths(get_resolver().url_patterns)) == {
        normalize_route(path) for _, path in ROUTES
    }
    operations = {
        (method, normalize_route(f"/api{path}"))
        for _, router in root._routers
        for path, view in router.path_operations.items()
        for operation in view.operations
        for method in operation.methods
    }
    assert operations
    assert operations - {(method, normalize_route(path)) for method, path in ROUTES} == set()
    assert [str(pattern.pattern) for pattern in socket_routes] == ["ws/runs/<uuid:run_id>", ""]


def get_last_segment(url):
    return urlsplit(url).path.rpartition("/")[2]


def create_resources(creator, owner, provider):
    """Create one resource of each type as `creator`, and return the ids by path parameter."""
    api, as_owner = create_api_client(creator), create_api_client(owner)

    def send_request(method, path, body=None, client=api):
        response = client.send_request(method, path, body)
        assert response.status_code < 300, (path, response.text)
        return response.json() if response.content else None

    for model in "ab":
        provider.set_replies(stream_calls(("find", {"by": model})), model=model)
    connection = {"dialect": "openai-chat", "base_url": f"{provider.url}/v1"}
    send_request("PUT", "/api/providers/mine", connection)
    send_request("PUT", "/api/mcp/mine", {"url": provider.url})
    send_request("PUT", "/api/arena/pool", {"models": ["mine/a", "mine/b"]})
    prompt_spec = {"prompt": PRIVATE, "tools": TOOLS}
    run = api.finish_run(prompt_spec | {"models": ["mine/a", "mine/b"]})
    battle = send_request("POST", "/api/battles", prompt_spec)
    wait_until(lambda: send_request("GET", f"/api/battles/{battle['id']}")["status"] == "ready")
    queue = send_request("POST", f"/api/runs/{run['id']}/queue")
    voting = send_request("POST", f"/api/queues/{queue['id']}/links")
    link = send_request("POST", f"/api/runs/{run['id']}/share")
    source = send_request("GET", f"/api/runs/{run['id']}/tests")["tests"][0]["source"]
    suite = send_request("POST", "/api/suites", {"source": source})
    result = send_request("POST", f"/api/suites/{suite['id']}/results", {})
    wait_until(
        lambda: send_request("GET", f"/api/suite-results/{result['id']}")["status"] != "running"
    )
    grantee = create_member("borrower")
    send_request("PUT", "/api/providers/lent", connection, as_owner)
    send_request("PUT", f"/api/members/{grantee.pk}/loans/lent", BUDGET, as_owner)
    for member in {grantee, creator} - {owner}:
        send_request("PUT", f"/api/members/{member.pk}/environments/shop", client=as_owner)
    return {
        "run_id": run["id"],
        "later_id": run["id"],
        "lane_id": run["lanes"][0]["id"],
        "turn_id": run["lanes"][0]["turns"][0]["id"],
        "link_id": link["id"],
        "secret": get_last_segment(link["url"]),
        "toolset_id": send_request("POST", "/api/toolsets", {"name": PRIVATE, "tools": TOOLS})[
            "id"
        ],
        "number": 1,
        "suite_id": suite["id"],
        "result_id": result["id"],
        "battle_id": battle["id"],
        "queue_id": queue["id"],
        "pair_id": queue["battle"]["id"],
        "source_id": voting["source"],
        "token": get_last_segment(voting["url"]),
        "token_id": creator.api_tokens.first().pk,
        "invite": get_last_segment(services.create_invitation()),
        "invitation_id": services.list_pending_invitations().get().pk,
        "member_id": grantee.pk,
        "name": "mine",
        "provider": "lent",
        "environment": "shop",
        "kind": "turns",
    }


def build_body(path, ids):
    """Return a valid body for `path`, so that only authorization can cause a rejection."""
    lane = {"lane": ids["lane_id"]}
    bodies_by_suffix = {
        "/retry": lane,
        "/restore": lane,
        "/runs/{run_id}": {"run_tools": True},
        "/{run_id}/estimate": {"action": "again"},
        "/mend": lane,
        "/replay": lane,
        "/restart": lane,
        "/approve": lane | {"call": "call_0"},
        "/{run_id}/results": lane | {"call": "call_0", "result": 1},
        "/messages": {"prompt": "more"},
        "/fork": {"turn": ids["turn_id"]},
        "/vote": {"winner": "a"},
        "/vote/{token}": {"winner": "a", "battle": ids["pair_id"]},
        "/cases": {"source": ""},
        "/preview": {"source": ""},
        "/suites/{suite_id}": {"source": "", "version": 1},
        "/{token_id}": {"capture": False},
        "/{source_id}": {"counted": False},
        "/loans/{provider}": BUDGET,
        "/history/{run_id}": {"pinned": True},
    }
    return next((body for suffix, body in bodies_by_suffix.items() if path.endswith(suffix)), {})


def send_and_roll_back(client, method, path, ids):
    """Send the request in a transaction that is rolled back, so that no queued job starts."""
    url = path.format_map(ids) + ("?name=votes" if path == "/api/arena/sources" else "")
    send = getattr(client, method.lower())
    body = () if method == "GET" else (build_body(path, ids), "application/json")
    if path.endswith("-files"):
        body = ({"file": SimpleUploadedFile("cases.csv", b"prompt")},)
    cookies = client.cookies.copy()
    with transaction.atomic():
        response = send(url, *body)
        transaction.set_rollback(True)
    client.cookies.update(cookies)
    assert response.status_code < 500, (method, path)
    return response


def is_rejected(response):
    text = "" if response.streaming else response.text
    to_sign_in = response.get("location", "").startswith("/sign-in?next=")
    unknown_name = re.search("Unknown (provider|MCP connection|environment)", text[:60])
    return bool(response.status_code in (401, 403, 404) or to_sign_in or unknown_name)


@pytest.mark.parametrize("creator_name", ["owner", "mia"])
def test_routes_enforce_access_table(
    background, owner, provider, settings, monkeypatch, configure, creator_name
):
    configure(build_shop_toml())
    settings.MEMBERS_REACH_PRIVATE = True
    monkeypatch.setenv("OLLAMA_HOST", provider.url)
    # A member's Ollama is at its usual port, where a developer's own may be listening.
    monkeypatch.setattr("workspace.api.providers._list_models", lambda endpoint: ["a"])
    provider.set_replies(build_json_response({}, 500))
    users = {"owner": owner, "mia": create_member(), "other member": create_member("noor")}
    ids = create_resources(users[creator_name], owner, provider)
    clients = {name: Client() for name in ("anonymous", "guest", *users)}
    for name, user in users.items():
        clients[name].force_login(user)
    for name in clients.keys() - {"anonymous"}:
        clients[name].get(f"/vote/{ids['token']}")
    allowed = {
        "anyone": set(clients),
        "link recipient": {"guest", *users},
        "anyone signed in": set(users),
        "the creator": {creator_name},
        "the creator and the owner": {creator_name, "owner"},
        "the owner": {"owner"},
    }
    guessed = ids | dict.fromkeys(("secret", "token", "invite"), "a" * 32)

    violations = []
    for (method, path), audience in ROUTES.items():
        for name, client in clients.items():
            response = send_and_roll_back(
                client, method, path, guessed if name == "anonymous" else ids
            )
            if is_rejected(response) == (name in allowed[audience]):
                violations.append(f"{method} {path} as {name}: {response.status_code}")
            may_read = name == creator_name or (
                audience == "link recipient" and name != "anonymous"
            )
            if not (may_read or response.streaming) and PRIVATE in response.text:
                violations.append(f"{method} {path} shows {name} what is private")
    assert violations == []


def test_run_socket_accepts_only_run_creator(server):
    spec = {"models": ["demo/plain"], "prompt": PRIVATE}
    with (
        closing(join_workspace(server, "holder")) as creator,
        closing(join_workspace(server, "other")) as other,
    ):
        run = creator.post("/api/runs", json=spec).json()
        creator_options = {
            "additional_headers": build_socket_headers(creator),
            "origin": server.url,
        }
        with server.open_socket(run, **creator_options) as socket:
            assert list(iter_frames(socket))[-1] == {"type": "end"}
        secret = get_last_segment(creator.post(f"/api/runs/{run['id']}/share").json()["url"])
        rejected_callers = {
            "anonymous": {"additional_headers": {}},
            "guest": {"additional_headers": {"authorization": f"Bearer {secret}"}},
            "other member": {"additional_headers": build_socket_headers(other)},
            "owner": {"additional_headers": server.headers},
            "another site in the holder's browser": {"origin": "https://example.com"},
        }
    for caller in rejected_callers.values():
        with (
            pytest.raises(InvalidStatus, match="403"),
            server.open_socket(run, **creator_options | caller),
        ):
            pass
