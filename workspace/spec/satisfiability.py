"""Finds expected values that no schema-valid value can match.

The check is conservative: what it cannot decide, such as two patterns, counts as satisfiable.
"""

import math
from collections.abc import Iterable
from fractions import Fraction
from typing import NamedTuple

from workspace.common.json_pointer import append_key
from workspace.common.json_text import Json, JsonObject, dumps
from workspace.llm.schema import validation
from workspace.llm.schema.subschemas import Branch, Subschema, allows_type, resolve_root
from workspace.spec import matchers
from workspace.spec.matchers import MISSING, preview_value

_MAX_BRANCH_CHECKS = 5000
_SCALAR_KEYWORDS = frozenset(
    {"type", "enum", "const", "pattern", "format", "minLength", "maxLength", "multipleOf"}
    | {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}
)


class SchemaConflict(NamedTuple):
    pointer: str  # into the expected value
    reason: str


def find_conflict(expected: Json, schema: JsonObject) -> SchemaConflict | None:
    """Return why no valid value matches the well-formed matcher `expected`, or None."""
    is_literal = matchers.is_literal(expected)
    problems = validation.find_problems(schema, expected) if is_literal else ()
    if is_literal and not problems:
        return None
    conflict = _ConflictSearch().check_value(expected, resolve_root(schema), "")
    if conflict is None and problems and '"default"' not in dumps(schema):
        # Only `expected` itself matches, so conditions such as `dependentRequired` decide too.
        return SchemaConflict(problems[0].pointer, problems[0].message.rstrip("."))
    return conflict


class _ConflictSearch:
    def __init__(self) -> None:
        self._remaining_checks = _MAX_BRANCH_CHECKS

    def check_value(self, expected: Json, schema: Subschema, pointer: str) -> SchemaConflict | None:
        """Return the conflict if no present value matches both `expected` and `schema`."""
        if not schema.branches:
            return SchemaConflict(pointer, "the schema does not allow this key or item")
        return _select_conflict(
            self._check_branch(expected, schema.select_branch(branch), pointer)
            for branch in schema.branches
        )

    def _check_branch(
        self, expected: Json, schema: Subschema, pointer: str
    ) -> SchemaConflict | None:
        self._remaining_checks -= 1
        if self._remaining_checks < 0:
            return None
        (branch,) = schema.branches
        if isinstance(expected, list):
            return self._check_array(expected, schema, pointer, is_ordered=True)
        if not isinstance(expected, dict):
            return _check_scalar(expected, branch, pointer)
        keyword = matchers.find_keyword(expected)
        if keyword is None:
            return self._check_object(expected, schema, pointer, is_closed=True)
        operand, operand_pointer = expected[keyword], append_key(pointer, keyword)
        match keyword:
            case "$ignore":
                return None
            case "$absent":
                return SchemaConflict(pointer, "the schema requires a value")
            case "$exact":
                return self._check_exact(operand, schema, operand_pointer)
            case "$one_of":
                return _select_conflict(
                    self._check_branch(choice, schema, append_key(operand_pointer, index))
                    for index, choice in enumerate(operand)
                )
            case "$any_order":
                return self._check_array(operand, schema, operand_pointer, is_ordered=False)
            case "$contains" if isinstance(operand, dict):
                return self._check_object(operand, schema, operand_pointer, is_closed=False)
        matcher = matchers.parse_matcher(expected, pointer)
        if _allows_match(expected, matcher, branch):
            return None
        return SchemaConflict(pointer, f"the schema does not allow {matcher.description}")

    def _check_exact(self, value: Json, schema: Subschema, pointer: str) -> SchemaConflict | None:
        if isinstance(value, dict):
            fields = {key: {"$exact": item} for key, item in value.items()}
            conflict = self._check_object(fields, schema, pointer, is_closed=True)
        else:
            expected = [{"$exact": item} for item in value] if isinstance(value, list) else value
            conflict = self._check_branch(expected, schema, pointer)
        return conflict and SchemaConflict(pointer, conflict.reason)

    def _check_object(
        self, fields: JsonObject, schema: Subschema, pointer: str, *, is_closed: bool
    ) -> SchemaConflict | None:
        (branch,) = schema.branches
        if not allows_type(branch, "object"):
            return SchemaConflict(pointer, "the schema does not allow an object")
        required = dict.fromkeys(name for node in branch for name in node.get("required", ()))
        for name, expected in fields.items():
            field_schema, field_pointer = schema.get_property(name), append_key(pointer, name)
            conflict = self.check_value(expected, field_schema, field_pointer)
            if conflict and (
                name in required
                or not matchers.parse_matcher(expected, "", field_schema).matches_value(MISSING)
            ):
                return conflict
        for name in required if is_closed else ():
            if name not in fields and not schema.get_property(name).defaults:
                advice = "List it, as {$ignore: true} to accept any value"
                return SchemaConflict(
                    pointer, f"{preview_value(name)} is required, but is not listed. {advice}"
                )
        return None

    def _check_array(
        self, items: list[Json], schema: Subschema, pointer: str, *, is_ordered: bool
    ) -> SchemaConflict | None:
        (branch,) = schema.branches
        if not allows_type(branch, "array"):
            return SchemaConflict(pointer, "the schema does not allow an array")
        for node in branch:
            if not node.get("minItems", 0) <= len(items) <= node.get("maxItems", math.inf):
                return SchemaConflict(pointer, f"the schema does not allow {len(items)} items")
        conflicts = (
            self.check_value(
                item, schema.get_item(index if is_ordered else None), append_key(pointer, index)
            )
            for index, item in enumerate(items)
        )
        return next(filter(None, conflicts), None)


def _select_conflict(alternatives: Iterable[SchemaConflict | None]) -> SchemaConflict | None:
    """None if one alternative is satisfiable. Otherwise the most deeply nested conflict."""
    conflicts = []
    for conflict in alternatives:
        if conflict is None:
            return None
        conflicts.append(conflict)
    return max(conflicts, key=lambda conflict: conflict.pointer.count("/"))


def _check_scalar(value: Json, branch: Branch, pointer: str) -> SchemaConflict | None:
    for node in branch:
        constraints = {key: item for key, item in node.items() if key in _SCALAR_KEYWORDS}
        if constraints and (problems := validation.find_problems(constraints, value)):
            return SchemaConflict(pointer, problems[0].message.rstrip("."))
    return None


def _allows_match(expected: JsonObject, matcher: matchers.Matcher, branch: Branch) -> bool:
    """Whether `branch` allows a value that a string matcher, a tolerance or `$not` accepts."""
    for node in branch:
        values = [node["const"]] if "const" in node else node.get("enum")
        if values is not None and not any(map(matcher.matches_value, values)):
            return False
    if "$not" in expected:
        return matchers.find_keyword(expected["$not"]) != "$ignore"
    if "$about" in expected:
        return allows_type(branch, "number", "integer") and _has_value_in_bounds(expected, branch)
    min_length = len(expected.get("$contains", ""))
    return allows_type(branch, "string") and all(
        min_length <= node.get("maxLength", math.inf) for node in branch
    )


def _has_value_in_bounds(expected: JsonObject, branch: Branch) -> bool:
    def get_bounds(*keywords: str) -> list[Fraction]:
        return [Fraction(str(node[key])) for node in branch for key in keywords if key in node]

    center, tolerance = (Fraction(str(expected[key])) for key in ("$about", "$within"))
    low = max([center - tolerance, *get_bounds("minimum", "exclusiveMinimum")])
    high = min([center + tolerance, *get_bounds("maximum", "exclusiveMaximum")])
    excluded = get_bounds("exclusiveMinimum", "exclusiveMaximum")
    candidates: list[Fraction | int] = [math.ceil(low), math.ceil(low) + 1]
    if allows_type(branch, "number"):
        candidates.append((low + high) / 2)
    return any(low <= value <= high and value not in excluded for value in candidates)
