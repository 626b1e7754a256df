"""A strict schema satisfies the provider's rules and still accepts the intended arguments."""

import pytest

from tests.support.adapted_schemas import (
    INTEGER,
    STRING,
    build_object,
    get_notice_keys,
    get_wire_schema,
    negotiate_schema,
    restore_arguments,
)

OPENAI = "openai/gpt-6-luna"
CLOSED = {"additionalProperties": False}


def test_strict_mode_moves_property_reference_target_to_defs():
    schema = build_object("ab", a=STRING, b={"$ref": "#/properties/a"}) | CLOSED
    negotiated = negotiate_schema(OPENAI, schema, strict=True)
    assert get_wire_schema(negotiated)["properties"]["b"] == {"$ref": "#/$defs/a"}
    assert get_wire_schema(negotiated)["$defs"] == {"a": STRING}
    assert get_notice_keys(negotiated) == {("ref-moved", "/properties/b/$ref")}


@pytest.mark.parametrize(
    ("subschema", "reason"),
    [
        ({"type": "object", "patternProperties": {"^x-": STRING}} | CLOSED, "not listed"),
        (build_object(b=STRING) | {"patternProperties": {"^x-": STRING}}, "not listed"),
        ({"type": "object", "additionalProperties": {}}, "not listed"),
        (
            build_object(b=STRING) | {"if": build_object("b"), "then": build_object("c", c=STRING)},
            "conditional schema",
        ),
        (
            build_object(b=STRING)
            | {"allOf": [{"if": build_object("b"), "else": build_object(c=STRING)}]},
            "conditional schema",
        ),
        ({"enum": ['12"', "30 cm"]}, "character"),
        ({"const": "two\nlines"}, "character"),
    ],
)
def test_strict_mode_is_dropped_for_unsupported_schema(subschema, reason):
    schema = build_object("a", a=subschema)
    negotiated = negotiate_schema(OPENAI, schema, strict=True)
    assert (negotiated.request.tools[0].strict, get_wire_schema(negotiated)) == (False, schema)
    assert get_notice_keys(negotiated) == {("strict-dropped", "/properties/a")}
    assert reason in negotiated.notices[0].message


@pytest.mark.parametrize(
    "extra_keywords",
    [
        {"additionalProperties": {}},
        {"if": build_object("a"), "then": build_object(a={"minLength": 2})},
    ],
)
def test_strict_mode_accepts_object_with_declared_keys(extra_keywords):
    negotiated = negotiate_schema(OPENAI, build_object("a", a=STRING) | extra_keywords, strict=True)
    assert (negotiated.request.tools[0].strict, get_wire_schema(negotiated)) == (
        True,
        build_object("a", a=STRING) | CLOSED,
    )


def test_optional_properties_share_one_notice():
    schema = build_object(**dict.fromkeys("abcdefghij", INTEGER)) | CLOSED
    (notice,) = negotiate_schema(OPENAI, schema, strict=True).notices
    assert (notice.code, notice.pointer) == ("made-nullable", "/tools/0/parameters/properties")
    assert all(f"“{name}”" in notice.message for name in schema["properties"])


def test_xai_unsupported_forms_are_replaced():
    pair = {"type": "array", "items": [STRING, INTEGER], "additionalItems": False}
    draft_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}
    negotiated = negotiate_schema("xai", build_object(any=True, never=False, pair=pair) | draft_7)
    assert get_wire_schema(negotiated)["properties"] == {
        "any": {},
        "pair": {"type": "array", "prefixItems": [STRING, INTEGER], "items": {}, "maxItems": 2},
    }
    assert get_notice_keys(negotiated) == {
        ("form-replaced", "/properties"),
        ("form-replaced", "/properties/pair/items"),
    }
    assert not restore_arguments(negotiated, {"never": 1}).valid
    assert get_wire_schema(
        negotiate_schema("xai", build_object(a=STRING | {"enum": []}))
    ) == build_object(a=STRING)
