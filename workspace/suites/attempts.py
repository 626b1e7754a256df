"""The outcome of one lane of one case (an attempt), and per-column totals of attempts."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from workspace.common.json_text import Json
from workspace.comparison import extract_behaviour
from workspace.comparison.auxiliary_text import list_judge_reasons
from workspace.comparison.error_causes import is_judged
from workspace.run_types import RequestCosts, SerializedLane
from workspace.suites.significance import PassCount
from workspace.suites.usage import LaneUsage

Outcome = Literal["passed", "failed", "outage"]
MAX_REASON_LENGTH = 1000


class LaneWithCost(SerializedLane):
    cost: float | None


class Attempt(NamedTuple):
    column: int
    repeat: int
    outcome: Outcome
    reason: str = ""
    calls: int = 0
    valid_calls: int = 0
    seconds: float | None = None
    cost: float | None = None
    behaviour: str = ""  # a hash that is equal for attempts with the same calls
    judge_reason: str = ""  # empty unless a model judged a rubric


class CaseAttempts(NamedTuple):
    name: str
    category: str
    attempts: list[Attempt]

    def count_outcomes(self, column: int) -> PassCount:
        """Count the passed and judged attempts of `column`. Provider errors are not judged."""
        outcomes = [attempt.outcome for attempt in self.attempts if attempt.column == column]
        return PassCount(outcomes.count("passed"), len(outcomes) - outcomes.count("outage"))


@dataclass(slots=True)
class ColumnTotals:
    passed: int = 0
    failed: int = 0
    outages: int = 0
    cost: float = 0.0  # of the attempts whose price is known
    unpriced: int = 0
    # Of all requests, including those of lanes that were stopped or interrupted.
    requests: int = 0
    requests_without_cost: int = 0
    spent: float = 0.0
    # By role: the requests of simulated users and judges, which the fields above exclude.
    auxiliary: dict[str, RequestCosts] = field(default_factory=dict)
    model_judged: int = 0

    def add_attempt(self, attempt: Attempt, sign: int = 1) -> None:
        self.passed += sign * (attempt.outcome == "passed")
        self.failed += sign * (attempt.outcome == "failed")
        self.outages += sign * (attempt.outcome == "outage")
        self.cost += sign * (attempt.cost or 0.0)
        self.unpriced += sign * (attempt.cost is None and attempt.outcome != "outage")
        self.model_judged += sign * bool(attempt.judge_reason)

    def add_usage(self, usage: LaneUsage, sign: int = 1) -> None:
        self.requests += sign * usage.requests
        self.requests_without_cost += sign * usage.requests_without_cost
        self.spent += sign * usage.cost

    def add_auxiliary_usage(self, role: str, usage: LaneUsage, sign: int = 1) -> None:
        costs = self.auxiliary.setdefault(
            role, {"requests": 0, "requests_without_cost": 0, "cost": 0.0}
        )
        costs["requests"] += sign * usage.requests
        costs["requests_without_cost"] += sign * usage.requests_without_cost
        costs["cost"] += sign * usage.cost

    @property
    def attempt_count(self) -> int:
        return self.passed + self.failed + self.outages


def build_attempts(lanes: Iterable[LaneWithCost]) -> list[Attempt]:
    """Return an attempt for each lane that is done or failed, skipping all other lanes."""
    return [_build_attempt(lane) for lane in lanes if lane["status"] in ("done", "failed")]


def _build_attempt(lane: LaneWithCost) -> Attempt:
    outcome: Outcome = "outage" if not is_judged(lane) else "passed" if lane["passed"] else "failed"
    error = lane["error"]
    is_malformed_call = error is not None and error["kind"] == "bad_call"
    reasons = [error["message"]] if error and not is_malformed_call else lane["failures"]
    turns = lane["turns"]
    calls = [call for turn in turns for call in turn["tool_calls"]]
    return Attempt(
        column=lane["column"],
        repeat=lane["repeat"],
        outcome=outcome,
        reason=" ".join(reasons)[:MAX_REASON_LENGTH],
        # A malformed call that the provider reported as an error counts as an invalid call.
        calls=len(calls) + is_malformed_call,
        valid_calls=sum(bool(call["valid"]) for call in calls),
        seconds=round(sum(turn["duration"] or 0.0 for turn in turns), 4),
        cost=lane["cost"],
        behaviour=hashlib.blake2b(
            ascii(extract_behaviour(lane)).encode(), digest_size=6
        ).hexdigest(),
        judge_reason=""
        if outcome == "outage"
        else " ".join(list_judge_reasons(lane))[:MAX_REASON_LENGTH],
    )


def load_attempts(stored_attempts: Sequence[Sequence[Json]]) -> list[Attempt]:
    return [Attempt(*values) for values in stored_attempts]
