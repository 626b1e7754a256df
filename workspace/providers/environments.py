"""Resolves an environment's name for a user. Only the operator defines environments."""

from collections.abc import Iterable
from pathlib import Path

from django.contrib.auth.models import User
from typing_extensions import TypedDict

from workspace.accounts.services import get_or_create_owner
from workspace.common.errors import BadInput
from workspace.connections.environment_definitions import (
    EnvironmentDefinition,
    parse_environment_options,
)
from workspace.providers import services
from workspace.providers.models import EnvironmentGrant
from workspace.runtime.runtime import Component, get_runtime


class SerializedEnvironment(TypedDict):
    name: str
    auto_approve: bool


class CommandLineEnvironments(Component):
    """The definitions from `--environment`. Only the owner can use them, in this process."""

    def __init__(self) -> None:
        self.definitions: dict[str, EnvironmentDefinition] = {}


def define_from_options(options: Iterable[str]) -> None:
    """Define the environments in `options`, which take precedence over providers.toml."""
    definitions = parse_environment_options(options, Path.cwd())
    get_runtime().get_component(CommandLineEnvironments).definitions = definitions


def list_definitions(user: User) -> dict[str, EnvironmentDefinition]:
    """Return the environments that `user` can use: for a member, those that the owner shares."""
    if user.is_superuser:
        command_line = get_runtime().get_component(CommandLineEnvironments).definitions
        return services.load_config_or_empty(user).environments | command_line
    if not (shared_names := list_shared_names(user)):
        return {}
    configured = services.load_config_or_empty(get_or_create_owner()).environments
    return {name: configured[name] for name in shared_names if name in configured}


def serialize_environments(user: User) -> list[SerializedEnvironment]:
    """Omit the target and `env`, which are private."""
    definitions = list_definitions(user).values()
    return [{"name": item.name, "auto_approve": item.auto_approve} for item in definitions]


def get_definition(user: User, name: str) -> EnvironmentDefinition:
    definitions = list_definitions(user)
    if name in definitions:
        return definitions[name]
    if config_error := services.get_config_error(user):
        raise BadInput(config_error)
    available = f" Available: {', '.join(definitions)}." if definitions else ""
    next_step = (
        "Define it in providers.toml, or with --environment NAME=TARGET."
        if user.is_superuser
        else "Ask the owner to share it on the Team page."
    )
    raise BadInput(
        f'Unknown environment "{name[:80]}".{available} {next_step}', pointer="/environment"
    )


def list_shared_names(member: User) -> list[str]:
    grants = EnvironmentGrant.objects.filter(member=member)
    return list(grants.values_list("environment", flat=True))


def share_environment(owner: User, member: User, name: str) -> None:
    if name not in services.load_operator_config(owner).environments:
        raise BadInput(f'Environment "{name[:80]}" was not found, so it cannot be shared.')
    EnvironmentGrant.objects.get_or_create(member=member, environment=name)
