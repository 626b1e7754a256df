"""Helpers for runs with steps, a simulated user or a judge."""

import json

from tests.support.fake_provider import build_json_response, stream_text

SERVER_ERROR = build_json_response({"error": {"message": "Down at http://10.1.2.3/v1."}}, 503)


def stream_verdict(passed, reason="It fits."):
    return stream_text(json.dumps({"reason": reason, "passed": passed}))


def finish_action(api, run, action, **body):
    """Post `action`, and return the first lane of the finished run, or of its fork."""
    response = api.post(f"/api/runs/{run['id']}/{action}", body)
    assert response.status_code < 300, response.content
    return api.wait_for_run(response.json() if action == "fork" else run)["lanes"][0]


def retry_lane(api, run):
    return finish_action(api, run, "retry", lane=run["lanes"][0]["id"])


def read_transcript(body):
    return json.loads(body["messages"][-1]["content"])
