"""Estimates what requests will cost before they are sent."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NotRequired

from django.contrib.auth.models import User
from typing_extensions import TypedDict

from workspace.client import costs
from workspace.common import json_text
from workspace.connections.endpoint import Endpoint
from workspace.llm.types import Message, Request, Text, UserMessage
from workspace.providers import services as providers
from workspace.runs import columns, executors
from workspace.spec.judging import find_step_ranges
from workspace.spec.models import Column, Spec

# Assumed sizes, in characters, of what one turn adds to the next request.
_REPLY_LENGTH = 1750
_RESULT_LENGTH = 4000
_MAX_PLACEHOLDER_LENGTH = 8_000_000  # about two million tokens: a very large context window


class CostRange(TypedDict):
    """Costs are in US dollars, exclude the `unpriced` models, and are null if none is priced."""

    cost: float | None
    cost_high: float | None
    unpriced: list[str]
    simulated: bool
    min_requests: NotRequired[int]  # present if `steps` make it more than one for each lane


class CostEstimate(CostRange):
    lanes: int


@dataclass(frozen=True, slots=True)
class LaneGroup:
    """`lane_count` lanes of one column, which each send `history` after the spec's messages."""

    column: int
    lane_count: int
    history: Sequence[Message] = ()


@dataclass(slots=True)
class EstimateTotals:
    """The sums over lanes. Each cost list has one entry for each priced model of each group."""

    lane_count: float = 0
    min_requests: float = 0
    max_requests: float = 0
    low_costs: list[float] = field(default_factory=list)
    high_costs: list[float] = field(default_factory=list)
    unpriced_models: dict[str, None] = field(default_factory=dict)
    is_simulated: bool = True

    def add_lanes(
        self,
        owner: User,
        spec: Spec,
        column: Column,
        lane_count: float,
        history: Sequence[Message] = (),
        *,
        run_tools: bool,
    ) -> None:
        """Add `lane_count` lanes of `column`, with their simulated user's and judge's requests."""
        self.lane_count += lane_count
        for series in _iter_request_series(owner, spec, column, history, run_tools=run_tools):
            endpoint = series.endpoint
            self.min_requests += lane_count * series.min_count
            self.max_requests += lane_count * series.max_count
            self.is_simulated &= endpoint.simulated
            if cost_range := series.estimate_cost_range():
                self.low_costs.append(lane_count * cost_range[0])
                self.high_costs.append(lane_count * cost_range[1])
            elif not (endpoint.local or endpoint.simulated):
                self.unpriced_models[series.model] = None

    def serialize_costs(self) -> CostRange:
        costs_json: CostRange = {
            "cost": sum(self.low_costs) if self.low_costs else None,
            "cost_high": sum(self.high_costs) if self.high_costs else None,
            "unpriced": list(self.unpriced_models),
            "simulated": self.is_simulated,
        }
        if round(self.min_requests) > round(self.lane_count):
            costs_json["min_requests"] = round(self.min_requests)
        return costs_json


@dataclass(frozen=True, slots=True)
class _RequestSeries:
    """Requests to one model, of which each is `growth` characters longer than the previous one."""

    model: str
    endpoint: Endpoint
    first_request: Request
    min_count: int
    max_count: int
    growth: int

    def estimate_cost_range(self) -> tuple[float, float] | None:
        """Return the cost of `min_count` and of `max_count` requests, or None without a price."""
        if (first_cost := costs.estimate_cost(self.endpoint, self.first_request)) is None:
            return None
        increment = 0.0
        if self.max_count > 1:
            second_request = _append_placeholder(self.first_request, self.growth)
            second_cost = costs.estimate_cost(self.endpoint, second_request) or first_cost
            increment = second_cost - first_cost
        low, high = (
            first_cost * count + increment * count * (count - 1) / 2
            for count in (self.min_count, self.max_count)
        )
        return low, high


def _append_placeholder(request: Request, length: int) -> Request:
    placeholder = Text("x" * min(length, _MAX_PLACEHOLDER_LENGTH))
    return replace(request, messages=(*request.messages, UserMessage((placeholder,))))


def _estimate_turn_length(spec: Spec, turns_per_message: int) -> int:
    """Return the length of one reply, the largest tool result and a share of a user message."""
    result_lengths = [
        len(json_text.dump_bytes([rule.result, rule.error]))
        for rules in spec.results.values()
        for rule in rules
    ]
    result_length = max([*result_lengths, _RESULT_LENGTH if spec.mcp or spec.environment else 0])
    prompt_lengths = [len(step.prompt) for step in spec.steps[1:]]
    message_length = max([*prompt_lengths, _REPLY_LENGTH if spec.simulated_user else 0])
    return _REPLY_LENGTH + result_length + message_length // turns_per_message


def _iter_request_series(
    owner: User, spec: Spec, column: Column, history: Sequence[Message], *, run_tools: bool
) -> Iterator[_RequestSeries]:
    endpoint, request = columns.resolve_column(owner, spec, column)
    request = replace(request, messages=(*request.messages, *history))
    # An environment can be configured to run its calls without `run_tools`.
    has_results = spec.results or spec.environment or (run_tools and spec.mcp)
    turns_per_message = spec.resolve_controls(column).max_turns if has_results else 1
    # The message that this request answers, and the steps that follow it.
    sent_step_count = len(find_step_ranges(spec, [(), *((message,) for message in history)]))
    step_count = 1 + len(spec.steps) - sent_step_count
    user = spec.simulated_user
    message_count = step_count + (user.max_messages if user else 0)
    turn_count = message_count * turns_per_message
    growth = _estimate_turn_length(spec, turns_per_message)
    yield _RequestSeries(column.model, endpoint, request, step_count, turn_count, growth)

    def build_series(model: str, added_length: int, count: int, growth: int) -> _RequestSeries:
        first_request = _append_placeholder(Request(model, request.messages), added_length)
        model_endpoint = providers.resolve_endpoint(owner, model)
        return _RequestSeries(model, model_endpoint, first_request, 0, count, growth)

    if user:
        message_growth = growth * turns_per_message
        first_length = len(user.instructions) + message_growth
        yield build_series(user.model, first_length, user.max_messages, message_growth)
    if spec.judge and (rubrics := spec.rubrics):
        rubric_length = max(len(rubric.text) for rubric in rubrics)
        yield build_series(spec.judge, rubric_length + growth * turn_count, len(rubrics), 0)


def estimate_lanes(
    owner: User, spec: Spec, groups: Iterable[LaneGroup], *, run_tools: bool = False
) -> CostEstimate:
    """Estimate `cost` for one turn per lane and step, and `cost_high` for all automatic ones."""
    totals = EstimateTotals()
    for group in groups:
        column = spec.models[group.column]
        totals.add_lanes(owner, spec, column, group.lane_count, group.history, run_tools=run_tools)
    return {"lanes": round(totals.lane_count), **totals.serialize_costs()}


def add_environment_tools(owner: User, spec: Spec) -> Spec:
    """The tools of an environment can be most of a request, and listing them is cached."""
    return executors.import_tools(owner, spec) if spec.environment else spec


def estimate_new_run(
    owner: User, spec: Spec, history: Sequence[Message] = (), *, run_tools: bool = False
) -> CostEstimate:
    spec = add_environment_tools(owner, spec)
    groups = (LaneGroup(column, spec.repeats, history) for column in range(len(spec.models)))
    return estimate_lanes(owner, spec, groups, run_tools=run_tools)
