"""Expectations reject incorrect calls, and unsatisfiable expectations are rejected on loading."""

import json
import random

import pytest

from tests.llm.schema.test_every_dialect import generate_tool, generate_value
from tests.support.adapted_schemas import INTEGER, STRING, build_object
from tests.support.fake_provider import stream_calls, stream_text
from workspace.common.errors import BadInput
from workspace.llm.schema.validation import find_problems
from workspace.llm.types import Reply, ToolCall
from workspace.runs.models import Run
from workspace.spec.models import parse_spec, parse_spec_file
from workspace.spec.satisfiability import find_conflict
from workspace.suites import definition, formats
from workspace.suites.case_specs import CaseSpecBuilder
from workspace.suites.models import SavedSuite

SEATS = INTEGER | {"default": 1, "minimum": 1, "maximum": 9}
SCHEMA = build_object(
    ["port"],
    port=STRING | {"maxLength": 10},
    seats=SEATS,
    price={"type": "number"},
    deck={"enum": ["upper", "lower"]},
    note=STRING | {"default": None},
    cabin={"anyOf": [{"$ref": "#/$defs/Cabin"}, {"type": "null"}]},
    cabins={"type": "array", "items": {"$ref": "#/$defs/Cabin"}, "maxItems": 2},
    pet=STRING | {"nullable": True},
) | {"additionalProperties": False, "$defs": {"Cabin": build_object(beds=SEATS, name=STRING)}}
TOOLS = [
    {"name": "book", "parameters": SCHEMA},
    {"name": "list", "parameters": build_object(page=INTEGER)},
]
PORT = {"port": "Uig"}
UNSATISFIABLE = PORT | {"price": "1250.5"}


def build_spec(arguments):
    expect = [{"name": "book", "arguments": arguments}]
    return {"models": ["lab/m"], "prompt": "Go", "tools": TOOLS, "expect": expect}


def check_call(spec, name, arguments):
    reply = Reply("tool_calls", tool_calls=(ToolCall("1", name, arguments),))
    return spec.expectation.find_failures([reply])


def load_cases(file_name, source):
    draft = formats.parse_suite(formats.SourceFile("suite.json", json.dumps({"tools": TOOLS})))
    suite = definition.validate_suite(
        formats.add_file_cases(draft, formats.SourceFile(file_name, source))
    )
    return [
        CaseSpecBuilder(suite.defaults).build_spec(case.name, case.fields) for case in suite.cases
    ]


@pytest.mark.parametrize(
    ("expected", "actual", "passes"),
    [
        ({}, {"seats": 1}, True),
        ({}, {"seats": 1.0}, True),
        ({}, {"seats": True}, False),
        ({}, {"seats": 2}, False),
        ({"seats": 1}, {}, True),
        ({"seats": 2}, {}, False),
        ({"seats": {"$one_of": [1, 2]}}, {}, True),
        ({"seats": {"$about": 1, "$within": 1}}, {}, True),
        ({"seats": {"$absent": True}}, {"seats": 1}, False),
        ({"seats": {"$exact": 1}}, {}, False),
        ({"seats": {"$one_of": [{"$exact": 1}, 2]}}, {}, False),
        ({"cabin": {}}, {"cabin": {"beds": 1}}, True),
        ({"cabin": {"$exact": {}}}, {"cabin": {"beds": 1}}, False),
        ({"cabin": {"$contains": {"beds": 1}}}, {"cabin": {"name": "A"}}, True),
        ({"cabins": [{"beds": 1}]}, {"cabins": [{}]}, True),
        (
            {"cabins": {"$any_order": [{}, {"beds": 2}]}},
            {"cabins": [{"beds": 2}, {"beds": 1}]},
            True,
        ),
    ],
)
def test_argument_equal_to_default_matches_absent_argument(expected, actual, passes):
    assert (
        not check_call(parse_spec(build_spec(PORT | expected)), "book", PORT | actual)
    ) == passes


def test_default_in_reference_applies_beside_null_branch():
    schema = build_object(seats={"$ref": "#/$defs/Seats", "nullable": True}) | {
        "$defs": {"Seats": SEATS}
    }
    spec = parse_spec(build_spec({}) | {"tools": [{"name": "book", "parameters": schema}]})
    assert check_call(spec, "book", {"seats": 1}) == ()


def test_expectation_that_a_valid_call_meets_is_never_rejected():
    valid_count = 0
    for seed in range(150):
        rng = random.Random(seed)
        schema = generate_tool(rng).parameters
        arguments = generate_value(schema, schema, rng)
        if isinstance(arguments, dict) and not find_problems(schema, arguments):
            valid_count += 1
            for expected in (
                {"$exact": arguments},
                {"$contains": arguments},
                {"$one_of": [arguments]},
            ):
                assert find_conflict(expected, schema) is None
    assert valid_count > 50


def test_default_of_one_union_branch_does_not_apply_to_another():
    branches = [
        build_object(kind={"const": "a"}, size=SEATS),
        build_object(kind={"const": "b"}, size=INTEGER),
    ]
    tools = [{"name": "book", "parameters": {"oneOf": branches}}]
    spec = parse_spec(build_spec({"kind": "b"}) | {"tools": tools})
    assert check_call(spec, "book", {"kind": "b", "size": 1})


@pytest.mark.parametrize(
    ("arguments", "location"),
    [
        (UNSATISFIABLE, "/price"),
        ({}, ""),
        ({"port": {"$absent": True}}, "/port"),
        ({"port": 5}, "/port"),
        ({"port": {"$contains": "more than ten characters"}}, "/port"),
        (PORT | {"prot": "Uig"}, "/prot"),
        (PORT | {"seats": 10}, "/seats"),
        (PORT | {"seats": {"$pattern": "^1"}}, "/seats"),
        (PORT | {"seats": {"$about": 20, "$within": 2}}, "/seats"),
        (PORT | {"seats": {"$about": 2.5, "$within": 0.1}}, "/seats"),
        (PORT | {"seats": {"$one_of": ["1", "2"]}}, "/seats/$one_of/0"),
        (PORT | {"seats": {"$exact": "1"}}, "/seats/$exact"),
        (PORT | {"deck": "Upper"}, "/deck"),
        (PORT | {"deck": {"$pattern": "^mid"}}, "/deck"),
        (PORT | {"cabin": {"beds": "2"}}, "/cabin/beds"),
        (PORT | {"cabins": [{}, {}, {}]}, "/cabins"),
        (PORT | {"cabins": {"$any_order": [{"name": 1}]}}, "/cabins/$any_order/0/name"),
        ({"$contains": {"price": "1"}}, "/$contains/price"),
    ],
)
def test_unsatisfiable_expectation_is_rejected(arguments, location):
    with pytest.raises(BadInput, match="no valid call") as error:
        parse_spec_file(json.dumps(build_spec(arguments)).encode(), "spec.json")
    assert f"/expect/0/arguments{location}:" in str(error.value)


@pytest.mark.parametrize(
    "arguments",
    [
        PORT | {"price": 1250.5, "pet": None, "cabin": None},
        PORT | {"note": None},
        PORT | {"seats": {"$one_of": ["1", 2]}, "other": {"$ignore": True}},
        PORT | {"seats": {"$about": 10, "$within": 1}, "deck": {"$pattern": "^up"}},
        {"port": {"$ignore": True}, "seats": {"$absent": True}, "pet": None},
        {"$contains": {"seats": 2}},
        {"$ignore": True},
    ],
)
def test_satisfiable_expectation_is_accepted(arguments):
    assert parse_spec_file(json.dumps(build_spec(arguments)).encode(), "spec.json").expectation


@pytest.mark.parametrize(
    ("file_name", "source"),
    [
        ("c.jsonl", json.dumps({"prompt": "Go", "expect": build_spec(UNSATISFIABLE)["expect"]})),
        ("c.json", json.dumps(build_spec(UNSATISFIABLE))),
        ("c.csv", 'prompt,tool,arguments\nGo,book,"{""port"": 5}"'),
        ("c.csv", "prompt,tool,arguments.port\nGo,book,"),
    ],
)
def test_every_case_format_rejects_unsatisfiable_expectation(file_name, source):
    with pytest.raises(BadInput, match=rf"{file_name}, line \d.*no valid call"):
        load_cases(file_name, source)


def test_text_matcher_that_accepts_no_string_is_rejected():
    with pytest.raises(BadInput, match="/expect/text"):
        load_cases("c.jsonl", '{"prompt": "Go", "expect": {"text": {"$about": 4, "$within": 1}}}')


def test_bfcl_answer_may_violate_its_schema():
    case = {"prompt": "Go", "expect": {"bfcl": [{"book": {"port": [5]}}]}}
    assert len(load_cases("c.jsonl", json.dumps(case))) == 1


@pytest.mark.parametrize(
    "source", ["arguments.page\nGo,list,", "arguments.page\nGo,list", "arguments\nGo,list,"]
)
def test_csv_row_with_empty_argument_cells_expects_no_arguments(source):
    (spec,) = load_cases("c.csv", f"prompt,tool,{source}")
    assert check_call(spec, "list", {}) == ()
    assert check_call(spec, "list", {"page": 2}) == ("list /page: expected nothing, got 2.",)


def test_csv_without_argument_columns_accepts_any_arguments():
    (spec,) = load_cases("c.csv", "prompt,tool\nGo,list")
    assert check_call(spec, "list", {"page": 2}) == ()


@pytest.mark.parametrize("text_format", [None, "mistral"])
@pytest.mark.parametrize("expect", [[], {}])
def test_leaked_call_does_not_pass_as_no_call(api, lab, expect, text_format):
    lab.set_replies(
        stream_text('<tool_call>{"name": "book", "arguments": {"port": "Uig"}}</tool_call>')
    )
    (lane,) = api.finish_run(build_spec({}) | {"expect": expect, "text_format": text_format})[
        "lanes"
    ]
    assert lane["passed"] is False
    assert "as text" in lane["failures"][0]


def test_api_rejects_unsatisfiable_expectation_before_any_request(api, lab):
    spec = build_spec(UNSATISFIABLE)
    for path, body in (("/api/runs", spec), ("/api/suites", {"source": json.dumps(spec)})):
        response = api.post(path, body)
        assert response.status_code == 400
        assert '"1250.5" is not a number' in response.json()["detail"]
    assert lab.requests == []


def test_stored_run_with_unsatisfiable_expectation_opens(api, lab):
    lab.set_replies(stream_calls(("book", PORT)))
    run = api.finish_run(build_spec(PORT))
    Run.objects.update(spec=parse_spec(build_spec(UNSATISFIABLE)).to_json())
    for suffix in ("", "/tests", f"/lanes/{run['lanes'][0]['id']}/why/goals"):
        assert api.get(f"/api/runs/{run['id']}{suffix}").status_code == 200


def test_stored_suite_with_unsatisfiable_expectation_is_editable_but_does_not_run(api, lab, owner):
    source = json.dumps(build_spec(UNSATISFIABLE))
    saved = SavedSuite.objects.create(owner=owner, title="Old", source=source, case_count=1)
    path = f"/api/suites/{saved.id}"

    def put_source(text):
        return api.send_request(
            "PUT", path, {"source": text, "version": api.get(path).json()["version"]}
        )

    assert put_source(source.replace("Go", "Go now")).status_code == 200
    assert put_source(source.replace("1250.5", "7")).status_code == 400
    added = api.post(f"{path}/cases", {"name": "c.csv", "source": "prompt,tool\nMore,list"})
    assert added.json()["cases"] == 2
    assert "no valid call" in api.post(f"{path}/results", {}).json()["detail"]
    assert lab.requests == []
