"""Groups lanes by behaviour, and chooses the reference that all others are compared with."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from workspace.comparison.behaviours import (
    ArgumentPath,
    Behaviour,
    extract_behaviour,
    find_skipped_messages,
    get_skipped_messages,
    has_answered,
)
from workspace.comparison.states import get_final_state, group_by_state
from workspace.comparison.verdicts import are_lane_calls_valid
from workspace.run_types import BaseLane


@dataclass(frozen=True, slots=True)
class BehaviourGroup:
    """Lanes with equal behaviour and final state. `behaviour` is that of the first lane."""

    behaviour: Behaviour
    lanes: list[BaseLane]


def has_no_invalid_calls(lane: BaseLane) -> bool:
    return are_lane_calls_valid(lane) is not False


def _merge_partial_groups(groups: Sequence[BehaviourGroup]) -> list[BehaviourGroup]:
    """A provider error is no disagreement, so a group with skipped messages joins the complete
    group that it equals in the other messages, if there is exactly one."""
    groups_by_skipped: dict[frozenset[int], list[BehaviourGroup]] = defaultdict(list)
    for group in groups:
        groups_by_skipped[get_skipped_messages(group.behaviour)].append(group)
    complete_groups = groups_by_skipped.pop(frozenset(), [])

    def omit_messages(group: BehaviourGroup, message_indexes: frozenset[int]) -> Behaviour:
        return tuple(step for step in group.behaviour if step.message_index not in message_indexes)

    unmerged_groups = []
    for skipped_messages, partial_groups in groups_by_skipped.items():
        candidates: dict[Behaviour, list[BehaviourGroup]] = defaultdict(list)
        for group in complete_groups:
            candidates[omit_messages(group, skipped_messages)].append(group)
        for group in partial_groups:
            matches = candidates[omit_messages(group, skipped_messages)]
            if len(matches) == 1:
                matches[0].lanes.extend(group.lanes)
            else:
                unmerged_groups.append(group)
    return complete_groups + unmerged_groups


def _split_by_state(group: BehaviourGroup) -> list[BehaviourGroup]:
    """A lane with no final state stays with the most common state."""
    state_groups = group_by_state(group.lanes)
    if len(state_groups) < 2:
        return [group]
    state_groups.sort(key=lambda lanes: (-len(lanes), min(lane["label"] for lane in lanes)))
    state_groups[0] += (lane for lane in group.lanes if get_final_state(lane) is None)
    for lanes in state_groups:
        lanes.sort(key=lambda lane: len(find_skipped_messages(lane)))
    return [BehaviourGroup(extract_behaviour(lanes[0]), lanes) for lanes in state_groups]


def _collect_features(
    group: BehaviourGroup,
) -> set[tuple[int, str, tuple[ArgumentPath, str] | None]]:
    return {
        (step.message_index, call.name, leaf)
        for step in group.behaviour
        for call in step.calls
        for leaf in (None, *call.leaves.items())
    }


def _compute_distances(groups: Sequence[BehaviourGroup]) -> list[int]:
    """For each group, its number of differing calls and arguments summed over all lanes, less a
    constant. Counting each feature once keeps this linear in the number of groups."""
    features = [_collect_features(group) for group in groups]
    lane_counts: Counter[object] = Counter()
    for group, group_features in zip(groups, features, strict=True):
        lane_counts.update(dict.fromkeys(group_features, len(group.lanes)))
    total = sum(len(group.lanes) for group in groups)
    return [sum(total - 2 * lane_counts[feature] for feature in items) for items in features]


def group_lanes(
    lanes: Sequence[BaseLane], baseline_column: int | None = None
) -> list[BehaviourGroup]:
    """Return the groups with the reference first. Their order does not depend on column order."""
    lanes_by_behaviour: dict[Behaviour, list[BaseLane]] = defaultdict(list)
    for lane in filter(has_answered, lanes):
        lanes_by_behaviour[extract_behaviour(lane)].append(lane)
    groups = _merge_partial_groups([BehaviourGroup(*item) for item in lanes_by_behaviour.items()])
    groups = [part for group in groups for part in _split_by_state(group)]

    def get_rank(group: BehaviourGroup) -> tuple[int, int, bool, bool]:
        return (
            len(get_skipped_messages(group.behaviour)),
            -len(group.lanes),
            not any(lane.get("passed") for lane in group.lanes),
            not has_no_invalid_calls(group.lanes[0]),
        )

    def get_reference_rank(index: int) -> tuple[object, ...]:
        group = groups[index]
        return (
            get_rank(group),
            distances[index],
            all(lane["column"] != baseline_column for lane in group.lanes),
            not any(step.calls for step in group.behaviour),
        )

    groups.sort(key=lambda group: (get_rank(group), min(lane["label"] for lane in group.lanes)))
    # With two groups, the distances follow from the lane counts.
    distances = _compute_distances(groups) if len(groups) > 2 else [0] * len(groups)
    if groups:
        groups.insert(0, groups.pop(min(range(len(groups)), key=get_reference_rank)))
    return groups
