"""Queued jobs are stored data: a worker executes them by names that never change."""

import json

import pytest
from procrastinate import App
from procrastinate.testing import InMemoryConnector

from tests.support.fake_provider import stream_text
from tests.support.samples import build_spec
from workspace.cluster.jobs import register_jobs
from workspace.runs import services as run_services
from workspace.runtime import tasks
from workspace.spec.models import parse_spec
from workspace.suites.models import Result


def execute_stored_job(task_name, payload):
    async def run_worker():
        app = App(connector=InMemoryConnector())
        register_jobs(app)
        await app.configure_task(task_name).defer_async(**payload)
        await app.run_worker_async(wait=False, install_signal_handlers=False, listen_notify=False)

    tasks.submit_coroutine(run_worker()).result(30)


@pytest.mark.parametrize(
    ("task_name", "payload"),
    [("sidecall.execute_run", {}), ("sidecall.job", {"path": "workspace.runs.execution.execute"})],
)
def test_worker_executes_stored_run_job(background, owner, lab, task_name, payload):
    lab.set_replies(stream_text("Hi"))
    run = run_services.create_run(owner, parse_spec(build_spec())).run
    execute_stored_job(task_name, payload | {"arguments": [str(run.id)]})
    assert run.lanes.get().status == "done"


@pytest.mark.parametrize(
    ("task_name", "payload"),
    [("sidecall.execute_suite", {}), ("sidecall.job", {"path": "workspace.suites.runner.work"})],
)
def test_worker_executes_stored_suite_job(api, lab, monkeypatch, task_name, payload):
    lab.set_replies(stream_text("Hi"))
    source = json.dumps({"models": ["lab/a"], "cases": [{"prompt": "Hello", "expect": []}]})
    suite = api.post("/api/suites", {"source": source}).json()
    with monkeypatch.context() as patch:
        patch.setattr("workspace.runtime.job_queue.submit_job", lambda *_: None)
        api.post(f"/api/suites/{suite['id']}/results", {})
    result = Result.objects.get()
    assert not result.cases.get().judged
    execute_stored_job(task_name, payload | {"arguments": [str(result.id), str(result.claim)]})
    assert result.cases.get().judged
