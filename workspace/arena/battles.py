"""Starts battles, finalizes them when both lanes have finished, and serializes them."""

import random
from collections import Counter
from collections.abc import Sequence
from typing import Literal, cast

from django.contrib.auth.models import User
from django.db import transaction

from workspace.arena import anonymization, pools, tasks, toolsets
from workspace.arena.models import Battle, Vote
from workspace.arena.outcomes import UNRATED_REASONS, Winner
from workspace.arena.types import (
    BlindAnswers,
    BlindBattle,
    Contender,
    RatingChange,
    SerializedBattle,
    UnvotedBattle,
    VotedBattle,
    VoteOutcome,
)
from workspace.common.errors import BadInput
from workspace.common.json_text import JsonObject
from workspace.connections.connection_settings import DEMO
from workspace.run_types import SerializedLane
from workspace.runs import executors
from workspace.runs import services as runs
from workspace.runs.estimates import CostEstimate
from workspace.runs.models import Run
from workspace.runs.serializers import serialize_lanes
from workspace.spec.models import Spec

rng = random.SystemRandom()

_SIDES: tuple[Literal["a", "b"], ...] = ("a", "b")
RECENT_BATTLE_COUNT = 20  # failures in this many battles reduce a model's draw weight


def start_battle(owner: User, spec: Spec, kind: str = "other") -> Battle:
    if spec.models:
        raise BadInput("Omit `models`: a battle draws them from the pool.", pointer="/models")
    if spec.repeats != 1:
        raise BadInput(f"`repeats` must be 1 in a battle, got {spec.repeats}.", pointer="/repeats")
    if kind not in tasks.KINDS:
        raise BadInput(
            f"`kind` must be one of: {', '.join(tasks.KINDS)}. Got {kind!r}.", pointer="/kind"
        )
    return _draw_and_start_battle(owner, spec, kind, task="")


def start_built_in_battle(owner: User, task_id: str = "", kind: str = "") -> Battle:
    """Start a battle on `task_id`, or on the least played task of `kind` if it is empty."""
    candidates = [
        task
        for task in tasks.load_built_in_tasks().values()
        if task_id in ("", task.id) and kind in ("", task.kind)
    ]
    if not candidates:
        raise BadInput(f"No built-in task matches task={task_id!r} and kind={kind!r}.")
    battle_counts = Counter(Battle.objects.filter(owner=owner).values_list("task", flat=True))
    task = min(candidates, key=lambda candidate: (battle_counts[candidate.id], rng.random()))
    return _draw_and_start_battle(owner, task.spec, task.kind, task.id)


def start_rematch(battle: Battle) -> Battle:
    """Start a battle with the spec of `battle` and a newly drawn pair of models."""
    if not battle.drawn:
        raise BadInput("A rematch requires a battle whose models were drawn from the pool.")
    return _draw_and_start_battle(battle.owner, runs.get_spec(battle.run), battle.kind, battle.task)


def estimate_cost(owner: User, spec: Spec) -> CostEstimate:
    """Estimate `spec` on the pool's two most expensive models. The result names no model."""

    def estimate_models(models: Sequence[str]) -> CostEstimate:
        return runs.estimate_run(owner, spec.replace_fields(models=models))

    pool = pools.list_ready_models(owner)
    pool.sort(key=lambda model: estimate_models([model])["cost"] or 0)
    return estimate_models(pool[-2:]) | {"unpriced": []}


def _draw_and_start_battle(owner: User, spec: Spec, kind: str, task: str) -> Battle:
    from workspace.arena import ratings, tallies

    failures = _count_recent_failures(owner)
    pool = {model: 0.1 ** failures[model] for model in pools.list_ready_models(owner)}
    pair = ratings.draw_pair(tallies.load_counted_results(), pool, rng)
    if task and kind != tasks.NO_CALL and all(model.startswith(f"{DEMO}/") for model in pair):
        # Simulated models select a tool by keyword, and built-in prompts avoid those keywords.
        spec = spec.replace_fields(tool_choice="required")
    # Import the tools before the transaction, so that it does not wait for a server.
    return _create_battle(
        owner, executors.import_tools(owner, spec.replace_fields(models=pair)), kind, task
    )


@transaction.atomic
def _create_battle(owner: User, spec: Spec, kind: str, task: str) -> Battle:
    """Store the run and its battle atomically: a blind run is reachable only via its battle."""
    run = runs.start_run(owner, spec, kind=Run.Kind.BATTLE, blind=True).run
    a, b = run.lanes.all()
    toolset_name = toolsets.build_toolset_name(spec.neutral_tools)
    return Battle.objects.create(
        owner=owner,
        run=run,
        lane_a=a,
        lane_b=b,
        drawn=True,
        task=task,
        kind=kind,
        toolset=toolsets.BUILT_IN if task else toolsets.register_toolset(owner, toolset_name),
        simulated=a.simulated or b.simulated,
    )


def _count_recent_failures(owner: User) -> Counter[str]:
    """Count the recent failed battles of each model, to reduce its sampling weight.

    A failing model gets no votes, so its rating variance would otherwise keep that weight highest.
    """
    recent = Battle.objects.filter(owner=owner, drawn=True).order_by("-created")[
        :RECENT_BATTLE_COUNT
    ]
    return Counter(
        side["model"]
        for void, contenders in recent.values_list("void", "contenders")
        if void and void != anonymization.CANCELLED_REASON
        for side in contenders or ()
        if side["void"]
    )


def build_result_fields(
    lanes: Sequence[SerializedLane], void_reasons: Sequence[str] = ("", "")
) -> JsonObject:
    """Return the `Battle` fields for two finished `lanes`. An empty void reason means not void."""
    # Sorted, so that the order of two reasons does not identify their sides.
    void = " ".join(sorted(set(filter(None, void_reasons))))
    sides = zip(lanes, void_reasons, strict=True)
    contenders: list[Contender] = [
        {**anonymization.build_contender(lane), "void": bool(reason)} for lane, reason in sides
    ]
    turn_a, turn_b = (lane["turns"][-1]["id"] if lane["turns"] else None for lane in lanes)
    return {
        "void": void,
        "answers": None
        if void
        else anonymization.compare_answers(*map(anonymization.anonymize_lane, lanes)),
        "contenders": contenders,
        "turn_a": turn_a,
        "turn_b": turn_b,
        "pair": None if void else " ".join(sorted([str(turn_a), str(turn_b)])),
    }


def finalize_battle(battle: Battle) -> None:
    """Store the anonymized answers of `battle` once its run has finished. Idempotent."""
    if battle.contenders or battle.run.status == "running":
        return
    lanes = serialize_lanes(battle.run)
    leak_detector = anonymization.build_leak_detector(runs.get_spec(battle.run), lanes)
    fields = build_result_fields(
        lanes, [anonymization.get_void_reason(lane, leak_detector) for lane in lanes]
    )
    Battle.objects.filter(pk=battle.pk, contenders=None).update(**fields)
    battle.refresh_from_db(fields=list(fields))


def _upgrade_answers(battle: Battle, answers: BlindAnswers) -> BlindAnswers:
    if "verdict" in answers["a"]:
        return answers
    # Version 0.1.0 stored no verdict or inherited flag, and aligned the turns by index.
    for answer, lane in ((answers["a"], battle.lane_a), (answers["b"], battle.lane_b)):
        for turn in answer["turns"][: lane.turns.exclude(inherited="").count()]:
            turn["inherited"] = anonymization.INHERITED_FROM
    return anonymization.compare_answers(answers["a"]["turns"], answers["b"]["turns"])


def serialize_blind_battle(battle: Battle) -> BlindBattle:
    """Return the fields of `battle` that any voter, including a guest, may see before voting."""
    finalize_battle(battle)
    task = tasks.load_built_in_tasks().get(battle.task) if battle.task else None
    view: BlindBattle = {
        "id": str(battle.id),
        "status": "void" if battle.void else "ready" if battle.answers else "running",
        "kind": battle.kind,
        "task": {"id": task.id, "title": task.title, "look_for": task.look_for} if task else None,
        "simulated": battle.simulated,
        "question": anonymization.build_question(runs.get_spec(battle.run)),
    }
    if battle.void:
        view["reason"] = battle.void
    if battle.answers:
        view["answers"] = _upgrade_answers(battle, battle.answers)
        if conversation := anonymization.align_answers(view["answers"]):
            view["conversation"] = conversation
    return view


def serialize_battle(battle: Battle) -> SerializedBattle:
    view = cast(UnvotedBattle, {**serialize_blind_battle(battle), "drawn": battle.drawn})
    vote = battle.votes.filter(voter_user=battle.owner_id).first()
    if not battle.run.blind:
        view["run"] = battle.run.get_absolute_url()
    return cast(VotedBattle, {**view, **serialize_vote(battle, vote)}) if vote else view


def serialize_vote(battle: Battle, vote: Vote) -> VoteOutcome:
    """Serialize the owner's `vote`. Model names are omitted while the run is still blind."""
    view: VoteOutcome = {
        "status": "voted",
        "winner": cast(Winner, vote.winner),
        "rated": not vote.unrated,
        "unrated": UNRATED_REASONS.get(vote.unrated),
    }
    if not vote.held:
        changes: Sequence[RatingChange | None] = vote.change or [None, None]
        sides = zip(_SIDES, battle.contenders or (), changes, strict=True)
        view["models"] = {"a": vote.model_a, "b": vote.model_b}
        view["sides"] = {
            side: {
                "label": contender["label"],
                "local": contender["local"],
                "duration": contender["duration"],
                "cost": contender["cost"],
                "rating": change,
            }
            for side, contender, change in sides
        }
    return view
