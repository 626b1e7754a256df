"""Resolves the constraints on one location in a tool's arguments, through references and unions."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, product

from workspace.common.json_text import Json, JsonObject, dumps
from workspace.llm.schema.cache import build_resolver, get_memo
from workspace.llm.schema.legacy import get_conversion
from workspace.llm.schema.walk import UNIONS, ReferenceResolver, get_types

# A location with more union branches, or a longer chain of references, counts as unconstrained.
_MAX_BRANCHES = 64
_MAX_EXPANSIONS = 1000

Branch = tuple[JsonObject, ...]  # All of these schemas apply to the value.


class _TooComplex(Exception):
    pass


@dataclass(frozen=True)
class Subschema:
    """A valid value satisfies at least one of `branches`, which are resolved on first use."""

    references: ReferenceResolver
    get_sources: Callable[[], list[list[Json]]]

    @cached_property
    def branches(self) -> list[Branch]:
        remaining_expansions = iter(range(_MAX_EXPANSIONS))
        try:
            return [
                branch[1:]  # without the enclosing `allOf`
                for schemas in self.get_sources()
                for branch in self._expand_branches({"allOf": schemas}, remaining_expansions)
            ]
        except (_TooComplex, RecursionError):
            return [()]

    @cached_property
    def defaults(self) -> list[Json]:
        """The `default` as a list of one, or [] unless all branches that declare it agree."""
        values = []
        for branch in filter(None, self.branches):
            default = [node["default"] for node in branch if "default" in node][:1]
            if default or not any(node.get("type") == "null" for node in branch):
                values.append(default)
        return values[0] if len(set(map(dumps, values))) == 1 else []

    def select_branch(self, branch: Branch) -> "Subschema":
        selected = Subschema(self.references, lambda: [list(branch)])
        vars(selected)["branches"] = [branch]
        return selected

    def get_property(self, name: str) -> "Subschema":
        return self._get_child("object", lambda node: _get_property_schema(node, name))

    def get_item(self, index: int | None) -> "Subschema":
        """The array item at `index`, or at an unknown index if it is None."""
        return self._get_child("array", lambda node: _get_item_schema(node, index))

    def _get_child(self, parent_type: str, select: Callable[[JsonObject], Json]) -> "Subschema":
        def get_sources() -> list[list[Json]]:
            return [
                [schema for schema in map(select, branch) if schema is not None]
                for branch in self.branches
                if allows_type(branch, parent_type)
            ]

        return Subschema(self.references, get_sources)

    def _expand_branches(self, schema: Json, remaining_expansions: Iterator[int]) -> list[Branch]:
        if not isinstance(schema, dict):
            return [] if schema is False else [()]
        if next(remaining_expansions, None) is None:
            raise _TooComplex
        members = (self.references.get_target(schema), *schema.get("allOf", ()))
        factors = [self._expand_branches(member, remaining_expansions) for member in members]
        for union in (schema[keyword] for keyword in UNIONS if keyword in schema):
            factors.append(
                [b for option in union for b in self._expand_branches(option, remaining_expansions)]
            )
        combinations = list(islice(product(*factors), _MAX_BRANCHES + 1))
        if len(combinations) > _MAX_BRANCHES:
            raise _TooComplex
        return [(schema, *(node for part in parts for node in part)) for parts in combinations]


def resolve_root(schema: JsonObject) -> Subschema:
    memo = get_memo(schema)
    conversion = memo.get_or_compute(get_conversion)
    if conversion.notices:
        memo = get_memo(conversion.schema)
    return Subschema(memo.get_or_compute(build_resolver), lambda: [[memo.schema]])


def allows_type(branch: Branch, *type_names: str) -> bool:
    """Whether every schema of `branch` allows at least one of `type_names`."""
    return all(
        "type" not in node or not set(type_names).isdisjoint(get_types(node)) for node in branch
    )


def _get_property_schema(node: JsonObject, name: str) -> Json:
    if name in node.get("properties", ()):
        return node["properties"][name]
    return None if "patternProperties" in node else node.get("additionalProperties")


def _get_item_schema(node: JsonObject, index: int | None) -> Json:
    positional, remaining = node.get("prefixItems", ()), node.get("items")
    if isinstance(remaining, list):
        positional, remaining = remaining, node.get("additionalItems")
    if index is None:
        return None if positional else remaining
    return positional[index] if index < len(positional) else remaining


UNCONSTRAINED = resolve_root({})
