"""Loads profiles from the presets and providers.toml, without API keys or a database."""

from typing import TYPE_CHECKING

from workspace.common.errors import BadInput
from workspace.data_dir import get_data_dir
from workspace.llm import catalog, lint
from workspace.llm.profile import Profile

if TYPE_CHECKING:
    from workspace.connections.connection_settings import Provider


def resolve_profiles(model: str | None) -> list[Profile]:
    """Return the profile of `model` (`provider/model` or `provider`), or all profiles if None."""
    configured = _load_configured_providers()
    provider_names = dict.fromkeys([*configured, *catalog.load_presets()])
    name, _, model_id = (model or "").partition("/")
    if name == "demo":
        from workspace import simulator

        return [simulator.get_endpoint(model_id).profile]
    if model is not None and name not in provider_names:
        raise BadInput(
            f'There is no provider "{name}". Available providers: {", ".join(provider_names)}.'
        )
    return [
        _get_connection_profile(configured[provider_name], model_id)
        if provider_name in configured
        else lint.get_preset_profile(provider_name, model_id)
        for provider_name in ([name] if model else provider_names)
    ]


def _load_configured_providers() -> "dict[str, Provider]":
    path = get_data_dir() / "providers.toml"
    if not path.exists():  # parsing it imports pydantic, which doubles the startup time
        return {}
    from workspace.connections import config

    return config.load_config(path).providers


def _get_connection_profile(provider: "Provider", model: str) -> Profile:
    host = provider.options.resolved_preset
    model_ids = provider.options.models or (host.models if host else ())
    return provider.build_endpoint(model or next(iter(model_ids), "")).profile
