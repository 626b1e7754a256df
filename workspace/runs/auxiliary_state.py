"""Reads and updates `Lane.auxiliary`: the state of a lane's simulated user and judge."""

from collections.abc import Sequence
from typing import Literal

from workspace.comparison.auxiliary_text import iter_roles
from workspace.run_types import (
    AuxiliaryRole,
    AuxiliaryState,
    AuxiliaryUsage,
    JudgeState,
    JudgeVerdict,
    SimulatedUserState,
)
from workspace.runs.models import Lane
from workspace.spec.expectations import RubricVerdict


def _build_usage(model: str) -> AuxiliaryUsage:
    return {
        "model": model,
        "status": "idle",
        "requests": 0,
        "requests_without_cost": 0,
        "cost": 0.0,
        "highest_cost": None,
    }


def get_or_create_simulated_user(lane: Lane, model: str) -> SimulatedUserState:
    lane.auxiliary = lane.auxiliary or {}
    return lane.auxiliary.setdefault(
        "simulated_user", {**_build_usage(model), "ended_after_turn": None, "error": None}
    )


def get_or_create_judge(lane: Lane, model: str) -> JudgeState:
    lane.auxiliary = lane.auxiliary or {}
    return lane.auxiliary.setdefault("judge", {**_build_usage(model), "verdicts": []})


def find_unanswered_roles(lane: Lane) -> dict[AuxiliaryRole, AuxiliaryUsage]:
    """Return the roles whose last request failed, or has no answer yet."""
    return {role: usage for role, usage in iter_roles(lane.auxiliary) if usage["status"] != "idle"}


def _list_verdicts(lane: Lane) -> list[JudgeVerdict]:
    return (
        lane.auxiliary["judge"]["verdicts"] if lane.auxiliary and "judge" in lane.auxiliary else []
    )


def get_rubric_verdicts(lane: Lane) -> dict[str, RubricVerdict]:
    return {
        verdict["pointer"]: RubricVerdict(verdict["passed"], verdict["reason"])
        for verdict in _list_verdicts(lane)
    }


def find_simulated_user(lane: Lane) -> SimulatedUserState | None:
    return lane.auxiliary.get("simulated_user") if lane.auxiliary else None


def get_simulated_user_error(lane: Lane) -> str | None:
    simulated_user = find_simulated_user(lane)
    return simulated_user["error"] if simulated_user else None


def clear_errors(lane: Lane, status: Literal["idle", "pending"] = "idle") -> None:
    """Discard the failed and unanswered requests, so that they can be sent again."""
    for usage in find_unanswered_roles(lane).values():
        usage["status"] = status
    verdicts = _list_verdicts(lane)
    verdicts[:] = [verdict for verdict in verdicts if verdict["passed"] is not None]
    if simulated_user := find_simulated_user(lane):
        simulated_user["error"] = None


def discard_outdated_answers(lane: Lane, turn_index: int, step_ranges: Sequence[range]) -> None:
    """Discard what a new turn at `turn_index` invalidates. Only earlier steps keep verdicts."""
    clear_errors(lane)
    verdicts = _list_verdicts(lane)
    verdicts[:] = [
        verdict
        for verdict in verdicts
        if (index := verdict["step_index"]) is not None
        and index < len(step_ranges)
        and step_ranges[index].stop == verdict["turn_count"] <= turn_index
    ]
    simulated_user = find_simulated_user(lane)
    if simulated_user and (simulated_user["ended_after_turn"] or 0) > turn_index:
        simulated_user["ended_after_turn"] = None


def serialize_state(lane: Lane) -> AuxiliaryState:
    """Return a copy. Verdicts are omitted unless the lane is done, since they may be outdated."""
    state, serialized = lane.auxiliary or {}, AuxiliaryState()
    if "simulated_user" in state:
        serialized["simulated_user"] = state["simulated_user"].copy()
    if "judge" in state:
        verdicts = state["judge"]["verdicts"] if lane.status == Lane.Status.DONE else []
        serialized["judge"] = {**state["judge"], "verdicts": list(verdicts)}
    return serialized
