"""Strict mode: closes objects and, if all keys must be required, makes optional ones nullable."""

from workspace.common.json_text import Json
from workspace.llm.capabilities import SchemaRules
from workspace.llm.schema.draft import ANNOTATIONS, SchemaDraft, SchemaNode, StrictModeUnsupported
from workspace.llm.schema.error_messages import join_words, preview_json
from workspace.llm.schema.walk import COMBINATIONS, UNIONS, ReferenceResolver, get_types

_UNDECLARED_KEYS = "an object with keys that are not listed in “properties”"
_RESTRICTED_KEYWORDS = frozenset(
    {"items", "prefixItems", "patternProperties", "then", "else", "dependentSchemas"}
    | {"const", "enum"}
)
_TYPE_KEYWORDS = frozenset({"type", "$ref", *COMBINATIONS})
_TYPE_NAMES = {
    str: "string",
    bool: "boolean",
    int: "integer",
    float: "number",
    type(None): "null",
}


def check_strict_support(node: SchemaNode, rules: SchemaRules) -> None:
    """Raise StrictModeUnsupported if strict mode cannot express `node`.

    Call this before unsupported keywords are removed, because it inspects them.
    """
    if _RESTRICTED_KEYWORDS.isdisjoint(node):
        return
    if isinstance(node.get("items"), list) or "prefixItems" in node:
        raise StrictModeUnsupported(node.pointer, "a tuple (an array with positional item schemas)")
    if node.get("patternProperties"):
        raise StrictModeUnsupported(node.pointer, _UNDECLARED_KEYS)
    declared = node.get("properties", ())
    for branch in (node.get("then"), node.get("else"), *node.get("dependentSchemas", {}).values()):
        if isinstance(branch, dict) and branch.get("properties", {}).keys() - declared:
            raise StrictModeUnsupported(
                node.pointer, "a property declared only in a conditional schema"
            )
    for value in (node.get("const"), *node.get("enum", ())) if rules.literals_lack else ():
        if isinstance(value, str) and (forbidden := set(rules.literals_lack).intersection(value)):
            raise StrictModeUnsupported(
                node.pointer, f"an enum or const with the character {preview_json(min(forbidden))}"
            )


def apply_strict_mode(draft: SchemaDraft) -> None:
    nodes = []
    for node in draft.iter_nodes():
        additional = node.get("additionalProperties")
        if isinstance(additional, dict):
            if additional.keys() - ANNOTATIONS:
                raise StrictModeUnsupported(node.pointer, _UNDECLARED_KEYS)
            node["additionalProperties"] = True
        nodes.append(node)
    for node in nodes:
        _infer_type(draft, node)
    for node in nodes:
        subschemas = [
            *node.get("properties", {}).values(),
            *node.get("anyOf", ()),
            node.get("items"),
        ]
        if any(isinstance(schema, bool) for schema in subschemas):
            raise StrictModeUnsupported(node.pointer, "a boolean schema")
        if "array" in get_types(node) and "items" not in node:
            raise StrictModeUnsupported(node.pointer, "an array without “items”")
        if "object" in get_types(node):
            _close_object(draft, node)


def _infer_type(draft: SchemaDraft, node: SchemaNode) -> None:
    if not _TYPE_KEYWORDS.isdisjoint(node):
        return
    values = [node["const"]] if "const" in node else node.get("enum", [])
    names = list(dict.fromkeys(_TYPE_NAMES.get(type(value)) for value in values))
    names = names or ["object" if "properties" in node else "array" if "items" in node else None]
    if None in names:
        raise StrictModeUnsupported(node.pointer, "a schema without “type”")
    node["type"] = names if len(names) > 1 else names[0]
    draft.add_notice(
        "type-added", node, "", "“type” was added: strict mode requires it in every schema."
    )


def _close_object(draft: SchemaDraft, node: SchemaNode) -> None:
    properties, additional = node.get("properties", {}), node.get("additionalProperties")
    is_closed = additional is False or (additional is None and node is draft.root)
    if not (properties or is_closed):
        raise StrictModeUnsupported(node.pointer, _UNDECLARED_KEYS)
    required = dict.fromkeys(node.get("required", ()))
    if not properties.keys() >= required.keys():
        raise StrictModeUnsupported(
            node.pointer, "a required key that is missing from “properties”"
        )
    if additional is not False:
        node["additionalProperties"] = False
        message = "Strict mode allows no unlisted key, so “additionalProperties” is false."
        draft.add_notice("object-closed", node, "additionalProperties", message)
    if not draft.rules.all_required:
        return
    if "properties" not in node or ("required" not in node and not properties):
        message = "Strict mode needs “properties” and “required”, so empty ones were added."
        draft.add_notice("properties-added", node, "", message)
    optional = [name for name in properties if name not in required]
    rejects_null = {name: not allows_null(properties[name], draft.references) for name in optional}
    if names := [name for name in optional if not rejects_null[name]]:
        _add_required_notice(
            draft, node, names, "made-required", "must be present, and may be null."
        )
    if names := [name for name in optional if rejects_null[name]]:
        _add_required_notice(
            draft, node, names, "made-nullable", "may be null, which is treated as absent."
        )
        if "null" in draft.rules.doubtful:
            warning = "This provider does not list null among its strict types, and may reject it."
            draft.add_notice("keyword-doubtful", draft.root, "", warning, "advice")
    node["properties"] = properties | {name: _make_nullable(properties[name]) for name in names}
    node["required"] = list(properties) if optional else list(required)


def _add_required_notice(
    draft: SchemaDraft, node: SchemaNode, names: list[str], code: str, effect: str
) -> None:
    keys = join_words((f"“{name}”" for name in names), max_words=len(names))
    notice_node, keyword = (node, "properties") if names[1:] else (node["properties"][names[0]], "")
    draft.add_notice(
        code, notice_node, keyword, f"Strict mode requires every key, so {keys} {effect}"
    )


def _make_nullable(node: SchemaNode) -> SchemaNode:
    null = SchemaNode({"type": "null"}, node.pointer)
    if node.keys() & (_TYPE_KEYWORDS | {"enum", "const"}) == {"anyOf"}:
        node["anyOf"] = [*node["anyOf"], null]
    elif node.keys() & (_TYPE_KEYWORDS | {"const"}) == {"type"}:
        if "null" not in get_types(node):
            node["type"] = [*get_types(node), "null"]
        if None not in node.get("enum", [None]):
            node["enum"] = [*node["enum"], None]
    else:
        return SchemaNode({"anyOf": [node, null]}, node.pointer)
    return node


def allows_null(schema: Json, references: ReferenceResolver) -> bool:
    if not isinstance(schema, dict):
        return schema is not False
    return schema.get("nullable") is True or (
        ("type" not in schema or "null" in get_types(schema))
        and None in schema.get("enum", [None])
        and schema.get("const") is None
        and allows_null(references.get_target(schema), references)
        and not ("not" in schema and allows_null(schema["not"], references))
        and all(allows_null(member, references) for member in schema.get("allOf", ()))
        and all(
            any(allows_null(branch, references) for branch in schema[keyword])
            for keyword in UNIONS
            if keyword in schema
        )
    )
