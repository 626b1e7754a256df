"""Builds voting queues from pairs of lanes that differ. Voting sends no provider request."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from django.contrib.auth.models import User
from django.db import transaction

from workspace.arena import battles, toolsets, voting
from workspace.arena.lane_summary import LaneSummary
from workspace.arena.model_names import is_same_model
from workspace.arena.models import Battle, Queue, Vote
from workspace.arena.types import QueueProgress, QueueResult, SerializedQueue
from workspace.arena.voting import Voter
from workspace.common.errors import BadInput, Conflict
from workspace.comparison import extract_behaviour
from workspace.run_types import SerializedLane
from workspace.runs import executors
from workspace.runs import services as runs
from workspace.runs.models import Run
from workspace.runs.serializers import serialize_lanes
from workspace.spec.models import Spec

MAX_PAIRS = 200


def create_queue_from_run(owner: User, run: Run) -> Queue:
    if run.status == "running":
        raise Conflict("This run is still running. Vote after it has finished.")
    for drawn in run.battles.filter(drawn=True):
        battles.finalize_battle(drawn)  # sets `pair`, which prevents a duplicate battle
    return create_queue_from_runs(owner, [run], key=f"run:{run.id}", title=run.title, run=run)


def create_queue_from_runs(
    owner: User, source_runs: Iterable[Run], *, key: str, title: str, run: Run | None = None
) -> Queue:
    """Create the queue for `key`, or add the new pairs of `source_runs` to the existing one."""
    finished_runs = (source for source in source_runs if source.status != "running")
    summary = LaneSummary()
    pairs = (battle for source in finished_runs for battle in _iter_battles(source, summary))
    new_battles = list(islice(pairs, MAX_PAIRS))
    if not new_battles:
        raise BadInput(f"There is nothing to vote on. {summary.explain_empty_queue()}")
    with transaction.atomic():
        defaults = {"title": title[:300], "run": run}
        queue, _ = Queue.objects.get_or_create(owner=owner, key=key, defaults=defaults)
        _add_battles(queue, new_battles)
    return queue


def create_queue_from_battles(owner: User) -> Queue:
    """Queue the latest battles that `owner` has voted on. Later battles are never added."""
    voted = Battle.objects.filter(owner=owner, drawn=True, votes__voter_user=owner)
    latest = list(voted.order_by("-created").only("pk")[:MAX_PAIRS])
    if not latest:
        raise BadInput("Vote on a battle first. Guests vote on the battles that you have played.")
    key = "battles:" + hashlib.sha256(b"".join(battle.id.bytes for battle in latest)).hexdigest()
    title = "Your battle" if len(latest) == 1 else f"Your last {len(latest)} battles"
    with transaction.atomic():
        queue, _ = Queue.objects.get_or_create(owner=owner, key=key, defaults={"title": title})
        queue.battles.add(*latest)
    return queue


def start_blind_run(owner: User, spec: Spec) -> Queue:
    """Start a run that is hidden until `owner` has voted on all of its pairs."""
    if len(spec.models) < 2:
        raise BadInput(
            f"A blind run requires at least two models, got {len(spec.models)}.", pointer="/models"
        )
    spec = executors.import_tools(owner, spec)  # before the transaction, which must not wait
    # The run is reachable only via its queue, so no request is sent until both are stored.
    with transaction.atomic():
        run = runs.start_run(owner, spec, kind=Run.Kind.COMPARE, blind=True).run
        key = f"run:{run.id}"
        return Queue.objects.create(owner=owner, key=key, title=run.title, run=run, filled=False)


def populate_queue(queue: Queue) -> None:
    """Create the battles of a blind run once it has finished. Idempotent."""
    if queue.filled or queue.run is None or queue.run.status == "running":
        return
    new_battles = list(islice(_iter_battles(queue.run, LaneSummary()), MAX_PAIRS))
    with transaction.atomic():
        if Queue.objects.filter(pk=queue.pk, filled=False).update(filled=True):
            _add_battles(queue, new_battles)
            if not new_battles:
                voting.reveal_run(queue.run)
    queue.filled = True
    queue.run.refresh_from_db(fields=["blind"])


def _add_battles(queue: Queue, new_battles: Sequence[Battle]) -> None:
    Battle.objects.bulk_create(new_battles, ignore_conflicts=True)
    stored = Battle.objects.filter(pair__in=[battle.pair for battle in new_battles])
    queue.battles.add(*stored.only("pk"))


def _iter_battles(run: Run, summary: LaneSummary) -> Iterator[Battle]:
    spec, lanes = runs.get_spec(run), serialize_lanes(run)
    toolset = toolsets.register_toolset(run.owner, toolsets.build_toolset_name(spec.neutral_tools))
    for pair in _iter_differing_pairs(summary.select_eligible_lanes(spec, lanes)):
        a, b = battles.rng.sample(pair, 2)
        fields = battles.build_result_fields([a, b])
        yield Battle(
            owner_id=run.owner_id,
            run=run,
            lane_a_id=a["id"],
            lane_b_id=b["id"],
            kind="other",
            toolset=toolset,
            simulated=a["simulated"] or b["simulated"],
            unrated=_get_unrated_reason(spec, a, b),
            **fields,
        )


def _iter_differing_pairs(lanes: Sequence[SerializedLane]) -> Iterator[list[SerializedLane]]:
    """Yield differing lanes of one repeat, once per distinct pair of columns and behaviours.

    Adjacent columns are paired first, so that a truncated queue still includes every column.
    """
    by_repeat = defaultdict(list)
    for lane in lanes:
        by_repeat[lane["repeat"]].append((lane, extract_behaviour(lane)))
    seen_contrasts = set()
    for attempts in by_repeat.values():
        for distance in range(1, len(attempts)):
            for (first, lane_behaviour), (other, other_behaviour) in zip(
                attempts, attempts[distance:], strict=False
            ):
                if lane_behaviour != other_behaviour:
                    contrast = first["column"], lane_behaviour, other["column"], other_behaviour
                    if contrast not in seen_contrasts:
                        seen_contrasts.add(contrast)
                        yield [first, other]


def _get_unrated_reason(spec: Spec, a: SerializedLane, b: SerializedLane) -> str:
    if is_same_model(a["model"], b["model"]):
        return "same-model"
    first, second = (spec.resolve_controls(spec.models[lane["column"]]) for lane in (a, b))
    is_same_request = (first.system, first.tool_choice) == (second.system, second.tool_choice)
    return "" if is_same_request else "settings"


def get_progress(queue: Queue, voter: Voter) -> QueueProgress:
    """Return the next battle and the vote counts of `voter`. Safe to send to a guest."""
    populate_queue(queue)
    battle_ids = set(queue.battles.values_list("pk", flat=True))
    votes = Vote.objects.filter(battle__queues=queue, voter=voter.id)
    remaining = battle_ids - set(votes.values_list("battle", flat=True))
    # A per-voter order spreads votes evenly, and keeps the position from identifying a column.
    next_id = min(
        remaining,
        key=lambda pk: hashlib.sha256(pk.bytes + voter.id.encode()).digest(),
        default=None,
    )
    return {
        "status": "voting" if remaining else "done" if queue.filled else "running",
        "total": len(battle_ids),
        "voted": len(battle_ids) - len(remaining),
        "battle": battles.serialize_blind_battle(Battle.objects.get(pk=next_id))
        if next_id
        else None,
    }


def serialize_queue(queue: Queue) -> SerializedQueue:
    queue_progress = get_progress(queue, Voter.from_user(queue.owner))
    is_blind = queue.run is not None and queue.run.blind
    view: SerializedQueue = {
        "status": queue_progress["status"],
        "total": queue_progress["total"],
        "voted": queue_progress["voted"],
        "battle": queue_progress["battle"],
        "id": str(queue.id),
        "url": queue.get_absolute_url(),
        "title": queue.title,
        "blind": is_blind,
        "run": None,
    }
    if queue.run and not is_blind:
        view["run"] = queue.run.get_absolute_url()
    if view["status"] == "done" and not is_blind:
        view["results"] = _list_results(queue)
        if queue.run and not view["total"]:
            view["reason"] = _explain_empty_queue(queue.run)
    return view


def _explain_empty_queue(run: Run) -> str:
    summary = LaneSummary()
    eligible_lanes = summary.select_eligible_lanes(runs.get_spec(run), serialize_lanes(run))
    if any(_iter_differing_pairs(eligible_lanes)):
        return "The run has changed since it ended. Open it and choose Vote on differences."
    return summary.explain_empty_queue()


def _list_results(queue: Queue) -> list[QueueResult]:
    """Return the owner's vote and the guests' vote counts for each battle."""
    guest_votes: dict[object, dict[str, int]] = defaultdict(lambda: defaultdict(int))
    votes = Vote.objects.filter(battle__queues=queue)
    for battle, winner in votes.exclude(voter_user=queue.owner).values_list("battle", "winner"):
        guest_votes[battle][winner] += 1
    owner_votes = {
        vote.battle_id: vote for vote in votes.filter(voter_user=queue.owner).order_by("pk")
    }
    battles_by_id = queue.battles.defer("answers").in_bulk()
    return [
        {
            **battles.serialize_vote(battles_by_id[pk], vote),
            "url": battles_by_id[pk].get_absolute_url(),
            "guests": guest_votes[pk],
        }
        for pk, vote in owner_votes.items()
        if pk in battles_by_id
    ]
