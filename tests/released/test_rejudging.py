"""Forks, links, exports and ballots as version 0.1.0 stored them show the right verdict."""

import json
import zlib
from copy import deepcopy
from importlib import import_module
from urllib.parse import urlsplit

import pytest
from django.db import connection

from tests.runs.test_verdict_consistency import (
    INVALID,
    SHARED_BADGE,
    fork_after_first_turn,
    get_verdict_labels,
    list_run_ids,
)
from tests.support.fake_provider import stream_calls
from tests.support.migrations import get_migration_apps
from tests.support.samples import OSLO, build_spec
from workspace.arena import battles
from workspace.arena.models import Battle
from workspace.history.indexing import index_outcome
from workspace.runs.models import Lane, Run
from workspace.sharing.export_format import unpack_run
from workspace.sharing.models import Link
from workspace.sharing.packing import unpack_document

LEGACY_FAILURES = ["The call to get_weather is invalid."]


@pytest.fixture
def fork(api, lab):
    """Two lanes that make the expected call after an inherited invalid one."""
    lab.set_replies(stream_calls(INVALID), stream_calls(OSLO))
    source = api.finish_run(build_spec(expect=[{"name": OSLO[0]}]))
    return fork_after_first_turn(api, source, ["lab/a", "lab/b"])


def downgrade_lanes(public_run):
    for lane in public_run["lanes"]:
        lane.pop("verdict", None)
        lane.update(passed=False, failures=LEGACY_FAILURES)


def test_migration_rejudges_a_stored_fork(api, fork):
    legacy_state = {"valid": False, "passed": False, "failures": LEGACY_FAILURES}
    Lane.objects.filter(run=fork["id"]).update(**legacy_state)
    Run.objects.filter(id=fork["id"]).update(outcome="invalid")
    index_outcome(Run.objects.get(id=fork["id"]).id, "invalid")

    migration = import_module("workspace.history.migrations.0003_rejudge_lanes")
    migration.rejudge_lanes(get_migration_apps(), connection.schema_editor())

    assert api.get_run(fork) == fork
    assert (fork["outcome"], list_run_ids(api, "ok")) == ("ok", [fork["id"]])
    assert len(list_run_ids(api, "invalid")) == 1  # the source run


def test_legacy_link_shows_the_recomputed_verdict(api, fork):
    url = api.post(f"/api/runs/{fork['id']}/share").json()["url"]
    snapshot = unpack_document(json.loads(zlib.decompress(Link.objects.get().snapshot)))
    downgrade_lanes(snapshot["data"]["run"])
    comparison = snapshot["data"]["comparison"]
    del comparison["calls"], comparison["conversation"]
    snapshot["summary"] = "0 of 2 passed."
    Link.objects.update(snapshot=zlib.compress(json.dumps(snapshot).encode()))

    page = api.get(urlsplit(url).path).content.decode()
    assert SHARED_BADGE.findall(page) == ["passed", "passed"]
    assert ">2 of 2 passed. Both agree: they call get_weather.</h2>" in page


def test_legacy_export_is_rejudged_on_import(api, fork):
    exported = unpack_run(api.get(f"/api/runs/{fork['id']}/export").json())
    downgrade_lanes(exported)
    imported = api.get_run(api.post("/api/imports", exported).json())
    assert (imported["outcome"], get_verdict_labels(imported)) == ("ok", ["passed", "passed"])


def test_legacy_ballot_gets_verdicts_and_marks(fork, owner):
    lane_a, lane_b = fork["lanes"]
    fields = battles.build_result_fields([lane_a, lane_b])
    answers = fields["answers"]
    assert [side["verdict"]["label"] for side in answers.values()] == ["valid", "valid"]
    assert "lab/m" not in json.dumps(answers)  # the model that answered the inherited turn

    legacy_answers = deepcopy(answers)
    for side in legacy_answers.values():
        del side["verdict"], side["turns"][0]["inherited"]
        side["turns"][1]["tool_calls"][0]["unmatched"] = True
    battle = Battle(
        owner=owner,
        run_id=fork["id"],
        lane_a_id=lane_a["id"],
        lane_b_id=lane_b["id"],
        **fields | {"answers": legacy_answers},
    )
    assert battles.serialize_blind_battle(battle)["answers"] == answers
