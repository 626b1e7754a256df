import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import OperationalError, connection

from tests.support.arena import (
    POOL,
    SPEC,
    cast_vote,
    export_votes,
    find_side,
    get_leaderboard,
    run_battle,
    wait_until_finished,
)
from tests.support.fake_provider import HANG, build_json_response, stream_calls, stream_text
from tests.support.servers import wait_until
from workspace.arena import voting
from workspace.arena.models import Battle, Queue, Vote
from workspace.common.errors import Conflict
from workspace.runs.models import Lane, Run
from workspace.runs.services import delete_run


def assert_blind(payload):
    run = str(Run.objects.latest("created").id)
    assert "models" not in payload
    for secret in ("kestrel", "osprey", r"\blab\b", "call_0", run):
        assert not re.search(secret, json.dumps(payload))


def test_vote_reveals_models_and_updates_leaderboard(api, arena):
    battle = run_battle(api)
    assert battle["status"] == "ready"
    assert_blind(battle)
    run = Run.objects.get()
    assert api.get(f"/api/runs/{run.id}").status_code == 404

    side = find_side(battle, "Oslo")
    voted = cast_vote(api, battle, side).json()
    assert (voted["status"], voted["models"][side], voted["rated"]) == ("voted", POOL[0], True)
    assert voted == api.get(f"/api/battles/{battle['id']}").json()
    assert api.get(f"/api{voted['run']}").status_code == 200
    best, worst = get_leaderboard(api)["models"]
    assert (best["model"], best["votes"], best["valid_rate"]) == (POOL[0], 1, 1)
    assert worst["low"] < worst["rating"] < 1000 < best["rating"] < best["high"]
    assert best["median_delay"] == pytest.approx(voted["sides"][side]["duration"], rel=0.05)
    change = {"before": None, "after": best["rating"], "provisional": True}
    assert voted["sides"][side]["rating"] == change

    assert cast_vote(api, battle, "tie").status_code == 409
    assert get_leaderboard(api)["votes"] == 1


@pytest.mark.parametrize(
    ("path", "spec", "model"),
    [("/api/battles", SPEC, Battle), ("/api/queues", SPEC | {"models": POOL}, Queue)],
)
def test_failed_save_starts_no_blind_run(api, arena, monkeypatch, path, spec, model):
    def raise_disk_full(*arguments, **options):
        raise OperationalError("database or disk is full")

    monkeypatch.setattr(model, "save", raise_disk_full)
    assert api.post(path, spec).status_code == 503
    assert not Run.objects.exists() and not arena.requests


def test_battle_hides_answers_until_both_sides_finish(api, arena):
    release = threading.Event()
    arena.set_replies(stream_text("Slow", release), model="osprey-9b")
    battle = api.post("/api/battles", SPEC).json()
    path = f"/api/battles/{battle['id']}"
    wait_until(Lane.objects.filter(status="done").exists)
    assert api.get(path).json() == battle
    assert (battle["status"], "answers" in battle) == ("running", False)
    assert cast_vote(api, battle, "a").status_code == 409
    release.set()
    assert wait_until_finished(api, path)["status"] == "ready"


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (
            build_json_response({"error": {"message": "osprey: bad key"}}, 401),
            "rejected its API key",
        ),
        (build_json_response({"error": {"message": "osprey is down"}}, 500), "A provider failed"),
        (stream_text("I am Osprey."), "revealed its identity"),
    ],
)
def test_void_battle_reports_reason_without_model_name(api, arena, reply, reason):
    arena.set_replies(reply, model="osprey-9b")
    battle = run_battle(api)
    assert battle["status"] == "void"
    assert reason in battle["reason"]
    assert_blind(battle)
    response = cast_vote(api, battle, "a")
    assert response.status_code == 409
    assert_blind(response.json())
    revealed = api.post(f"/api/battles/{battle['id']}/reveal").json()
    assert api.get(f"/api{revealed['run']}").status_code == 200


def test_model_name_in_prompt_does_not_void_battle(api, arena):
    arena.set_replies(stream_text("I am osprey-9b."), model="osprey-9b")
    assert run_battle(api, SPEC | {"prompt": "Say: I am osprey-9b"})["status"] == "ready"


@pytest.mark.parametrize(
    "reply",
    [
        stream_calls(("get_weather", {"city": 7})),
        stream_calls(("get_weather", '{"city": ')),
        build_json_response(
            {"error": {"message": "osprey failed", "code": "tool_use_failed"}}, 400
        ),
    ],
)
def test_invalid_call_does_not_void_battle(api, arena, reply):
    arena.set_replies(reply, model="osprey-9b")
    battle = run_battle(api)
    assert_blind(battle)
    bad = find_side(battle, "'valid': False")
    assert cast_vote(api, battle, "b" if bad == "a" else "a").status_code == 200
    assert [row["valid_rate"] for row in get_leaderboard(api)["models"]] == [1, 0]


def test_cancel_voids_battle(api, arena):
    arena.set_replies(stream_text("Hm", HANG), model="osprey-9b")
    path = f"/api/battles/{api.post('/api/battles', SPEC).json()['id']}"
    api.post(f"{path}/cancel")
    assert "stopped" in wait_until_finished(api, path)["reason"]


def test_vote_after_reveal_is_stored_unrated(api, arena):
    battle = run_battle(api)
    assert "models" not in api.post(f"/api/battles/{battle['id']}/reveal").json()
    assert cast_vote(api, battle, "a").json()["rated"] is False
    assert (get_leaderboard(api)["models"], Vote.objects.count()) == ([], 1)


def test_concurrent_votes_count_once(api, arena, owner):
    run_battle(api)
    start = threading.Barrier(6)

    def try_vote(_):
        try:
            battle = Battle.objects.get()
            start.wait()
            return bool(voting.cast_vote(battle, voting.Voter.from_user(owner), "a"))
        except Conflict:
            return False
        finally:
            connection.close()

    with ThreadPoolExecutor(6) as threads:
        assert sum(threads.map(try_vote, range(6))) == 1
    assert get_leaderboard(api)["votes"] == 1


def test_run_deletion_retains_vote(api, arena):
    cast_vote(api, run_battle(api), "both_bad")
    delete_run(Run.objects.get())
    assert not Battle.objects.exists()
    assert get_leaderboard(api)["votes"] == 1
    assert "both_bad" in export_votes(api)


def test_recent_failure_reduces_draw_weight(api, arena, configure, monkeypatch):
    arena.set_replies(build_json_response({}, 500), model="osprey-9b")
    run_battle(api)
    pools = []
    monkeypatch.setattr(
        "workspace.arena.ratings.draw_pair", lambda _, pool, rng: pools.append(pool) or POOL
    )
    run_battle(api)
    assert pools == [{POOL[0]: 1, POOL[1]: 0.1}]


def test_battle_without_providers_is_simulated_and_unrated(api):
    started = api.post("/api/arena/battles?task=running-pace").json()
    battle = wait_until_finished(api, f"/api/battles/{started['id']}")
    assert (battle["simulated"], battle["kind"]) == (True, "units")
    assert battle["answers"]["a"]["turns"][0]["tool_calls"][0]["name"] == "log_run"
    voted = cast_vote(api, battle, "a").json()
    assert voted["models"]["a"].startswith("demo/")
    assert (voted["rated"], get_leaderboard(api)["models"]) == (False, [])


def test_battle_requires_pool_for_real_models(api, arena, configure):
    assert api.send_request("PUT", "/api/arena/pool", {"models": POOL}).status_code == 409
    configure(arena.to_toml())
    assert "Choose at least two" in api.post("/api/battles", SPEC).json()["detail"]
    for models in ([POOL[0]] * 2, [POOL[0], "nowhere/x"], [POOL[0], "x"]):
        assert api.send_request("PUT", "/api/arena/pool", {"models": models}).status_code == 400
    # The third has no key, so it could only void a battle.
    api.send_request("PUT", "/api/arena/pool", {"models": [*POOL, "openai/gpt-5"]})
    assert sorted(cast_vote(api, run_battle(api), "a").json()["models"].values()) == POOL


@pytest.mark.parametrize("extra", [{"models": POOL}, {"repeats": 2}, {"prompt": None}])
def test_create_battle_rejects_invalid_spec(api, arena, extra):
    response = api.post("/api/battles", SPEC | extra)
    assert (response.status_code, response.json()["pointer"]) == (400, f"/{next(iter(extra))}")
    assert not Run.objects.exists()


def test_battle_returns_404_to_other_member(api, arena, member):
    battle = run_battle(api)
    assert member.get(f"/api/battles/{battle['id']}").status_code == 404
    for action in ("vote", "reveal", "rematch", "cancel"):
        assert (
            member.post(f"/api/battles/{battle['id']}/{action}", {"winner": "a"}).status_code == 404
        )


def test_battle_preserves_special_characters(api, arena):
    arguments = {"city": "<img>\0\ud800\u2028", "days": 2**70, "a/b~\ud800": [{}]}
    arena.set_replies(stream_calls(("get_weather", arguments)), model="osprey-9b")
    tools = [*SPEC["tools"], {"name": "=odd\0\ud800", "parameters": {"type": "object"}}]
    battle = run_battle(api, SPEC | {"prompt": "Oslo\0\ud800", "tools": tools})
    side = find_side(battle, "<img>")
    assert battle["answers"][side]["turns"][0]["tool_calls"][0]["arguments"] == arguments
    assert cast_vote(api, battle, side).status_code == 200
    assert "'=odd" in export_votes(api)


@pytest.mark.real_model
def test_battle_runs_real_model_over_two_dialects(api, configure, granite_url):
    configure(
        f'[providers.native]\ndialect = "ollama"\nbase_url = "{granite_url}"\n'
        f'[providers.chat]\ndialect = "openai-chat"\nbase_url = "{granite_url}/v1"\n'
        '[arena]\nmodels = ["native/granite", "chat/granite"]\n'
    )
    started = api.post("/api/battles", SPEC | {"temperature": 0, "max_tokens": 80}).json()
    battle = wait_until_finished(api, f"/api/battles/{started['id']}", seconds=300)
    assert "granite" not in json.dumps(battle)
    for answer in battle["answers"].values():
        assert answer["turns"][0]["tool_calls"][0]["arguments"]["city"] == "Oslo"
    assert set(cast_vote(api, battle, "tie").json()["models"].values()) == {
        "native/granite",
        "chat/granite",
    }
