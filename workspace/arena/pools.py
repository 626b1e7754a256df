"""The models that a user's battles draw from."""

from dataclasses import dataclass

from django.contrib.auth.models import User

from workspace import simulator
from workspace.arena.model_names import deduplicate_names
from workspace.arena.models import Pool
from workspace.arena.types import PoolOrigin
from workspace.common.errors import BadInput, Conflict
from workspace.connections.connection_settings import DEMO
from workspace.providers import services as providers
from workspace.spec.models import parse_spec

MAX_POOL_SIZE = 100


@dataclass(frozen=True, slots=True)
class ModelPool:
    models: list[str]
    origin: PoolOrigin


def get_pool(user: User) -> ModelPool:
    if configured := providers.list_arena_models(user):
        return ModelPool(deduplicate_names(configured), "configured")
    if stored_pool := Pool.objects.filter(owner=user).first():
        return ModelPool(deduplicate_names(stored_pool.chosen.split("\n")), "chosen")
    if all(provider["simulated"] for provider in providers.get_model_choices(user)["providers"]):
        return ModelPool([f"{DEMO}/{model}" for model in simulator.MODELS], "demo")
    # Battles cost money, so real models are used only if the user selects them.
    return ModelPool([], "unchosen")


def set_pool(user: User, models: list[str]) -> None:
    """Store `models` as the pool of `user`. An empty list deletes the stored pool."""
    if providers.list_arena_models(user):
        raise Conflict("The pool is set by [arena] models in providers.toml. Change it there.")
    models = deduplicate_names(models)
    if not models:
        Pool.objects.filter(owner=user).delete()
        return
    if not 2 <= len(models) <= MAX_POOL_SIZE:
        raise BadInput(
            f"A pool requires 2 to {MAX_POOL_SIZE} distinct models, got {len(models)}.",
            pointer="/models",
        )
    parse_spec({"models": models})
    for model in models:
        providers.resolve_endpoint(user, model)
    Pool.objects.update_or_create(owner=user, defaults={"chosen": "\n".join(models)})


def list_ready_models(user: User) -> list[str]:
    """Return the pool's models, excluding those with a configuration error such as no key."""
    pool = get_pool(user)
    if pool.origin == "unchosen":
        raise BadInput(
            "Choose at least two models on the Arena page, or list them under [arena] models "
            "in providers.toml."
        )
    problems = {model: _get_configuration_error(user, model) for model in pool.models}
    ready = [model for model, problem in problems.items() if not problem]
    if len(ready) < 2:
        causes = dict.fromkeys(filter(None, problems.values()))
        raise BadInput(" ".join(["A battle requires two usable models in the pool.", *causes]))
    return ready


def _get_configuration_error(user: User, model: str) -> str | None:
    try:
        return providers.resolve_endpoint(user, model).problem
    except BadInput as error:
        return str(error)
