"""Adapts a schema to a provider's `SchemaRules` by running the required rewriting passes."""

from dataclasses import dataclass, field, replace
from functools import cached_property

from workspace.common import json_pointer
from workspace.common.json_text import JsonObject
from workspace.llm import names
from workspace.llm.capabilities import SchemaRules
from workspace.llm.schema import keywords, references, root, strict
from workspace.llm.schema.cache import SchemaMemo, build_resolver, get_memo
from workspace.llm.schema.draft import (
    SchemaDraft,
    SchemaNode,
    SchemaTooLarge,
    StrictModeUnsupported,
    to_json_schema,
)
from workspace.llm.schema.legacy import get_conversion
from workspace.llm.schema.size_metrics import SchemaSizeMetrics, measure_schema
from workspace.llm.schema.walk import COMBINATIONS, get_types
from workspace.llm.types import Notice

# Changes with these codes neither move nor modify the target of any pointer into the schema.
_ADDITIVE_NOTICE_CODES = {
    "items-added",
    "root-typed",
    "properties-added",
    "keyword-ignored",
    "keyword-doubtful",
}
_VALUE_DEPENDENT_KEYWORDS = frozenset({"format", "pattern", "minItems"})


@dataclass(frozen=True)
class AdaptedSchema:
    schema: JsonObject
    notices: tuple[Notice, ...] = ()
    aliases: dict[str, str] = field(default_factory=dict)  # property name -> wire name
    strict_dropped_notice: Notice | None = None  # set if the schema cannot be strict

    @cached_property
    def size_metrics(self) -> SchemaSizeMetrics:
        return measure_schema(self.schema)


class SchemaSummary:
    """Features of a schema, collected in one traversal, that determine which passes it needs."""

    def __init__(self, memo: SchemaMemo) -> None:
        resolver = memo.get_or_compute(build_resolver)
        nodes = [node for _, node in resolver.nodes]
        self.keywords = frozenset[str]().union(*nodes)
        self.property_names = dict.fromkeys(
            name for node in nodes for name in node.get("properties", ())
        )
        self.references = {node["$ref"] for node in nodes if "$ref" in node}
        self.can_expand = not self.keywords.isdisjoint(("$ref", *COMBINATIONS))
        self.has_bare_arrays = any(
            "items" not in node and "array" in get_types(node) for node in nodes
        )
        self.forms = frozenset(form for node in nodes for form in keywords.iter_special_forms(node))
        self.is_recursive = bool(self.references and resolver.cycle_starts)


def adapt_schema(
    memo: SchemaMemo, rules: SchemaRules, pointer: str, max_growth: int
) -> AdaptedSchema:
    """Return the schema adapted to `rules`. Call through `memo.get_or_compute`.

    `pointer` prefixes the pointer of each notice. Copied subschemas may add up to `max_growth`
    characters.
    """
    conversion = memo.get_or_compute(get_conversion)
    if not conversion.notices:
        return _apply_passes(memo, rules, pointer, max_growth)

    def locate_in_original(notice: Notice) -> Notice:
        original_pointer, _ = json_pointer.resolve_prefix(
            memo.schema, notice.pointer.removeprefix(pointer)
        )
        return replace(notice, pointer=pointer + original_pointer)

    adapted = _apply_passes(get_memo(conversion.schema), rules, pointer, max_growth)
    return replace(
        adapted,
        notices=tuple(map(locate_in_original, (*conversion.notices, *adapted.notices))),
        strict_dropped_notice=adapted.strict_dropped_notice
        and locate_in_original(adapted.strict_dropped_notice),
    )


def _apply_passes(
    memo: SchemaMemo, rules: SchemaRules, pointer: str, max_growth: int
) -> AdaptedSchema:
    summary = memo.get_or_compute(SchemaSummary)
    if not _needs_rewriting(memo.schema, summary, rules):
        return AdaptedSchema(memo.schema)
    try:
        draft = _build_draft(memo, rules, pointer, max_growth, relocate=False)
        has_unstable_references = not all(
            map(references.STABLE_REFERENCE.fullmatch, summary.references)
        )
        has_moved_nodes = any(
            notice.code not in _ADDITIVE_NOTICE_CODES for notice in draft.notices.values()
        )
        # Strict mode only supports references to the root or to a definition.
        if (
            has_unstable_references
            and (has_moved_nodes or rules.closed)
            and not _should_inline(summary, rules)
        ):
            draft = _build_draft(memo, rules, pointer, max_growth, relocate=True)
        return AdaptedSchema(
            to_json_schema(draft.root), tuple(draft.notices.values()), draft.aliases
        )
    except (SchemaTooLarge, RecursionError):
        reason = "Rewriting the schema for this provider would exceed the size limit"
        return AdaptedSchema(
            memo.schema,
            (Notice("not-rewritten", pointer, f"{reason}, so it is sent unchanged.", "advice"),),
            strict_dropped_notice=Notice(
                "strict-dropped", pointer, f"{reason}, so strict mode is off."
            ),
        )
    except StrictModeUnsupported as error:
        message = f"The schema is sent without strict mode, which does not support {error.reason}."
        return AdaptedSchema(
            memo.schema,
            strict_dropped_notice=Notice("strict-dropped", pointer + error.pointer, message),
        )


def _should_inline(summary: SchemaSummary, rules: SchemaRules) -> bool:
    if rules.references == "acyclic":
        return summary.is_recursive
    return rules.references == "no" and bool(summary.references)


def _needs_rewriting(schema: JsonObject, summary: SchemaSummary, rules: SchemaRules) -> bool:
    has_value_rules = rules.formats or rules.patterns_lack or rules.largest_min_items is not None
    return bool(
        rules.closed
        or not (rules.reference_siblings and rules.union_siblings)
        or _should_inline(summary, rules)
        or (summary.has_bare_arrays and not rules.bare_arrays)
        or summary.forms & rules.forms_lack
        or not (rules.root_unions or root.REJECTED_KEYWORDS.isdisjoint(schema))
        or (rules.root_needs_type and schema.get("type") != "object")
        or (rules.root_needs_properties and "properties" not in schema)
        or any(
            summary.keywords - supported for supported in (rules.keywords, rules.read) if supported
        )
        or any(
            summary.keywords & unsupported
            for unsupported in (rules.refused, rules.ignored, rules.doubtful)
        )
        or (has_value_rules and summary.keywords & _VALUE_DEPENDENT_KEYWORDS)
        or names.build_aliases(summary.property_names, rules.property_names)
    )


def _build_draft(
    memo: SchemaMemo, rules: SchemaRules, pointer: str, max_growth: int, *, relocate: bool
) -> SchemaDraft:
    summary = memo.get_or_compute(SchemaSummary)
    draft = SchemaDraft(memo.schema, rules, pointer, max_growth)
    if _should_inline(summary, rules):
        if rules.closed and summary.is_recursive:
            raise StrictModeUnsupported("", "recursive references")
        references.inline_references(draft)
    elif relocate:
        references.move_targets_to_defs(draft)
    root.adapt_root(draft)
    keywords.adapt_keywords(draft)
    if rules.closed:
        strict.apply_strict_mode(draft)
    if aliases := names.build_aliases(summary.property_names, rules.property_names):
        _rename_properties(draft, aliases)
    return draft


def _rename_properties(draft: SchemaDraft, aliases: dict[str, str]) -> None:
    draft.aliases = aliases
    for node in draft.iter_nodes():
        if not aliases.keys().isdisjoint(node.get("required", ())):
            node["required"] = [aliases.get(name, name) for name in node["required"]]
        properties = node.get("properties", {})
        for name in filter(aliases.__contains__, properties):
            message = (
                f"The property “{name}” is sent as “{aliases[name]}”, because this provider "
                "rejects its name. The original name is restored in calls."
            )
            property_schema = properties[name]
            notice_node = property_schema if isinstance(property_schema, SchemaNode) else node
            draft.add_notice("property-renamed", notice_node, "", message)
        if properties:
            node["properties"] = {
                aliases.get(name, name): property_schema
                for name, property_schema in properties.items()
            }
