"""Calls are aligned by user message, then by matching call, against one reference."""

from itertools import permutations

import pytest

from tests.comparison.test_comparison import build_call, build_columns
from workspace.arena import anonymization
from workspace.comparison import compare_lanes

USER_MESSAGE = {"role": "user", "parts": [{"type": "text", "text": "And now?"}]}


def build_lane(*replies):
    """Each of `replies` is the turns that answer one user message; a turn is a list of calls."""
    turns, pending_input = [], []
    for reply in replies:
        for tool_calls in reply:
            stop = "tool_calls" if tool_calls else "end"
            turns.append({"input": pending_input, "tool_calls": tool_calls, "stop": stop})
            pending_input = []
        pending_input = [*pending_input, USER_MESSAGE]
    return {"status": "done", "error": None, "turns": turns}


def list_differing_cells(comparison):
    return {
        (column["label"], row["tool"], row["pointer"], value["state"])
        for row in comparison["matrix"]["rows"]
        for column, cell in zip(comparison["columns"], row["cells"], strict=True)
        for value in cell["values"]
        if value["odd"]
    }


def test_compare_ignores_the_number_of_text_turns_before_a_follow_up():
    answered = build_lane([[build_call(n=1)], []], [[build_call(n=2)]])
    unanswered = build_lane([[build_call(n=1)]], [[build_call(n=2)]])
    assert compare_lanes(build_columns(a=answered, b=unanswered))["agree"] is True


def test_compare_finds_a_difference_in_a_follow_up():
    answered = build_lane([[build_call(n=1)], []], [[build_call(n=2)]])
    comparison = compare_lanes(
        build_columns(a=answered, b=build_lane([[build_call(n=1)]], [[build_call(n=3)]]))
    )
    assert comparison["finding"] == "The two disagree. b differs at /n in reply to message 2."
    assert list_differing_cells(comparison) == {("b", "book", "/n", "value")}
    assert comparison["calls"]["b0"][1] == {"turn": 1, "call": 0, "slot": 1, "differs": ["/n"]}
    assert comparison["calls"]["a0"][1] == {"turn": 2, "call": 0, "slot": 1, "differs": []}


def test_compare_matches_calls_across_an_inserted_turn():
    direct = build_lane([[build_call("get_order")], [build_call("refund", n=1)]])
    indirect = build_lane(
        [[build_call("get_order")], [build_call("get_policy")], [build_call("refund", n=1)]]
    )
    comparison = compare_lanes(build_columns(a=direct, b=indirect))
    assert comparison["finding"] == "The two disagree. b adds a call to get_policy in turn 2."
    assert list_differing_cells(comparison) == {("b", "get_policy", None, "called")}
    assert [entry["slot"] for entry in comparison["calls"]["a0"]] == [0, 2]


def test_matrix_numbers_calls_in_conversation_order():
    retried = build_lane([[build_call(n="1", problem="/n")], [build_call(n=1)]])
    rows = compare_lanes(build_columns(a=build_lane([[build_call(n=1)]]), b=retried))["matrix"][
        "rows"
    ]
    values = [(row["call"], row["cells"][1]["values"][0]["text"]) for row in rows if row["pointer"]]
    assert values == [(0, '"1"'), (1, "1")]


def test_compare_reports_reordered_calls():
    ordered = build_lane([[build_call("get_order")], [build_call("refund")]])
    reordered = build_lane([[build_call("refund")], [build_call("get_order")]])
    comparison = compare_lanes(build_columns(a=ordered, b=reordered))
    assert comparison["finding"] == "The two disagree. b calls refund in a different turn."
    assert {state for *_, state in list_differing_cells(comparison)} == {"other-turn"}


def test_compare_does_not_count_a_failed_request_as_a_missing_call():
    complete = build_lane([[build_call(n=1)]], [[build_call(n=2)]])
    comparison = compare_lanes(build_columns(a=complete, b=build_lane([], [[build_call(n=2)]])))
    assert comparison["finding"] == (
        "Both agree where both replied: they call book. b has no reply to message 1."
    )
    assert [len(row["cells"][1]["values"]) for row in comparison["matrix"]["rows"]] == [0, 1]


def test_finding_does_not_attribute_a_call_to_a_lane_whose_request_failed():
    complete, partial = build_lane([[build_call(n=1)]], [[]]), build_lane([], [[]])
    assert compare_lanes(build_columns(a=complete, b=complete, c=partial))["finding"] == (
        "All 3 agree where all replied: they make no call. c has no reply to message 1."
    )


@pytest.mark.parametrize("column_order", list(permutations("abc")))
def test_finding_and_matrix_use_one_reference(column_order):
    lanes = {
        "a": build_lane([[build_call(days=4, unit="c")]]),
        "b": build_lane([[build_call(days=3, unit="c")]]),
        "c": build_lane([[build_call(days=3, unit="kelvin", problem="/unit")]]),
    }
    comparison = compare_lanes(build_columns(**{label: lanes[label] for label in column_order}))
    assert comparison["finding"] == "No two of 3 agree. a differs at /days. c differs at /unit."
    assert list_differing_cells(comparison) == {
        ("a", "book", "/days", "value"),
        ("c", "book", "/unit", "value"),
    }


def test_finding_does_not_call_a_fixed_call_invalid():
    fixed = build_lane([[build_call(n="1", problem="/n")], [build_call(n=1)]])
    assert compare_lanes(build_columns(a=fixed, b=fixed))["finding"] == (
        "Both agree: they call book, then call book, and an invalid call is fixed."
    )


def test_ballot_matches_an_identical_call_in_another_turn():
    answered = build_lane([[build_call(n=1)], []], [[build_call(n=2)]])
    unanswered = build_lane([[build_call(n=3)]], [[build_call(n=2)]])
    for side in anonymization.compare_answers(answered["turns"], unanswered["turns"]).values():
        marks = [(c["differs"], c["unmatched"]) for t in side["turns"] for c in t["tool_calls"]]
        assert marks == [(["/n"], False), ([], False)]
