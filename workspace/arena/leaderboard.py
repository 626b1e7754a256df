"""Computes the leaderboard. All members share it, so it contains only models and outcomes."""

from collections import defaultdict
from dataclasses import asdict, dataclass
from datetime import date
from typing import cast

from django.contrib.auth.models import User
from django.db.models import Q

from workspace.arena import counts, ratings, sources, tallies, toolsets
from workspace.arena.models import Source, Tally
from workspace.arena.types import FilterChoices, LeaderboardRow, Standings, WinRateMatrix
from workspace.common.errors import BadInput

MAX_MATRIX_MODELS = 20


@dataclass(frozen=True, slots=True)
class LeaderboardFilters:
    toolset: str = ""
    kind: str = ""
    source: str = ""  # a `Source.Kind` value, or a source's id
    since: date | None = None
    until: date | None = None


def compute_standings(user: User, filters: LeaderboardFilters) -> Standings:
    if filters.toolset and filters.toolset not in toolsets.get_visible_toolsets(user):
        raise BadInput(f"Tool set {filters.toolset!r} was not found.", pointer="/toolset")
    if not filters.kind.isprintable():
        raise BadInput(f"`kind` must be printable text, got {filters.kind!r}.", pointer="/kind")
    if filters.since and filters.until and filters.since > filters.until:
        raise BadInput(
            f"The start date {filters.since} is after the end date {filters.until}.",
            pointer="/since",
        )
    totals = tallies.sum_tallies(
        _build_source_filter(user, filters.source),
        filters.toolset or Tally.ANY,
        filters.kind or Tally.ANY,
        filters.since,
        filters.until,
    )
    rated = ratings.compute_ratings(totals.results)
    groups = defaultdict(list)
    for rating in rated:
        groups[rating.group].append(rating.model)

    def build_row(rating: ratings.Rating) -> LeaderboardRow:
        histogram = totals.measurements.get(rating.model)
        metrics = (
            counts.ModelMetrics() if histogram is None else counts.summarize_measurements(histogram)
        )
        return cast(LeaderboardRow, asdict(rating) | asdict(metrics))

    return {
        "models": [build_row(rating) for rating in rated],
        "votes": sum(rating.votes for rating in rated) // 2,
        "matrices": [
            _build_win_rate_matrix(totals.results, groups[n][:MAX_MATRIX_MODELS])
            for n in sorted(groups)
        ],
    }


def list_filter_choices(user: User) -> FilterChoices:
    toolset_names = toolsets.get_visible_toolsets(user)
    tallied = Tally.objects.filter(toolset__in=list(toolset_names), kind=Tally.ANY)
    voted_on = set(tallied.values_list("toolset", flat=True).distinct())
    kinds = Tally.objects.filter(toolset=Tally.ANY).exclude(kind__in=["", Tally.ANY])
    with_votes = Source.objects.filter(votes__gt=0).defer("roster").order_by("pk")
    by_kind = {source.kind: source.get_kind_display() for source in with_votes if source.counted}
    named = {
        str(source.pk): sources.get_display_name(user, source)
        + ("" if source.counted else " (excluded)")
        for source in with_votes.filter(_build_visibility_filter(user))
    }
    return {
        "toolset": {key: name for key, name in toolset_names.items() if key in voted_on},
        "kind": {k: k for k in kinds.order_by("kind").values_list("kind", flat=True).distinct()},
        "source": by_kind | named,
    }


def _build_visibility_filter(user: User) -> Q:
    """Match the sources that `user` may select individually."""
    return Q(kind=Source.Kind.IMPORT) | Q(pk__in=sources.list_managed_sources(user).values("pk"))


def _build_source_filter(user: User, choice: str) -> Q:
    if not choice:
        return Q(counted=True)
    if choice in Source.Kind.values:
        return Q(counted=True, kind=choice)
    if choice in map(
        str, Source.objects.filter(_build_visibility_filter(user)).values_list("pk", flat=True)
    ):
        return Q(pk=choice)
    kinds = ", ".join(Source.Kind.values)
    raise BadInput(
        f"Source {choice!r} was not found. Use an id, or one of {kinds}.", pointer="/source"
    )


def _build_win_rate_matrix(results: ratings.PairwiseResults, models: list[str]) -> WinRateMatrix:
    indexes = [results.models.index(model) for model in models]
    subset = ratings.PairwiseResults(
        models, *(m[indexes][:, indexes] for m in (results.wins, results.ties))
    )
    vote_counts, scores = subset.vote_counts.astype(int).tolist(), subset.scores.tolist()
    rates = [
        [round(score / count, 4) if count else None for score, count in zip(*rows, strict=True)]
        for rows in zip(scores, vote_counts, strict=True)
    ]
    return {"models": models, "rates": rates, "votes": vote_counts}
