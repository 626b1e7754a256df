"""Translates real and generated schemas to every dialect, verified with `jsonschema`."""

import json
import random

import jsonschema
import pytest

from tests.support.adapted_schemas import build_call
from tests.support.dialects.translation import DIALECTS, prepare_dialect_request
from tests.support.shared_data import get_shared_path
from workspace.common import documents, json_pointer
from workspace.llm import importers
from workspace.llm.schema.walk import get_types, walk_schema
from workspace.llm.types import Tool

TARGETS = [(dialect, None) for dialect in DIALECTS] + [
    ("openai-chat", p) for p in ("deepseek", "xai")
]
FORMATS = {"date-time": "2027-01-04T09:00:00Z", "date": "2027-01-04", "uri": "https://a.example"}


@pytest.fixture(scope="module")
def real_tools():
    files = sorted(get_shared_path("tool-schemas").glob("*.json"))
    tools = importers.parse_tools([documents.load_document(path.read_bytes()) for path in files])
    assert len(tools) == 100
    return tools


def iter_changed_pointers(before, after, pointer):
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before.keys() | after.keys():
            yield from iter_changed_pointers(
                before.get(key, ...), after.get(key, ...), json_pointer.append_key(pointer, key)
            )
    elif isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        for index, pair in enumerate(zip(before, after, strict=True)):
            yield from iter_changed_pointers(*pair, f"{pointer}/{index}")
    elif before != after:
        yield pointer


def is_change_reported(notice, changed):
    """Return whether `changed` is inside the schema or keyword that `notice` points to."""
    parent = notice.pointer.rpartition("/")[0]
    if notice.code in ("made-nullable", "made-required"):
        parents = (parent, parent.removesuffix("/properties"))
        if changed in (f"{candidate}/required" for candidate in parents):
            return True
    elif notice.code not in ("keyword-dropped", "object-closed", "items-added"):
        return changed.startswith(parent) or (notice.code == "ref-moved" and "/$defs" in changed)
    return changed.startswith(notice.pointer)


def verify_translation(prepared):
    spec = {"tools": importers.serialize_tools(prepared.request.tools)}
    by_tool = {}
    for notice in prepared.notices:
        if notice.pointer.startswith("/tools/"):
            assert json_pointer.resolve_prefix(spec, notice.pointer)[0] == notice.pointer
            if notice.level == "change" and notice.code not in (
                "keyword-ignored",
                "strict-dropped",
            ):
                by_tool.setdefault(int(notice.pointer.split("/")[2]), []).append(notice)
    body = json.dumps(prepared.body)
    pairs = zip(prepared.request.tools, prepared.negotiated.request.tools, strict=True)
    for index, (tool, wire) in enumerate(pairs):
        notices = by_tool.get(index, [])
        assert json.dumps(wire.parameters) in body
        assert (wire.name != tool.name) == any(n.code == "tool-renamed" for n in notices)
        changes = list(
            iter_changed_pointers(tool.parameters, wire.parameters, f"/tools/{index}/parameters")
        )
        assert bool(changes) == any(n.code != "tool-renamed" for n in notices)
        yield (
            tool,
            wire,
            [
                pointer
                for pointer in changes
                if not any(is_change_reported(n, pointer) for n in notices)
            ],
        )
        for _, node in walk_schema(wire.parameters):
            if "$ref" in node:
                assert (
                    json_pointer.resolve_prefix(wire.parameters, node["$ref"][1:])[0]
                    == node["$ref"][1:]
                )
            if wire.strict and prepared.profile.dialect.startswith("openai"):
                check_openai_strict(node)


def check_openai_strict(node):
    assert not node.keys() & {"oneOf", "allOf", "not", "default" if "$ref" in node else ""}
    assert node.keys() & {"type", "anyOf"} or list(node) == ["$ref"]
    if "object" in get_types(node):
        assert node["additionalProperties"] is False
        assert set(node["required"]) == set(node["properties"])


def generate_value(node, root, rng, depth=0):
    """Return a random value that is probably valid against `node`."""
    if not isinstance(node, dict) or depth > 12:
        return None
    if "$ref" in node:
        return generate_value(
            json_pointer.resolve_prefix(root, node["$ref"][1:])[1], root, rng, depth + 1
        )
    if "const" in node or "enum" in node:
        return rng.choice(node.get("enum") or [node["const"]])
    if "anyOf" in node:
        return generate_value(rng.choice(node["anyOf"]), root, rng, depth + 1)
    match rng.choice(get_types(node) or ["null"]):
        case "object":
            members = node.get("properties", {}).items()
            selected = [
                (k, s) for k, s in members if k in node.get("required", ()) or rng.random() < 0.5
            ]
            return {key: generate_value(schema, root, rng, depth + 1) for key, schema in selected}
        case "array":
            count = node.get("minItems", rng.randint(0, 2) if depth < 6 else 0)
            return [generate_value(node.get("items"), root, rng, depth + 1) for _ in range(count)]
        case "string":
            return FORMATS.get(node.get("format"), "x" * node.get("minLength", 1))
        case "integer" | "number":
            return node.get("minimum", 1)
        case "boolean":
            return True
    return None


def iter_restored_validity(prepared, rng, sample_count):
    """Yield whether each argument set that is valid for a strict schema restores as valid."""
    for tool, wire in zip(prepared.request.tools, prepared.negotiated.request.tools, strict=True):
        for _ in range(sample_count if wire.strict else 0):
            arguments = generate_value(wire.parameters, wire.parameters, rng)
            if jsonschema.Draft202012Validator(wire.parameters).is_valid(arguments):
                restored, _ = prepared.negotiated.restore_call(build_call(wire.name, arguments))
                is_valid = jsonschema.Draft202012Validator(tool.parameters).is_valid(
                    restored.arguments
                )
                assert restored.valid == is_valid or {p.rule for p in restored.problems} == {
                    "format"
                }
                yield is_valid


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize(("dialect", "preset"), TARGETS)
def test_real_tools_translate_with_every_change_reported(real_tools, dialect, preset, strict):
    prepared = prepare_dialect_request(dialect, preset=preset, tools=real_tools, strict=strict)
    assert {"ref-cut", "not-rewritten"}.isdisjoint(notice.code for notice in prepared.notices)
    for tool, wire, unexplained in verify_translation(prepared):
        assert unexplained == []
        if dialect != "ollama" and not wire.strict:
            assert wire.parameters == tool.parameters


@pytest.mark.parametrize("dialect", ["openai-responses", "anthropic"])
def test_strict_arguments_of_real_tools_restore_as_valid(real_tools, dialect):
    prepared = prepare_dialect_request(dialect, tools=real_tools, strict=True)
    results = list(iter_restored_validity(prepared, random.Random(1), sample_count=5))
    assert len(results) > 350
    assert sum(results) > 0.95 * len(results)


def generate_schema(rng, depth, references):
    kind = rng.randrange(9 if depth else 4)
    generate_child = lambda: generate_schema(rng, depth - 1, references)  # noqa: E731
    if kind < 3:
        return rng.choice(
            [
                {"type": "string"},
                {"type": "integer", "minimum": 1, "default": 3},
                {"type": ["boolean", "null"]},
                {"enum": ["a", "b"]},
                {"const": "k"},
            ]
        )
    if kind == 3:
        return {"$ref": rng.choice(references)} | rng.choice([{}, {"description": "d"}])
    if kind == 4:
        return {"type": "array", "items": generate_child()}
    if kind == 5:
        return {rng.choice(["anyOf", "oneOf"]): [generate_child(), generate_child()]}
    if kind == 6:
        members = [generate_object(rng, depth - 1, references) for _ in range(2)]
        return {rng.choice(["allOf", "anyOf"]): members}
    return generate_object(rng, depth - 1, references)


def generate_object(rng, depth, references):
    names = rng.sample(["a", "b", "type", "c d", "e/f"], rng.randint(1, 3))
    properties = {name: generate_schema(rng, depth, references) for name in names}
    return {"type": "object", "properties": properties, "required": names[: rng.randint(0, 2)]}


def generate_tool(rng):
    references = ["#/$defs/A", "#/$defs/B", "#/$defs/B/properties/z", "#"]
    definitions = {name: generate_object(rng, 1, references) for name in "AB"}
    definitions["B"]["properties"]["z"] = {"type": "string"}
    root = rng.choice([generate_object(rng, 2, references)] * 3 + [{"$ref": "#/$defs/A"}])
    if rng.random() < 0.2:
        root = {rng.choice(["oneOf", "allOf"]): [root, generate_object(rng, 1, references)]}
    return Tool("f", parameters=json.loads(json.dumps(root | {"$defs": definitions})))


@pytest.mark.parametrize("count", [40, pytest.param(1500, marks=pytest.mark.fuzz)])
def test_generated_schemas_translate_and_restore(count):
    for seed in range(count):
        rng = random.Random(seed)
        tools = (generate_tool(rng),)
        for dialect in ("openai-chat", "anthropic", "ollama", "cohere"):
            prepared = prepare_dialect_request(
                dialect, tools=tools, strict=seed % 4 > 0, inline_refs=seed % 7 == 0
            )
            for _, wire, _ in verify_translation(prepared):
                importers.parse_tools([{"name": "f", "parameters": wire.parameters}])
            list(iter_restored_validity(prepared, rng, sample_count=2))
