import json
import re

import pytest
from django.test import Client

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
from tests.support.fake_provider import build_json_response
from workspace.arena import links, queues
from workspace.arena.models import Vote
from workspace.runs.models import Run

THREE_MODEL_SPEC = SPEC | {"models": [*POOL, "lab/heron-1b"]}


def run_blind(api, spec=THREE_MODEL_SPEC):
    return wait_until_finished(api, f"/api/queues/{api.post('/api/queues', spec).json()['id']}")


def vote_on_all(api, queue):
    while queue["battle"]:
        assert cast_vote(api, queue["battle"], "a").status_code == 200
        queue = api.get(f"/api/queues/{queue['id']}").json()
    return queue


class Guest:
    def __init__(self, link, client=None):
        self.client = client or Client()
        path = "/vote/" + link["url"].rpartition("/")[2]
        self.page, self.path = self.client.get(path), f"/api{path}"

    def get_progress(self):
        return self.client.get(self.path)

    def cast_vote(self, battle, winner="a"):
        ballot = {"battle": battle["id"], "winner": winner}
        return self.client.post(self.path, ballot, "application/json")


def create_voting_link(api, queue):
    return api.post(f"/api/queues/{queue['id']}/links").json()


@pytest.fixture
def saved_queue(api, arena):
    """The queue of a non-blind run, whose model names the owner has seen."""
    return api.post(f"/api/runs/{api.finish_run(THREE_MODEL_SPEC)['id']}/queue").json()


def test_saved_run_queue_sends_no_requests_and_is_unrated_for_owner(api, arena, saved_queue):
    done = vote_on_all(api, saved_queue)
    assert (done["total"], len(arena.requests)) == (3, 3)
    assert [result["rated"] for result in done["results"]] == [False] * 3
    assert (Vote.objects.count(), get_leaderboard(api)["votes"]) == (3, 0)
    assert api.post(f"/api{done['run']}/queue").json() == done


def test_queue_contains_distinct_differing_pairs(api, arena):
    arena.set_replies(build_json_response({}, 500), model="down")
    columns = [POOL[0], {"model": POOL[0], "temperature": 1}, POOL[1], "lab/down"]
    assert run_blind(api, SPEC | {"models": columns, "repeats": 3})["total"] == 2


def test_agreeing_run_produces_empty_queue(api, arena):
    queue = run_blind(api, SPEC | {"models": [POOL[0]] * 2})
    assert (queue["status"], queue["total"], queue["blind"]) == ("done", 0, False)
    assert "nothing to vote on" in api.post(f"/api{queue['run']}/queue").json()["detail"]


def test_blind_run_hides_models_until_last_vote(api, arena):
    queue = run_blind(api)
    run = Run.objects.get()
    for _ in range(2):
        responses = [
            cast_vote(api, queue["battle"], "a").json(),
            get_leaderboard(api),
            export_votes(api),
        ]
        queue = api.get(f"/api/queues/{queue['id']}").json()
        responses += queue, api.get("/api/arena").json(), api.get("/api/history").content.decode()
        for secret in ("kestrel", "osprey", "heron", str(run.id)):
            assert secret not in json.dumps(responses)
    done = vote_on_all(api, queue)
    assert done["run"] == run.get_absolute_url()
    assert get_leaderboard(api, "?source=runs")["votes"] == 3
    assert export_votes(api).count("kestrel") == 2


def test_early_reveal_rates_only_earlier_votes(api, arena):
    queue = run_blind(api)
    cast_vote(api, queue["battle"], "tie")
    vote_on_all(api, api.post(f"/api/queues/{queue['id']}/reveal").json())
    api.post(f"/api/queues/{queue['id']}/reveal")
    assert (Vote.objects.count(), get_leaderboard(api)["votes"]) == (3, 1)


def test_sides_with_different_instructions_are_not_rated(api, arena):
    columns = [POOL[0], {"model": POOL[1], "system": "Be wrong."}]
    (result,) = vote_on_all(api, run_blind(api, SPEC | {"models": columns}))["results"]
    assert "different instructions" in result["unrated"]


def test_queue_from_battle_run_reuses_existing_vote(api, arena):
    voted = cast_vote(api, run_battle(api), "a").json()
    queue = api.post(f"/api{voted['run']}/queue").json()
    assert (queue["total"], queue["voted"]) == (1, 1)


def test_queue_combines_multiple_runs(api, arena, owner):
    api.finish_run(THREE_MODEL_SPEC)
    api.finish_run(SPEC | {"models": POOL})
    assert (
        queues.create_queue_from_runs(
            owner, Run.objects.all(), key="k", title="Suite"
        ).battles.count()
        == 4
    )


def test_guest_votes_once_without_model_names_or_provider_requests(api, arena, saved_queue):
    guest = Guest(create_voting_link(api, saved_queue))
    battle = guest.get_progress().json()["battle"]
    voted = guest.cast_vote(battle)
    assert voted.json()["voted"] == 1
    assert guest.cast_vote(battle, "b").status_code == 409
    assert (get_leaderboard(api)["votes"], len(arena.requests)) == (1, 3)
    responses = guest.page.content + voted.content
    for secret in ("kestrel", "osprey", "heron", saved_queue["id"], saved_queue["run"]):
        assert secret.encode() not in responses
    for path in (f"/api/battles/{battle['id']}", "/api/leaderboard", "/api/arena/votes"):
        assert guest.client.get(path).status_code == 401
    assert guest.cast_vote(run_battle(api)).status_code == 400
    assert Client().get(guest.path).status_code == 400, "a vote needs the link's cookie"


def test_guest_view_redacts_keys_and_urls(api, arena):
    key, tool = "4f9c1b7e2a6d8e3f5c0b", SPEC["tools"][0]["name"]
    keyed = {"dialect": "openai-chat", "base_url": arena.url, "key": key}
    assert api.send_request("PUT", "/api/providers/keyed", keyed).status_code == 204
    failing = {"results": {tool: {"error": "db.corp:5432 is down"}}, "max_turns": 2}
    run = api.finish_run(THREE_MODEL_SPEC | failing | {"prompt": f"Use {key} at {arena.url}"})
    guest = Guest(create_voting_link(api, api.post(f"/api/runs/{run['id']}/queue").json()))
    first = guest.get_progress()
    for responses in (first.text, guest.cast_vote(first.json()["battle"]).text):
        assert re.search(r"Use \[redacted] at \[address( \d)?]", responses)
        assert re.search(r"\[address( \d)?] is down", responses)


def test_close_link_returns_404_for_oversized_id(api):
    assert api.delete(f"/api/arena/sources/{10**30}/link").status_code == 404


def test_link_votes_are_excludable_and_persist_after_close(api, arena, saved_queue, member):
    link = create_voting_link(api, saved_queue)
    guest, source = Guest(link), f"/api/arena/sources/{link['source']}"
    guest.cast_vote(guest.get_progress().json()["battle"])
    assert member.send_request("PATCH", source, {"counted": False}).status_code == 404
    api.send_request("PATCH", source, {"counted": False})
    assert (
        get_leaderboard(api)["votes"],
        get_leaderboard(api, f"?source={link['source']}")["votes"],
    ) == (0, 1)
    api.send_request("PATCH", source, {"counted": True})
    assert api.delete(f"{source}/link").status_code == 204
    assert (guest.get_progress().status_code, Guest(link).page.status_code) == (404, 404)
    assert get_leaderboard(api, "?source=links")["votes"] == 1


def test_vote_rate_limit_is_independent_of_cookies(api, saved_queue, monkeypatch):
    monkeypatch.setattr(links, "MAX_VOTES_PER_IP_PER_MINUTE", 2)
    link = create_voting_link(api, saved_queue)
    assert [Guest(link).cast_vote(saved_queue["battle"]).status_code for _ in range(3)] == [
        200,
        200,
        429,
    ]


def test_owner_link_vote_is_unique_and_unrated(api, saved_queue, owner):
    browser = Client()
    browser.force_login(owner)
    assert (
        Guest(create_voting_link(api, saved_queue), browser)
        .cast_vote(saved_queue["battle"])
        .status_code
        == 200
    )
    assert (
        cast_vote(api, saved_queue["battle"], "a").status_code,
        get_leaderboard(api)["votes"],
    ) == (409, 0)


def test_guest_vote_is_unrated_after_opening_shared_run(api, saved_queue):
    guest = Guest(create_voting_link(api, saved_queue))
    assert (
        guest.client.get(api.post(f"/api{saved_queue['run']}/share").json()["url"]).status_code
        == 200
    )
    assert (guest.cast_vote(saved_queue["battle"]).status_code, get_leaderboard(api)["votes"]) == (
        200,
        0,
    )


def test_guest_votes_are_withheld_until_reveal(api, arena):
    queue = run_blind(api, SPEC | {"models": POOL})
    side = find_side(queue["battle"], "Oslo")
    Guest(create_voting_link(api, queue)).cast_vote(queue["battle"], side)
    assert get_leaderboard(api)["votes"] == 0
    assert vote_on_all(api, queue)["results"][0]["guests"] == {side: 1}
    assert get_leaderboard(api)["votes"] == 2


def test_battles_link_excludes_later_battles(api, arena):
    cast_vote(api, run_battle(api), "a")
    guest = Guest(create_voting_link(api, api.post("/api/arena/queue").json()))
    cast_vote(api, run_battle(api), "a")
    assert guest.get_progress().json()["total"] == 1
