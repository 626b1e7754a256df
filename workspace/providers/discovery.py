"""Fetch and store a provider's model list, only on an explicit user request."""

from collections.abc import Callable

from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied

from workspace.common.errors import BadInput
from workspace.connections.endpoint import Endpoint
from workspace.providers import saved_connections, services
from workspace.providers.models import ModelList

ListModels = Callable[[Endpoint], list[str]]
OLLAMA = "ollama"


def refresh_models(user: User, name: str, list_models: ListModels) -> list[str]:
    provider = services.get_provider(user, name)
    if provider.grant_id:
        raise PermissionDenied("Only the owner can test a shared connection.")
    ids = list_models(provider.build_endpoint(""))
    _save_model_list(user, name, ids)
    return ids


def connect_ollama(user: User, list_models: ListModels) -> list[str]:
    """Return Ollama's models. Save the connection only if Ollama responds with at least one."""
    if any(
        existing.name == OLLAMA and existing.source != "environment"
        for existing in services.list_providers(user)
    ):
        return refresh_models(user, OLLAMA, list_models)
    provider = services.get_provider(user, OLLAMA)
    try:
        ids = list_models(provider.build_endpoint(""))
    except BadInput as error:
        location = "" if provider.problem else f" at {provider.options.resolved_url}"
        raise BadInput(f"Could not connect to Ollama{location}. {error}") from None
    if not ids:
        raise BadInput("Ollama is running, but has no model yet. Try `ollama pull qwen3`.")
    draft = saved_connections.ProviderDraft(preset=OLLAMA, base_url=provider.options.base_url)
    saved_connections.save_provider(user, OLLAMA, draft)
    _save_model_list(user, OLLAMA, ids)
    return ids


def _save_model_list(user: User, name: str, ids: list[str]) -> None:
    defaults = {"ids": ids}
    ModelList.objects.update_or_create(owner=user, provider=name, defaults=defaults)
