"""Battles, queues and the pool."""

from typing import Any
from uuid import UUID

from ninja import Router, Status
from typing_extensions import TypedDict

from workspace.api.auth import ApiRequest
from workspace.api.runs import get_user_run
from workspace.api.specs import SPEC_BODY, parse_spec_body
from workspace.arena import battles, overview, pools, queues, voting
from workspace.arena.models import Battle, Queue
from workspace.arena.outcomes import Winner
from workspace.arena.types import PoolOrigin, SerializedBattle, SerializedQueue
from workspace.common.errors import Conflict
from workspace.runs import services as runs
from workspace.runs.estimates import CostEstimate
from workspace.runs.models import Run
from workspace.runtime.lookups import get_or_404
from workspace.spec.models import StrictModel

router = Router(tags=["Arena"])


class VoteBody(StrictModel):
    winner: Winner


class PoolBody(StrictModel):
    models: list[str]


class SerializedPool(TypedDict):
    models: list[str]
    origin: PoolOrigin


def get_owned_battle(request: ApiRequest, battle_id: UUID) -> Battle:
    return get_or_404(
        f"Battle {battle_id}",
        Battle.objects.select_related("run"),
        owner=request.auth,
        id=battle_id,
    )


def get_owned_queue(request: ApiRequest, queue_id: UUID) -> Queue:
    return get_or_404(f"Queue {queue_id}", Queue, owner=request.auth, id=queue_id)


@router.get("/arena", operation_id="get_arena_overview")
def get_arena_overview(request: ApiRequest) -> overview.ArenaOverview:
    """Returns the built-in tasks, the pool size, and the battles and runs awaiting your vote."""
    return overview.build_overview(request.auth)


@router.get("/arena/pool", operation_id="get_pool")
def get_pool(request: ApiRequest) -> SerializedPool:
    pool = pools.get_pool(request.auth)
    return {"models": pool.models, "origin": pool.origin}


@router.put("/arena/pool", operation_id="set_pool")
def set_pool(request: ApiRequest, body: PoolBody) -> SerializedPool:
    """Sets the models that your battles draw from, unless providers.toml does."""
    pools.set_pool(request.auth, body.models)
    return get_pool(request)


@router.post("/battles", response={201: Any}, openapi_extra=SPEC_BODY, operation_id="create_battle")
def start_battle(request: ApiRequest, kind: str = "other") -> Status[SerializedBattle]:
    """Starts a battle on a spec without `models`. Two models are drawn from the pool."""
    return Status(
        201,
        battles.serialize_battle(
            battles.start_battle(request.auth, parse_spec_body(request), kind)
        ),
    )


@router.post("/arena/battles", response={201: Any}, operation_id="create_built_in_battle")
def start_built_in_battle(
    request: ApiRequest, task: str = "", kind: str = ""
) -> Status[SerializedBattle]:
    """Starts a battle on the built-in `task`, or by default on your least played task."""
    return Status(
        201, battles.serialize_battle(battles.start_built_in_battle(request.auth, task, kind))
    )


@router.post("/arena/estimate", openapi_extra=SPEC_BODY, operation_id="estimate_battle")
def estimate_battle(request: ApiRequest) -> CostEstimate:
    """Estimates a battle on this spec between the pool's two most expensive models."""
    return battles.estimate_cost(request.auth, parse_spec_body(request))


@router.get("/battles/{battle_id}/estimate", operation_id="estimate_rematch")
def estimate_rematch(request: ApiRequest, battle_id: UUID) -> CostEstimate:
    """Estimates a rematch between the pool's two most expensive models."""
    return battles.estimate_cost(
        request.auth, runs.get_spec(get_owned_battle(request, battle_id).run)
    )


@router.get("/battles/{battle_id}", operation_id="get_battle")
def get_battle(request: ApiRequest, battle_id: UUID) -> SerializedBattle:
    """Returns a battle. `models` is present only after the vote."""
    return battles.serialize_battle(get_owned_battle(request, battle_id))


@router.post("/battles/{battle_id}/vote", operation_id="cast_vote")
def cast_vote(request: ApiRequest, battle_id: UUID, body: VoteBody) -> SerializedBattle:
    """Casts a vote. Returns 409 for a second vote, or if the battle is running or void."""
    battle = get_owned_battle(request, battle_id)
    voting.cast_vote(battle, voting.Voter.from_user(request.auth), body.winner)
    return battles.serialize_battle(battle)


@router.post("/battles/{battle_id}/rematch", response={201: Any}, operation_id="create_rematch")
def start_rematch(request: ApiRequest, battle_id: UUID) -> Status[SerializedBattle]:
    """Starts a battle with the same spec and a newly drawn pair of models."""
    return Status(
        201, battles.serialize_battle(battles.start_rematch(get_owned_battle(request, battle_id)))
    )


@router.post("/battles/{battle_id}/cancel", operation_id="cancel_battle")
def cancel_battle(request: ApiRequest, battle_id: UUID) -> SerializedBattle:
    """Stops both sides, which voids the battle."""
    runs.cancel_run(get_owned_battle(request, battle_id).run)
    return get_battle(request, battle_id)


@router.post("/battles/{battle_id}/reveal", operation_id="reveal_battle")
def reveal_battle(request: ApiRequest, battle_id: UUID) -> SerializedBattle:
    """Reveals the `run` without a vote, e.g. to inspect a void battle. A later vote is unrated."""
    battle = get_owned_battle(request, battle_id)
    voting.reveal_run(battle.run)
    return battles.serialize_battle(battle)


@router.post(
    "/queues", response={201: Any}, openapi_extra=SPEC_BODY, operation_id="create_blind_run"
)
def start_blind_run(request: ApiRequest) -> Status[SerializedQueue]:
    """Starts a run that stays hidden until you have voted on each pair that differs."""
    return Status(
        201, queues.serialize_queue(queues.start_blind_run(request.auth, parse_spec_body(request)))
    )


@router.post("/runs/{run_id}/queue", operation_id="create_queue_from_run")
def create_queue_from_run(request: ApiRequest, run_id: UUID) -> SerializedQueue:
    """Creates a queue of the run's differing lane pairs. Sends no provider request."""
    return queues.serialize_queue(
        queues.create_queue_from_run(request.auth, get_user_run(request, run_id))
    )


@router.post("/arena/queue", operation_id="create_queue_from_battles")
def create_queue_from_battles(request: ApiRequest) -> SerializedQueue:
    """Creates a queue of the battles that you have voted on, for a voting link."""
    return queues.serialize_queue(queues.create_queue_from_battles(request.auth))


@router.get("/queues/{queue_id}", operation_id="get_queue")
def get_queue(request: ApiRequest, queue_id: UUID) -> SerializedQueue:
    """Returns the next `battle` to vote on, or `results` after the last vote."""
    return queues.serialize_queue(get_owned_queue(request, queue_id))


def _get_queue_run(queue: Queue) -> Run:
    if queue.run is None:
        raise Conflict(f"Queue {queue.id} was not created from a single run.")
    return queue.run


@router.post("/queues/{queue_id}/cancel", operation_id="cancel_queue")
def cancel_queue(request: ApiRequest, queue_id: UUID) -> SerializedQueue:
    """Stops a blind run. The lanes that had answered are paired."""
    runs.cancel_run(_get_queue_run(get_owned_queue(request, queue_id)))
    return get_queue(request, queue_id)


@router.post("/queues/{queue_id}/reveal", operation_id="reveal_queue")
def reveal_queue(request: ApiRequest, queue_id: UUID) -> SerializedQueue:
    """Reveals a blind run early. Existing votes are rated, and your later votes are not."""
    voting.reveal_run(_get_queue_run(get_owned_queue(request, queue_id)))
    return get_queue(request, queue_id)
