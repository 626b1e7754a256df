import json
from copy import deepcopy

import pytest

from tests.support.fake_provider import stream_text
from tests.support.shared_data import get_shared_path
from workspace.common.errors import BadInput
from workspace.llm.types import Reply, Tool, ToolCall
from workspace.spec.expectation_parsing import parse_expectation
from workspace.suites import definition, formats
from workspace.suites.case_specs import CaseSpecBuilder
from workspace.suites.formats import SourceFile

CATEGORIES = {
    "simple_python": 400,
    "multiple": 200,
    "parallel": 200,
    "parallel_multiple": 200,
    "irrelevance": 240,
    "live_simple": 258,
}


def is_passing(expectation, calls):
    tool_calls = tuple(ToolCall("1", name, arguments, valid=False) for name, arguments in calls)
    return not expectation.find_failures([Reply("tool_calls", tool_calls=tool_calls)])


def pick_accepted_value(accepted, depth=0):
    """Return the first accepted value.

    A top-level object, or one directly in an array, has a list of accepted values per key.
    """
    if isinstance(accepted, list) and depth == 1:
        return [
            pick_accepted_value(item, 1) if isinstance(item, dict) else item for item in accepted
        ]
    if not isinstance(accepted, dict) or depth > 1:
        return accepted
    non_empty = {
        key: [value for value in values if value != ""] for key, values in accepted.items()
    }
    return {
        key: pick_accepted_value(values[0], depth + 1)
        for key, values in non_empty.items()
        if values
    }


def build_accepted_calls(truth, tools):
    schemas = {tool.name: tool.parameters for tool in tools}
    for [(name, accepted)] in map(dict.items, truth):
        arguments = pick_accepted_value(accepted)
        for key, values in accepted.items():
            if "" in values and key not in schemas[name]["properties"]:
                arguments.pop(key, None)
            elif values == [""] and key in schemas[name].get("required", ()):
                arguments[key] = ""
        yield name, arguments


def mutate_calls(calls, tools):
    yield [*calls, (tools[0].name, {})]
    for index, (name, arguments) in enumerate(calls):
        changes = [(name + "x", arguments), (name, arguments | {"stray": 1}), (name, None)]
        changes += [(name, arguments | {key: {"mutated": "x"}}) for key in arguments]
        for key, value in arguments.items():
            if type(value) in (int, float, str):
                changes.append(
                    (name, arguments | {key: value + ("zq" if type(value) is str else 977)})
                )
        yield from ([*calls[:index], change, *calls[index + 1 :]] for change in deepcopy(changes))
        yield calls[:index] + calls[index + 1 :]


def test_bfcl_accepts_ground_truth_and_rejects_mutations():
    unsatisfiable_cases = []
    for category, count in CATEGORIES.items():
        questions = get_shared_path(f"bfcl/BFCL_v4_{category}.json")
        answers = questions.parent / "possible_answer" / questions.name
        answers_file = SourceFile("answers", answers.read_bytes()) if answers.exists() else None
        suite = definition.validate_suite(
            formats.parse_suite(SourceFile("q.json", questions.read_bytes()), answers_file)
        )
        assert [case.category for case in suite.cases] == [category] * count
        for case in suite.cases:
            spec = CaseSpecBuilder(suite.defaults).build_spec(case.name, case.fields)
            calls = list(build_accepted_calls(spec.expect["bfcl"], spec.neutral_tools))
            if not is_passing(spec.expectation, calls):
                unsatisfiable_cases.append(case.name)
            for mutated_calls in mutate_calls(calls, spec.neutral_tools):
                assert not is_passing(spec.expectation, mutated_calls), (case.name, mutated_calls)
    assert unsatisfiable_cases == ["live_simple_106-63-0", "live_simple_112-68-0"]


def build_array_schema(item_type):
    return {"type": "array", "items": {"type": item_type}}


@pytest.mark.parametrize(
    ("schema", "accepted", "value", "matches"),
    [
        ({"type": "string"}, ["New York, NY"], "new-york ny", True),
        ({"type": "string"}, ["-1.5"], "15", True),
        ({"type": "string"}, ["a", ""], None, False),
        ({"type": "integer"}, [5], 5.0, False),
        ({"type": "integer"}, [1], True, False),
        ({"type": "number"}, [5.0], 5, True),
        (build_array_schema("number"), [[1.0, 2.0]], [1, 2], False),
        (build_array_schema("number"), [[1.0, 2.0], ""], [1, 2], True),
        (build_array_schema("string"), [["a b"], ""], [], True),
        (build_array_schema("array"), [[["a b"]]], [["ab"]], False),
        (build_array_schema("integer"), ["my_list"], "mylist", False),
        (build_array_schema("integer"), ["my_list"], "my_list", True),
        ({"type": "object"}, [{"a": [1.0], "b": ["x", ""]}], {"a": 1}, True),
        ({"type": "object"}, [{"a": [1]}], {"a": 1, "b": 1}, False),
        (build_array_schema("object"), [[{"a": [1]}, {"a": [2]}]], [{"a": 2}, {"a": 1}], False),
    ],
)
def test_bfcl_value_matching_follows_published_rules(schema, accepted, value, matches):
    tool = Tool("f", parameters={"type": "object", "properties": {"x": schema}})
    expectation = parse_expectation({"bfcl": [{"f": {"x": accepted}}]}, [tool])
    assert is_passing(expectation, [("f", {"x": value})]) is matches


def test_bfcl_pairs_greedily_and_ignores_malformed_call():
    tool = Tool("f", parameters={"type": "object", "properties": {"x": {"type": "integer"}}})
    both = parse_expectation({"bfcl": [{"f": {"x": [1, 2]}}, {"f": {"x": [1]}}]}, [tool])
    assert is_passing(both, [("f", {"x": 2}), ("f", {"x": 1})])
    assert not is_passing(both, [("f", {"x": 1}), ("f", {"x": 2})])
    assert is_passing(parse_expectation({"bfcl": []}, [tool]), [("f", None)])


def test_bfcl_import_converts_schemas_and_reports_missing_answer():
    inner = {"type": {"type": "tuple", "items": {"type": "float"}}, "optional": {"type": "any"}}
    function = {"name": "a.b", "parameters": {"type": "dict", "properties": inner, "optional": []}}
    entry = {"question": [[{"role": "user", "content": "Hi"}]], "function": [function]}
    [case] = formats.parse_suite(
        SourceFile("q.json", json.dumps({"id": "irrelevance_1"} | entry))
    ).cases
    assert case.value["tools"][0]["parameters"] == {
        "type": "object",
        "properties": {"type": build_array_schema("number"), "optional": {"type": "string"}},
    }
    with pytest.raises(BadInput, match=r"q\.json, line 2, /id: parallel_1 needs an answer"):
        formats.parse_suite(SourceFile("q.json", "\n" + json.dumps({"id": "parallel_1"} | entry)))


@pytest.mark.parametrize(
    ("text", "expected_passed"),
    [('<tool_call>{"name": "f", "arguments": {}}</tool_call>', False), ("No tool fits.", True)],
)
def test_leaked_call_fails_irrelevance(api, lab, text, expected_passed):
    lab.set_replies(stream_text(text))
    spec = {"models": ["lab/m"], "prompt": "Hi", "tools": [{"name": "f"}], "expect": {"bfcl": []}}
    assert api.finish_run(spec)["lanes"][0]["passed"] is expected_passed
