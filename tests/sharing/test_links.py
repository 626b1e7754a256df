import json
from datetime import timedelta

import pytest
from django.contrib.auth.models import User
from django.test import Client
from django.utils import timezone

from tests.conftest import Api
from tests.sharing.conftest import fetch_run_json
from tests.support.fake_provider import (
    MockResponse,
    build_json_response,
    encode_call_chunk,
    stream_calls,
    stream_text,
)
from tests.support.samples import build_spec as weather_spec
from workspace.sharing.models import Link


def share_run(api, run, **body):
    response = api.post(f"/api/runs/{run['id']}/share", body or None)
    assert response.status_code == 200, response.content
    return response.json()


def test_link_opens_anonymously_with_privacy_headers(api, run):
    response = Client().get(share_run(api, run)["url"])
    page = response.text
    assert 'property="og:description" content="The two disagree. bad differs at /seats."' in page
    assert 'href="#c1-t0-k0/seats">Go to the failure' in page
    assert "<script" not in page
    assert run["id"] not in page
    assert response["Referrer-Policy"] == "no-referrer"
    assert "noindex" in response["X-Robots-Tag"]
    assert response["Content-Security-Policy"].startswith("default-src 'none'")


def test_link_labels_truncated_call_and_missing_argument(api, lab):
    lab.set_replies(
        MockResponse([encode_call_chunk("get_weather", '{"city": "Os')], disconnect=True),
        model="cut",
    )
    lab.set_replies(stream_calls(("get_weather", {})), model="lacking")
    page = (
        Client()
        .get(share_run(api, api.finish_run(weather_spec("lab/cut", "lab/lacking")))["url"])
        .text
    )
    assert (page.count("> unfinished<"), page.count('class="call invalid"')) == (1, 1)
    assert "not valid JSON" not in page
    assert "<span>&quot;city&quot; is required.</span>" in page


def test_link_excludes_later_turns(api, run):
    first = share_run(api, run)
    assert share_run(api, run)["url"] == first["url"]
    digest = api.get(f"/api/runs/{run['id']}/share").json()["digest"]
    api.post(f"/api/runs/{run['id']}/messages", {"prompt": "A private question"})
    api.wait_for_run(run)
    assert api.post(f"/api/runs/{run['id']}/share", {"digest": digest}).status_code == 409
    second = share_run(api, run)
    assert "A private question" in Client().get(second["url"]).text
    assert "A private question" not in Client().get(first["url"]).text


def test_preview_creates_no_link(api, run):
    preview = api.get(f"/api/runs/{run['id']}/share").json()
    assert (preview["failure"], preview["links"]) == ("c1-t0-k0/seats", [])
    assert not Link.objects.exists()


@pytest.mark.parametrize("action", ["revoke", "revoke all", "expire", "delete the run"])
def test_revoked_or_expired_link_returns_404(api, run, action):
    link = share_run(api, run, expires_in_days=7)
    assert [item["id"] for item in api.get("/api/links").json()["links"]] == [link["id"]]
    if action == "expire":
        Link.objects.update(expires=timezone.now() - timedelta(seconds=1))
    else:
        paths = {"revoke": f"links/{link['id']}", "revoke all": f"runs/{run['id']}/share"}
        assert api.delete("/api/" + paths.get(action, f"history/{run['id']}")).status_code == 204
    for suffix in ("", "/run.json", "/open"):
        assert Client().get(link["url"] + suffix).status_code == 404
    assert api.get("/api/links").json()["links"] == []


def test_other_member_cannot_share_or_revoke(api, run):
    link = share_run(api, run)
    other = Api(Client(), User.objects.create_user("other"))
    assert other.post(f"/api/runs/{run['id']}/share").status_code == 404
    assert other.get(f"/api/runs/{run['id']}/export").status_code == 404
    assert other.delete(f"/api/links/{link['id']}").status_code == 404
    assert other.get("/api/links").json()["links"] == []


def test_link_selects_attempt_by_query(api, spec, lab):
    lab.set_replies(stream_calls(("book", {"seats": 2})), model="good")
    url = share_run(api, api.finish_run(spec | {"repeats": 3}))["url"]
    assert "3 of 3</b> attempts" in Client().get(url).text
    assert 'id="c0-r2-t0-k0/seats"' in Client().get(url + "?attempt=c0-r2").text


@pytest.mark.parametrize("connections_remain", [True, False])
def test_links_and_exports_contain_no_secrets(api, spec, provider, configure, connections_remain):
    key, header, token = "key-0123456789abcdef", "header-0123456789", "mcp-0123456789abcdef"
    mcp = "https://tools.corp.example/mcp/path-0123456789"
    configure(
        provider.to_toml(api_key=key)
        + f'headers = {{ x-team = "{header}" }}\n'
        + provider.to_toml("responses", "openai-responses")
        + provider.to_toml("messages", "anthropic")
        + f'[mcp.corp]\nurl = "{mcp}"\napi_key = "{token}"\n'
    )

    def reply_with_request(received):
        message = (
            f"{provider.url}{received.path} {received.headers} {received.body} via 10.9.8.7:81"
        )
        return build_json_response({"error": {"message": message}}, 400)

    provider.set_replies(reply_with_request)
    provider.set_replies(
        stream_calls(("book", {"seats": 2})), stream_text(f"See {provider.url}/v1"), model="good"
    )
    remote = {"features": {"remote_mcp": [{"server": "corp"}]}}
    raw = {"raw": {"metadata": {"proxy": "raw-0123456789"}}}
    models = [
        "lab/good",
        "lab/x",
        *({"model": f"{p}/x", **remote} for p in ("responses", "messages")),
    ]
    run = api.finish_run(spec | raw | {"models": models})
    failure = {"call": "call_0", "error": "No route to http://10.9.8.7:81/book"}
    api.post(f"/api/runs/{run['id']}/results", failure | {"lane": run["lanes"][0]["id"]})
    run = api.wait_for_run(run)
    assert len(run["lanes"][0]["turns"]) == 2
    assert [lane["status"] for lane in run["lanes"]] == ["done", "failed", "failed", "failed"]
    if not connections_remain:
        configure("")

    url, export = share_run(api, run)["url"], f"/api/runs/{run['id']}/export"
    published = [Client().get(url), Client().get(url + "/run.json?version=2")]
    published += [api.get(export), api.get(export + "?format=html")]
    secrets = (key, header, token, "corp.example", "path-0123", "raw-0123", "127.0.0.1", "10.9.8.7")
    for text in (json.dumps(fetch_run_json(url)), *(response.text for response in published)):
        assert "Book two seats." in text
        assert [secret for secret in secrets if secret in text] == []


def test_link_preserves_special_characters(api, spec, lab):
    arguments = {"a\0\ud800/b": 2**64 + 1}
    lab.set_replies(stream_calls(("book", arguments)), model="good")
    url = share_run(api, api.finish_run(spec | {"prompt": "x\0\udfff"}))["url"]
    page = Client().get(url).text
    assert "a\\u0000\\ud800/b" in page
    assert str(2**64 + 1) in page
    lanes = fetch_run_json(url)["lanes"]
    assert lanes[0]["turns"][0]["tool_calls"][0]["arguments"] == arguments
