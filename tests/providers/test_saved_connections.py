import pytest

from tests.support.fake_provider import build_json_response, stream_text
from tests.support.team import create_api_client, create_member
from workspace.common.errors import BadInput
from workspace.providers import services
from workspace.providers.models import Connection, McpConnection

KEY = "sk-live-0123456789abcdefghij"
BASE_OPTIONS = {"dialect": "openai-chat", "base_url": "https://a.example/v1"}
SECRETS = {"key": KEY, "headers": {"X-Team": "header-secret"}}


def save_connection(api, body, path="/api/providers/mine"):
    response = api.send_request("PUT", path, body)
    assert response.status_code == 204, response.text


def test_secrets_are_encrypted_and_never_returned(owner):
    api = create_api_client(owner)
    save_connection(api, BASE_OPTIONS | SECRETS)
    save_connection(
        api, {"url": f"https://a.example/{KEY}", "headers": SECRETS["headers"]}, "/api/mcp/docs"
    )
    visible_text = "".join(api.get(f"/api/{path}").text for path in ("providers", "mcp", "models"))
    visible_text += str([*Connection.objects.values(), *McpConnection.objects.values()])
    assert "X-Team" in visible_text
    assert KEY not in visible_text
    assert "header-secret" not in visible_text
    assert services.resolve_endpoint(owner, "mine/a").key == KEY
    assert services.get_mcp_server(owner, "docs").url.endswith(KEY)


@pytest.mark.parametrize(
    ("before", "after", "is_retained"),
    [
        (BASE_OPTIONS, {"models": ["a"], "base_url": "https://a.example/v1/"}, True),
        (BASE_OPTIONS, {"base_url": "https://b.example/v1"}, False),
        (BASE_OPTIONS, {"base_url": "http://a.example/v1"}, False),
        (BASE_OPTIONS, {"key": "", "headers": {}}, False),
        ({"preset": "openai"}, {"preset": "groq"}, False),
        ({"preset": "azure", "fields": {"resource": "a"}}, {"fields": {"resource": "b"}}, False),
    ],
)
def test_url_change_clears_key_and_headers(owner, before, after, is_retained):
    api = create_api_client(owner)
    save_connection(api, before | SECRETS)
    save_connection(api, before | after)
    endpoint = services.resolve_endpoint(owner, "mine/a")
    assert (endpoint.key, endpoint.headers) == (
        tuple(SECRETS.values()) if is_retained else ("", {})
    )


def test_mcp_url_change_clears_headers(owner):
    api = create_api_client(owner)
    save_connection(api, {"url": "https://a.example/mcp", "headers": {"A": "b"}}, "/api/mcp/docs")
    save_connection(api, {"timeout": 5}, "/api/mcp/docs")
    assert services.get_mcp_server(owner, "docs").headers == {"A": "b"}
    save_connection(api, {"url": "https://b.example/mcp"}, "/api/mcp/docs")
    assert services.get_mcp_server(owner, "docs").headers == {}


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("providers/x", BASE_OPTIONS | {"api_key_env": "HOME"}),
        ("providers/x", BASE_OPTIONS | {"dialect": "completions", "chat_template": "/tmp"}),
        ("providers/x", BASE_OPTIONS | {"base_url": "file:///tmp"}),
        ("providers/x", BASE_OPTIONS | {"base_url": "http://[::1"}),
        ("providers/x", BASE_OPTIONS | {"base_url": "http://a..example"}),
        ("providers/x", BASE_OPTIONS | {"key": "\ud800"}),
        ("providers/x", BASE_OPTIONS | {"quirks": {"\ud800": 1}}),
        ("providers/x", BASE_OPTIONS | {"headers": {"\ud800": "a"}}),
        ("providers/x", BASE_OPTIONS | {"key": "sk-…abcd"}),
        ("providers/x", BASE_OPTIONS | {"headers": {"A": "b\r\nC: d"}}),
        ("providers/x", BASE_OPTIONS | {"quirks": {"nope": 1}}),
        ("providers/x", {"preset": "azure", "fields": {"resource": "b.example/"}}),
        ("providers/demo", BASE_OPTIONS),
        ("providers/a%00b", BASE_OPTIONS),
        ("mcp/x", {"command": ["true"]}),
        ("mcp/x", {}),
    ],
)
def test_invalid_connection_is_rejected_and_not_saved(owner, path, body):
    assert create_api_client(owner).send_request("PUT", f"/api/{path}", body).status_code == 400
    assert not (Connection.objects.exists() or McpConnection.objects.exists())


def test_member_cannot_use_config_file_or_environment(owner, configure, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    configure('[providers.lab]\npreset = "vllm"\n[mcp.files]\ncommand = ["true"]')
    member = create_member()
    save_connection(create_api_client(member), {"preset": "openai"})
    save_connection(create_api_client(owner), {"preset": "openai"})
    assert services.resolve_endpoint(owner, "mine/a").key == KEY
    assert (
        services.resolve_endpoint(member, "mine/a").key
        == services.resolve_endpoint(member, "openai/a").key
        == ""
    )
    with pytest.raises(BadInput, match="Unknown provider"):
        services.resolve_endpoint(member, "lab/a")
    with pytest.raises(BadInput, match="Unknown MCP connection"):
        services.get_mcp_server(member, "files")


def test_member_needs_private_address_setting_for_loopback(background, provider, settings):
    provider.set_replies(build_json_response({"data": [{"id": "a"}]}))
    api = create_api_client(create_member())
    save_connection(api, BASE_OPTIONS | {"base_url": f"{provider.url}/v1"})
    save_connection(api, {"url": provider.url}, "/api/mcp/docs")
    assert "not allowed" in api.post("/api/providers/mine/test").json()["detail"]
    assert "not allowed" in api.get("/api/mcp/docs/tools").json()["detail"]
    assert provider.requests == []
    settings.MEMBERS_REACH_PRIVATE = True
    assert api.post("/api/providers/mine/test").json() == {"models": ["a"]}


def test_models_are_fetched_only_by_connection_test(api, provider):
    provider.set_replies(
        build_json_response({"data": [{"id": "text-embedding-3"}, {"id": "qwen3"}]})
    )
    save_connection(api, BASE_OPTIONS | {"base_url": f"{provider.url}/v1", "key": KEY})
    api.get("/api/providers")
    assert (api.get("/api/models").json()["default"], provider.requests) == ([], [])
    api.post("/api/providers/mine/test")
    assert api.get("/api/models").json()["default"] == ["mine/qwen3"]
    provider.set_replies(build_json_response({"error": {"message": f"Wrong key {KEY}"}}, 401))
    assert api.post("/api/providers/mine/test").json()["detail"].endswith("Wrong key [redacted]")


def test_connect_ollama_requires_installed_model(api, provider, monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", provider.url.removeprefix("http://"))
    provider.set_replies(
        build_json_response({"models": []}),
        build_json_response({"models": [{"name": "g", "model": "g"}]}),
    )
    assert "ollama pull" in api.post("/api/providers/ollama/connect").json()["detail"]
    assert not Connection.objects.exists()
    api.post("/api/providers/ollama/connect")
    assert api.get("/api/models").json()["default"] == ["ollama/g"]


def test_changed_secret_key_reports_decryption_error(api, provider, settings):
    provider.set_replies(stream_text("hi"))
    save_connection(api, BASE_OPTIONS | {"base_url": f"{provider.url}/v1", "key": KEY})
    settings.SECRET_KEY = "another"
    lane = api.finish_run({"models": ["mine/a"], "prompt": "hi"})["lanes"][0]
    assert "Enter them again" in lane["error"]["message"]
    assert provider.requests == []


@pytest.mark.parametrize(
    ("dialect", "path", "suffix"),
    [
        ("openai-chat", "", "usually ends in /v1.)"),
        ("ollama", "/v1", "usually does not end in /v1.)"),
        ("openai-chat", "/v1", "No page"),
    ],
)
def test_404_error_has_v1_suffix_hint(api, provider, dialect, path, suffix):
    provider.set_replies(build_json_response({"error": "No page"}, 404))
    save_connection(api, {"dialect": dialect, "base_url": provider.url + path})
    assert api.post("/api/providers/mine/test").json()["detail"].endswith(suffix)
