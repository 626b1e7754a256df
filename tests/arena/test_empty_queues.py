"""A queue with no pairs states the actual cause."""

import pytest

from tests.arena.test_queues import run_blind
from tests.support.arena import POOL, SPEC
from tests.support.fake_provider import build_json_response


@pytest.mark.parametrize(
    ("models", "expected_cause", "expected_count"),
    [
        (["lab/down", "lab/down"], "No answer can be compared.", "2 of 2"),
        (["lab/down", POOL[0]], "No two columns have an answer to compare.", "1 of 2"),
        (["lab/down", POOL[0], POOL[0]], "The remaining answers do not differ", "1 of 3"),
    ],
)
def test_empty_queue_reports_failed_lanes(api, arena, models, expected_cause, expected_count):
    arena.set_replies(build_json_response({}, 401), model="down")
    queue = run_blind(api, SPEC | {"models": models})
    for message in (api.post(f"/api{queue['run']}/queue").json()["detail"], queue.get("reason")):
        assert expected_cause in message
        assert f"{expected_count} lanes" in message
        assert "A provider rejected its API key." in message


def test_empty_queue_reports_agreement(api, arena):
    queue = run_blind(api, SPEC | {"models": [POOL[0]] * 2})
    assert queue["reason"] == "No two columns differ in their calls."
