import copy

import pytest

from tests.support.adapted_schemas import (
    INTEGER,
    STRING,
    build_object,
    get_notice_keys,
    get_wire_schema,
    negotiate_request,
    negotiate_schema,
    restore_arguments,
)
from workspace.llm.types import Tool

NULL = {"type": "null"}


def negotiate_strict(model, schema):
    return negotiate_schema(model, schema, strict=True)


@pytest.mark.parametrize(
    ("optional", "nullable"),
    [
        (STRING | {"enum": ["a"]}, {"type": ["string", "null"], "enum": ["a", None]}),
        ({"enum": [1, 2]}, {"enum": [1, 2, None], "type": ["integer", "null"]}),
        (STRING | {"const": "a"}, {"anyOf": [STRING | {"const": "a"}, NULL]}),
        ({"oneOf": [STRING, INTEGER]}, {"anyOf": [STRING, INTEGER, NULL]}),
        ({"$ref": "#/$defs/S"}, {"anyOf": [{"$ref": "#/$defs/S"}, NULL]}),
        ({"anyOf": [STRING, NULL]}, {"anyOf": [STRING, NULL]}),
    ],
)
def test_strict_mode_makes_optional_property_nullable(optional, nullable):
    negotiated = negotiate_strict("openai", build_object(a=optional) | {"$defs": {"S": STRING}})
    assert get_wire_schema(negotiated)["properties"]["a"] == nullable


def test_restore_drops_only_placeholder_nulls():
    row = build_object(["must"], must=STRING, may=STRING, nullable={"type": ["string", "null"]})
    negotiated = negotiate_strict("openai", build_object(rows={"type": "array", "items": row}))
    restored_call = restore_arguments(negotiated, {"rows": [dict.fromkeys(row["properties"])]})
    assert restored_call.arguments == {"rows": [{"must": None, "nullable": None}]}
    assert [problem.pointer for problem in restored_call.problems] == ["/rows/0/must"]


@pytest.mark.parametrize(("model", "is_strict"), [("openai", False), ("anthropic", True)])
def test_null_is_invalid_unless_made_nullable(model, is_strict):
    restored_call = restore_arguments(
        negotiate_schema(model, build_object(a=STRING), strict=is_strict), {"a": None}
    )
    assert (restored_call.arguments, restored_call.valid) == ({"a": None}, False)


def test_restore_interprets_null_by_matching_union_branch():
    clear = build_object(["op", "to"], op={"const": "clear"}, to={"type": ["string", "null"]})
    move = build_object(["op"], op={"const": "move"}, to=STRING)
    negotiated = negotiate_strict("openai", build_object(["step"], step={"oneOf": [clear, move]}))
    for op, expected in (("clear", {"op": "clear", "to": None}), ("move", {"op": "move"})):
        restored_call = restore_arguments(negotiated, {"step": {"op": op, "to": None}})
        assert (restored_call.arguments, restored_call.valid) == ({"step": expected}, True)


def test_merged_root_union_restores_to_one_branch():
    closed = {"additionalProperties": False}
    schema = {
        "oneOf": [build_object(["x"], x=INTEGER) | closed, build_object(["y"], y=INTEGER) | closed]
    }
    negotiated = negotiate_strict("openai", schema)
    assert restore_arguments(negotiated, {"x": None, "y": 1}).arguments == {"y": 1}
    assert restore_arguments(negotiated, {"x": None, "y": 1}).valid
    assert not restore_arguments(negotiated, {"x": 1, "y": 1}).valid


def test_reference_to_optional_property_is_not_made_nullable():
    negotiated = negotiate_strict(
        "openai", build_object(["b"], a=INTEGER, b={"$ref": "#/properties/a"})
    )
    assert get_wire_schema(negotiated)["properties"]["b"] == {"$ref": "#/$defs/a"}
    assert get_wire_schema(negotiated)["$defs"] == {"a": INTEGER}


def test_references_into_openapi_components_are_resolved():
    pet = build_object(tag={"$ref": "#/components/Tag"})
    schema = build_object(["p"], p={"$ref": "#/components/Pet"}) | {
        "components": {"Pet": pet, "Tag": STRING}
    }
    assert get_wire_schema(negotiate_schema("ollama", schema))["properties"]["p"] == build_object(
        tag=STRING
    )
    negotiated = negotiate_strict("openai", schema)
    assert list(get_wire_schema(negotiated)["$defs"]) == ["Pet", "Tag"]
    assert ("made-nullable", "/components/Pet/properties/tag") in get_notice_keys(negotiated)
    assert restore_arguments(negotiated, {"p": {"tag": None}}).arguments == {"p": {}}


def test_allof_is_merged_before_objects_are_closed():
    both = {"allOf": [{"$ref": "#/$defs/A"}, build_object(["y"], y=INTEGER)]}
    negotiated = negotiate_strict(
        "anthropic", build_object(["p"], p=both) | {"$defs": {"A": build_object(["x"], x=INTEGER)}}
    )
    assert get_wire_schema(negotiated)["properties"]["p"] == build_object(
        "xy", x=INTEGER, y=INTEGER
    ) | {"additionalProperties": False}


def test_root_reference_is_inlined():
    negotiated = negotiate_schema(
        "anthropic", {"$ref": "#/$defs/A", "$defs": {"A": build_object(x=INTEGER)}}
    )
    assert get_wire_schema(negotiated)["properties"] == {"x": INTEGER}


@pytest.mark.parametrize(
    "open_ended",
    [
        {"type": "object"},
        {"type": "object", "additionalProperties": STRING},
        {},
        {"type": "array"},
        {"type": "array", "prefixItems": [STRING, INTEGER]},
    ],
)
def test_strict_mode_is_dropped_for_open_ended_schema(open_ended):
    tools = (
        Tool("f", parameters=build_object(a=open_ended)),
        Tool("g", parameters=build_object(a=STRING)),
    )
    negotiated = negotiate_request("openai", tools=tools, strict=True)
    assert [tool.strict for tool in negotiated.request.tools] == [False, True]
    assert ("strict-dropped", "/properties/a") in get_notice_keys(negotiated)
    assert not any(
        tool.strict
        for tool in negotiate_request("deepseek", tools=tools, strict=True).request.tools
    )


def test_adaptation_aborts_on_exponential_growth():
    schema = STRING
    for _ in range(20):
        schema = build_object(a=schema) | {
            "anyOf": [{"required": ["a"]}, {"title": "x"}, {"title": "y"}]
        }
    negotiated = negotiate_strict("openai", build_object(a=schema))
    assert (get_wire_schema(negotiated), get_notice_keys(negotiated)) == (
        build_object(a=schema),
        {("strict-dropped", "")},
    )


def test_removed_keywords_are_still_validated():
    schema = build_object(
        n=INTEGER | {"minimum": 1},
        s=STRING | {"pattern": "(?=a)", "format": "json-pointer"},
        t=STRING | {"pattern": r"^[(?=]\\1$", "format": "date"},
        l={"type": "array", "items": STRING, "minItems": 2},
    )
    negotiated = negotiate_strict("anthropic", schema)
    assert {
        pointer for code, pointer in get_notice_keys(negotiated) if code == "keyword-dropped"
    } == {
        "/properties/n/minimum",
        "/properties/s/pattern",
        "/properties/s/format",
        "/properties/l/minItems",
    }
    assert [problem.rule for problem in restore_arguments(negotiated, {"n": 0}).problems] == [
        "minimum"
    ]


def test_anthropic_drops_strict_mode_for_recursive_schema():
    schema = build_object(next={"$ref": "#"})
    negotiated = negotiate_strict("anthropic", schema)
    assert (get_wire_schema(negotiated), negotiated.request.tools[0].strict) == (schema, None)
    assert get_notice_keys(negotiated) == {("strict-dropped", "")}


def test_ollama_ignored_keyword_notice_points_into_original_schema():
    schema = build_object(a={"$ref": "#/$defs/N"}, k={"const": "x"}) | {
        "$defs": {"N": INTEGER | {"minimum": 1}}
    }
    negotiated = negotiate_schema("ollama", schema)
    assert ("keyword-ignored", "/$defs/N/minimum") in get_notice_keys(negotiated)
    assert get_wire_schema(negotiated)["properties"]["k"] == {"enum": ["x"]}


def test_invalid_property_names_round_trip_through_aliases():
    schema = build_object(
        ["$top"], **{"$top": INTEGER, "_top": STRING, "in": build_object(**{"a b": STRING})}
    )
    schema["properties"]["free"] = {"type": "object"}
    negotiated = negotiate_schema("anthropic", schema)
    top = get_wire_schema(negotiated)["required"][0]
    assert top not in ("$top", "_top")
    restored_call = restore_arguments(
        negotiated, {top: 1, "_top": "x", "in": {"a_b": "y"}, "free": {"a_b": 1}}
    )
    assert restored_call.arguments == {
        "$top": 1,
        "_top": "x",
        "in": {"a b": "y"},
        "free": {"a_b": 1},
    }
    assert restored_call.valid


def test_adaptation_does_not_mutate_input_schema():
    schema = build_object(a={"$ref": "#/$defs/A", "description": "x"}) | {
        "$defs": {"A": build_object(x=INTEGER)}
    }
    before = copy.deepcopy(schema)
    for model in ("openai", "anthropic", "ollama"):
        assert get_wire_schema(negotiate_strict(model, schema)) != before
    assert schema == before


def test_negotiation_reports_whether_arguments_need_restoring():
    assert negotiate_strict("openai", build_object(a=STRING)).has_argument_mapping("f")
    assert negotiate_schema("anthropic", build_object(**{"a b": STRING})).has_argument_mapping("f")
    assert not negotiate_strict("anthropic", build_object(a=STRING)).has_argument_mapping("f")


def test_tool_changes_omit_unchanged_tools():
    tools = (Tool("same"), Tool("a.b"), Tool("c", parameters=build_object(x={"type": "array"})))
    renamed, rewritten = negotiate_request("openai", tools=tools).list_tool_changes()
    assert (renamed.name, renamed.wire_name, renamed.diff) == ("a.b", "a_b", "")
    assert '+      "items": {}' in rewritten.diff.splitlines()
