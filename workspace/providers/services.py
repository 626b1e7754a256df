"""Resolve a connection name for a user, in order of precedence.

For the owner: providers.toml, then saved connections, then environment variables.
For a member: saved connections, then shared connections.
"""

import os
from dataclasses import replace
from pathlib import Path
from typing import Literal, NotRequired, cast

from django.conf import settings
from django.contrib.auth.models import User
from typing_extensions import TypedDict

from workspace import simulator
from workspace.accounts.services import get_or_create_owner
from workspace.common.errors import BadInput
from workspace.connections import config, environment_variables
from workspace.connections.connection_settings import DEMO, NAME_PATTERN, Provider, ProviderOptions
from workspace.connections.endpoint import Endpoint, McpServer
from workspace.llm import catalog
from workspace.providers import picker, saved_connections
from workspace.providers.models import Connection, ConnectionGrant, McpConnection, ModelList

SHARED_CONNECTION_ERROR = "This shared connection is misconfigured. Contact the owner."


class SerializedMcpConnection(TypedDict):
    """Only a saved connection has `host`, `headers` (names, never values) and `timeout`."""

    name: str
    source: Literal["saved", "file"]
    host: NotRequired[str]
    headers: NotRequired[list[str]]
    timeout: NotRequired[float]
    isolate_lanes: NotRequired[bool]  # of a saved connection; omitted if false


def load_operator_config(user: User) -> config.Config:
    """Return the parsed providers.toml for the owner, or an empty Config for a member."""
    if not user.is_superuser:
        return config.Config()
    main = config.load_config(settings.PROVIDERS_FILE)
    if not (path := os.environ.get("SIDECALL_EXTRA_PROVIDERS")):
        return main
    extra = config.load_config(Path(path))
    # Merge `extra` twice, so that its connections are ordered first and take precedence.
    providers = extra.providers | main.providers | extra.providers
    return config.Config(
        providers,
        main.mcp | extra.mcp,
        main.arena_models or extra.arena_models,
        main.environments | extra.environments,
    )


def resolve_endpoint(user: User, model: str) -> Endpoint:
    name, _, model_id = model.partition("/")
    if name == DEMO:
        return simulator.get_endpoint(model_id)
    return get_provider(user, name).build_endpoint(model_id)


def get_provider(user: User, name: str) -> Provider:
    if (file_config := load_operator_config(user)).providers.get(name):
        return file_config.get_provider(name)
    if NAME_PATTERN.fullmatch(name):
        if row := Connection.objects.filter(owner=user, name=name).first():
            return saved_connections.load_provider(user, row)
        if not user.is_superuser and (grant := user.loans.filter(provider=name).first()):
            return _get_shared_provider(grant)
    if preset := catalog.load_presets().get(name):
        if user.is_superuser:
            return environment_variables.build_provider(preset)
        options = ProviderOptions(preset=name)
        return Provider(
            name,
            options,
            "saved",
            f"{user.pk}/{name}",
            saved_connections.can_reach_private_addresses(user),
        )
    available = ", ".join([*(provider.name for provider in list_providers(user)), DEMO])
    raise BadInput(
        f'Unknown provider "{name[:80]}". Available: {available}. Add more on the Providers page.'
    )


def list_providers(user: User) -> list[Provider]:
    file_config = load_config_or_empty(user)
    providers = [file_config.get_provider(name) for name in file_config.providers]
    rows = Connection.objects.filter(owner=user).order_by("pk")
    providers += [saved_connections.load_provider(user, row) for row in rows]
    providers += (
        environment_variables.list_enabled_providers()
        if user.is_superuser
        else map(_get_shared_provider, user.loans.all())
    )
    by_name: dict[str, Provider] = {}
    for provider in providers:
        by_name.setdefault(provider.name, provider)
    return list(by_name.values())


def get_config_error(user: User) -> str | None:
    try:
        load_operator_config(user)
    except BadInput as error:
        return str(error)
    return None


def load_config_or_empty(user: User) -> config.Config:
    """Return an empty Config if providers.toml is invalid. `get_config_error` has the error."""
    try:
        return load_operator_config(user)
    except BadInput:
        return config.Config()


def _get_shared_provider(grant: ConnectionGrant) -> Provider:
    # Hide the cause from the member: it can include a path, a variable or a URL.
    try:
        provider = get_provider(get_or_create_owner(), grant.provider)
    except BadInput:
        provider = Provider(
            grant.provider, ProviderOptions(dialect="openai-chat"), "lent", "", False
        )
        return replace(provider, problem=SHARED_CONNECTION_ERROR)
    problem = SHARED_CONNECTION_ERROR if provider.configuration_error else None
    return replace(provider, source="lent", grant_id=grant.pk, key_env="", problem=problem)


def get_mcp_server(user: User, name: str) -> McpServer:
    if name in (file_config := load_operator_config(user)).mcp:
        return file_config.get_mcp_server(name)
    if NAME_PATTERN.fullmatch(name) and (
        row := McpConnection.objects.filter(owner=user, name=name).first()
    ):
        return saved_connections.load_mcp_server(user, row)
    raise BadInput(f'Unknown MCP connection "{name[:80]}". Add it on the Providers page.')


def list_mcp_servers(user: User) -> list[SerializedMcpConnection]:
    """Return the user's MCP connections, without secrets."""
    serialized = {
        row.name: cast(
            SerializedMcpConnection, {"name": row.name, "source": "saved", **row.options}
        )
        for row in McpConnection.objects.filter(owner=user).order_by("pk")
    }
    serialized |= {
        name: {"name": name, "source": "file"} for name in load_config_or_empty(user).mcp
    }
    return list(serialized.values())


def list_arena_models(user: User) -> list[str]:
    """Return the configured arena models. For a member, only those that have a connection."""
    if user.is_superuser:
        return list(load_operator_config(user).arena_models)
    usable = {provider.name for provider in list_providers(user)}
    models = load_config_or_empty(get_or_create_owner()).arena_models
    return [model for model in models if model.partition("/")[0] in usable]


def list_picker_entries(user: User) -> list[picker.PickerEntry]:
    """Each of the user's connections, with the models that the picker shows for it."""
    lists = ModelList.objects.values_list("provider", "ids")
    user_models, owner_models = (
        dict(lists.filter(owner=user)),
        dict(lists.filter(owner__is_superuser=True)),
    )
    return [
        picker.build_entry(
            provider, (owner_models if provider.grant_id else user_models).get(provider.name, [])
        )
        for provider in list_providers(user)
    ]


def get_model_choices(user: User) -> picker.ModelChoices:
    return picker.build_model_choices(list_picker_entries(user), get_config_error(user))
