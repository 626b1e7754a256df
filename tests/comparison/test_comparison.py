import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from workspace.common.statistics import compute_wilson_interval
from workspace.comparison import compare_lanes, extract_behaviour
from workspace.comparison.differences import diff_behaviours


def diff_lanes(one, other):
    return diff_behaviours(extract_behaviour(one), extract_behaviour(other))


def build_call(name="book", problem=None, **arguments):
    problems = [{"pointer": problem, "rule": "type", "message": "wrong"}] if problem else []
    text = json.dumps(arguments)
    return {
        "name": name,
        "arguments": arguments,
        "arguments_text": text,
        "valid": not problem,
        "problems": problems,
    }


def build_lane(*turns, status="done", error=None, stop=None):
    steps = [{"tool_calls": t, "stop": stop or ("tool_calls" if t else "end")} for t in turns]
    return {"status": status, "error": error and {"kind": error, "message": "x"}, "turns": steps}


def build_columns(**by_label):
    return [
        lane | {"id": f"{label}{repeat}", "label": label, "column": column}
        for column, (label, lanes) in enumerate(by_label.items())
        for repeat, lane in enumerate(lanes if isinstance(lanes, list) else [lanes])
    ]


REFERENCE = build_lane([build_call(to="OSL", passengers=2)])
UNPARSED = build_call() | {"arguments": None, "arguments_text": '{"to": ', "valid": False}


@pytest.mark.parametrize(
    ("outlier", "expected"),
    [
        (build_lane([build_call(to="OSL", passengers="two")]), "differs at /passengers"),
        (build_lane([build_call(to="BGO")]), "differs at /passengers and /to"),
        (build_lane([]), "makes no call"),
        (build_lane([], stop="refusal"), "refuses"),
        (build_lane([], stop="length"), "runs out of tokens"),
        (build_lane([build_call("search")]), "calls search instead"),
        (build_lane([build_call(to="OSL", passengers=2), build_call("pay")]), "adds a call to pay"),
        (build_lane([UNPARSED]), "writes arguments that are not JSON"),
        (build_lane([], status="failed", error="bad_call"), "writes a malformed call"),
        (
            build_lane([build_call(to="OSL", passengers=2)], [build_call("pay")]),
            "calls pay in turn 2",
        ),
    ],
)
def test_finding_describes_outlier(outlier, expected):
    comparison = compare_lanes(
        build_columns(a=REFERENCE, b=REFERENCE, granite=outlier, d=REFERENCE)
    )
    assert comparison["finding"] == f"3 of 4 agree. granite {expected}."
    assert comparison["agree"] is False


@pytest.mark.parametrize(
    ("lanes", "finding"),
    [
        ({}, "There is nothing to compare."),
        ({"a": REFERENCE}, "a calls book."),
        ({"a": build_lane([]), "b": build_lane([])}, "Both agree: they make no call."),
        (
            {"a": REFERENCE, "b": REFERENCE, "c": build_lane([], status="failed", error="auth")},
            "Both agree: they call book. c failed.",
        ),
        (
            {"a": build_lane(status="queued"), "b": build_lane([], status="running")},
            "a and b are still running.",
        ),
        (
            {
                "a": build_lane([build_call(n="1", problem="/n")]),
                "b": build_lane([build_call(n=1)]),
            },
            "The two disagree. a differs at /n.",
        ),
        (
            {"a": [build_lane([build_call(n="1", problem="/n")])] * 3},
            "All 3 attempts agree: they call book, and the call is not valid.",
        ),
        (
            {
                "a": [REFERENCE] * 4,
                "b": [REFERENCE, REFERENCE, build_lane([]), build_lane(status="cancelled")],
            },
            "6 of 7 attempts agree. b makes no call in 1 of 3 attempts. "
            "b was stopped in 1 of 4 attempts.",
        ),
    ],
)
def test_finding_summarizes_agreement_and_status(lanes, finding):
    assert compare_lanes(build_columns(**lanes))["finding"] == finding


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ([build_call(a=1, b={"x": 1, "y": 2})], [build_call(b={"y": 2, "x": 1.0}, a=1)], True),
        ([build_call(a=1), build_call(a=2)], [build_call(a=2), build_call(a=1)], True),
        ([build_call(a=True)], [build_call(a=1)], False),
        ([build_call(a=None)], [build_call()], False),
        ([build_call(a=[1, 2])], [build_call(a=[2, 1])], False),
        ([build_call(a=[1])], [build_call(a={"0": 1})], False),
        ([build_call(a=2**63)], [build_call(a=2**63 + 1)], False),
        ([build_call(a=1)], [build_call(a=1), build_call(a=1)], False),
    ],
)
def test_behaviour_equality_uses_canonical_json(one, other, same):
    assert (extract_behaviour(build_lane(one)) == extract_behaviour(build_lane(other))) is same
    assert (diff_lanes(build_lane(one), build_lane(other)) == []) is same


def test_behaviour_ignores_final_text_turn():
    assert extract_behaviour(build_lane([build_call()])) == extract_behaviour(
        build_lane([build_call()], [])
    )


def test_matrix_pairs_parallel_calls_and_sorts_disagreements_first():
    right = build_lane([build_call(days=1, place="Oslo"), build_call(days=2, place="Rome")])
    wrong = build_lane(
        [build_call(days="2", place="Rome", problem="/days"), build_call(days=9, place="Oslo")]
    )
    rows = compare_lanes(build_columns(a=right, b=right, c=wrong, d=build_lane(status="failed")))[
        "matrix"
    ]["rows"]
    assert [(row["pointer"], row["agree"]) for row in rows] == [
        ("/days", False),
        ("/days", False),
        ("/place", True),
        ("/place", True),
    ]
    assert [cell["values"] for cell in rows[1]["cells"][1:]] == [
        [{"state": "value", "text": "2", "count": 1, "odd": False, "invalid": False}],
        [{"state": "value", "text": '"2"', "count": 1, "odd": True, "invalid": True}],
        [],
    ]


def test_matrix_reports_missing_call_in_single_row():
    rows = compare_lanes(build_columns(a=REFERENCE, b=build_lane([])))["matrix"]["rows"]
    assert [row["pointer"] for row in rows if not row["agree"]] == [None]


def test_compare_groups_repeats_with_intervals():
    majority, outlier = compare_lanes(build_columns(a=[REFERENCE] * 7 + [build_lane([])] * 3))[
        "behaviours"
    ]
    assert majority["columns"] == [
        {"column": 0, "count": 7, "of": 10, "low": 0.3968, "high": 0.8922}
    ]
    assert (outlier["departure"], outlier["lanes"]) == ("makes no call", ["a7", "a8", "a9"])


def test_wilson_interval_handles_boundary_counts():
    assert compute_wilson_interval(0, 0) == (0, 1)
    assert compute_wilson_interval(0, 10) == (0, pytest.approx(0.27753, abs=1e-5))
    assert compute_wilson_interval(10, 10) == (pytest.approx(0.72247, abs=1e-5), 1)


def test_comparison_size_is_bounded():
    many = [build_lane([build_call(n=n)]) for n in range(998)]
    large = [
        build_lane([build_call(text="x" * 2**20 + end, rows=list(range(5000)))]) for end in "ab"
    ]
    comparison = compare_lanes(build_columns(a=many, b=large))
    assert comparison["finding"].startswith("No two of 1,000 attempts agree.")
    assert comparison["matrix"]["omitted"] == 5002 - 200
    assert len(json.dumps(comparison)) < 500_000


values = st.recursive(
    st.sampled_from([None, True, 1, 1.0, "1", ""]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("0a"), inner),
    max_leaves=3,
)
calls = st.builds(lambda n, v: build_call(n) | {"arguments": v}, st.sampled_from("fg"), values)
lanes = st.lists(st.lists(calls, max_size=3), max_size=2).map(lambda turns: build_lane(*turns))


@settings(max_examples=150, derandomize=True, deadline=None)
@given(lanes, lanes)
def test_behaviours_differences_and_matrix_are_consistent(one, other):
    same = extract_behaviour(one) == extract_behaviour(other)
    comparison = compare_lanes(build_columns(a=one, b=other))
    assert comparison["agree"] is same
    assert (diff_lanes(one, other) == []) is same
    assert all(row["agree"] for row in comparison["matrix"]["rows"]) is same


def test_finding_starts_with_score():
    failed = REFERENCE | {"passed": False}
    lanes = build_columns(
        a=failed, b=failed, c=build_lane(status="failed", error="auth") | {"passed": False}
    )
    assert compare_lanes(lanes)["finding"] == "0 of 2 passed. Both agree: they call book. c failed."


def test_behaviour_summary_lists_differing_values():
    lanes = build_columns(
        a=[
            REFERENCE,
            REFERENCE,
            build_lane([build_call(to="OSL", passengers=3)]),
            build_lane([build_call(to="OSL")]),
        ]
    )
    assert [group["values"] for group in compare_lanes(lanes)["behaviours"]] == [
        [{"pointer": "/passengers", "text": text}] for text in ("2", "3", None)
    ]
    assert compare_lanes(build_columns(a=REFERENCE))["behaviours"][0]["values"] == []
