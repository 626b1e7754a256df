"""Data for the Providers page. It reports whether a secret is set, never its value."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Literal, cast

from django.conf import settings
from django.contrib.auth.models import User
from typing_extensions import TypedDict

from workspace.common.json_text import JsonObject
from workspace.llm import catalog, dialects, textformats
from workspace.llm.catalog import Preset
from workspace.providers import connection_grants, picker, saved_connections, services
from workspace.providers.connection_grants import SerializedGrant


class BaseConnection(TypedDict):
    """`problem` is the configuration error that prevents requests, if any."""

    name: str
    title: str
    source: Literal["file", "environment", "saved", "lent"]
    models: list[str]
    problem: str | None


class GrantedConnection(BaseConnection):
    """A connection that the owner shares with the caller."""

    loan: SerializedGrant | None


class OwnedConnection(BaseConnection):
    """`headers` has names, never values. `options` is empty unless `source` is `saved`."""

    dialect: str
    address: str
    credential: Literal["key", "aws"] | None
    key_env: str
    headers: list[str]
    options: JsonObject


class UrlPlaceholder(TypedDict):
    """A `{name}` in a preset's `base_url`."""

    name: str
    title: str
    default: str
    choices: Sequence[str]
    envs: Sequence[str]
    help: str


class SerializedPreset(TypedDict):
    name: str
    title: str
    dialect: str
    base_url: str
    needs_key: bool
    key_envs: Sequence[str]
    key_page: str
    local: bool
    blanks: list[UrlPlaceholder]


class ProviderOverview(TypedDict):
    """`file` is the path of providers.toml (owner only), and `problem` is its error, if any."""

    connections: list[OwnedConnection | GrantedConnection]
    presets: list[SerializedPreset]
    dialects: Sequence[str]
    text_formats: Sequence[str]
    private_addresses: bool
    file: str | None
    problem: str | None


def build_overview(user: User) -> ProviderOverview:
    grants = {grant.pk: connection_grants.serialize_grant(grant) for grant in user.loans.all()}
    return {
        "connections": [
            _serialize_connection(entry, grants) for entry in services.list_picker_entries(user)
        ],
        "presets": [_serialize_preset(preset) for preset in catalog.load_presets().values()],
        "dialects": dialects.NAMES,
        "text_formats": textformats.names(),
        "private_addresses": saved_connections.can_reach_private_addresses(user),
        "file": str(settings.PROVIDERS_FILE) if user.is_superuser else None,
        "problem": services.get_config_error(user),
    }


def _serialize_connection(
    entry: picker.PickerEntry, grants: dict[int, SerializedGrant]
) -> OwnedConnection | GrantedConnection:
    provider = entry.provider
    common: BaseConnection = {
        "name": provider.name,
        "title": provider.title,
        "source": provider.source,
        "models": entry.models,
        "problem": provider.configuration_error,
    }
    if provider.grant_id:
        return {**common, "loan": grants.get(provider.grant_id)}
    options = provider.options
    return {
        **common,
        "dialect": options.resolved_dialect,
        "address": "" if provider.problem else options.resolved_url,
        "credential": "key" if provider.key else "aws" if provider.aws else None,
        "key_env": provider.key_env,
        "headers": list(provider.headers),
        "options": options.model_dump(exclude_defaults=True) if provider.source == "saved" else {},
    }


def _serialize_preset(preset: Preset) -> SerializedPreset:
    return {
        "name": preset.name,
        "title": preset.title,
        "dialect": preset.dialect,
        "base_url": preset.base_url,
        "needs_key": preset.needs_key,
        "key_envs": preset.key_envs,
        "key_page": preset.key_page,
        "local": preset.local,
        "blanks": [cast(UrlPlaceholder, asdict(variable)) for variable in preset.blanks],
    }
