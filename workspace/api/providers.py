"""API routes for provider and MCP connections."""

from ninja import Path, Router, Status
from typing_extensions import TypedDict

from workspace.api.auth import ApiRequest
from workspace.common.errors import Conflict
from workspace.common.json_text import JsonObject
from workspace.connections.endpoint import Endpoint
from workspace.llm import importers
from workspace.providers import discovery, page, saved_connections, services
from workspace.providers.models import Connection, McpConnection
from workspace.providers.picker import ModelChoices
from workspace.runtime import tasks
from workspace.runtime.lookups import get_or_404
from workspace.spec.models import Name

router = Router(tags=["Providers"])

NAME_CONFLICT_MESSAGE = (
    "providers.toml defines this connection name. Edit it there, or use another name."
)


class ModelIds(TypedDict):
    models: list[str]


class McpConnectionList(TypedDict):
    servers: list[services.SerializedMcpConnection]


class McpToolList(TypedDict):
    """`tools` is in the format of a spec's `tools`."""

    tools: list[JsonObject]


def _list_models(endpoint: Endpoint) -> list[str]:
    from workspace.client import model_listing

    return tasks.submit_coroutine(model_listing.list_models(endpoint)).result()


@router.get("/models", operation_id="list_models")
def list_models(request: ApiRequest) -> ModelChoices:
    """List the selectable models and the default selection. Sends no provider request."""
    return services.get_model_choices(request.auth)


@router.get("/providers", operation_id="list_connections")
def list_connections(request: ApiRequest) -> page.ProviderOverview:
    """List your connections and the presets for new connections."""
    return page.build_overview(request.auth)


@router.post("/providers/ollama/connect", operation_id="connect_ollama")
def connect_ollama(request: ApiRequest) -> ModelIds:
    return {"models": discovery.connect_ollama(request.auth, _list_models)}


@router.put("/providers/{name}", response={204: None}, operation_id="save_connection")
def save_connection(
    request: ApiRequest, name: str, draft: saved_connections.ProviderDraft
) -> Status[None]:
    """Create or replace a connection. Changing its URL clears the key and headers."""
    if name in services.load_config_or_empty(request.auth).providers:
        raise Conflict(NAME_CONFLICT_MESSAGE)
    saved_connections.save_provider(request.auth, name, draft)
    return Status(204, None)


@router.delete("/providers/{name}", response={204: None}, operation_id="delete_connection")
def remove_connection(request: ApiRequest, name: Path[Name]) -> Status[None]:
    connection = get_or_404(f'Saved connection "{name}"', Connection, owner=request.auth, name=name)
    saved_connections.remove_provider(connection)
    return Status(204, None)


@router.post("/providers/{name}/test", operation_id="test_connection")
def test_connection(request: ApiRequest, name: str) -> ModelIds:
    """Fetch the provider's model list, which is not billed, and store it for the picker."""
    return {"models": discovery.refresh_models(request.auth, name, _list_models)}


@router.get("/mcp", operation_id="list_mcp_connections")
def list_mcp_connections(request: ApiRequest) -> McpConnectionList:
    return {"servers": services.list_mcp_servers(request.auth)}


@router.put("/mcp/{name}", response={204: None}, operation_id="save_mcp_connection")
def save_mcp_connection(
    request: ApiRequest, name: str, draft: saved_connections.McpDraft
) -> Status[None]:
    """Create or replace a streamable HTTP connection. Only providers.toml can set a command."""
    if name in services.load_config_or_empty(request.auth).mcp:
        raise Conflict(NAME_CONFLICT_MESSAGE)
    saved_connections.save_mcp_server(request.auth, name, draft)
    return Status(204, None)


@router.delete("/mcp/{name}", response={204: None}, operation_id="delete_mcp_connection")
def remove_mcp_connection(request: ApiRequest, name: Path[Name]) -> Status[None]:
    get_or_404(
        f'Saved MCP connection "{name}"', McpConnection, owner=request.auth, name=name
    ).delete()
    return Status(204, None)


@router.get("/mcp/{name}/tools", operation_id="list_mcp_tools")
def list_mcp_tools(request: ApiRequest, name: str) -> McpToolList:
    from workspace.executors import mcp

    tools = tasks.submit_coroutine(
        mcp.list_tools(services.get_mcp_server(request.auth, name))
    ).result()
    return {"tools": importers.serialize_tools(tools)}
