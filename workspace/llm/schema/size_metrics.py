"""Measures the schema dimensions that providers limit."""

from dataclasses import dataclass

from workspace.common.json_text import JsonObject
from workspace.llm.schema.walk import DEFINITIONS, get_types, list_subschemas

_LARGE_ENUM_THRESHOLD = 250
_MEASURED_KEYWORDS = frozenset({"properties", "enum", "const"})


@dataclass(slots=True)
class SchemaSizeMetrics:
    depth: int = 0
    properties: int = 0
    optional: int = 0
    unions: int = 0
    enum_values: int = 0
    enum_characters: int = 0
    characters: int = 0


def measure_schema(root: JsonObject) -> SchemaSizeMetrics:
    metrics = SchemaSizeMetrics()
    stack = [(root, 0)]
    while stack:
        node, depth = stack.pop()
        metrics.unions += "anyOf" in node or len(get_types(node)) > 1
        if _MEASURED_KEYWORDS.isdisjoint(node) and not list_subschemas(node):
            continue
        properties, values = node.get("properties", {}), node.get("enum", ())
        depth += bool(properties)
        metrics.depth = max(metrics.depth, depth)
        metrics.properties += len(properties)
        metrics.optional += len(properties.keys() - node.get("required", ()))
        metrics.enum_values += len(values)
        enum_characters = sum(len(value) for value in values if isinstance(value, str))
        if len(values) > _LARGE_ENUM_THRESHOLD:
            metrics.enum_characters = max(metrics.enum_characters, enum_characters)
        names = (*properties, *node.get("$defs", ()), str(node.get("const", "")))
        metrics.characters += enum_characters + sum(map(len, names))
        stack += (
            (subschema, 0 if keyword in DEFINITIONS else depth)
            for keyword, _, subschema in list_subschemas(node)
        )
    return metrics
