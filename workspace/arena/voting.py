"""Casts votes and reveals blind runs."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from django.contrib.auth.models import User
from django.db import IntegrityError, transaction
from django.db.models import F

from workspace.arena import battles, sources
from workspace.arena.model_names import is_same_model
from workspace.arena.models import Battle, Source, Vote
from workspace.arena.outcomes import Winner
from workspace.arena.types import Contender
from workspace.common.errors import Conflict
from workspace.common.json_text import Json
from workspace.runs.models import Run


@dataclass(frozen=True, slots=True)
class Voter:
    id: str
    user: User | None = None
    seen_run_ids: Collection[str] = ()  # runs that the voter opened through a share link

    @classmethod
    def from_user(cls, user: User, seen_run_ids: Collection[str] = ()) -> "Voter":
        return cls(f"user:{user.pk}", user, seen_run_ids)


def cast_vote(battle: Battle, voter: Voter, winner: Winner, source: Source | None = None) -> Vote:
    """Save a vote. The owner's last vote on a blind run reveals the run."""
    battles.finalize_battle(battle)
    if battle.void:
        raise Conflict(f"This battle is void and cannot be voted on. {battle.void}")
    if not (battle.answers and battle.contenders):
        raise Conflict("This battle is still running. Vote when its status is ready.")
    a, b = (side["model"] for side in battle.contenders)
    is_owner = voter.user is not None and voter.user.pk == battle.owner_id
    battle_unrated = "same-model" if is_same_model(a, b) else battle.unrated
    # Fit the ratings before the transaction, which blocks all other writers on SQLite.
    change = (
        _compute_rating_changes(a, b, winner)
        if source is None and battle.drawn and not battle_unrated
        else None
    )
    source = source or sources.get_built_in_source(
        Source.Kind.BATTLES if battle.drawn else Source.Kind.RUNS
    )
    try:
        with transaction.atomic():
            blind = _lock_run(battle.run).blind
            has_seen_names = (is_owner and not blind) or str(battle.run_id) in voter.seen_run_ids
            unrated = (
                "simulated"
                if battle.simulated
                else battle_unrated or ("seen" if has_seen_names else "")
            )
            vote = Vote.objects.create(
                battle=battle,
                voter=voter.id,
                voter_user=voter.user,
                source=source,
                model_a=a,
                model_b=b,
                winner=winner,
                kind=battle.kind,
                toolset=battle.toolset,
                unrated=unrated,
                held=blind,
                change=None if unrated else change,
            )
            if not blind:
                _add_to_tallies([(vote, battle.contenders)])
            elif is_owner and not battle.run.battles.exclude(votes__voter=voter.id).exists():
                reveal_run(battle.run)
                vote.held = False
    except IntegrityError:
        raise Conflict("You have already voted on this battle.") from None
    return vote


@transaction.atomic
def reveal_run(run: Run) -> None:
    """Clear `run.blind`, and tally the votes that were withheld while it was set."""
    _lock_run(run)
    Run.objects.filter(pk=run.pk).update(blind=False)
    run.blind = False
    withheld_votes = Vote.objects.filter(battle__run=run, held=True)
    votes = withheld_votes.annotate(contenders=F("battle__contenders"))
    _add_to_tallies((vote, vote.contenders) for vote in votes)
    withheld_votes.update(held=False)


def _lock_run(run: Run) -> Run:
    locked_run = Run.objects.select_for_update(no_key=True).only("blind").filter(pk=run.pk).first()
    if locked_run is None:
        raise Conflict("This battle's run has been deleted.")
    return locked_run


def _add_to_tallies(votes: Iterable[tuple[Vote, list[Contender]]]) -> None:
    """Add the rated `votes`, each with its battle's `contenders`, to the tallies."""
    from workspace.arena import tallies

    votes_by_source = defaultdict(list)
    for vote, contenders in votes:
        if not (vote.unrated or is_same_model(vote.model_a, vote.model_b)):
            votes_by_source[vote.source_id].append((vote, contenders))
    # Lock sources in id order, so that concurrent reveals cannot deadlock.
    for source_id in sorted(votes_by_source):
        tallies.add_votes(source_id, votes_by_source[source_id])


def _compute_rating_changes(a: str, b: str, winner: Winner) -> Json:
    from workspace.arena import ratings, tallies

    results = tallies.load_counted_results().include_models([a, b])
    before = {row.model: row.rating for row in ratings.compute_ratings(results)}
    after = {row.model: row for row in ratings.compute_ratings(results.add_vote(a, b, winner))}
    return [
        {"before": before.get(m), "after": after[m].rating, "provisional": after[m].provisional}
        for m in (a, b)
    ]
