"""JSON types of a suite result. Costs are in US dollars, and durations in seconds."""

from typing import Literal, TypeAlias

from typing_extensions import TypedDict

from workspace.run_types import AuxiliaryRole, RequestCosts
from workspace.suites.attempts import Outcome

ResultStatus: TypeAlias = Literal["running", "done", "stopped"]


class ResultColumn(TypedDict):
    model: str
    label: str
    local: bool
    simulated: bool


class OutcomeCounts(TypedDict):
    """Attempt counts. `outages` counts provider errors, which are neither passed nor failed."""

    passed: int
    failed: int
    outages: int


class ThresholdAssessment(TypedDict):
    """`conclusive`: enough attempts were judged. `meets_bar`: `pass_rate` was also reached."""

    unjudged: int
    conclusive: bool
    meets_bar: bool


class ModelCounts(ResultColumn, OutcomeCounts, ThresholdAssessment):
    """`unpriced` counts the judged attempts whose cost is unknown."""

    unpriced: int
    requests: int
    requests_without_cost: int


class ModelSummary(ModelCounts):
    """`cost` is the sum of all known request costs."""

    cost: float


class PassHatK(TypedDict):
    """pass^k: the probability that `k` attempts at a case all pass, averaged over `cases` cases.

    A case with fewer than `k` judged attempts is excluded. `rate` is null if every case is.
    """

    k: int
    rate: float | None
    cases: int


class AttemptMetrics(OutcomeCounts):
    """`low` and `high` bound `accuracy` at 95%. `cost` is null if any attempt is unpriced."""

    accuracy: float | None
    low: float
    high: float
    valid_rate: float | None
    consistency: float | None
    pass_hat_k: PassHatK | None  # null without repeats
    p50: float | None
    p95: float | None
    cost: float | None
    cost_per_correct: float | None


class ModelScore(ModelCounts, AttemptMetrics):
    pass


class CategoryScore(TypedDict):
    name: str
    models: list[AttemptMetrics]


class PairwiseComparison(TypedDict):
    """The candidate against `column`. `low` is the lower bound of their accuracy difference."""

    label: str
    column: int
    wins: int
    losses: int
    p: float
    separated: bool
    low: float


class Recommendation(TypedDict):
    """`choice` is the recommended column, if any. `candidate` falls back to the leader."""

    verdict: str
    notes: list[str]
    choice: int | None
    candidate: int | None
    margin: float
    additional_cases: int | None
    against: list[PairwiseComparison]


class Scorecard(Recommendation):
    models: list[ModelScore]
    categories: list[CategoryScore]


class ResultProgress(TypedDict):
    """`made` of `planned` attempts have finished. `unpriced` holds column and role labels.

    `auxiliary` is the part of `cost` and `requests` that simulated users and judges account for.
    """

    id: str
    url: str
    title: str
    created: str
    status: ResultStatus
    error: str | None
    pass_rate: float
    passed: bool
    made: int
    planned: int
    outages: int
    cost: float
    max_cost: float | None
    requests: int
    requests_without_cost: int
    unpriced: list[str]
    auxiliary: dict[AuxiliaryRole, RequestCosts]
    model_judged: int


class ResultSummary(ResultProgress):
    models: list[ModelSummary]


class ResultOverview(ResultProgress, Scorecard):
    pass


class AttemptEntry(TypedDict):
    """`valid` is null if the attempt made no call. `run` is null if the run was deleted."""

    case: str
    model: str
    passed: bool
    label: str
    repeat: int
    category: str | None
    outcome: Outcome
    reason: str
    model_judged: bool
    judge_reason: str | None
    valid: bool | None
    seconds: float | None
    cost: float | None
    run: str | None


class CaseChange(TypedDict):
    """`before` and `after` are attempt counts, as [passed, judged]."""

    case: str
    before: tuple[int, int]
    after: tuple[int, int]


class CaseChanges(TypedDict):
    """The cases that regressed (`broke`), improved (`mended`) or met new provider errors."""

    broke: list[CaseChange]
    mended: list[CaseChange]
    errored: list[CaseChange]
    p: float
    beyond_noise: bool
    summary: str


class BaselineComparison(CaseChanges):
    """One column, compared with the matching column of an earlier result."""

    label: str
    model: str
    earlier_label: str
    earlier_model: str


class ResultReport(ResultOverview):
    """The output of `sidecall test --json`. `changes` is null if no baseline was requested."""

    changes: list[BaselineComparison] | None
    results: list[AttemptEntry]
