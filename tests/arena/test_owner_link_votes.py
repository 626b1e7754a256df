"""A vote that a link's owner casts through the link belongs to the owner, not to the link."""

from importlib import import_module

import pytest
from django.db import connection
from django.test import Client

from tests.arena.test_queues import Guest, create_voting_link, run_blind
from tests.support.arena import POOL, SPEC, get_leaderboard
from tests.support.migrations import get_migration_apps
from workspace.arena import voting
from workspace.arena.models import Battle, Source


@pytest.fixture
def queue(api, arena):
    return run_blind(api, SPEC | {"models": POOL})


@pytest.fixture
def link(api, queue):
    """A voting link with one guest vote for side A."""
    link = create_voting_link(api, queue)
    Guest(link).cast_vote(queue["battle"], "a")
    return link


def assert_only_guest_vote_belongs_to_link(api, queue, link):
    assert api.get(f"/api/queues/{queue['id']}/links").json()["links"][0]["votes"] == 1
    assert api.get("/api/arena/sources").json()["sources"][0]["votes"] == 1
    assert [row["ties"] for row in get_leaderboard(api, "?source=links")["models"]] == [0, 0]
    api.send_request("PATCH", f"/api/arena/sources/{link['source']}", {"counted": False})
    rows = get_leaderboard(api)["models"]
    assert [(row["votes"], row["ties"], row["valid_rate"]) for row in rows] == [(1, 1, 1)] * 2


def test_excluding_link_retains_owner_vote(api, owner, queue, link):
    client = Client()
    client.force_login(owner)
    assert Guest(link, client).cast_vote(queue["battle"], "tie").status_code == 200
    assert_only_guest_vote_belongs_to_link(api, queue, link)


def test_migration_moves_owner_vote_out_of_link(api, owner, queue, link):
    link_source = Source.objects.get(pk=link["source"])
    voting.cast_vote(Battle.objects.get(), voting.Voter.from_user(owner), "tie", link_source)
    initial_rows = get_leaderboard(api)["models"]
    migration = import_module("workspace.arena.migrations.0003_move_owner_link_votes")
    migration.move_owner_votes(get_migration_apps(), connection.schema_editor())
    assert get_leaderboard(api)["models"] == initial_rows
    assert_only_guest_vote_belongs_to_link(api, queue, link)
