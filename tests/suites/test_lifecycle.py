"""A result while a model hangs, and after one of its runs has changed."""

import pytest

from tests.support.fake_provider import HANG, MockResponse, build_json_response, stream_calls
from tests.support.servers import wait_until
from tests.support.suite_samples import (
    build_city_suite,
    reply_correctly,
    start_suite,
    wait_for_result,
)
from workspace.runs.models import Run


@pytest.fixture
def hanging_result_path(api, lab):
    lab.set_replies(reply_correctly, model="good")
    lab.set_replies(MockResponse([HANG]), model="poor")
    return start_suite(api, "concurrency: 4\n" + build_city_suite(12))


def test_hanging_model_blocks_neither_other_models_nor_stop(api, lab, hanging_result_path):
    wait_until(lambda: api.get(hanging_result_path).json()["models"][0]["passed"] == 12, 10)
    api.post(f"{hanging_result_path}/stop")
    result = wait_for_result(api, hanging_result_path)
    assert (result["status"], result["made"]) == ("stopped", 12)
    assert result["requests"] == len(lab.requests)
    assert api.delete(hanging_result_path).status_code == 204


def test_result_can_be_deleted_directly_after_stop(api, lab, hanging_result_path):
    wait_until(lambda: lab.list_bodies("poor"))
    assert api.delete(hanging_result_path).status_code == 409
    api.post(f"{hanging_result_path}/stop")
    assert api.delete(hanging_result_path).status_code == 204
    hanging_request = next(request for request in lab.requests if request.body["model"] == "poor")
    assert hanging_request.abandoned.wait(10)
    assert not Run.objects.exists()


@pytest.mark.parametrize(
    ("new_reply", "expected_outcome"),
    [
        (build_json_response({"error": {"message": "Down."}}, 503), "outage"),
        (stream_calls(("weather", {"city": "Lima"})), "failed"),
    ],
)
def test_result_follows_regenerated_run(api, lab, new_reply, expected_outcome):
    lab.set_replies(reply_correctly, new_reply)
    first = wait_for_result(api, path := start_suite(api, build_city_suite(1), models=["lab/good"]))
    run = api.get_run({"id": first["results"][0]["run"]})
    api.post(f"/api/runs/{run['id']}/retry", {"lane": run["lanes"][0]["id"]})
    api.wait_for_run(run)
    result = api.get(path).json()
    assert (first["passed"], result["passed"]) == (True, False)
    assert (result["results"][0]["outcome"], result["requests"]) == (expected_outcome, 2)


def test_result_follows_lane_while_another_lane_of_its_run_hangs(api, lab):
    lab.set_replies(
        reply_correctly, build_json_response({"error": {"message": "Down."}}, 503), model="good"
    )
    lab.set_replies(MockResponse([HANG]), model="poor")
    path = start_suite(api, build_city_suite(1))
    [entry] = wait_until(lambda: api.get(path).json()["results"])
    body = {"lane": api.get_run({"id": entry["run"]})["lanes"][0]["id"]}
    api.post(f"/api/runs/{entry['run']}/retry", body)
    wait_until(lambda: api.get(path).json()["outages"] == 1, 5)
    api.post(f"/api/runs/{entry['run']}/restore", body)
    assert api.get(path).json()["results"][0]["passed"]
