"""Renders chat templates in worker processes. The calls block, so run them in a thread."""

import atexit
import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import workspace
from workspace.common import limits
from workspace.common.errors import BadInput
from workspace.common.json_text import JsonObject
from workspace.llm.templates import TEMPLATE_POINTER, TemplateRenderError

# The worker inherits only these environment variables, so it never receives an API key.
_INHERITED_VARIABLES = ("PYTHONPATH", "PYTHONHOME", "LD_LIBRARY_PATH", "SYSTEMROOT", "TZ")
_idle_workers: list["subprocess.Popen[str]"] = []


class TemplateLimitExceeded(BadInput):
    def __init__(self, reason: str) -> None:
        super().__init__(f"The chat template was stopped: {reason}.", pointer=TEMPLATE_POINTER)


def render_template(source: str, variables: JsonObject) -> str:
    worker = _acquire_worker()
    assert worker.stdin and worker.stdout
    with suppress(BrokenPipeError):  # a missing response is reported below
        worker.stdin.write(json.dumps([source, variables, limits.MAX_TEMPLATE_SECONDS]) + "\n")
        worker.stdin.flush()
    line = worker.stdout.readline()
    response: dict[str, str] = (
        json.loads(line) if line.endswith("\n") else {"limit": _describe_exit(worker)}
    )
    if "limit" in response:
        _kill_worker(worker)
        raise TemplateLimitExceeded(response["limit"])
    _idle_workers.append(worker)
    if "failed" in response:
        raise TemplateRenderError(
            f"The chat template failed: {response['failed']}", pointer=TEMPLATE_POINTER
        )
    return response["prompt"]


def _describe_exit(worker: "subprocess.Popen[str]") -> str:
    if sys.platform == "win32" or worker.wait() == -signal.SIGPROF:
        return f"it ran for more than {limits.MAX_TEMPLATE_SECONDS} seconds"
    return f"its process exited with status {worker.returncode}"


def _acquire_worker() -> "subprocess.Popen[str]":
    with suppress(IndexError):
        while (worker := _idle_workers.pop()).poll() is not None:
            _kill_worker(worker)
        return worker
    return subprocess.Popen(
        [sys.executable, "-m", "workspace.chat_templates.template_worker"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        cwd=Path(workspace.__file__).parent.parent,
        env={name: os.environ[name] for name in _INHERITED_VARIABLES if name in os.environ},
        text=True,
    )


def _kill_worker(worker: "subprocess.Popen[str]") -> None:
    with suppress(BrokenPipeError), worker:
        worker.kill()


@atexit.register
def _kill_idle_workers() -> None:
    while _idle_workers:
        _kill_worker(_idle_workers.pop())
