"""Model names that differ only in letter case are one model."""

import random

import numpy as np

from tests.arena.test_leaderboard import upload_votes
from tests.arena.test_queues import run_blind, vote_on_all
from tests.support.arena import (
    POOL,
    SPEC,
    cast_vote,
    export_votes,
    find_side,
    get_leaderboard,
    run_battle,
)
from tests.support.fake_provider import stream_calls
from workspace.arena import ratings
from workspace.arena.models import Source

HEADER = "model_a,model_b,winner\n"


def get_vote_counts(api, query=""):
    return {row["model"]: row["votes"] for row in get_leaderboard(api, query)["models"]}


def test_import_uses_casing_of_earlier_battle(api, arena):
    cast_vote(api, run_battle(api), "a")
    source = upload_votes(api, f"{HEADER}Lab/Kestrel-7B,other,a".encode()).json()["source"]
    assert get_vote_counts(api) == {POOL[0]: 2, POOL[1]: 1, "other": 1}
    assert get_vote_counts(api, f"?source={source['id']}") == {POOL[0]: 1, "other": 1}
    assert "Kestrel" not in export_votes(api)


def test_battle_uses_rating_and_casing_of_earlier_import(api, arena):
    Source.objects.create(kind=Source.Kind.BATTLES, name="Battles")
    upload_votes(api, f"{HEADER}Lab/Kestrel-7B,other,a".encode())
    initial_rating = get_leaderboard(api)["models"][0]["rating"]
    battle = run_battle(api)
    side = find_side(battle, "Oslo")
    assert cast_vote(api, battle, side).json()["sides"][side]["rating"]["before"] == initial_rating
    assert get_vote_counts(api) == {"Lab/Kestrel-7B": 2, POOL[1]: 1, "other": 1}
    assert get_leaderboard(api)["models"][0]["valid_rate"] == 1
    assert "kestrel" not in export_votes(api)


def test_leaderboard_merges_case_variants_stored_by_earlier_release(api):
    upload_votes(api, f"{HEADER}lab/m,x,a".encode(), "first")
    upload_votes(api, f"{HEADER}p,x,a\nq,x,b\np,q,a".encode(), "second")
    Source.objects.filter(name="second").update(roster=["Lab/M", "X", "LAB/M"])
    leaderboard = get_leaderboard(api)
    rows = [(row["model"], row["wins"], row["losses"]) for row in leaderboard["models"]]
    assert (rows, leaderboard["votes"]) == ([("lab/m", 2, 1), ("x", 1, 2)], 3)
    assert export_votes(api).count("lab/m,lab/m,model_a,,,,second,false") == 1


def test_import_uses_casing_of_existing_toolset(api):
    upload_votes(api, b"model_a,model_b,winner,toolset\nx,y,a,shop", "first")
    upload_votes(api, b"model_a,model_b,winner,toolset\nx,y,b,Shop", "second")
    assert list(get_leaderboard(api)["filters"]["toolset"].values()) == ["shop"]


def test_vote_between_case_variants_is_unrated(api, arena):
    arena.set_replies(stream_calls(("get_weather", {"city": "Lima"})), model="Kestrel-7B")
    queue = run_blind(api, SPEC | {"models": [POOL[0], "lab/Kestrel-7B"]})
    assert vote_on_all(api, queue)["results"][0]["unrated"] == "Both sides are the same model."


def test_pool_rejects_case_variants_of_single_model(api, lab):
    assert (
        api.send_request("PUT", "/api/arena/pool", {"models": ["lab/m", "lab/M"]}).status_code
        == 400
    )


def test_draw_pair_uses_votes_stored_under_case_variant():
    results = ratings.PairwiseResults(
        ["A", "B"], np.array([[0.0, 500], [500, 0]]), np.zeros((2, 2))
    )
    generator, pool = random.Random(1), dict.fromkeys("abc", 1.0)
    assert all("c" in ratings.draw_pair(results, pool, generator) for _ in range(50))
