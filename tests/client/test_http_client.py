from dataclasses import replace

import pytest

from tests.executors.test_mcp import call_tool
from tests.support.fake_provider import MockResponse, build_json_response, stream_text
from workspace.client import http_client, model_listing
from workspace.client.provider_request import ProviderRequest
from workspace.client.signing import build_authenticated_headers
from workspace.common.errors import BadInput
from workspace.connections.endpoint import AwsCredentials, Endpoint, McpServer
from workspace.connections.ip_addresses import is_public_ip
from workspace.executors import mcp
from workspace.llm import catalog, dialects, translate
from workspace.llm.dialects.base import ModelPage
from workspace.llm.types import Request, Text, ToolCall, UserMessage


@pytest.fixture(autouse=True)
async def _close_transports():
    yield
    await http_client.close_transports()


def build_endpoint(url, dialect="openai-chat", **fields):
    profile = catalog.get_profile("lab", "m", dialect=dialect)
    return Endpoint(profile, url, "lab", **{"trusted": True, **fields})


async def send_request(target):
    request = Request(target.profile.model, (UserMessage((Text("Hi"),)),))
    return await ProviderRequest(
        target, translate.prepare_request(request, target.profile)
    ).send_with_retries(lambda _: None)


@pytest.mark.parametrize(
    "address",
    [
        "127.0.0.1",
        "0.0.0.0",
        "10.1.2.3",
        "172.16.0.1",
        "192.168.1.1",
        "169.254.169.254",
        "100.64.0.1",
        "224.0.0.1",
        "255.255.255.255",
        "::",
        "::1",
        "fe80::1",
        "fe80::1%eth0",
        "fd00::1",
        "fec0::1",
        "ff02::1",
        "::ffff:127.0.0.1",
        "::127.0.0.1",
        "64:ff9b::a00:1",
        "2002:7f00:1::",
        "2001::1",
    ],
)
def test_is_public_ip_rejects_non_public_address(address):
    assert not is_public_ip(address)


@pytest.mark.parametrize("address", ["8.8.8.8", "2606:4700::1111", "::ffff:8.8.8.8"])
def test_is_public_ip_accepts_public_address(address):
    assert is_public_ip(address)


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "[::ffff:127.0.0.1]"])
async def test_untrusted_connection_rejects_loopback(provider, host):
    provider.set_replies(stream_text("Hi"))
    # The operator's open connection to the same server must not be reused either.
    assert (await send_request(build_endpoint(provider.url))).text == "Hi"
    url = provider.url.replace("127.0.0.1", host)
    assert (
        "has not allowed" in (await send_request(build_endpoint(url, trusted=False))).error.message
    )
    with pytest.raises(BadInput, match="has not allowed"):
        await model_listing.list_models(build_endpoint(url, trusted=False))
    with pytest.raises(BadInput, match="has not allowed"):
        await mcp.list_tools(McpServer("theirs", url))
    assert len(provider.requests) == 1


async def test_transport_ignores_redirects_and_cookies(provider):
    provider.set_replies(
        MockResponse([], 307, headers={"location": "/next", "set-cookie": "who=first"})
    )
    assert "redirect" in (await send_request(build_endpoint(provider.url))).error.message
    with pytest.raises(BadInput, match="redirect"):
        await mcp.list_tools(McpServer("mine", provider.url, trusted=True))
    assert not any(
        request.path == "/next" or "cookie" in request.headers for request in provider.requests
    )


async def test_oversized_reply_is_rejected(provider):
    provider.set_replies(MockResponse([b"data: ", *[b"x" * 2**20] * 40]))
    assert (await send_request(build_endpoint(provider.url))).error.kind == "too_large"


async def test_list_models_follows_pagination(provider):
    provider.set_replies(
        build_json_response({"data": [{"id": "a"}], "has_more": True, "last_id": "a"}),
        build_json_response({"data": [{"id": "b"}], "has_more": False}),
    )
    assert await model_listing.list_models(build_endpoint(provider.url, "anthropic", key="k")) == [
        "a",
        "b",
    ]
    assert "after_id=a" in provider.requests[1].path
    assert "anthropic-version" in provider.requests[1].headers


def test_connection_beta_header_merges_with_request_header():
    target = build_endpoint("", "anthropic", headers={"Anthropic-Beta": "mine"})
    sent = build_authenticated_headers(target, "POST", "", {"anthropic-beta": "mcp"})
    assert sent == {"anthropic-beta": "mcp,mine"}


async def test_list_models_rejects_next_page_on_other_host(provider, monkeypatch):
    foreign_page = ModelPage(("a",), provider.url.replace("127.0.0.1", "localhost") + "/next")
    patched_dialect = replace(
        dialects.get_dialect("openai-chat"), parse_model_page=lambda *_: foreign_page
    )
    monkeypatch.setattr(dialects, "get_dialect", lambda _: patched_dialect)
    provider.set_replies(build_json_response({}))
    with pytest.raises(BadInput, match="another host"):
        await model_listing.list_models(build_endpoint(provider.url, key="k"))
    assert len(provider.requests) == 1


async def test_list_models_redacts_key_in_error(provider):
    provider.set_replies(build_json_response({"error": {"message": "secret-key is wrong"}}, 401))
    with pytest.raises(BadInput, match=r"401: \[redacted\] is wrong"):
        await model_listing.list_models(build_endpoint(provider.url, key="secret-key"))


async def test_sigv4_signature_matches_sent_body(provider):
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    target = build_endpoint(
        provider.url, "bedrock", aws=AwsCredentials("AKID", "secret", "eu-west-1")
    )
    await send_request(replace(target, profile=replace(target.profile, model="us.amazon.nova:0")))
    [received] = provider.requests
    assert received.path == "/model/us.amazon.nova%3A0/converse-stream"
    scope, names, signature = (
        part.split("=")[1] for part in received.headers["authorization"].split(",")
    )
    assert scope.endswith("/eu-west-1/bedrock/aws4_request")
    signed = {name: received.headers[name] for name in names.split(";")}
    request = AWSRequest("POST", provider.url + received.path, signed, received.content)
    request.context["timestamp"] = received.headers["x-amz-date"]
    signer = SigV4Auth(Credentials("AKID", "secret"), "bedrock", "eu-west-1")
    to_sign = signer.string_to_sign(request, signer.canonical_request(request))
    assert signer.signature(to_sign, request) == signature


def build_legacy_mcp_handler(handlers):
    """Mock an MCP server that uses `initialize`, and dispatches other methods to `handlers`."""

    def handle_request(received):
        if received.method != "POST" or "id" not in received.body:
            return MockResponse([], 202 if received.method == "POST" else 405)
        request = received.body
        initialize_result = {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "old", "version": "1"},
        }
        handler = ({"initialize": lambda _: initialize_result} | handlers).get(request["method"])
        outcome = {"error": {"code": -32601, "message": "Unknown"}}
        if handler:
            outcome = {"result": handler(request.get("params") or {})}
        return build_json_response({"jsonrpc": "2.0", "id": request["id"], **outcome})

    return handle_request


async def test_mcp_list_tools_follows_empty_cursor_and_sends_headers(provider):
    def build_page(params):
        name, more = {None: ("a", {"nextCursor": ""}), "": ("b", {})}[params.get("cursor")]
        return {"tools": [{"name": name, "inputSchema": {"type": "object"}}], **more}

    provider.set_replies(build_legacy_mcp_handler({"tools/list": build_page}))
    server = McpServer("old", provider.url, {"x-token": "t"}, trusted=True)
    assert [tool.name for tool in await mcp.list_tools(server)] == ["a", "b"]
    assert {request.headers["x-token"] for request in provider.requests} == {"t"}


async def test_mcp_call_fails_on_output_schema_violation(provider):
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}}
    tool = {"name": "f", "inputSchema": {"type": "object"}, "outputSchema": schema}
    handlers = {
        "tools/list": lambda _: {"tools": [tool]},
        "tools/call": lambda _: {"content": [], "structuredContent": {"n": "many"}},
    }
    provider.set_replies(build_legacy_mcp_handler(handlers))
    with pytest.raises(BadInput, match="many"):
        await call_tool(McpServer("old", provider.url, trusted=True), ToolCall("1", "f", {}))


async def test_mcp_call_fails_on_malformed_response(provider):
    provider.set_replies(MockResponse([b"<html>"], content_type="application/json"))
    server = McpServer("odd", provider.url, trusted=True, timeout=5)
    with pytest.raises(BadInput, match=r'^The MCP server "odd" failed\.'):
        await call_tool(server, ToolCall("1", "f", {}))


async def test_ollama_request_disables_truncation(provider):
    await send_request(build_endpoint(provider.url, "ollama"))
    assert provider.requests[0].body["truncate"] is False


@pytest.mark.real_model
async def test_ollama_rejects_prompt_longer_than_context(granite_url):
    target = build_endpoint(granite_url, "ollama")
    request = Request("granite", (UserMessage((Text("word " * 20_000),)),))
    reply = await ProviderRequest(
        target, translate.prepare_request(request, target.profile)
    ).send_with_retries(lambda _: None)
    assert "context length" in reply.error.message
