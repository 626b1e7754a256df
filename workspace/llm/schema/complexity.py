"""Estimates the cost of validation before it runs.

References and unions can make the cost exponential, and the validator cannot be interrupted.
"""

from workspace.common.errors import BadInput
from workspace.common.json_text import Json, JsonObject
from workspace.common.limits import MAX_EXPANDED_NODES, MAX_NESTING
from workspace.llm.schema.walk import (
    DEFINITIONS,
    SAME_VALUE_KEYWORDS,
    ReferenceResolver,
    list_subschemas,
)


class ValidationCostEstimator:
    def __init__(self, root: JsonObject, references: ReferenceResolver) -> None:
        """Raise BadInput if a `$ref` in `root` expands to more than MAX_EXPANDED_NODES schemas."""
        self._root, self._references = root, references
        self._fan_outs: dict[int, int] = {}
        for pointer, node in self._references.nodes:
            if "$ref" in node:
                self._count_fan_out(node, f"{pointer}/$ref", 0)

    def count_steps(self, value: Json) -> tuple[int, int]:
        """Return the counts of repeated steps in validating `value` and in listing its errors.

        The validator memoizes validity for recursive references, but not errors.
        """
        step_counts: dict[tuple[int, int], tuple[int, int]] = {}

        def count_node_steps(node: JsonObject, value: Json) -> tuple[int, int]:
            key = (id(node), id(value))
            if key in step_counts:
                validation_steps, error_steps = step_counts[key]
                return (
                    1 if id(node) in self._references.cycle_starts else validation_steps
                ), error_steps
            validation_steps = error_steps = 1
            for subschema, child_value in self._list_child_steps(node, value):
                child_steps = count_node_steps(subschema, child_value)
                validation_steps, error_steps = (
                    validation_steps + child_steps[0],
                    error_steps + child_steps[1],
                )
            step_counts[key] = (validation_steps, error_steps)
            return step_counts[key]

        validation_steps, error_steps = count_node_steps(self._root, value)
        return validation_steps - len(step_counts), error_steps - len(step_counts)

    def _list_child_steps(self, node: JsonObject, value: Json) -> list[tuple[JsonObject, Json]]:
        """Return the next (schema, value) pairs, omitting scalars: `_count_fan_out` bounds them."""
        steps = [(subschema, value) for subschema in self._list_same_value_schemas(node)]
        if isinstance(value, dict | list):
            child_values = value.values() if isinstance(value, dict) else value
            containers = [child for child in child_values if isinstance(child, dict | list)]
            for keyword, name, subschema in list_subschemas(node) if containers else ():
                if keyword == "properties":
                    child = value.get(name) if isinstance(value, dict) else None
                    steps += [(subschema, child)] if isinstance(child, dict | list) else []
                elif keyword not in SAME_VALUE_KEYWORDS and keyword not in DEFINITIONS:
                    steps += ((subschema, child) for child in containers)
        return steps

    def _list_same_value_schemas(self, node: JsonObject) -> list[JsonObject]:
        target = self._references.get_target(node)
        subschemas = [target] if isinstance(target, dict) else []
        if not SAME_VALUE_KEYWORDS.isdisjoint(node):
            subschemas += (
                subschema
                for keyword, _, subschema in list_subschemas(node)
                if keyword in SAME_VALUE_KEYWORDS
            )
        return subschemas

    def _count_fan_out(self, node: JsonObject, pointer: str, depth: int) -> int:
        if depth > MAX_NESTING:
            raise BadInput(f"`$ref` is circular or exceeds {MAX_NESTING} levels.", pointer=pointer)
        if id(node) not in self._fan_outs:
            total = 1 + sum(
                self._count_fan_out(subschema, pointer, depth + 1)
                for subschema in self._list_same_value_schemas(node)
            )
            if total > MAX_EXPANDED_NODES:
                message = f"references expand to more than {MAX_EXPANDED_NODES:,} schemas."
                raise BadInput(message, pointer=pointer)
            self._fan_outs[id(node)] = total
        return self._fan_outs[id(node)]
