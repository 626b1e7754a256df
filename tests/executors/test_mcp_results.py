"""The content that a model receives from an MCP tool."""

import json
import sys

import pytest

from tests.executors.test_mcp import build_mcp_handler, call_tool
from tests.support.fake_provider import stream_calls, stream_text
from workspace.client import http_client, redaction
from workspace.connections.endpoint import McpServer
from workspace.llm.types import ToolCall

ENVIRONMENT_SERVER = """
import os
from mcp.server import MCPServer
server = MCPServer("environment", log_level="ERROR")
@server.tool()
def read_variable(name: str) -> str:
    return os.environ[name]
server.run()
"""
JOB = {"job": "j7", "state": "finished"}
JOB_TEXT = '{"job":"j7","state":"finished"}'


async def call_with_result(provider, blocks, structured=None, headers=None):
    content = [{"type": "text", "text": b} if isinstance(b, str) else b for b in blocks]
    provider.set_replies(
        build_mcp_handler({"result": {"content": content, "structuredContent": structured}})
    )
    server = McpServer("s", url=provider.url, headers=headers or {}, trusted=True)
    result = await call_tool(server, ToolCall("1", "f", {}))
    await http_client.close_transports()
    return result


@pytest.mark.parametrize(
    ("texts", "structured", "expected"),
    [
        (["Dock 2 is free."], JOB, f"Dock 2 is free.\n{JOB_TEXT}"),
        ([json.dumps(JOB, indent=2), "Page 1 of 9."], JOB, f"Page 1 of 9.\n{JOB_TEXT}"),
        ([json.dumps(JOB, indent=2, sort_keys=True)], JOB, JOB),
        ([], JOB, JOB),
        (["free"], {"result": "free"}, {"result": "free"}),
        (["1", "two"], {"result": [1, "two"]}, {"result": [1, "two"]}),
        (['{"job": "j8"}'], JOB, f'{{"job": "j8"}}\n{JOB_TEXT}'),
    ],
)
async def test_call_tool_keeps_text_that_does_not_repeat_structured_content(
    provider, texts, structured, expected
):
    assert (await call_with_result(provider, texts, structured)).content == expected


async def test_call_tool_keeps_resource_link_beside_structured_content(provider):
    link = {"type": "resource_link", "name": "log", "uri": "file:///j7.log"}
    result = await call_with_result(provider, [link], JOB)
    assert result.content == [link, {"type": "text", "text": JOB_TEXT}]


async def test_call_tool_redacts_only_credential_headers(provider):
    secret = 'quoted"secret-value'
    headers = {"x-timezone": "America/New_York", "x-api-key": secret}
    result = await call_with_result(provider, ["America/New_York"], {"key": secret}, headers)
    assert result.content == 'America/New_York\n{"key":"[redacted]"}'


@pytest.mark.parametrize(
    ("name", "value", "is_credential"),
    [
        ("TZ", "America/New_York", False),
        ("ROOT", "/srv/notes/3f9a1c7e5b2d4f6a8c0e", False),
        ("GIT_AUTHOR_NAME", "Release Automation", False),
        ("TOKENIZER", "Qwen3-Coder-30B-A3B-Instruct", False),
        ("SSH_KEY_PATH", "/etc/deploy/id_ed25519", False),
        ("AUTH_URL", "https://login.example/getting-started-with-accounts", False),
        ("PWD", "/srv/notes/archive", False),
        ("DATABASE_URL", "postgresql://db.example/shop", False),
        ("DATABASE_URL", "postgresql://shop:pw@db.example/shop", True),
        ("CONNECTION", "Server=db;User Id=sa;Password=plain-words", True),
        ("PGPASSWORD", "correct-horse-battery", True),
        ("MYSQL_PWD", "correct-horse-battery", True),
        ("apiKey", "correct-horse-battery", True),
        ("GITHUB_PAT", "correct-horse-battery", True),
        ("AWS_ACCESS_KEY_ID", "correct-horse-battery", True),
        ("GITHUB", "ghp_" + "a" * 36, True),
        ("HOOK", "https://hooks.example/T01/k3Vq9zXw1Ab7Lm2Pq8Rs", True),
        ("SIGNER", "-----BEGIN PRIVATE KEY-----\nabc\n-----END PRIVATE KEY-----", True),
    ],
)
def test_find_credentials_classifies_by_name_or_shape(name, value, is_credential):
    assert (value in redaction.find_credentials(name, value)) == is_credential


def test_run_redacts_only_credential_variables_and_adds_a_notice(api, provider, configure):
    configure(
        f"{provider.to_toml()}[mcp.shell]\ncommand = {json.dumps(sys.executable)}\n"
        f"args = {json.dumps(['-c', ENVIRONMENT_SERVER])}\n"
        'env = { TZ = "America/New_York", SHOP_TOKEN = "correct-horse-battery" }\n'
    )
    for name in ("TZ", "SHOP_TOKEN"):
        provider.set_replies(
            stream_calls(("read_variable", {"name": name})), stream_text("Done."), model=name
        )
    spec = {
        "models": ["lab/TZ", "lab/SHOP_TOKEN"],
        "prompt": "Read it.",
        "tools": [{"name": "read_variable", "parameters": {"type": "object", "properties": {}}}],
        "mcp": [{"server": "shell", "tools": ["read_variable"]}],
    }
    unchanged, redacted = api.finish_run(spec, "?run_tools=true")["lanes"]
    assert "America/New_York" in provider.list_bodies("TZ")[1]["messages"][-1]["content"]
    assert unchanged["notices"] == []
    assert (
        provider.list_bodies("SHOP_TOKEN")[1]["messages"][-1]["content"]
        == '{"result":"[redacted]"}'
    )
    [notice] = redacted["notices"]
    assert (notice["code"], "SHOP_TOKEN" in notice["message"]) == ("result-redacted", True)
