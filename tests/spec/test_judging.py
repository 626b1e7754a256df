"""Expectations on whole conversations: call matching, steps, state, rubrics and forks."""

import random
from itertools import permutations

import pytest

from tests.spec.test_expectations import build_reply
from workspace.common.errors import BadInput
from workspace.llm.types import Text, ToolMessage, UserMessage
from workspace.spec.expectations import RubricVerdict
from workspace.spec.judging import Conversation, find_step_ranges, judge_conversation
from workspace.spec.models import parse_spec, parse_spec_file

SCHEMA = {"type": "object", "properties": {"x": {"type": "integer"}, "y": {"type": "integer"}}}
TOOLS = [{"name": name, "parameters": SCHEMA} for name in "fg"]
F, G = {"name": "f"}, {"name": "g"}
CALL_F, CALL_G, DONE = build_reply(("f", {"x": 1})), build_reply(("g", {})), build_reply(text="Ok")
STEPS = [{"prompt": "One", "expect": []}, {"prompt": "Two", "expect": [F]}]


def build_checked_spec(**fields):
    environment = {"name": "shop", "tools": ["f"]}  # already imported, so `expect` is checked
    spec = parse_spec({"tools": TOOLS, "judge": "lab/j", "environment": environment} | fields)
    spec.check_expectation()
    return spec


def judge(expect, *replies, **conversation):
    return judge_conversation(
        build_checked_spec(expect=expect), Conversation(replies, **conversation)
    )


def judge_steps(steps, *step_replies, expect=None, **conversation):
    replies, ranges = [], []
    for group in step_replies:
        ranges.append(range(len(replies), len(replies) + len(group)))
        replies += group
    spec = build_checked_spec(steps=steps, expect=expect)
    return judge_conversation(spec, Conversation(replies, step_ranges=ranges, **conversation))


def has_pairing(expect, calls, inherited_count):
    """Try every assignment of the expected calls to a distinct call, or to none."""
    expected = expect["calls"]
    for assignment in set(
        permutations([*range(len(calls)), *[None] * len(expected)], len(expected))
    ):
        paired = [index for index in assignment if index is not None]
        is_matching = all(
            entry["optional"]
            if index is None
            else calls[index][0] == entry["name"]
            and calls[index][1]["x"] in entry["arguments"]["x"]["$one_of"]
            for entry, index in zip(expected, assignment, strict=True)
        )
        is_covering = expect["extra_calls"] or set(paired) >= {*range(inherited_count, len(calls))}
        if is_matching and is_covering and (not expect["ordered"] or paired == sorted(paired)):
            return True
    return False


def test_call_matching_agrees_with_brute_force():
    generator = random.Random(18)
    results = []
    for _ in range(1200):
        expect = {
            "calls": [
                {
                    "name": generator.choice("fffg"),
                    "arguments": {"x": {"$one_of": generator.sample([1, 2, 3], size)}},
                    "optional": generator.random() < 0.4,
                }
                for size in generator.choices([1, 2, 3], k=generator.randrange(5))
            ],
            "ordered": generator.random() < 0.5,
            "extra_calls": generator.random() < 0.3,
        }
        calls = [
            (generator.choice("fffg"), {"x": generator.randint(1, 3)})
            for _ in range(generator.randrange(5))
        ]
        inherited_count = generator.choice([0, generator.randint(0, len(calls))])
        replies = [*map(build_reply, calls), DONE]
        passed, failures, _ = judge(expect, *replies, inherited_count=inherited_count)
        assert passed == has_pairing(expect, calls, inherited_count), (expect, calls)
        assert passed != bool(failures)
        results.append(passed)
    assert 200 < sum(results) < 1000


def test_nested_alternatives_agree_with_three_valued_logic():
    generator = random.Random(5)

    def generate_expect(pointer, depth, verdicts):
        """Return an `expect` and its value: 0 fails, 1 is undecided, and 2 passes."""
        verdict = generator.choice([False, None, True, True, "absent"])
        if verdict != "absent":
            verdicts[f"{pointer}/rubric"] = RubricVerdict(verdict, "Reason.")
        expect, value = {"rubric": "Polite"}, {False: 0, True: 2}.get(verdict, 1)
        if depth and generator.random() < 0.7:
            options = [
                generate_expect(f"{pointer}/any_of/{index}", depth - 1, verdicts)
                for index in range(generator.randint(1, 3))
            ]
            expect["any_of"] = [option for option, _ in options]
            value = min(value, max(option_value for _, option_value in options))
        return expect, value

    for _ in range(200):
        verdicts = {}
        expect, value = generate_expect("/expect", 2, verdicts)
        passed, failures, pending = judge(expect, DONE, verdicts=verdicts)
        assert (passed, bool(failures)) == ([False, None, True][value], value < 2)
        verdicts |= {request.pointer: RubricVerdict(True, "") for request in pending}
        assert judge(expect, DONE, verdicts=verdicts).pending_rubrics == []


@pytest.mark.parametrize(
    ("expect", "replies", "failure"),
    [
        (
            {"calls": [F | {"arguments": {"x": 2}}], "extra_calls": True},
            [CALL_G, CALL_F],
            "f /x: expected 2, got 1.",
        ),
        (
            {"calls": [G | {"optional": True}, F], "ordered": True},
            [CALL_F, CALL_G],
            "The calls came in another order: call 2, g with {}, should come earlier.",
        ),
        (
            {"calls": [G, F], "ordered": True, "extra_calls": True},
            [CALL_F, CALL_G],
            "The calls came in another order: the call to f with anything should come later.",
        ),
        ({"forbidden": [G]}, [CALL_F, CALL_G], "The call to g with {} is forbidden."),
        (
            {"any_of": [[], [F, G]]},
            [CALL_F, CALL_G, CALL_G],
            "No alternative of `any_of` passed. The closest is 2 of 2: "
            "Did not expect the call to g with {}.",
        ),
        (
            {"text": {"$not": {"$pattern": "(?i)OK"}}},
            [DONE],
            'The final text: expected anything but text that matches /(?i)OK/, got "Ok".',
        ),
    ],
)
def test_failure_message_names_the_cause(expect, replies, failure):
    assert judge(expect, *replies).failures == [failure]


@pytest.mark.parametrize(
    ("arguments", "passed"), [({"x": 1}, False), ({"x": 1, "y": 2}, False), ({"x": 2}, True)]
)
def test_forbidden_arguments_ignore_unlisted_arguments(arguments, passed):
    expect = {"forbidden": [F | {"arguments": {"x": 1}}]}
    assert judge(expect, build_reply(("f", arguments))).passed is passed


@pytest.mark.parametrize(
    ("operand", "arguments", "passed"),
    [(5, {}, False), (4, {}, True), (4, {"x": 4}, False), ({"$absent": True}, {}, False)],
)
def test_not_matcher_applies_the_schema_default_inside(operand, arguments, passed):
    schema = {"type": "object", "properties": {"x": {"type": "integer", "default": 5}}}
    expect = [F | {"arguments": {"x": {"$not": operand}}}]
    spec = build_checked_spec(tools=[F | {"parameters": schema}], expect=expect)
    assert judge_conversation(spec, Conversation([build_reply(("f", arguments))])).passed is passed


@pytest.mark.parametrize("query", [{"$not": 1, "$gt": 0}, {"$note": 1}])
def test_not_beside_other_keys_is_a_literal_key(query):
    expect = [F | {"arguments": {"query": query}}]
    assert judge(expect, build_reply(("f", {"query": query}))).passed


def test_step_expect_judges_only_its_turns():
    assert judge_steps(STEPS, [DONE], [CALL_F, DONE], expect=[F]).passed
    assert judge_steps(STEPS, [CALL_F, DONE], [DONE], expect=[F]).failures == [
        'Step 1: Did not expect the call to f with {"x":1}.',
        "Step 2: Expected a call to f with anything, got none.",
    ]


def test_unsent_step_fails_the_lane_even_without_expect():
    steps = [{"prompt": "One"}, {"prompt": "Two"}]
    failure = "Step 2 of 2 was not sent: the conversation ended at a call to f."
    assert judge_steps(steps, [CALL_F]) == (False, [failure], [])
    assert judge_steps(steps, [DONE], [DONE]) == (None, [], [])


def test_find_step_ranges_excludes_follow_ups():
    two, other = (UserMessage((Text(text),)) for text in ("Two", "Other"))
    results = ToolMessage(())
    inputs = [(), (results,), (results, other), (results,), (two,), (results,), (two,)]
    assert find_step_ranges(build_checked_spec(steps=STEPS), inputs) == [range(2), range(4, 6)]


def test_state_is_read_at_step_boundaries():
    steps = [{"prompt": text, "expect": {"state": {"n": n}}} for n, text in enumerate("ab")]
    final = {"state": {"n": 1}}
    assert judge_steps(steps, [DONE], [DONE], step_states={0: {"n": 0}}, **final).passed
    assert judge_steps(steps, [DONE], [DONE], step_states={0: {"n": 1}}, **final).failures == [
        "Step 1: The state at /n: expected 0, got 1."
    ]
    assert judge_steps(steps, [DONE], [DONE], **final).passed is None


def test_unavailable_state_does_not_pass_a_negated_matcher():
    passed, [reason], _ = judge({"state": {"$not": {"n": 1}}}, DONE)
    assert (passed, "unavailable" in reason) == (None, True)


def test_rubric_is_requested_only_if_it_can_change_the_result():
    steps = [STEPS[0], {"prompt": "Two", "expect": {"any_of": [[F], {"rubric": "Polite"}]}}]
    assert judge_steps(steps, [DONE], [DONE]).pending_rubrics == [
        ("/steps/1/expect/any_of/1/rubric", "Polite", 1, range(1, 2))
    ]
    assert judge_steps(steps, [DONE], [CALL_F]) == (True, [], [])
    assert judge_steps(steps, [CALL_G, DONE], [DONE]).pending_rubrics == []


def test_inherited_turns_never_fail_a_fork():
    both = build_reply(("f", {}), ("g", {}))
    assert judge({"calls": [F], "forbidden": [G]}, both, DONE, inherited_count=1).passed
    assert judge_steps(STEPS, [CALL_G, DONE], [CALL_F], inherited_count=2).passed
    mismatch = {"inherited_count": 1, "state": {"n": 2}}
    assert judge({"state": {"n": 1}}, CALL_G, DONE, **mismatch).passed is None
    assert judge({"state": {"n": 1}}, DONE, CALL_G, **mismatch).passed is False
    [request] = judge({"rubric": "Polite"}, DONE, DONE, inherited_count=1).pending_rubrics
    assert request.turn_range == range(1, 2)


@pytest.mark.parametrize(
    ("fields", "pointer"),
    [
        ({"steps": STEPS, "prompt": "Hi"}, "/prompt"),
        (
            {"steps": STEPS, "simulated_user": {"model": "a/b", "instructions": "x"}},
            "/simulated_user",
        ),
        ({"steps": [{"prompt": " "}]}, "/steps/0/prompt"),
        ({"steps": [{"prompt": "a"}] * 101}, "/steps"),
        ({"steps": [{"prompt": "a", "expect": [{"name": "h"}]}]}, "/steps/0/expect/0/name"),
        ({"simulated_user": {"model": "a", "instructions": "x"}}, "/simulated_user/model"),
        ({"judge": "a"}, "/judge"),
        ({"expect": {"any_of": []}}, "/expect/any_of"),
        ({"expect": {"rubric": ""}}, "/expect/rubric"),
        ({"expect": [F | {"optional": "yes"}]}, "/expect/0/optional"),
        ({"expect": {"forbidden": [F | {"optional": True}]}}, "/expect/forbidden/0/optional"),
        ({"expect": {"state": {}}, "environment": None}, "/expect/state"),
        ({"expect": {"any_of": [{"rubric": "x"}]}, "judge": None}, "/expect/any_of/0/rubric"),
        ({"expect": {"calls": [F], "forbidden": [F]}}, "/expect/calls/0"),
        ({"expect": {"forbidden": [F]}, "steps": STEPS}, "/steps/1/expect/0"),
        ({"expect": {"text": {"$not": {"$ignore": True}}}}, "/expect/text"),
        (
            {"expect": {"forbidden": [F | {"arguments": {"x": "1"}}]}},
            "/expect/forbidden/0/arguments/x",
        ),
        (
            {
                "expect": {
                    "any_of": [[F | {"arguments": {"x": 1, "y": 2}}]],
                    "forbidden": [F | {"arguments": {"x": {"$not": 3}}}],
                }
            },
            "/expect/any_of/0/0",
        ),
    ],
)
def test_invalid_spec_is_rejected_with_its_pointer(fields, pointer):
    with pytest.raises(BadInput) as caught:
        build_checked_spec(**fields)
    assert caught.value.pointer == pointer


def test_tool_can_be_required_and_forbidden_with_other_arguments():
    expect = {"calls": [F], "forbidden": [F | {"arguments": {"x": 2}}]}
    assert judge(expect, CALL_F).passed


def test_step_error_has_its_line():
    source = b"steps:\n  - prompt: One\n  - prompt: Two\n    expect:\n      rubric: Polite\n"
    with pytest.raises(BadInput, match=r"a\.yaml, line 5: /steps/1/expect/rubric: .*`judge`"):
        parse_spec_file(source, "a.yaml")
