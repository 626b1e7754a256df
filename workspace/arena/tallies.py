"""Updates the tallies for new votes, and sums them for a leaderboard filter."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import product
from typing import NamedTuple

import numpy as np
from django.db.models import Q

from workspace.arena import counts
from workspace.arena.model_names import load_model_names
from workspace.arena.models import Source, Tally, Vote
from workspace.arena.outcomes import Ballot
from workspace.arena.ratings import FloatArray, PairwiseResults
from workspace.arena.types import Contender


class TallyKey(NamedTuple):
    toolset: str
    kind: str
    day: date | None

    def expand_wildcards(self) -> Iterable["TallyKey"]:
        """Return the four keys that a vote with this key is counted under."""
        pairs = product((self.toolset, Tally.ANY), (self.kind, Tally.ANY))
        return (TallyKey(toolset, kind, self.day) for toolset, kind in pairs)


@dataclass(frozen=True, slots=True)
class TallyTotals:
    results: PairwiseResults
    measurements: dict[str, FloatArray]


def add_votes(source_id: int, votes: Sequence[tuple[Vote, Sequence[Contender]]]) -> None:
    """Count one source's `votes`, each with its contenders, in the transaction that saves them."""
    source = Source.objects.select_for_update(no_key=True).get(pk=source_id)
    model_names = load_model_names()
    roster = source.roster
    indexes = {model.casefold(): index for index, model in enumerate(roster)}
    outcomes: dict[TallyKey, Counter[int]] = defaultdict(Counter)
    measures: dict[TallyKey, Counter[int]] = defaultdict(Counter)
    for vote, contenders in votes:
        for model in (vote.model_a, vote.model_b):
            if indexes.setdefault(model.casefold(), len(roster)) == len(roster):
                roster.append(model_names.resolve_name(model))
        a, b = indexes[vote.model_a.casefold()], indexes[vote.model_b.casefold()]
        measure_codes = [
            code
            for index, side in zip((a, b), contenders, strict=True)
            for code in counts.encode_measurements(
                index, side["valid"], side["duration"], side["cost"]
            )
        ]
        for key in TallyKey(vote.toolset, vote.kind, vote.created.date()).expand_wildcards():
            outcomes[key][counts.encode_outcome(a, b, vote.winner)] += 1
            measures[key].update(measure_codes)
    for key, outcome_counts in outcomes.items():
        lookup = {"source": source, **key._asdict()}
        tally = Tally.objects.filter(**lookup).first() or Tally(**lookup)
        tally.outcomes = counts.merge_counts(
            bytes(tally.outcomes), counts.pack_counts(outcome_counts)
        )
        tally.measures = counts.merge_counts(
            bytes(tally.measures), counts.pack_counts(measures[key])
        )
        tally.save()
    source.votes += len(votes)
    source.save(update_fields=["roster", "votes"])


def build_tallies(
    groups: Iterable[tuple[TallyKey, Counter[Ballot]]],
) -> tuple[list[str], dict[TallyKey, bytes]]:
    """Return the roster and the packed outcomes of a new source. Makes no query."""
    indexes: dict[str, int] = defaultdict(lambda: len(indexes))
    parts: dict[TallyKey, list[bytes]] = defaultdict(list)
    for key, ballots in groups:
        packed = counts.pack_counts(
            {
                counts.encode_outcome(indexes[a], indexes[b], winner): votes
                for (a, b, winner), votes in ballots.items()
            }
        )
        for row in key.expand_wildcards():
            parts[row].append(packed)
    merged = {
        row: counts.merge_counts(*blobs) if blobs[1:] else blobs[0] for row, blobs in parts.items()
    }
    return list(indexes), merged


def insert_tallies(source: Source, packed: Mapping[TallyKey, bytes]) -> None:
    rows = ((key.toolset, key.kind, key.day, outcomes) for key, outcomes in packed.items())
    Tally.objects.insert_outcomes(source, rows)


def sum_tallies(
    sources: Q,
    toolset: str = Tally.ANY,
    kind: str = Tally.ANY,
    since: date | None = None,
    until: date | None = None,
) -> TallyTotals:
    rows = Tally.objects.filter(
        toolset=toolset, kind=kind, source__in=Source.objects.filter(sources)
    )
    if since:
        rows = rows.filter(day__gte=since)
    if until:
        rows = rows.filter(day__lte=until)
    outcomes: dict[int, list[bytes]] = defaultdict(list)
    measures: dict[int, list[bytes]] = defaultdict(list)
    for source, outcome, measure in rows.values_list("source_id", "outcomes", "measures"):
        outcomes[source].append(bytes(outcome))
        if measure:
            measures[source].append(bytes(measure))
    # Read after the tallies: a roster is append-only, so it covers every index that they use.
    stored = Source.objects.filter(sources).values_list("pk", "roster")
    model_names = load_model_names()
    rosters = {
        pk: list(map(model_names.resolve_name, roster)) for pk, roster in stored if pk in outcomes
    }

    models = sorted({model for roster in rosters.values() for model in roster})
    index_by_model = {model: index for index, model in enumerate(models)}
    wins, ties = np.zeros((2, len(models), len(models)))
    measured: dict[str, FloatArray] = {}
    for source, roster in rosters.items():
        indexes = [index_by_model[model] for model in roster]
        won, tied = counts.sum_wins_and_ties(outcomes[source], len(roster))
        # A roster stored by 0.1.0 can have case variants of one model, so `indexes` can repeat.
        np.add.at(wins, np.ix_(indexes, indexes), won)
        np.add.at(ties, np.ix_(indexes, indexes), tied)
        if measures[source]:
            histograms = counts.sum_measurements(measures[source], len(roster))
            for model, row in zip(roster, histograms, strict=True):
                measured[model] = measured[model] + row if model in measured else row
    np.fill_diagonal(wins, 0)
    np.fill_diagonal(ties, 0)
    return TallyTotals(PairwiseResults(models, wins, ties), measured)


def load_counted_results() -> PairwiseResults:
    """Return the results of all counted sources, as in the unfiltered leaderboard."""
    return sum_tallies(Q(counted=True)).results
