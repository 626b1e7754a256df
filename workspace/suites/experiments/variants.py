"""Generate an experiment's variants, and draw conclusions from their pass counts."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass

from workspace.common import json_pointer
from workspace.common.errors import BadInput
from workspace.common.json_text import JsonObject, dumps
from workspace.common.statistics import compute_wilson_interval
from workspace.llm import importers
from workspace.spec.expectations import Expectation, iter_criteria, list_tool_names
from workspace.spec.models import Spec, StrictModel
from workspace.suites.experiments.types import Effect, ExperimentConclusion, VariantScore
from workspace.suites.reports.thresholds import is_conclusive
from workspace.suites.significance import (
    SIGNIFICANCE_LEVEL,
    PassCount,
    apply_holm_correction,
    compute_change_p_value,
)

BASELINE_TITLE = "As it is"  # stored as a case name, and matched when a result is read


class DescriptionEdit(StrictModel):
    """A replacement description for a tool, or for one of its arguments."""

    tool: str
    pointer: str = ""  # into the tool's parameters, such as /properties/unit; "" is the tool
    text: str


@dataclass(frozen=True, slots=True)
class Variant:
    key: str
    title: str
    changes: JsonObject  # spec fields


def generate_variants(spec: Spec, edits: Sequence[DescriptionEdit]) -> Iterator[Variant]:
    """Yield the variants that apply to `spec`, whose column settings are at the top level."""
    expectations = (*spec.step_expectations, spec.expectation)
    expected = list(dict.fromkeys(list_tool_names(expectations)))
    choice = importers.parse_tool_choice(spec.tool_choice)
    tools = importers.serialize_tools(spec.neutral_tools)
    yield Variant("strict", f"Strict {'off' if spec.strict else 'on'}", {"strict": not spec.strict})
    if not spec.inline_refs and '"$ref"' in dumps(tools):
        yield Variant("inline_refs", "References inlined", {"inline_refs": True})
    # A forbidden tool stays: without it, the model could not fail in that way.
    retained = list(dict.fromkeys([*expected, *_iter_forbidden_names(expectations)]))
    if expected and len(retained) < len(tools):
        title = "Only the expected tools" if len(retained) > 1 else "Only the expected tool"
        yield Variant("only_expected", title, _restrict_tools(spec, retained))
    # `tool_choice` applies to the first turn, which in a conversation may rightly have no call.
    can_force = expected and not (choice.name or spec.steps or spec.simulated_user)
    if can_force and (len(expected) == 1 or choice.mode != "required"):
        forced = {"name": expected[0]} if len(expected) == 1 else "required"
        yield Variant("forced", "A forced call", {"tool_choice": forced})
    if spec.stream:
        yield Variant("no_stream", "Streaming off", {"stream": False})
    if spec.reasoning_effort in (None, "none"):
        yield Variant("reasoning_on", "Reasoning on", {"reasoning_effort": "medium"})
    if spec.reasoning_effort != "none":
        yield Variant("reasoning_off", "Reasoning off", {"reasoning_effort": "none"})
    if edits:
        yield Variant(
            "description",
            "The edited description",
            {"tools": _apply_description_edits(tools, edits)},
        )


def _iter_forbidden_names(expectations: Sequence[Expectation | None]) -> Iterator[str]:
    for expectation in expectations:
        for criteria in iter_criteria(expectation):
            yield from (entry.name for entry in criteria.forbidden)


def _restrict_tools(spec: Spec, tool_names: list[str]) -> JsonObject:
    fields = spec.to_json()
    changes: JsonObject = {
        "tools": [tool for tool in fields["tools"] if tool["name"] in tool_names]
    }
    if spec.results:
        changes["results"] = {
            name: rules for name, rules in fields["results"].items() if name in tool_names
        }
    if spec.environment:
        names = [name for name in spec.environment.tools or () if name in tool_names]
        changes["environment"] = fields["environment"] | {"tools": names}
    if spec.mcp:
        changes["mcp"] = [
            {
                "server": source.server,
                "tools": [name for name in source.tools or () if name in tool_names],
            }
            for source in spec.mcp
        ]
    choice = importers.parse_tool_choice(spec.tool_choice)
    if choice.allowed or (choice.name and choice.name not in tool_names):
        changes["tool_choice"] = choice.mode
    return changes


def _apply_description_edits(
    tools: list[JsonObject], edits: Sequence[DescriptionEdit]
) -> list[JsonObject]:
    edited = deepcopy(tools)
    for edit in edits:
        tool = next((tool for tool in edited if tool["name"] == edit.tool), None)
        if tool is None:
            raise BadInput(f'Tool "{edit.tool}" is not defined.', pointer="/descriptions")
        resolved_pointer, node = json_pointer.resolve_prefix(
            tool.get("parameters", {}), edit.pointer
        )
        if resolved_pointer != edit.pointer or not isinstance(node, dict):
            raise BadInput(f"{edit.tool} has no schema at {edit.pointer}.", pointer="/descriptions")
        (node if edit.pointer else tool)["description"] = edit.text
    return edited


def build_conclusion(
    pass_counts: dict[str, PassCount], attempt_count: int, *, finished: bool
) -> ExperimentConclusion:
    """Score each variant against the baseline. `pass_counts` is keyed by variant title.

    `attempt_count` is the planned number per variant. Effects and the verdict are reported only
    when `finished`.
    """
    baseline = pass_counts[BASELINE_TITLE]
    variant_titles = [title for title in pass_counts if title != BASELINE_TITLE]
    p_values = apply_holm_correction(
        [compute_change_p_value([(baseline, pass_counts[title])]) for title in variant_titles]
    )
    effects: dict[str, Effect] = {}
    for title, p_value in zip(variant_titles, p_values, strict=True):
        if finished and p_value < SIGNIFICANCE_LEVEL:
            effects[title] = "helps" if pass_counts[title].rate > baseline.rate else "hurts"
    improving_titles = [title for title, effect in effects.items() if effect == "helps"]
    improving_titles.sort(key=lambda title: -pass_counts[title].rate)
    return {
        "verdict": _format_verdict(pass_counts, improving_titles, attempt_count)
        if finished
        else None,
        "rows": [
            _score_variant(title, pass_count, effects.get(title))
            for title, pass_count in pass_counts.items()
        ],
    }


def _score_variant(title: str, pass_count: PassCount, effect: Effect | None) -> VariantScore:
    low, high = compute_wilson_interval(pass_count.passed, pass_count.judged)
    return {
        "title": title,
        "passed": pass_count.passed,
        "judged": pass_count.judged,
        "effect": effect,
        "low": low,
        "high": high,
    }


def _format_verdict(
    pass_counts: dict[str, PassCount], improving_titles: list[str], attempt_count: int
) -> str:
    baseline = pass_counts[BASELINE_TITLE]
    if not baseline.judged:
        return "The provider did not answer any baseline attempt, so there is no conclusion."
    before = f"{baseline.passed} of {baseline.judged}"
    untested = [
        title
        for title, pass_count in pass_counts.items()
        if title not in (BASELINE_TITLE, *improving_titles)
        and not is_conclusive(pass_count.judged, attempt_count)
    ]
    titles = ", ".join(title.lower() for title in untested)
    caveat = f" Not tested, because of provider errors: {titles}." if untested else ""
    if improving_titles:
        best, *rest = improving_titles
        after = f"{pass_counts[best].passed} of {pass_counts[best].judged}"
        verb = "fixes it" if pass_counts[best].passed == attempt_count else "helps"
        rest_titles = ", ".join(title.lower() for title in rest)
        also = f" Also statistically significant: {rest_titles}." if rest else ""
        return f"{best} {verb}: {after} pass, against {before} in the baseline.{also}{caveat}"
    if not is_conclusive(baseline.judged, attempt_count):
        error_count = f"{attempt_count - baseline.judged} of {attempt_count}"
        return f"No conclusion: {error_count} attempts with no change met provider errors.{caveat}"
    if baseline.rate == 1:
        return f"The failure was not reproduced: {before} pass with no change."
    if any(
        pass_count.judged and pass_count.rate > baseline.rate for pass_count in pass_counts.values()
    ):
        return f"No improvement is statistically significant. Run more attempts.{caveat}"
    if len(untested) == len(pass_counts) - 1:
        return f"No conclusion.{caveat}"
    if untested:
        return f"None of the tested changes helped: {before} pass in the baseline.{caveat}"
    return f"No change helped: {before} pass in the baseline. Try editing the description."
