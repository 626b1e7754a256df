"""Count the requests and the cost of a lane, including turns that failed or were replaced."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from workspace.client.costs import is_billable
from workspace.common.json_text import Json
from workspace.comparison.auxiliary_text import iter_roles
from workspace.run_types import SerializedLane, SerializedResponse, StoredReply


class LaneUsage(NamedTuple):
    column: int
    requests: int = 0
    # Requests that the provider may bill, but whose cost is unknown.
    requests_without_cost: int = 0
    cost: float = 0.0


def sum_turns(
    column: int, turns: Iterable[tuple[float | None, StoredReply, SerializedResponse | None]]
) -> tuple[LaneUsage, float | None]:
    """Return a lane's usage and its attempt's cost, from each turn's `cost`, `reply`, `response`.

    The attempt's cost is None if a complete reply has no price, or if only unpriced requests
    were billable.
    """
    requests = requests_without_cost = 0
    costs: list[float] = []
    has_unpriced_reply = False
    for cost, reply, stored_response in turns:
        # A turn recovered after a crash has no `response`.
        response: SerializedResponse = stored_response or {
            "status": None,
            "content_type": "",
            "attempts": 1,
        }
        requests += response["attempts"]
        if cost is not None:
            costs.append(cost)
        elif response["attempts"]:
            error_kind = reply["error"]["kind"] if reply["error"] else None
            requests_without_cost += is_billable(response["status"], error_kind)
            has_unpriced_reply |= reply["stop"] != "error"
    is_unknown = has_unpriced_reply or (requests_without_cost and not costs)
    usage = LaneUsage(column, requests, requests_without_cost, sum(costs, 0.0))
    return usage, None if is_unknown else usage.cost


def list_auxiliary_usage(lane: SerializedLane) -> dict[str, LaneUsage]:
    """Return the entries of `ResultCase.usage` for the lane's simulated user and judge."""
    return {
        f"{lane['id']}:{role}": LaneUsage(
            lane["column"], usage["requests"], usage["requests_without_cost"], usage["cost"]
        )
        for role, usage in iter_roles(lane)
    }


def load_usage(stored_usage: Mapping[str, Sequence[Json]]) -> dict[str, LaneUsage]:
    """Parse `ResultCase.usage`, keyed by lane ID, or by `ID:ROLE` for an auxiliary role."""
    return {lane_id: LaneUsage(*values) for lane_id, values in stored_usage.items()}
