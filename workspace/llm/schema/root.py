"""Rewrites a schema's root into the single object type that providers require."""

from workspace.common import json_text
from workspace.common.json_text import Json
from workspace.llm.schema.draft import SchemaDraft, SchemaNode
from workspace.llm.schema.merging import merge_schema
from workspace.llm.schema.references import expand_reference
from workspace.llm.schema.walk import COMBINATIONS, UNIONS

REJECTED_KEYWORDS = frozenset({*COMBINATIONS, "$ref", "not", "enum"})


def adapt_root(draft: SchemaDraft) -> None:
    root, rules = draft.root, draft.rules
    if not rules.root_unions:
        _flatten_combinations(draft, root)
        for keyword in ("not", "enum"):
            if root.pop(keyword, None) is not None:
                message = f"“{keyword}” was removed: this provider rejects it at the root."
                draft.add_notice("keyword-dropped", root, keyword, message)
    if rules.root_needs_type and root.get("type") != "object":
        root["type"] = "object"
        draft.add_notice(
            "root-typed", root, "type", 'The required "type": "object" was added at the root.'
        )
    if rules.root_needs_properties and "properties" not in root:
        root["properties"] = {}
        draft.add_notice(
            "properties-added", root, "", "An empty “properties” was added: it is required."
        )


def _flatten_combinations(draft: SchemaDraft, node: SchemaNode) -> None:
    while not node.keys().isdisjoint((*COMBINATIONS, "$ref")):
        if "$ref" in node:
            message = f"The reference {node['$ref']} at the root was replaced by its target."
            draft.add_notice("ref-inlined", node, "$ref", message)
            expand_reference(draft, node)
        if "allOf" in node:
            message = "“allOf” is rejected at the root, so its members were merged into one object."
            draft.add_notice("root-merged", node, "allOf", message)
            for member in _flatten_members(draft, node.pop("allOf")):
                merge_schema(draft, node, member)
        for keyword in UNIONS:
            if keyword in node:
                message = (
                    f"“{keyword}” is rejected at the root, so its branches were merged into one "
                    "object. The model may mix them; calls are validated against the original."
                )
                draft.add_notice("root-merged", node, keyword, message)
                merge_schema(
                    draft,
                    node,
                    _merge_union(_flatten_members(draft, node.pop(keyword)), node.pointer),
                )


def _flatten_members(draft: SchemaDraft, members: list[Json]) -> list[SchemaNode]:
    nodes = [member for member in members if isinstance(member, SchemaNode)]
    for member in nodes:
        _flatten_combinations(draft, member)
    return nodes


def _merge_union(branches: list[SchemaNode], pointer: str) -> SchemaNode:
    """Return an object schema with the union of `properties` and intersection of `required`."""
    variants: dict[str, dict[str, Json]] = {}
    for branch in branches:
        for name, schema in branch.get("properties", {}).items():
            variants.setdefault(name, {}).setdefault(json_text.dumps(schema), schema)
    merged = SchemaNode({}, pointer)
    if variants:
        merged["properties"] = {
            name: _build_any_of(list(schemas.values()), pointer)
            for name, schemas in variants.items()
        }
    first, *others = [branch.get("required", []) for branch in branches] or [[]]
    if common := set(first).intersection(*others):
        merged["required"] = [name for name in first if name in common]
    return merged


def _build_any_of(schemas: list[Json], pointer: str) -> Json:
    if len(schemas) == 1:
        return schemas[0]
    return SchemaNode(
        {"anyOf": schemas}, schemas[0].pointer if isinstance(schemas[0], SchemaNode) else pointer
    )
