from importlib import import_module
from types import SimpleNamespace

import pytest
from django.db import connection

from tests.support.fake_provider import build_json_response
from tests.support.migrations import get_migration_apps
from tests.support.suite_samples import (
    build_city_suite,
    get_prompt,
    reply_correctly,
    start_suite,
    wait_for_result,
)
from workspace.runs.models import Run
from workspace.suites.models import Result, ResultCase

CONTEXT_MESSAGE = "This model's maximum context length is 8192 tokens."


def test_context_length_rejection_is_a_failed_attempt(api, lab):
    rejection = build_json_response({"error": {"message": CONTEXT_MESSAGE}}, 400)
    lab.set_replies(
        lambda request: reply_correctly(request) if get_prompt(request) == "c0" else rejection
    )
    result = wait_for_result(
        api, path := start_suite(api, build_city_suite(5), models=["lab/good"])
    )
    [model] = result["models"]
    assert (model["passed"], model["failed"], model["outages"]) == (1, 4, 0)
    assert (model["accuracy"], model["valid_rate"]) == (0.2, 1)
    assert result["results"][1]["reason"] == CONTEXT_MESSAGE
    assert api.post(f"{path}/resume").status_code == 409


@pytest.mark.parametrize("is_run_deleted", [False, True])
def test_migration_recounts_rejection_stored_as_outage(api, lab, is_run_deleted):
    lab.set_replies(build_json_response({"error": {"message": CONTEXT_MESSAGE}}, 400), model="good")
    lab.set_replies(build_json_response({"error": {"message": "Down."}}, 503), model="poor")
    wait_for_result(api, path := start_suite(api, build_city_suite(1)))
    released_attempts = [
        [column, 0, "outage", reason, 0, 0, 0.1, None, "0"]
        for column, reason in enumerate([CONTEXT_MESSAGE, "Down."])
    ]
    ResultCase.objects.update(attempts=released_attempts, usage={}, judged=False)
    Result.objects.update(totals=[{"outages": 1}] * 2)
    if is_run_deleted:
        Run.objects.all().delete()
    migration = import_module("workspace.suites.migrations.0004_recount_attempts")
    migration.recount_results(get_migration_apps(), SimpleNamespace(connection=connection))
    summary = api.get(f"{path}?format=summary").json()
    assert [(model["failed"], model["outages"]) for model in summary["models"]] == [(1, 0), (0, 1)]
    assert (summary["requests"], summary["unpriced"]) == (2, [])
    assert [entry["outcome"] for entry in api.get(path).json()["results"]] == ["failed", "outage"]
