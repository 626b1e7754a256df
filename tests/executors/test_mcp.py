import sys

import pytest

from tests.support.fake_provider import MockResponse, build_json_response
from tests.support.shared_data import ROOT
from workspace.client import http_client
from workspace.common.errors import BadInput
from workspace.connections.endpoint import McpServer
from workspace.executors import mcp
from workspace.llm.types import ToolCall

SECRET = "c2VjcmV0LWluLXRoZS1wYXRo"
RESULT_WITH_SECRET = {"content": [{"type": "text", "text": f"at /{SECRET}/mcp"}]}


async def call_tool(server, call):
    connection = mcp.McpConnection(server)
    try:
        return await connection.call_tool(call, server.timeout)
    finally:
        await connection.close()


def build_mcp_handler(outcome):
    def handle_request(received):
        request = received.body if received.content else {}
        if "id" not in request:
            return MockResponse([], 202 if request else 405)
        server_info = {"capabilities": {}, "serverInfo": {"name": "s", "version": "1"}}
        responses = {
            "initialize": {"result": server_info | {"protocolVersion": "2025-06-18"}},
            "tools/list": {"result": {"tools": []}},
            "tools/call": outcome,
        }
        unknown = {"error": {"code": -32601, "message": "No such method."}}
        return build_json_response(
            {"jsonrpc": "2.0", "id": request["id"]} | responses.get(request["method"], unknown)
        )

    return handle_request


@pytest.mark.parametrize(
    ("outcome", "expected"),
    [
        ({"result": RESULT_WITH_SECRET | {"isError": True}}, "at /[redacted]/mcp"),
        ({"result": RESULT_WITH_SECRET}, "at /[redacted]/mcp"),
    ],
)
async def test_call_tool_redacts_url_secret_in_result(provider, outcome, expected):
    provider.set_replies(build_mcp_handler(outcome))
    server = McpServer("s", url=f"{provider.url}/{SECRET}/mcp", trusted=True)
    result = await call_tool(server, ToolCall("1", "f", {}))
    await http_client.close_transports()
    assert result.content.endswith(expected)


async def test_call_tool_redacts_the_url_secret_in_a_protocol_error(provider):
    provider.set_replies(build_mcp_handler({"error": {"code": 1, "message": f"at /{SECRET}/mcp"}}))
    server = McpServer("s", url=f"{provider.url}/{SECRET}/mcp", trusted=True)
    with pytest.raises(BadInput, match=r"at /\[redacted\]/mcp$"):
        await call_tool(server, ToolCall("1", "f", {}))
    await http_client.close_transports()


@pytest.mark.parametrize(
    ("path", "text", "expected"),
    [
        (
            "mcp?{url_part}",
            "project=shop-of-the-north&api_key=0123456789abcdef",
            "project=shop-of-the-north&api_key=[redacted]",
        ),
        (
            "{url_part}/mcp",
            "Qwen3-Coder-Docs/123456789012/k3Vq9zXw_1Ab/k3j9x2m8q7w1",
            "Qwen3-Coder-Docs/123456789012/[redacted]/[redacted]",
        ),
        (
            "mcp?key=0123+4567%2F89abcdef",
            "0123+4567%2F89abcdef 0123+4567/89abcdef",
            "[redacted] [redacted]",
        ),
    ],
)
async def test_call_tool_redacts_url_tokens_but_not_names(provider, path, text, expected):
    provider.set_replies(
        build_mcp_handler({"result": {"content": [{"type": "text", "text": text}]}})
    )
    server = McpServer("s", url=f"{provider.url}/{path.format(url_part=text)}", trusted=True)
    result = await call_tool(server, ToolCall("1", "f", {}))
    await http_client.close_transports()
    assert result.content == expected


async def test_call_tool_discards_command_stderr(capfd, tmp_path):
    command = (sys.executable, str(ROOT / "tests" / "support" / "mcp_server.py"))
    server = McpServer("s", command=command, env={"CALLS_FILE": str(tmp_path / "calls")})
    result = await call_tool(server, ToolCall("1", "get_weather", {"city": "Oslo"}))
    assert result.content == {"celsius": 4}
    assert "Oslo" not in capfd.readouterr().err


@pytest.mark.parametrize(
    "response", [build_json_response({"ok": 1}), MockResponse([b'data: {"ok": 1}\n\n'])]
)
async def test_list_tools_reports_non_mcp_response(provider, response):
    provider.set_replies(response)
    with pytest.raises(
        BadInput, match=r'^The MCP server "s" failed. Its response is not valid MCP'
    ):
        await mcp.list_tools(McpServer("s", url=provider.url, trusted=True))
    await http_client.close_transports()
