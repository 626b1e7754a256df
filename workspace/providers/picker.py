"""The model picker's options and default selection."""

import re
from itertools import chain, zip_longest
from typing import NamedTuple

from typing_extensions import TypedDict

from workspace import simulator
from workspace.connections.connection_settings import DEMO, Provider

DEFAULT_COLUMNS = 4
PREFERRED_PRESETS = ("anthropic", "openai", "gemini")
NON_CHAT_MODEL = re.compile(
    r"embed|rerank|moderation|whisper|transcribe|tts|dall-e|imagen|gpt-image|realtime"
    r"|(^|/)(bge|veo|sora)-|minilm",
    re.IGNORECASE,
)


class PickerEntry(NamedTuple):
    provider: Provider
    models: list[str]
    preferred: list[str]  # candidates for the default selection, in priority order


class ProviderModels(TypedDict):
    name: str
    title: str
    simulated: bool
    local: bool
    lent: bool
    models: list[str]


class ModelChoices(TypedDict):
    """`default` is the initial selection. `problem` is the error in providers.toml, if any."""

    providers: list[ProviderModels]
    default: list[str]
    problem: str | None


def build_entry(provider: Provider, discovered_models: list[str]) -> PickerEntry:
    options = provider.options
    # A preset's models may not be installed on a local server.
    preset_models = (
        list(options.resolved_preset.models)
        if options.resolved_preset and not provider.local
        else []
    )
    chat_models = [model for model in discovered_models if not NON_CHAT_MODEL.search(model)]
    if options.base_url and chat_models:
        preset_models = [model for model in preset_models if model in chat_models]
    models = list(dict.fromkeys([*options.models, *preset_models, *chat_models]))
    # Each model that a local server loads uses memory, so select fewer by default.
    return PickerEntry(
        provider,
        models,
        options.models or (preset_models or chat_models)[: 2 if provider.local else 3],
    )


def build_model_choices(entries: list[PickerEntry], config_error: str | None) -> ModelChoices:
    serialized = [
        _serialize_provider(
            provider.name,
            provider.title,
            models,
            local=provider.local,
            is_shared=provider.grant_id is not None,
        )
        for provider, models, _ in entries
    ]
    simulated = _serialize_provider(DEMO, "Demo (simulated)", list(simulator.MODELS), local=False)
    return {
        "providers": [*serialized, simulated],
        "default": _select_default_models(entries),
        "problem": config_error,
    }


def _serialize_provider(
    name: str, title: str, models: list[str], *, local: bool, is_shared: bool = False
) -> ProviderModels:
    return {
        "name": name,
        "title": title,
        "simulated": name == DEMO,
        "local": local,
        "lent": is_shared,
        "models": models,
    }


def _select_default_models(entries: list[PickerEntry]) -> list[str]:
    """Select up to DEFAULT_COLUMNS preferred models, round-robin across providers."""
    by_account: dict[str, PickerEntry] = {}
    for entry in sorted(filter(_is_default_candidate, entries), key=_get_sort_key):
        # One variable can enable two APIs of a vendor, which have the same models.
        variable = entry.provider.key_env if entry.provider.source == "environment" else ""
        by_account.setdefault(variable or entry.provider.name, entry)
    if not by_account:
        return [f"{DEMO}/{model}" for model in simulator.MODELS]
    ranked = [
        [f"{provider.name}/{model}" for model in preferred]
        for provider, _, preferred in by_account.values()
    ]
    return list(filter(None, chain.from_iterable(zip_longest(*ranked))))[:DEFAULT_COLUMNS]


def _is_default_candidate(entry: PickerEntry) -> bool:
    provider = entry.provider
    # AWS credentials or an Ollama cloud key in the environment are often for other programs.
    is_incidental = provider.source == "environment" and (provider.aws or not entry.preferred)
    return not (provider.configuration_error or is_incidental)


def _get_sort_key(entry: PickerEntry) -> tuple[bool, bool]:
    from_environment = entry.provider.source == "environment"
    return from_environment, from_environment and entry.provider.name not in PREFERRED_PRESETS
