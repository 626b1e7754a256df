"""Builds the finding: the sentences that summarize a comparison."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

from workspace.common.text import truncate_text
from workspace.comparison.behaviours import (
    Behaviour,
    BehaviourStep,
    find_skipped_messages,
    has_answered,
)
from workspace.comparison.differences import BehaviourDifference
from workspace.comparison.error_causes import is_judged
from workspace.comparison.grouping import BehaviourGroup
from workspace.comparison.matrix import MAX_VALUE_LENGTH
from workspace.comparison.states import get_final_state, iter_state_differences
from workspace.comparison.types import ArgumentValue
from workspace.comparison.user_messages import MessageScript, count_user_messages
from workspace.comparison.verdicts import (
    get_validity,
    get_verdict,
    list_judge_verdicts,
    summarize_turns,
)
from workspace.run_types import BaseLane

MAX_LISTED = 3
MAX_NAME_LENGTH = 60

# ending: (singular phrase, plural phrase)
ENDING_PHRASES = {
    "refusal": ("refuses", "refuse"),
    "length": ("runs out of tokens", "run out of tokens"),
    "bad_call": ("writes a malformed call", "write a malformed call"),
    "": ("answers in full", "answer in full"),
}
# Keyed by verdict code.
UNANSWERED_PHRASES = {
    "rejected": ("had its request rejected", "had their requests rejected"),
    "error": ("failed", "failed"),
    "cancelled": ("was stopped", "were stopped"),
    "interrupted": ("was interrupted", "were interrupted"),
    "running": ("is still running", "are still running"),
}
_VALIDITY_CLAUSES = {
    "invalid": ", and the call is not valid",
    "fixed": ", and an invalid call is fixed",
}


def join_names(items: Iterable[str]) -> str:
    names = list(dict.fromkeys(items))
    listed = [truncate_text(name, MAX_NAME_LENGTH) for name in names[:MAX_LISTED]]
    if len(names) > MAX_LISTED:
        listed.append(f"{len(names) - MAX_LISTED:,} more")
    return " and ".join(filter(None, (", ".join(listed[:-1]), listed[-1])))


def _describe_step(step: BehaviourStep, plural: bool) -> str:
    if step.ending:
        return ENDING_PHRASES[step.ending][plural]
    if not step.calls:
        return "make no call" if plural else "makes no call"
    times = {1: "", 2: " twice"}
    counts = Counter(call.name for call in step.calls)
    tools = join_names(name + times.get(count, f" {count} times") for name, count in counts.items())
    return f"call {tools}" if plural else f"calls {tools}"


def describe_behaviour(behaviour: Behaviour, *, plural: bool = False) -> str:
    """Return a verb phrase, such as "calls search, then calls book twice"."""
    steps = [step for step in behaviour if step.ending != "skipped"]
    phrases = [_describe_step(step, plural) for step in steps[:MAX_LISTED] or (BehaviourStep(()),)]
    return ", then ".join(phrases) + (", and so on" if len(steps) > MAX_LISTED else "")


def _describe_pointers(differences: Iterable[BehaviourDifference]) -> str:
    return join_names(item.pointer or f"the arguments of {item.tool}" for item in differences)


class Departure(NamedTuple):
    """A bounded summary of how a behaviour differs from the reference."""

    singular_text: str
    plural_text: str
    reference_values: list[ArgumentValue]
    values: list[ArgumentValue]
    message_index: float  # of the first difference, or infinity if only the final states differ


def build_departure(
    reference: BehaviourGroup,
    other: BehaviourGroup,
    differences: Sequence[BehaviourDifference],
    script: MessageScript,
) -> Departure | None:
    """Return None if the groups differ only by skipped messages."""
    if not differences:
        return _build_state_departure(reference, other)
    return Departure(
        _describe_departure(reference, other, differences, script, plural=False),
        _describe_departure(reference, other, differences, script, plural=True),
        _list_differing_values(differences, side=0),
        _list_differing_values(differences, side=1),
        differences[0].message_index,
    )


def _build_state_departure(reference: BehaviourGroup, other: BehaviourGroup) -> Departure | None:
    states = [
        next((state for state in map(get_final_state, group.lanes) if state is not None), None)
        for group in (reference, other)
    ]
    if None in states or not (difference := next(iter_state_differences(states), None)):
        return None
    location = f" at {truncate_text(difference[0], MAX_NAME_LENGTH)}" if difference[0] else ""
    phrase = f"a different final state{location}"
    return Departure(f"has {phrase}", f"have {phrase}", [], [], math.inf)


def _describe_departure(
    reference: BehaviourGroup,
    other: BehaviourGroup,
    differences: Sequence[BehaviourDifference],
    script: MessageScript,
    *,
    plural: bool,
) -> str:
    message_index = differences[0].message_index
    message_name = script.format_name(message_index)
    suffix, pronoun = ("", "they") if plural else ("s", "it")

    def is_unreached(group: BehaviourGroup) -> bool:
        return script.is_automatic and max(map(count_user_messages, group.lanes)) <= message_index

    if is_unreached(other):
        return f"{'have' if plural else 'has'} not reached {message_name}"
    phrase, turn_index = _describe_first_difference(
        reference.behaviour, other.behaviour, differences, plural=plural
    )
    if is_unreached(reference):
        return f"continue{suffix} to {message_name}, where {pronoun} {phrase}"
    if script.is_step(message_index):
        return f"diverge{suffix} at {message_name}: {pronoun} {phrase}"
    if message_index:
        return f"{phrase} in reply to {message_name}"
    return f"{phrase} in turn {turn_index + 1}" if turn_index else phrase


def _describe_first_difference(
    reference: Behaviour,
    other: Behaviour,
    differences: Sequence[BehaviourDifference],
    *,
    plural: bool,
) -> tuple[str, int]:
    """Return a phrase for the first differing turn, and its index. Later differences follow."""
    message_index, step_offset = differences[0].message_index, differences[0].step_offset
    by_kind: dict[str, list[BehaviourDifference]] = defaultdict(list)
    for difference in differences:
        if (difference.message_index, difference.step_offset) == (message_index, step_offset):
            by_kind[difference.kind].append(difference)
    reference_steps, steps = (
        [step for step in behaviour if step.message_index == message_index]
        for behaviour in (reference, other)
    )
    reference_step, step = (
        items[step_offset] if step_offset < len(items) else BehaviourStep(())
        for items in (reference_steps, steps)
    )
    s = "" if plural else "s"
    if "ending" in by_kind:
        phrase = ENDING_PHRASES[steps[-1].ending if steps else ""][plural]
    elif not step.calls or (by_kind.keys() == {"extra"} and not reference_step.calls):
        phrase = _describe_step(step, plural)
    elif "missing" in by_kind and "extra" in by_kind:
        phrase = f"call{s} {join_names(item.tool for item in by_kind['extra'])} instead"
    elif missing := by_kind.get("missing"):
        calls = "a call" if len(missing) == 1 else f"{len(missing)} calls"
        phrase = f"leave{s} out {calls} to {join_names(item.tool for item in missing)}"
    elif extra := by_kind.get("extra"):
        calls = "a call" if len(extra) == 1 else f"{len(extra)} calls"
        phrase = f"add{s} {calls} to {join_names(item.tool for item in extra)}"
    elif "unparsed" in by_kind:
        phrase = f"write{s} arguments that are not JSON"
    elif reordered := by_kind.get("reordered"):
        phrase = f"call{s} {join_names(item.tool for item in reordered)} in a different turn"
    else:
        phrase = f"differ{s} at {_describe_pointers(by_kind['argument'])}"
    return phrase, (step if step.calls or step.ending else reference_step).turn_index


def _list_differing_values(
    differences: Iterable[BehaviourDifference], *, side: int
) -> list[ArgumentValue]:
    """Return the values of `side` for the first `MAX_LISTED` differing arguments."""
    arguments = (item for item in differences if item.kind == "argument")
    values = dict.fromkeys((item.pointer, item.values[side]) for item in arguments)
    return [
        {"pointer": pointer, "text": text and truncate_text(text, MAX_NAME_LENGTH)}
        for pointer, text in islice(values, MAX_LISTED)
    ]


class _LaneDescriber:
    """Names lanes by their column, with a count where a column has several attempts."""

    def __init__(self, lanes: Sequence[BaseLane]) -> None:
        self.attempts = Counter(lane["column"] for lane in lanes)
        self.has_repeats = max(self.attempts.values()) > 1

    def describe_lanes(self, lanes: Sequence[BaseLane], singular: str, plural: str) -> str:
        columns = dict(sorted((lane["column"], lane["label"]) for lane in lanes))
        sentence = f"{join_names(columns.values())} {plural if len(columns) > 1 else singular}"
        attempts = sum(self.attempts[column] for column in columns)
        if len(lanes) < attempts:
            sentence += f" in {len(lanes):,} of {attempts:,} attempts"
        return sentence + "."


def _describe_agreement(group: BehaviourGroup, describer: _LaneDescriber) -> str:
    count = len(group.lanes)
    validities = {get_validity(summarize_turns(lane)) for lane in group.lanes}
    validity_clause = _VALIDITY_CLAUSES.get(validities.pop(), "") if len(validities) == 1 else ""
    if count == 1:
        label = truncate_text(group.lanes[0]["label"], MAX_VALUE_LENGTH)
        return f"{label} {describe_behaviour(group.behaviour)}{validity_clause}."
    subject = "Both" if count == 2 else f"All {count:,}"
    noun = " attempts" if describer.has_repeats else ""
    # A group includes lanes with skipped messages, which did not make those messages' calls.
    skipped_by_lane = {frozenset(find_skipped_messages(lane)) for lane in group.lanes}
    skipped = frozenset[int]().union(*skipped_by_lane)
    common_steps = tuple(step for step in group.behaviour if step.message_index not in skipped)
    scope = f" where {'both' if count == 2 else 'all'} replied" if len(skipped_by_lane) > 1 else ""
    phrase = describe_behaviour(common_steps, plural=True)
    return f"{subject}{noun} agree{scope}: they {phrase}{validity_clause}."


def _describe_disagreement(
    groups: Sequence[BehaviourGroup],
    departures: Sequence[Departure | None],
    describer: _LaneDescriber,
    *,
    has_step_score: bool,
) -> list[str]:
    """With `has_step_score`, the score precedes these sentences and replaces "N of M agree"."""
    reference, *others = groups
    total = sum(len(group.lanes) for group in groups)
    noun = " attempts" if describer.has_repeats else ""
    if len(reference.lanes) > 1:
        opening = f"{len(reference.lanes):,} of {total:,}{noun} agree."
    else:
        opening = f"The two{noun} disagree." if total == 2 else f"No two of {total:,}{noun} agree."
    lanes_by_phrases: dict[tuple[str, str], list[BaseLane]] = defaultdict(list)
    message_indexes: dict[tuple[str, str], float] = {}
    for group, departure in zip(others, departures, strict=True):
        if departure:
            phrases = departure.singular_text, departure.plural_text
            lanes_by_phrases[phrases] += group.lanes
            message_indexes[phrases] = departure.message_index
    sentences = [] if has_step_score and lanes_by_phrases else [opening]
    # The earliest message comes first, so that the finding always names the first divergence.
    ranked = sorted(
        lanes_by_phrases.items(), key=lambda item: (message_indexes[item[0]], -len(item[1]))
    )
    sentences += (
        describer.describe_lanes(lanes, *phrases) for phrases, lanes in ranked[:MAX_LISTED]
    )
    if rest := sum(len(lanes) for _, lanes in ranked[MAX_LISTED:]):
        sentences.append(f"{rest:,} more {'differs' if rest == 1 else 'differ'} in other ways.")
    return sentences


def _describe_score(lanes: Sequence[BaseLane]) -> list[str]:
    """Return "N of M passed." It comes first in the finding: lanes can agree and all fail."""
    judged = filter(is_judged, lanes)
    passed = [result for lane in judged if (result := lane.get("passed")) is not None]
    label = " (model-judged)" if any(map(list_judge_verdicts, lanes)) else ""
    sentences = [f"{sum(passed):,} of {len(passed):,} passed{label}."] if passed else []
    if unjudged_count := sum(lane["status"] == "done" and not is_judged(lane) for lane in lanes):
        sentences.append(f"{unjudged_count:,} could not be judged.")
    return sentences


def _describe_skipped_messages(lanes: Sequence[BaseLane], describer: _LaneDescriber) -> list[str]:
    lanes_by_messages: dict[tuple[int, ...], list[BaseLane]] = defaultdict(list)
    for lane in lanes:
        if skipped := find_skipped_messages(lane):
            lanes_by_messages[tuple(skipped)].append(lane)
    sentences = []
    for message_indexes, skipping_lanes in sorted(lanes_by_messages.items())[:MAX_LISTED]:
        noun = "message" if len(message_indexes) == 1 else "messages"
        suffix = f"no reply to {noun} {join_names(str(index + 1) for index in message_indexes)}"
        sentences.append(
            describer.describe_lanes(skipping_lanes, f"has {suffix}", f"have {suffix}")
        )
    return sentences


def build_finding(
    lanes: Sequence[BaseLane],
    groups: Sequence[BehaviourGroup],
    departures: Sequence[Departure | None],
    script: MessageScript,
) -> str:
    """Return the finding. `departures[i]` describes `groups[i + 1]`, or is None if that group
    differs only by skipped messages."""
    if not lanes:
        return "There is nothing to compare."
    judged = [lane for group in groups for lane in group.lanes]
    sentences = _describe_score(lanes)
    if len(groups) == 1:
        sentences.append(_describe_agreement(groups[0], _LaneDescriber(judged)))
    elif groups:
        has_step_score = bool(sentences and script.step_count)
        sentences += _describe_disagreement(
            groups, departures, _LaneDescriber(judged), has_step_score=has_step_score
        )
    describer = _LaneDescriber(lanes)
    sentences += _describe_skipped_messages(judged, describer)
    unanswered: dict[str, list[BaseLane]] = {code: [] for code in UNANSWERED_PHRASES}
    for lane in lanes:
        if not has_answered(lane):
            code = get_verdict(lane)["code"]
            unanswered["running" if code == "queued" else code].append(lane)
    sentences += (
        describer.describe_lanes(code_lanes, *UNANSWERED_PHRASES[code])
        for code, code_lanes in unanswered.items()
        if code_lanes
    )
    return " ".join(sentences)
