from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from workspace.common.errors import BadInput
from workspace.llm.types import Failure, Problem, Reply, Tool, ToolCall
from workspace.spec import matchers
from workspace.spec.expectation_parsing import parse_expectation

TOOLS = (Tool("f"), Tool("g"))


def build_reply(*calls, text=""):
    tool_calls = tuple(
        ToolCall(str(index), name, arguments) for index, (name, arguments) in enumerate(calls)
    )
    return Reply("tool_calls" if calls else "end", text, tool_calls=tool_calls)


def find_failures(expect, *replies):
    return parse_expectation(expect, TOOLS).find_failures(replies)


def expect_call(arguments, name="f"):
    return {"name": name, "arguments": arguments}


@pytest.mark.parametrize(
    ("expected", "matching", "mismatching"),
    [
        ("Oslo", "Oslo", "oslo"),
        (2, 2.0, "2"),
        (1, 1, True),
        (None, None, 0),
        ([1, 2], [1, 2], [2, 1]),
        ({"a": 1}, {"a": 1}, {"a": 1, "b": 2}),
        ({"$one_of": ["a", {"$pattern": "^b"}]}, "bc", "cb"),
        ({"$pattern": r"^\d+$"}, "12", 12),
        ({"$about": 1, "$within": 0.1}, 1.1, 1.11),
        ({"$about": 1, "$within": 1}, 0, True),
        ({"$contains": "sl"}, "Oslo", ["sl"]),
        ({"$contains": {"a": 1, "b": {"$absent": True}}}, {"a": 1, "c": 2}, {"a": 1, "b": None}),
        ({"$any_order": [{"$one_of": [1, 2]}, 1]}, [1, 2], [2, 2]),
        ({"$exact": {"$ignore": True}}, {"$ignore": True}, 5),
        ({"$gt": 5}, {"$gt": 5}, 6),
    ],
)
def test_matcher_accepts_only_matching_value(expected, matching, mismatching):
    assert find_failures([expect_call({"x": expected})], build_reply(("f", {"x": matching}))) == ()
    failure, *_ = find_failures(
        [expect_call({"x": expected})], build_reply(("f", {"x": mismatching}))
    )
    assert failure.startswith("f /x")


def test_only_ignored_argument_is_optional():
    expect = [expect_call({"a": {"$ignore": True}, "b": {"$absent": True}})]
    assert (
        find_failures(expect, build_reply(("f", {})))
        == find_failures(expect, build_reply(("f", {"a": 1})))
        == ()
    )
    assert find_failures(expect, build_reply(("f", {"b": None, "c": [1]}))) == (
        "f /b: expected nothing, got null.",
        "f /c: expected nothing, got [1].",
    )


def test_failure_reports_pointer_in_closest_call():
    expect = [expect_call({"to": [{"a/b": 1}], "n": 1}), expect_call({"to": [], "n": 2})]
    actual = build_reply(("f", {"to": [], "n": 2}), ("f", {"to": [{"a/b": 3}], "n": 1}))
    assert find_failures(expect, actual) == ("f /to/0/a~1b: expected 1, got 3.",)


@given(st.lists(st.sets(st.integers(0, 4)), min_size=5, max_size=5))
def test_maximum_matching_equals_brute_force(candidates):
    best = max(sum(map(set.__contains__, candidates, order)) for order in permutations(range(5)))
    pairs = matchers.find_maximum_matching([sorted(indexes) for indexes in candidates])
    assert len(set(pairs.values())) == len(pairs) == best
    assert all(right in candidates[left] for left, right in pairs.items())


def test_ordered_flag_enforces_call_order_across_turns():
    calls, turns = [{"name": "f"}, {"name": "g"}], (build_reply(("g", {})), build_reply(("f", {})))
    assert find_failures(calls, *turns) == ()
    assert "another order" in find_failures({"calls": calls, "ordered": True}, *turns)[0]
    assert find_failures({"calls": calls, "ordered": True}, *reversed(turns)) == ()


def test_expectation_checks_no_call_and_final_text():
    assert find_failures([], build_reply(text="Hello")) == ()
    assert find_failures([], build_reply(("f", {}))) == ("Did not expect the call to f with {}.",)
    assert find_failures([], Reply("length")) == ("The reply was cut off at the token limit.",)
    assert (
        find_failures(
            {"text": {"$contains": "4"}}, build_reply(("f", {})), build_reply(text="It is 4")
        )
        == ()
    )
    assert find_failures({"text": "4"}, build_reply(text="5")) == (
        'The final text: expected "4", got "5".',
    )


def test_invalid_call_or_bad_call_error_fails_expectation():
    invalid = ToolCall("1", "f", {"x": 1}, valid=False, problems=(Problem("/x", "type", "no"),))
    assert find_failures([expect_call({"x": 1})], Reply("tool_calls", tool_calls=(invalid,))) == (
        "The call to f is invalid: /x no.",
    )
    assert find_failures([], Reply("error", error=Failure("bad_call", "Broken.")))


@pytest.mark.parametrize(
    ("expect", "pointer"),
    [
        ("f", "/expect"),
        ({"name": "f"}, "/expect"),
        ([{"name": "h"}], "/expect/0/name"),
        ([{"name": "f", "args": {}}], "/expect/0/args"),
        ([expect_call({"x": {"$oneof": [1]}})], "/expect/0/arguments/x/$oneof"),
        ([expect_call({"x": {"$about": 1}})], "/expect/0/arguments/x"),
        (
            {"calls": [expect_call({"x": {"$pattern": "("}})]},
            "/expect/calls/0/arguments/x/$pattern",
        ),
    ],
)
def test_parse_expectation_error_has_pointer(expect, pointer):
    with pytest.raises(BadInput) as caught:
        parse_expectation(expect, TOOLS)
    assert caught.value.pointer == pointer


@given(
    st.recursive(
        st.sampled_from([0, True, "a", None]),
        lambda inner: (
            st.lists(inner, max_size=2)
            | st.dictionaries(st.sampled_from(["a", "$ignore", "$oneof"]), inner)
        ),
        max_leaves=5,
    )
)
def test_escaped_literal_matches_only_itself(value):
    matcher = matchers.parse_matcher(matchers.escape_literal(value), "")
    assert matcher.matches_value(value) and not matcher.matches_value("other")
