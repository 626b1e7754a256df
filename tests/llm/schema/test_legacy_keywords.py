"""OpenAPI's `nullable` and draft-04's boolean bounds, in validation and on the wire."""

import jsonschema
import pytest

from tests.support.adapted_schemas import INTEGER, STRING, build_call, build_object
from tests.support.dialects.translation import DIALECTS, prepare_dialect_request
from workspace.common import json_pointer
from workspace.common.errors import BadInput
from workspace.llm import importers
from workspace.llm.schema.validation import check_schema, find_problems
from workspace.llm.types import ResponseFormat, Tool

DRAFT_4 = {"$schema": "http://json-schema.org/draft-04/schema#"}
DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}
DRAFT_2020 = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
NULLABLE = {"nullable": True}
ROOM = {"$ref": "#/$defs/Room"}
POSITIVE = INTEGER | {"minimum": 0, "exclusiveMinimum": True}

# A property's schema, valid values, and invalid values.
PROPERTIES = [
    (STRING | NULLABLE, [None, "a"], [4]),
    (STRING | {"nullable": False}, ["a"], [None]),
    (STRING | {"enum": ["a"]} | NULLABLE, [None, "a"], ["b"]),
    ({"const": "a"} | NULLABLE, [None, "a"], ["b"]),
    (ROOM | NULLABLE, [None, {"floor": 1}], ["a", {}]),
    ({"allOf": [ROOM]} | NULLABLE, [None, {"floor": 1}], ["a"]),
    ({"type": "object", "allOf": [ROOM]} | NULLABLE, [None, {"floor": 1}], [{}]),
    ({"oneOf": [STRING, INTEGER]} | NULLABLE, [None, 1], [1.5]),
    ({"anyOf": [STRING, INTEGER]} | NULLABLE, [None, 1], [1.5]),
    ({"type": "array", "items": STRING | NULLABLE}, [[None, "a"]], [None, [1]]),
    (POSITIVE, [1], [0]),
    (INTEGER | {"maximum": 5, "exclusiveMaximum": True}, [4], [5]),
    (INTEGER | {"maximum": 5, "exclusiveMaximum": False}, [5], [6]),
    (POSITIVE | {"exclusiveMaximum": 3} | NULLABLE, [None, 2], [0, 3]),
]


def build_schema(property_schema):
    return build_object(["x"], x=property_schema) | {
        "$defs": {"Room": build_object(["floor"], floor=INTEGER)}
    }


@pytest.mark.parametrize("declaration", [{}, DRAFT_4, DRAFT_7, DRAFT_2020])
def test_validation_applies_legacy_keywords_under_any_draft(declaration):
    for property_schema, valid, invalid in PROPERTIES:
        schema = declaration | build_schema(property_schema)
        assert [
            value for value in valid + invalid if not find_problems(schema, {"x": value})
        ] == valid


@pytest.mark.parametrize("declaration", [{}, DRAFT_4])
def test_boolean_bound_does_not_disable_newer_keywords(declaration):
    schema = declaration | build_object(count=POSITIVE, kind={"const": "a"})
    assert [problem.rule for problem in find_problems(schema, {"count": 1, "kind": "b"})] == [
        "const"
    ]


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("dialect", DIALECTS)
def test_dialect_sends_equivalent_json_schema_with_notice(dialect, strict):
    for property_schema, valid, invalid in PROPERTIES:
        schema = build_schema(property_schema)
        prepared = prepare_dialect_request(
            dialect, tools=(Tool("f", parameters=schema),), strict=strict
        )
        wire_schema = prepared.negotiated.request.tools[0].parameters
        jsonschema.Draft202012Validator.check_schema(wire_schema)
        for value in valid:
            jsonschema.validate({"x": value}, wire_schema, jsonschema.Draft202012Validator)
        for value in valid + invalid:
            restored, _ = prepared.negotiated.restore_call(build_call(arguments={"x": value}))
            assert restored.valid == (value in valid)
        if property_schema.get("nullable") is not False:
            assert "keyword-converted" in {notice.code for notice in prepared.notices}
        for notice in prepared.notices:
            if notice.pointer.startswith("/tools/"):
                spec = {"tools": [{"parameters": schema}]}
                assert json_pointer.resolve_prefix(spec, notice.pointer)[0] == notice.pointer


@pytest.mark.parametrize("dialect", ["openai-chat", "anthropic", "gemini"])
def test_response_format_is_sent_with_converted_keywords(dialect):
    schema = build_schema(STRING | NULLABLE)
    prepared = prepare_dialect_request(dialect, tools=(), response_format=ResponseFormat(schema))
    wire_schema = prepared.negotiated.request.response_format.schema
    assert wire_schema["properties"]["x"] == {"type": ["string", "null"]}
    assert [notice.code for notice in prepared.notices].count("keyword-converted") == 1


def test_strict_mode_preserves_null_of_optional_nullable_property():
    tool = Tool("f", parameters=build_object(note=STRING | NULLABLE, name=STRING))
    negotiated = prepare_dialect_request("openai-responses", tools=(tool,), strict=True).negotiated
    restored, _ = negotiated.restore_call(build_call(arguments={"note": None, "name": None}))
    assert (restored.arguments, restored.valid) == ({"note": None}, True)


def test_reference_into_nullable_schema_keeps_its_target():
    parent = build_object(name=STRING) | {"allOf": [ROOM]} | NULLABLE
    schema = build_schema(parent)
    schema["properties"]["y"] = {"$ref": "#/properties/x/properties/name"}
    assert not find_problems(schema, {"x": None, "y": "a"})
    assert find_problems(schema, {"x": None, "y": None})


def test_property_named_nullable_is_not_a_keyword():
    schema = build_object(nullable=True, exclusiveMinimum=False) | {"default": NULLABLE}
    prepared = prepare_dialect_request("anthropic", tools=(Tool("f", parameters=schema),))
    assert prepared.negotiated.request.tools[0].parameters == schema


def test_gemini_declaration_converts_nullable_reference():
    declaration = {"name": "f", "parameters": build_schema(ROOM | NULLABLE)}
    (tool,) = importers.parse_tools({"function_declarations": [declaration]})
    assert not find_problems(tool.parameters, {"x": None})


def test_schema_error_beside_legacy_keyword_names_the_real_cause():
    with pytest.raises(BadInput, match="/properties/y/type"):
        check_schema(DRAFT_2020 | build_object(x=POSITIVE, y={"type": "str"}))
