"""The rows of the side-by-side conversation view, and the diff of final states."""

import pytest

from tests.comparison.test_alignment import USER_MESSAGE, build_lane
from tests.comparison.test_comparison import build_call, build_columns
from workspace.arena import anonymization
from workspace.comparison import compare_lanes, conversation, states

GET_ORDER, GET_POLICY = build_call("get_order", id="A114"), build_call("get_policy")
REFUND = build_call("refund", amount=40)
STEPS = {"steps": [{"prompt": "Refund my order."}, {"prompt": USER_MESSAGE["parts"][0]["text"]}]}
REFUNDING = build_lane([[]], [[GET_ORDER], [REFUND], []])


def compare(spec=None, **lanes):
    return compare_lanes(build_columns(**lanes), spec=spec)


def list_titles(comparison):
    return [row["title"] or row["kind"] for row in comparison["conversation"]["rows"]]


def list_differences(comparison, lane_id):
    titles, cells = list_titles(comparison), comparison["conversation"]["lanes"][lane_id]["cells"]
    return [(titles[cell["row"]], cell["difference"]) for cell in cells if cell["difference"]]


def list_collapsed_titles(comparison):
    titles = list_titles(comparison)
    return [titles[item["start"] : item["end"]] for item in comparison["conversation"]["collapsed"]]


def test_single_turn_and_single_column_have_no_rows():
    single_turn = build_lane([[GET_ORDER]])
    assert compare(a=single_turn, b=single_turn)["conversation"] is None
    assert compare(a=[REFUNDING, REFUNDING])["conversation"] is None


def test_rows_and_finding_mark_the_first_divergence():
    passing = REFUNDING | {"passed": True}
    careful = build_lane([[]], [[GET_ORDER], [GET_POLICY], [REFUND], []]) | {"passed": True}
    hasty = build_lane([[]], [[build_call("refund", amount=400)], []]) | {"passed": False}
    comparison = compare(STEPS, a=passing, b=passing, c=careful, d=hasty)
    assert comparison["finding"] == (
        "3 of 4 passed. c diverges at step 2: it adds a call to get_policy. "
        "d diverges at step 2: it leaves out a call to get_order."
    )
    titles = ["Step 1", "reply", "Step 2", "get_order", "get_policy", "refund", "reply"]
    assert list_titles(comparison) == titles
    assert comparison["conversation"]["first_divergence"] == titles.index("get_order")
    assert comparison["conversation"]["diverging_labels"] == "d"
    assert list_differences(comparison, "c0") == [("get_policy", "extra")]
    assert list_differences(comparison, "d0") == [("get_order", "missing"), ("refund", "arguments")]
    assert comparison["conversation"]["collapsed"] == [
        {"start": 1, "end": 2, "summary": "all reply in text"}
    ]


def test_finding_names_the_earliest_divergence_before_more_common_ones():
    def build_late(amount):
        return build_lane([[]], [[GET_ORDER], [build_call("refund", **{amount: 1})], []])

    late = {f"{name}{index}": build_late(name) for name in "xyz" for index in range(2)}
    early = build_lane([[GET_POLICY], []], [[GET_ORDER], [REFUND], []])
    finding = compare(STEPS, a=REFUNDING, b=REFUNDING, c=REFUNDING, early=early, **late)["finding"]
    assert finding.startswith("3 of 10 agree. early diverges at step 1: it calls get_policy.")


def test_rows_keep_call_order_per_lane():
    swapped = build_lane([[]], [[REFUND], [GET_ORDER], []])
    comparison = compare(a=REFUNDING, b=REFUNDING, c=swapped)
    cells = comparison["conversation"]["lanes"]["c0"]["cells"]
    assert [cell["call"] for cell in cells if cell["call"]] == [[1, 0], [2, 0]]
    assert ("refund", "moved") in list_differences(comparison, "c0")


def test_changed_call_among_repeated_calls_stays_in_its_row():
    repeated = build_lane([[REFUND], [REFUND], [REFUND]])
    changed = build_lane([[REFUND], [build_call("refund", amount=1)], [REFUND]])
    comparison = compare(a=repeated, b=repeated, c=changed)
    assert list_differences(comparison, "c0") == [("refund", "arguments")]
    assert comparison["conversation"]["first_divergence"] == 2


def test_order_of_parallel_calls_adds_no_row():
    comparison = compare(
        a=build_lane([[GET_ORDER, REFUND], []]), b=build_lane([[REFUND, GET_ORDER], []])
    )
    assert list_titles(comparison) == ["Message 1", "get_order", "refund", "reply"]
    assert comparison["conversation"]["first_divergence"] is None


def test_unsent_step_is_not_reported_as_a_missing_call():
    comparison = compare(STEPS, a=REFUNDING, b=REFUNDING, c=build_lane([[]]))
    assert comparison["finding"] == "2 of 3 agree. c has not reached step 2."
    assert {difference for _, difference in list_differences(comparison, "c0")} == {"unreached"}


def test_follow_up_before_a_step_is_not_named_as_that_step():
    steps = {"steps": [{"prompt": "Refund my order."}, {"prompt": "It is A114."}]}
    assert list_titles(compare(steps, a=REFUNDING, b=REFUNDING))[:3] == [
        "Step 1",
        "reply",
        "Message 2",
    ]


@pytest.mark.parametrize("status", ["failed", "running", "cancelled"])
def test_unanswered_lane_has_rows_but_no_marks(status):
    other = build_lane([[]], [[GET_POLICY], [REFUND]]) | {"status": status}
    comparison = compare(a=other, b=REFUNDING, c=REFUNDING)
    titles, cells = list_titles(comparison), comparison["conversation"]["lanes"]["a0"]["cells"]
    assert [titles[cell["row"]] for cell in cells if cell["call"]] == ["get_policy", "refund"]
    assert titles.count("refund") == 1
    assert comparison["conversation"]["first_divergence"] is None
    assert list_collapsed_titles(comparison) == [["reply"]]


def add_result(lane, turn_index, **fields):
    result = {"name": "get_order", "content": "ok", "is_error": False} | fields
    turns = list(lane["turns"])
    turns[turn_index] = turns[turn_index] | {"input": [{"role": "tool", "results": [result]}]}
    return lane | {"turns": turns}


@pytest.mark.parametrize(
    ("first", "second", "is_collapsed"),
    [({}, {}, True), ({}, {"content": "other"}, False), ({"is_error": True},) * 2 + (False,)],
)
def test_call_collapses_only_with_equal_successful_results(first, second, is_collapsed):
    comparison = compare(a=add_result(REFUNDING, 2, **first), b=add_result(REFUNDING, 2, **second))
    assert (["get_order"] in list_collapsed_titles(comparison)) is is_collapsed


def test_simulated_messages_stay_in_their_columns():
    turns = list(REFUNDING["turns"])
    turns[1] = turns[1] | {"input": [USER_MESSAGE | {"simulated": True}]}
    simulated = REFUNDING | {"turns": turns}
    assert compare(a=simulated, b=simulated)["conversation"]["rows"][2]["text"] is None
    assert compare(a=REFUNDING, b=REFUNDING)["conversation"]["rows"][2]["text"] == "And now?"


@pytest.mark.parametrize(
    ("first", "second", "expected_pointers"),
    [
        ({"balance": 60, "id": 1}, {"id": 1.0, "balance": -300}, ["/balance"]),
        ({"a/b": [1]}, {"a/b": [1, 2]}, ["/a~1b/1"]),
        ({"flag": True}, {"flag": 1}, ["/flag"]),
        ({"key": None}, {}, ["/key"]),
        ([], {}, [""]),
        ({"x": 1, "y": [2.0]}, {"y": [2], "x": 1}, []),
    ],
)
def test_lanes_agree_only_if_their_final_states_are_equal(first, second, expected_pointers):
    majority = REFUNDING | {"state": first}
    comparison = compare(a=REFUNDING | {"state": second}, b=majority, c=majority)
    diff = comparison["conversation"]["states"]
    assert diff["pointers"] == expected_pointers
    assert comparison["agree"] is (not expected_pointers)
    assert ("a has a different final state" in comparison["finding"]) is bool(expected_pointers)
    assert [diff["lanes"][id_]["differs"] for id_ in ("a0", "b0")] == [
        bool(expected_pointers),
        False,
    ]


@pytest.mark.parametrize("fields", [{"state": None}, {"state": {"n": 2}, "waiting": ["call_0"]}])
def test_unknown_or_unfinished_state_is_not_compared(fields):
    comparison = compare(a=REFUNDING | {"state": {"n": 1}}, b=REFUNDING | fields)
    assert comparison["agree"] is True
    assert list(comparison["conversation"]["states"]["lanes"]) == ["a0"]


def test_state_diff_is_truncated_but_marks_every_differing_lane():
    zeros = [0] * (states.MAX_POINTERS + 1)
    reference = REFUNDING | {"state": zeros}
    diff = compare(
        a=reference,
        b=reference,
        c=REFUNDING | {"state": [1] * len(zeros)},
        d=REFUNDING | {"state": [*zeros[1:], 1]},
    )["conversation"]["states"]
    assert (len(diff["pointers"]), diff["is_truncated"]) == (states.MAX_POINTERS, True)
    assert diff["lanes"]["d0"]["differs"] is True


def test_run_above_the_row_limit_keeps_its_state_diff(monkeypatch):
    monkeypatch.setattr(conversation, "MAX_ROWS", 3)
    aligned = compare(a=REFUNDING | {"state": 1}, b=REFUNDING | {"state": 2})["conversation"]
    assert (aligned["rows"], aligned["states"]["pointers"]) == ([], [""])


def test_ballot_has_the_same_rows_and_no_reference():
    careful = build_lane([[]], [[GET_ORDER], [GET_POLICY], [REFUND], []])
    answers = anonymization.compare_answers(REFUNDING["turns"], careful["turns"])
    ballot = anonymization.align_answers(answers)
    assert ballot["rows"] == compare(a=REFUNDING, b=careful)["conversation"]["rows"]
    assert (ballot["collapsed"], ballot["diverging_labels"], ballot["states"]) == ([], "", None)
    for layout in ballot["lanes"].values():
        assert not any(layout["turn_ids"])
        assert not any(cell["difference"] for cell in layout["cells"])
