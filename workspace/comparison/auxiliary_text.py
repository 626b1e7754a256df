"""Describes a lane's simulated user and judge in text, for the terminal, links and suites."""

from collections.abc import Iterator

from workspace.common.formatting import format_cost
from workspace.comparison.verdicts import VerdictState, list_judge_verdicts
from workspace.run_types import AuxiliaryRole, AuxiliaryState, AuxiliaryUsage, RequestCosts

ROLE_LABELS: dict[AuxiliaryRole, str] = {"simulated_user": "simulated user", "judge": "judge"}


def iter_roles(state: AuxiliaryState | None) -> Iterator[tuple[AuxiliaryRole, AuxiliaryUsage]]:
    if state and "simulated_user" in state:
        yield "simulated_user", state["simulated_user"]
    if state and "judge" in state:
        yield "judge", state["judge"]


def describe_role_cost(role: AuxiliaryRole, costs: RequestCosts) -> str:
    """An unknown cost is never formatted as zero."""
    amount = format_cost(costs["cost"]) if costs["cost"] > 0 else ""
    if costs["requests_without_cost"]:
        amount = f"at least {amount}" if amount else "cost unknown"
    return f"{ROLE_LABELS[role]}: {amount or 'no charge'}"


def list_role_costs(state: AuxiliaryState) -> list[str]:
    return [
        describe_role_cost(role, usage) for role, usage in iter_roles(state) if usage["requests"]
    ]


def list_judge_reasons(lane: VerdictState, *, passed_only: bool = False) -> list[str]:
    """Use `passed_only` beside the lane's `failures`, which have the reasons of unmet rubrics."""
    return [
        ("" if (index := verdict["step_index"]) is None else f"Step {index + 1}: ")
        + f"Rubric {'met' if verdict['passed'] else 'not met'} (model-judged): {verdict['reason']}"
        for verdict in list_judge_verdicts(lane)
        if verdict["passed"] or not passed_only
    ]
