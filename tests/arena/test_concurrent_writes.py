"""On SQLite, a connection with an open cursor cannot write after another connection commits."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from django.contrib.auth.models import User
from django.db import connection, transaction
from django.db.models.signals import post_delete
from django.test.utils import CaptureQueriesContext

from tests.arena.test_leaderboard import upload_votes
from tests.arena.test_queues import run_blind
from tests.support.arena import POOL, SPEC, cast_vote, get_leaderboard, run_battle
from tests.support.suite_samples import start_suite, wait_for_result
from workspace.arena import queues, sources, voting
from workspace.arena.models import Battle, Vote
from workspace.common import documents
from workspace.runs.member_removal import remove_member
from workspace.runs.models import Run
from workspace.suites.models import Result, ResultCase
from workspace.training import export


def commit_on_other_connection():
    def create_user():
        User.objects.create(username=f"user{User.objects.count()}")
        connection.close()

    with ThreadPoolExecutor(1) as executor:
        executor.submit(create_user).result()


def test_suite_queue_is_created_while_other_connection_commits(api, arena, monkeypatch):
    suite = {"models": POOL, "tools": SPEC["tools"], "cases": [{"prompt": "Oslo?", "expect": []}]}
    wait_for_result(api, path := start_suite(api, documents.dump_yaml(suite)))
    result, run = Result.objects.get(), Run.objects.get()
    ResultCase.objects.bulk_create(
        ResultCase(result=result, position=index, run=run) for index in range(1, 300)
    )
    serialize_lanes = queues.serialize_lanes

    def read_lanes_during_commit(run):
        commit_on_other_connection()
        return serialize_lanes(run)

    monkeypatch.setattr(queues, "serialize_lanes", read_lanes_during_commit)
    monkeypatch.setattr(queues, "MAX_PAIRS", 2)
    response = api.post(f"{path}/queue")
    assert response.status_code == 200, response.content


@pytest.mark.parametrize("export_rows", [sources.export_votes, export.export_preference_pairs])
def test_unfinished_vote_export_does_not_block_writes(api, arena, owner, export_rows):
    cast_vote(api, run_battle(api), "a")
    fields = Vote.objects.values().get() | {"id": None}
    Vote.objects.bulk_create(Vote(**fields | {"voter": str(index)}) for index in range(2100))
    rows = export_rows(owner)
    next(rows)
    commit_on_other_connection()
    assert User.objects.update(first_name="A") == 2


def test_unfinished_import_export_does_not_block_writes(api, owner):
    votes = "".join(f"x,y,a,{40000 + index}\n" for index in range(2100))
    upload_votes(api, f"model_a,model_b,winner,date\n{votes}".encode())
    rows = sources.export_votes(owner)
    next(rows)
    commit_on_other_connection()
    assert User.objects.update(first_name="A") == 2


@pytest.mark.parametrize("parent_type", ["result", "member"])
def test_deleting_many_runs_uses_short_transactions(api, arena, member, parent_type):
    suite = {"models": POOL, "tools": SPEC["tools"], "cases": [{"prompt": "Oslo?", "expect": []}]}
    wait_for_result(api, path := start_suite(api, documents.dump_yaml(suite)))
    for model in (Result, Run):
        model.objects.update(owner=User.objects.get(username="member"))
    result = Result.objects.get()
    runs = Run.objects.bulk_create(Run(owner=result.owner, outcome="ok") for _ in range(120))
    ResultCase.objects.bulk_create(
        ResultCase(result=result, position=index, run=run) for index, run in enumerate(runs, 1)
    )
    remaining_counts = set()

    def record_commit(**signal):
        transaction.on_commit(lambda: remaining_counts.add(Run.objects.count()))

    post_delete.connect(record_commit, Run)
    try:
        member.delete(path) if parent_type == "result" else remove_member(result.owner)
    finally:
        post_delete.disconnect(record_commit, Run)
    # The batch size adapts to the time of each batch: from 5 rows, it at most doubles.
    assert {116, 0} <= remaining_counts
    assert len(remaining_counts) >= 5


def test_reveal_query_count_is_independent_of_vote_count(api, arena):
    run_blind(api, SPEC | {"models": POOL})
    battle = Battle.objects.get()
    for index in range(30):
        voting.cast_vote(battle, voting.Voter(f"guest:{index}"), "a" if index % 3 else "tie")
    with CaptureQueriesContext(connection) as queries:
        voting.reveal_run(battle.run)
    assert len(queries) < 30
    assert [(row["wins"], row["ties"]) for row in get_leaderboard(api)["models"]] == [
        (20, 10),
        (0, 10),
    ]
