"""A lane's verdict. Every page, command and export takes it from here."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, NotRequired

from typing_extensions import ReadOnly, TypedDict

from workspace.comparison.error_causes import ErrorCause, classify_error, is_inconclusive
from workspace.run_types import (
    BaseLane,
    BaseTurn,
    JudgeState,
    JudgeVerdict,
    LaneStatus,
    SerializedError,
    SerializedVerdict,
    Validity,
    VerdictCode,
    VerdictTone,
)

# code: (label, tone, icon). A null icon is drawn as a spinner.
_APPEARANCES: dict[VerdictCode, tuple[str, VerdictTone, str | None]] = {
    "queued": ("queued", "", "clock"),
    "running": ("running", "accent", None),
    "cancelled": ("stopped", "", "stop"),
    "interrupted": ("interrupted", "warn", "warning"),
    "error": ("error", "bad", "x"),
    "rejected": ("rejected", "bad", "x"),
    "malformed_call": ("malformed call", "bad", "x"),
    "passed": ("passed", "good", "check"),
    "failed": ("failed", "bad", "x"),
    "unjudged": ("unjudged", "warn", "warning"),
    "truncated": ("cut off", "warn", "warning"),
    "refused": ("refused", "warn", "warning"),
    "paused": ("paused", "warn", "warning"),
    "no_call": ("no call", "", "info"),
    "valid": ("valid", "good", "check"),
    "fixed": ("fixed", "warn", "check"),
    "invalid": ("invalid", "bad", "x"),
}
_CODE_BY_ERROR_CAUSE: dict[ErrorCause, VerdictCode] = {
    "model": "malformed_call",
    "case": "rejected",
}
_CODE_BY_STOP: dict[str, VerdictCode] = {
    "length": "truncated",
    "refusal": "refused",
    "paused": "paused",
}


class TurnSummary(NamedTuple):
    """The part of a turn that the verdict depends on."""

    stop: str | None
    call_validity: Sequence[bool | None]


class VerdictState(TypedDict):
    """The fields of a lane, other than its turns, that the verdict depends on."""

    status: ReadOnly[LaneStatus]
    error: ReadOnly[NotRequired[SerializedError | None]]
    passed: ReadOnly[NotRequired[bool | None]]
    failures: ReadOnly[NotRequired[list[str]]]
    judge: ReadOnly[NotRequired[JudgeState]]


def list_non_inherited_turns(lane: BaseLane) -> list[BaseTurn]:
    """Return the turns that `lane`'s model produced, without those that a fork inherited."""
    return [turn for turn in lane["turns"] if not turn.get("inherited")]


def summarize_turns(lane: BaseLane) -> list[TurnSummary]:
    return [
        TurnSummary(turn.get("stop"), [call["valid"] for call in turn["tool_calls"]])
        for turn in list_non_inherited_turns(lane)
    ]


def get_validity(non_inherited_turns: Iterable[TurnSummary]) -> Validity:
    """Calls in a turn that was stopped or failed are incomplete, so they are not counted."""
    turn_validity = [
        all(turn.call_validity)
        for turn in non_inherited_turns
        if turn.call_validity and turn.stop not in (None, "error")
    ]
    if not turn_validity:
        return "no_call"
    return "valid" if all(turn_validity) else "fixed" if turn_validity[-1] else "invalid"


def are_calls_valid(
    non_inherited_turns: Iterable[TurnSummary], error_kind: str | None
) -> bool | None:
    """Return whether all the lane's non-inherited calls are valid, or None if it made none."""
    if error_kind == "bad_call":
        return False
    validity = get_validity(non_inherited_turns)
    return None if validity == "no_call" else validity == "valid"


def are_lane_calls_valid(lane: BaseLane) -> bool | None:
    error = lane.get("error")
    return are_calls_valid(summarize_turns(lane), error["kind"] if error else None)


def build_verdict(code: VerdictCode) -> SerializedVerdict:
    label, tone, icon = _APPEARANCES[code]
    return {"code": code, "label": label, "tone": tone, "icon": icon}


def list_judge_verdicts(state: VerdictState) -> list[JudgeVerdict]:
    """Return the verdicts of the lane's judge, without its errors."""
    verdicts = state["judge"]["verdicts"] if "judge" in state else []
    return [verdict for verdict in verdicts if verdict["passed"] is not None]


def compute_verdict(
    state: VerdictState, non_inherited_turns: Sequence[TurnSummary]
) -> SerializedVerdict:
    if state["status"] not in ("done", "failed"):
        return build_verdict(state["status"])
    if (error := state.get("error")) or state["status"] == "failed":
        cause = classify_error(error) if error else "transient"
        return build_verdict(_CODE_BY_ERROR_CAUSE.get(cause, "error"))
    if state.get("passed") is not None:
        verdict = build_verdict("passed" if state["passed"] else "failed")
        if list_judge_verdicts(state):
            verdict["label"] += " (model-judged)"
        return verdict
    if is_inconclusive(state.get("passed"), bool(state.get("failures"))):
        return build_verdict("unjudged")
    last_stop = non_inherited_turns[-1].stop if non_inherited_turns else None
    return build_verdict(_CODE_BY_STOP.get(last_stop or "") or get_validity(non_inherited_turns))


def get_verdict(lane: BaseLane) -> SerializedVerdict:
    return compute_verdict(lane, summarize_turns(lane))
