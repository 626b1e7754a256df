"""Regression tests for schema and tool name bugs reported against other translation layers."""

import json

import pytest

from tests.support.adapted_schemas import (
    INTEGER,
    STRING,
    build_call,
    build_object,
    get_notice_keys,
    get_wire_schema,
    negotiate_request,
    negotiate_schema,
    restore_arguments,
)
from tests.support.dialects.translation import prepare_dialect_request
from workspace.llm.types import Tool, ToolChoice

NODE = build_object(name=STRING, children={"type": "array", "items": {"$ref": "#/$defs/Node"}})
TREE = build_object(**{f"tree{i}": {"$ref": "#/$defs/Node"} for i in range(30)}) | {
    "$defs": {"Node": NODE}
}
ADDRESS = build_object(to={"$ref": "#/$defs/City"}) | {"$defs": {"City": build_object(name=STRING)}}


@pytest.mark.parametrize(
    "schema",
    [
        pytest.param(ADDRESS, id="reference"),
        pytest.param(
            build_object(grid={"type": "array", "items": {"type": "array"}}), id="bare-arrays"
        ),
        pytest.param(
            build_object(tags={"type": ["array", "null"], "items": STRING}), id="type-list"
        ),
        pytest.param(build_object(), id="no-parameters"),
        pytest.param(build_object(kind={"const": "a"}), id="const-text"),
        pytest.param(build_object(dry={"const": False}), id="const-false"),
        pytest.param(build_object(a=STRING | {"$comment": "x"}), id="extra-keyword"),
    ],
)
def test_gemini_sends_schema_unchanged(schema):
    prepared = prepare_dialect_request("gemini", tools=(Tool("f", parameters=schema),))
    assert prepared.body["tools"][0]["functionDeclarations"] == [
        {"name": "f", "parametersJsonSchema": schema}
    ]
    assert prepared.notices == ()


def test_ollama_inlines_reference():
    negotiated = negotiate_schema("ollama", ADDRESS)
    assert get_wire_schema(negotiated) == build_object(to=build_object(name=STRING))
    assert get_notice_keys(negotiated) == {
        ("ref-inlined", "/properties/to/$ref"),
        ("definitions-removed", "/$defs"),
    }


def test_inlining_resolves_any_local_pointer():
    schema = build_object(a=INTEGER, b={"type": "array", "items": {"$ref": "#/properties/a"}})
    assert (
        get_wire_schema(negotiate_schema("ollama", schema))["properties"]["b"]["items"] == INTEGER
    )


def test_inlining_limits_recursion():
    negotiated = negotiate_schema("ollama", TREE)
    child = get_wire_schema(negotiated)["properties"]["tree0"]["properties"]["children"]["items"]
    assert child["properties"]["children"]["items"] == {"type": "object"}
    assert ("ref-cut", "/$defs/Node/properties/children/items/$ref") in get_notice_keys(negotiated)


def test_inlining_limits_size():
    levels = {
        f"L{i}": build_object(**{key: {"$ref": f"#/$defs/L{i + 1}"} for key in "abcdef"})
        for i in range(20)
    }
    negotiated = negotiate_schema(
        "ollama", build_object(a={"$ref": "#/$defs/L0"}) | {"$defs": levels | {"L20": STRING}}
    )
    text = json.dumps(get_wire_schema(negotiated))
    assert "$ref" not in text
    assert 10_000 < len(text) < 250_000
    assert "ref-cut" in {notice.code for notice in negotiated.notices}


def test_openai_keeps_recursive_references():
    assert get_wire_schema(negotiate_schema("openai", TREE)) == TREE
    strict = negotiate_schema("openai", TREE, strict=True)
    assert strict.request.tools[0].strict
    assert get_wire_schema(strict)["$defs"]["Node"]["properties"]["children"]["items"] == {
        "$ref": "#/$defs/Node"
    }


@pytest.mark.parametrize(
    ("keyword", "required"), [("oneOf", ["id"]), ("anyOf", ["id"]), ("allOf", ["id", "x", "y"])]
)
def test_anthropic_merges_root_union(keyword, required):
    branches = [
        build_object(["id", "x"], id=STRING, x=INTEGER),
        build_object(["id", "y"], id=STRING, y=INTEGER),
    ]
    negotiated = negotiate_schema("anthropic", {keyword: branches})
    assert get_wire_schema(negotiated) == build_object(required, id=STRING, x=INTEGER, y=INTEGER)
    assert ("root-merged", f"/{keyword}") in get_notice_keys(negotiated)
    assert not restore_arguments(negotiated, {"id": "a"}).valid


def test_openai_adds_items_to_nested_arrays():
    negotiated = negotiate_schema(
        "openai", build_object(a={"type": "array", "items": {"type": "array"}})
    )
    assert get_wire_schema(negotiated)["properties"]["a"]["items"] == {"type": "array", "items": {}}
    assert get_notice_keys(negotiated) == {("items-added", "/properties/a/items")}


@pytest.mark.parametrize("model", ["openai", "anthropic", "ollama", "deepseek", "cohere"])
def test_properties_named_like_keywords_are_preserved(model):
    names = ["title", "type", "default", "properties", "minimum", "items", "oneOf", "required"]
    schema = {"type": "object", "properties": dict.fromkeys(names, STRING), "required": names}
    assert (
        get_wire_schema(negotiate_schema(model, schema, strict=True))["properties"]
        == schema["properties"]
    )


def test_schema_like_literals_are_not_rewritten():
    data = {"title": "x", "minimum": 1, "type": "array", "$ref": "#/nowhere"}
    property_schema = build_object(title=STRING) | {"default": data, "enum": [data], "const": data}
    wire_schema = get_wire_schema(
        negotiate_schema(
            "anthropic", build_object(a=property_schema), strict=True, inline_refs=True
        )
    )
    assert wire_schema["properties"]["a"] == property_schema | {"additionalProperties": False}


def test_invalid_tool_name_gets_unique_alias():
    tools = (Tool("cal.list"), Tool("cal_list"), Tool("cal/list"))
    negotiated = negotiate_request(
        "openai", tools=tools, tool_choice=ToolChoice("required", "cal.list")
    )
    wire_names = [tool.name for tool in negotiated.request.tools]
    assert wire_names[1] == "cal_list"
    assert len(set(wire_names)) == 3
    assert all(name.replace("_", "").isalnum() for name in wire_names)
    assert negotiated.request.tool_choice.name == wire_names[0]
    assert [negotiated.restore_call(build_call(name))[0].name for name in wire_names] == [
        tool.name for tool in tools
    ]
    assert get_notice_keys(negotiated) == {
        ("tool-renamed", "/tools/0/name"),
        ("tool-renamed", "/tools/2/name"),
    }


def test_long_tool_names_are_truncated_and_stay_unique():
    long_names = ["x" * 69 + "a", "x" * 69 + "b"]
    negotiated = negotiate_request("openai", tools=tuple(map(Tool, long_names)))
    wire_names = [tool.name for tool in negotiated.request.tools]
    assert [len(name) for name in wire_names] == [64, 64]
    assert [negotiated.get_original_name(name) for name in wire_names] == long_names


def test_strict_mode_restores_null_optional_property_as_absent():
    negotiated = negotiate_schema(
        "openai", build_object(["q"], q=STRING, limit=INTEGER), strict=True
    )
    assert get_wire_schema(negotiated) == build_object(
        ["q", "limit"], q=STRING, limit={"type": ["integer", "null"]}
    ) | {"additionalProperties": False}
    restored_call, notices = negotiated.restore_call(
        build_call(arguments={"q": "a", "limit": None})
    )
    assert (restored_call.arguments, restored_call.valid) == ({"q": "a"}, True)
    assert restored_call.arguments_text == '{"q": "a", "limit": null}'
    assert [notice.code for notice in notices] == ["null-as-absent"]
