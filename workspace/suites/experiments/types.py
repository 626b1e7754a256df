"""JSON types of an ablation experiment."""

from typing import Literal, TypeAlias

from typing_extensions import TypedDict

from workspace.common.json_text import JsonObject
from workspace.suites.reports.types import ResultSummary
from workspace.suites.types import SuiteEstimate

Effect: TypeAlias = Literal["helps", "hurts"]


class PlannedVariant(TypedDict):
    """`reaches` is false if the variant leaves the provider request unchanged."""

    key: str
    title: str
    reaches: bool


class ExperimentPlan(SuiteEstimate):
    changes: list[PlannedVariant]


class VariantScore(TypedDict):
    """`effect` is null unless the difference from the baseline is statistically significant."""

    title: str
    passed: int
    judged: int
    effect: Effect | None
    low: float
    high: float


class ExperimentConclusion(TypedDict):
    verdict: str | None
    rows: list[VariantScore]


class VariantFinding(VariantScore):
    """`outage` is the first provider error. `apply` holds the spec fields that make the change."""

    outage: str | None
    run: str | None
    apply: JsonObject


class ExperimentFindings(ResultSummary):
    """`verdict` is null until every attempt has finished."""

    verdict: str | None
    rows: list[VariantFinding]
