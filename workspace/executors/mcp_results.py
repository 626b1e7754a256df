"""Converts an MCP tool's result, and redacts the server's credentials from it."""

from contextlib import suppress

from mcp.types import CallToolResult, ImageContent, TextContent

from workspace.client.redaction import (
    Redactor,
    find_credentials,
    list_header_secrets,
    list_url_credentials,
    list_url_secrets,
)
from workspace.common import json_text
from workspace.common.json_text import Json
from workspace.comparison import to_canonical_json
from workspace.connections.endpoint import McpServer
from workspace.llm.types import Image, ToolCall, ToolResult


def collect_secrets(server: McpServer, *, failed: bool) -> dict[str, str]:
    """Map each secret to a description of its source. `failed` adds those redacted from errors."""
    url_parts = [
        *list_url_credentials(server.url),
        *(list_url_secrets(server.url) if failed else ()),
    ]
    secrets = dict.fromkeys([server.url, *url_parts], "the server's URL")
    for name, value in server.headers.items():
        credentials = find_credentials(name, value)
        credentials += list_header_secrets({name: value}) if failed else ()
        secrets |= dict.fromkeys(credentials, f"the header {name}")
    for name, value in server.env.items():
        secrets |= dict.fromkeys(find_credentials(name, value), f"the variable {name}")
    return secrets


def convert_result(server: McpServer, call: ToolCall, result: CallToolResult) -> ToolResult:
    images = tuple(
        Image(f"data:{block.mime_type};base64,{block.data}")
        for block in result.content
        if isinstance(block, ImageContent)
    )
    secrets = collect_secrets(server, failed=result.is_error)
    content = _extract_content(result)
    redacted = Redactor(secrets).redact_strings(content)
    sources = _list_redacted_sources(content, secrets) if redacted != content else ()
    return ToolResult(call.id, call.name, redacted, result.is_error, images, sources)


def _list_redacted_sources(content: Json, secrets: dict[str, str]) -> tuple[str, ...]:
    sources = (
        source
        for secret, source in secrets.items()
        if Redactor([secret]).redact_strings(content) != content
    )
    return tuple(dict.fromkeys(sources))


def _list_repeated_values(structured: Json) -> set[str]:
    """The canonical JSON of `structured`, and of the return value or items that SDKs wrap in it."""
    values = [structured]
    if isinstance(structured, dict) and list(structured) == ["result"]:
        values.append(structured["result"])
    if isinstance(values[-1], list):
        values += values[-1]
    return set(map(to_canonical_json, values))


def _repeats_structured_content(text: str, repeated_values: set[str]) -> bool:
    with suppress(ValueError, RecursionError):
        if to_canonical_json(json_text.loads(text)) in repeated_values:
            return True
    return to_canonical_json(text) in repeated_values


def _extract_content(result: CallToolResult) -> Json:
    """The structured content, preceded by the blocks that do not repeat it."""
    blocks = [block for block in result.content if not isinstance(block, ImageContent)]
    if (structured := result.structured_content) is not None:
        repeated_values = _list_repeated_values(structured)
        blocks = [
            block
            for block in blocks
            if not (
                isinstance(block, TextContent)
                and _repeats_structured_content(block.text, repeated_values)
            )
        ]
        if not blocks:
            return structured
        blocks.append(TextContent(type="text", text=json_text.dumps(structured)))
    texts = [block.text for block in blocks if isinstance(block, TextContent)]
    if len(texts) == len(blocks):
        return "\n".join(texts)
    return [block.model_dump(mode="json", by_alias=True, exclude_none=True) for block in blocks]
