import pytest

from workspace.arena import anonymization
from workspace.spec.models import parse_spec


def build_call(arguments, name="book", **fields):
    defaults = {"id": "toolu_01ABCDEF", "valid": True, "problems": [], "arguments_text": "{ }"}
    return {"name": name, "arguments": arguments, **defaults, **fields}


def build_turn(*calls, **fields):
    defaults = {"input": [], "text": "", "refusal": "", "stop": "end"}
    return {**defaults, "tool_calls": list(calls), **fields}


def build_lane(*turns, **fields):
    return {"model": "lab/qwen3", "status": "done", "error": None, "turns": list(turns), **fields}


def test_anonymize_lane_removes_provider_differences():
    one = build_lane(
        build_turn(
            build_call({"b": 2.0, "a": [1]}, arguments_text='{"b": 2.0, "a": [1]}'),
            build_call({}, "ask"),
            text="<think>hm</think>\n\nNo.",
            reasoning="secret",
            added_later="x",
        )
    )
    other = build_lane(
        build_turn(
            build_call({}, "ask", id="1"), build_call({"a": [1], "b": 2}, id="2"), text="No."
        )
    )
    assert str(anonymization.anonymize_lane(one)) == str(anonymization.anonymize_lane(other))
    assert (
        anonymization.anonymize_lane(one)[0]["tool_calls"][1]["arguments_text"] == '{"a":[1],"b":2}'
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("<thinking>hm</thinking>\nNo.", "No."),
        ("hm\n</think>\n\nNo.", "No."),
        ("<think>and then it ran out of tok", ""),
        ("Write <think>this</think> first.", "Write <think>this</think> first."),
    ],
)
def test_anonymize_lane_strips_inline_reasoning(text, expected):
    assert anonymization.anonymize_lane(build_lane(build_turn(text=text)))[0]["text"] == expected


@pytest.mark.parametrize("refusal", ["The reply was blocked (SAFETY).", "I cannot help.", ""])
def test_anonymize_lane_replaces_refusal_text(refusal):
    assert (
        anonymization.anonymize_lane(build_lane(build_turn(refusal=refusal, stop="refusal")))[0][
            "text"
        ]
        == anonymization.REFUSAL_TEXT
    )


def test_anonymize_lane_normalizes_malformed_calls():
    error = {"kind": "bad_call", "message": "MALFORMED_FUNCTION_CALL"}
    forwarded = build_lane(build_turn(build_call(None, valid=False, arguments_text='{"a": ')))
    reported = build_lane(build_turn(), status="failed", error=error)
    assert anonymization.anonymize_lane(forwarded) == anonymization.anonymize_lane(reported)
    assert anonymization.anonymize_lane(reported)[0]["tool_calls"][0]["valid"] is False


def test_anonymize_lane_masks_repeated_call_id():
    result = {"call_id": "toolu_01ABCDEF", "name": "book", "content": "ok", "is_error": False}
    messages = [{"role": "tool", "results": [result]}]
    later = build_turn(
        build_call({"ref": "toolu_01ABCDEF"}), text="Done: toolu_01ABCDEF", input=messages
    )
    anonymized = anonymization.anonymize_lane(build_lane(build_turn(build_call({})), later))
    assert "toolu" not in str(anonymized)
    assert anonymized[1]["text"] == "Done: [id]"


def test_compare_answers_marks_differing_calls():
    a = build_lane(
        build_turn(
            build_call({"to": "OSL", "n": 1}),
            build_call({"to": "BGO", "n": 1}),
            build_call({}, "pay"),
        )
    )
    b = build_lane(build_turn(build_call({"to": "BGO", "n": 2}), build_call({"to": "OSL", "n": 1})))
    anonymized = anonymization.compare_answers(
        anonymization.anonymize_lane(a), anonymization.anonymize_lane(b)
    )
    marks = [(c["differs"], c["unmatched"]) for c in anonymized["a"]["turns"][0]["tool_calls"]]
    assert marks == [(["/n"], False), ([], False), ([], True)]


def test_model_name_in_argument_voids_unless_in_tool_description():
    signed = build_lane(build_turn(build_call({"body": ["Regards,\nQwen"]})))
    tool = {"name": "book", "parameters": {"type": "object"}}
    for description, reason in (("", anonymization.IDENTITY_LEAK_REASON), ("Sign as\nQwen", "")):
        spec = parse_spec({"prompt": "Go", "tools": [tool | {"description": description}]})
        assert (
            anonymization.get_void_reason(signed, anonymization.build_leak_detector(spec, [signed]))
            == reason
        )
