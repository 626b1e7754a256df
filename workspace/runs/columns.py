"""Resolves a spec's column to its endpoint and its request."""

from dataclasses import replace

from django.contrib.auth.models import User

from workspace.common.errors import BadInput
from workspace.connections.endpoint import Endpoint
from workspace.llm.types import RemoteMcp, Request
from workspace.providers import services as providers
from workspace.spec.models import Column, Spec


def resolve_column(owner: User, spec: Spec, column: Column) -> tuple[Endpoint, Request]:
    endpoint = providers.resolve_endpoint(owner, column.model)
    controls = spec.resolve_controls(column)
    if controls.raw and endpoint.grant_id is not None:
        raise BadInput(f"{column.model} uses a shared connection, which does not accept `raw`.")
    if controls.text_format:
        profile = replace(endpoint.profile, text_format=controls.text_format)
        endpoint = replace(endpoint, profile=profile)
    remote_servers = []
    for choice in controls.features.remote_mcp:
        server = providers.get_mcp_server(owner, choice.server)
        if not server.url:
            raise BadInput(
                f'`remote_mcp` requires a URL, but MCP server "{server.name}" is a local command.'
            )
        remote_servers.append(
            RemoteMcp(server.name, server.url, server.headers, choice.require_approval)
        )
    return endpoint, spec.build_request(column, tuple(remote_servers))
