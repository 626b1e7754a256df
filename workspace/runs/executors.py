"""Resolves a spec's `mcp` and `environment` to executors, and imports their tools."""

import asyncio
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import replace

from django.contrib.auth.models import User

from workspace.common.errors import BadInput
from workspace.common.json_text import Json
from workspace.connections.environment_definitions import EnvironmentDefinition
from workspace.executors import mcp_executor
from workspace.executors.environments.catalog import EnvironmentDescription
from workspace.executors.environments.executor import EnvironmentExecutor
from workspace.executors.environments.pool import EnvironmentPool
from workspace.executors.interface import Scope, SessionContext, SessionExecutor, ToolSession
from workspace.executors.mcp_pool import SessionPool
from workspace.llm import importers
from workspace.llm.types import Tool
from workspace.providers import environments
from workspace.providers import services as providers
from workspace.runs.lane_sessions import PROCESS_EXITED_REASON
from workspace.runtime import tasks
from workspace.runtime.runtime import Component, get_runtime
from workspace.spec.models import Spec


class EnvironmentRuntime(Component):
    def __init__(self) -> None:
        # An idle lane waits for its user, so a grace period would only delay the working lanes.
        self.pool = EnvironmentPool(min_idle_seconds=0)

    def interrupt(self) -> None:
        self.pool.shut_down()


class McpRuntime(Component):
    def __init__(self) -> None:
        # A pool for each owner id, so that one user cannot evict or block another's sessions.
        self.pools: defaultdict[int, SessionPool] = defaultdict(SessionPool)

    async def close_connections(self) -> None:
        pools = list(self.pools.values())
        await asyncio.gather(*(pool.close_sessions(PROCESS_EXITED_REASON) for pool in pools))


def get_environment_pool() -> EnvironmentPool:
    return get_runtime().get_component(EnvironmentRuntime).pool


def describe_environment(definition: EnvironmentDefinition) -> EnvironmentDescription:
    """Block until the class is imported. Raise `EnvironmentFailure` if that fails."""
    return tasks.submit_coroutine(get_environment_pool().describe(definition)).result()


class UnavailableExecutor(SessionExecutor):
    """Replaces an executor that was removed or unshared after its run was created."""

    def __init__(self, name: str, scope: Scope, tool_names: Iterable[str], error: BadInput) -> None:
        super().__init__(tool_names)
        self.name, self.scope, self.error = name, scope, error
        self.shares_approval = scope == "run"
        self.auto_approve = scope == "lane"  # so that the lane fails instead of waiting

    def open_session(self, context: SessionContext) -> ToolSession:
        raise self.error


def resolve_executors(
    owner: User, spec: Spec, isolated_servers: Collection[str] | None = None
) -> list[SessionExecutor]:
    """Return the executors in order of precedence. The tools of `spec` must be imported.

    Pass an existing run's `isolated_servers`, which overrides each connection's `isolate_lanes`.
    """
    executors: list[SessionExecutor] = []
    for source in spec.mcp:
        try:
            server = providers.get_mcp_server(owner, source.server)
            if isolated_servers is not None:
                server = replace(server, isolate_lanes=server.name in isolated_servers)
            pool = get_runtime().get_component(McpRuntime).pools[owner.pk]
            executors.append(mcp_executor.McpExecutor(pool, server, source.tools or ()))
        except BadInput as error:
            scope: Scope = "lane" if source.server in (isolated_servers or ()) else "run"
            executors.append(UnavailableExecutor(source.server, scope, source.tools or (), error))
    if settings := spec.environment:
        try:
            definition = environments.get_definition(owner, settings.name)
            executors.append(EnvironmentExecutor(get_environment_pool(), definition, settings))
        except BadInput as error:
            tool_names = settings.tools or ()
            executors.append(UnavailableExecutor(settings.name, "lane", tool_names, error))
    return executors


def list_isolated_servers(executors: Iterable[SessionExecutor]) -> list[str]:
    servers = (item.server for item in executors if isinstance(item, mcp_executor.McpExecutor))
    return [server.name for server in servers if server.isolate_lanes]


def check_executors(executors: Iterable[SessionExecutor]) -> None:
    for executor in executors:
        if isinstance(executor, UnavailableExecutor):
            raise executor.error


def _add_tools(
    tools: dict[str, Tool],
    offered_tools: Iterable[Tool],
    selected_names: list[str] | None,
    source_label: str,
    pointer: str,
) -> list[str]:
    """Add the selected tools that `tools` lacks, and return the names of all selected tools."""
    offered_by_name = {tool.name: tool for tool in offered_tools}
    names = list(offered_by_name) if selected_names is None else selected_names
    for name in names:
        if name not in tools and name not in offered_by_name:
            cause = f'{source_label} has no tool called "{name}".'
            raise BadInput(f"{pointer}: {cause}", pointer=pointer)
        tools[name] = tools.get(name) or offered_by_name[name]
    return names


def import_tools(owner: User, spec: Spec) -> Spec:
    """Return `spec` with the definitions of the tools that it selects but does not define."""
    if not spec.has_pending_tool_imports:
        return spec
    tools = {tool.name: tool for tool in spec.neutral_tools}
    fields: dict[str, Json] = {}
    for index, source in enumerate(spec.mcp):
        offered_tools: tuple[Tool, ...] = ()
        if spec.needs_tool_import(source):
            server = providers.get_mcp_server(owner, source.server)
            offered_tools = tasks.submit_coroutine(mcp_executor.list_tools(server)).result()
        label, pointer = f'the MCP server "{source.server}"', f"/mcp/{index}/tools"
        names = _add_tools(tools, offered_tools, source.tools, label, pointer)
        fields.setdefault("mcp", []).append({"server": source.server, "tools": names})
    if (settings := spec.environment) and spec.needs_tool_import(settings):
        description = describe_environment(environments.get_definition(owner, settings.name))
        label = f'the environment "{settings.name}"'
        names = _add_tools(tools, description.tools, settings.tools, label, "/environment/tools")
        config = {"config": settings.config} if settings.config else {}
        fields["environment"] = {"name": settings.name, **config, "tools": names}
    return spec.replace_fields(tools=importers.serialize_tools(tuple(tools.values())), **fields)
