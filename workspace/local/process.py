"""Start the model subprocess, which keeps torch and the weights out of the server process."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import psutil

import workspace
from workspace.common.errors import BadInput
from workspace.local.weights import LocalModel


def require_local_extra() -> None:
    if not (find_spec("torch") and find_spec("transformers")):
        raise BadInput(
            "Local models need the `local` extra. In a checkout, `make run-local` installs it "
            "(with no CUDA where there is no GPU); or run: pip install '.[local]'"
        )


@contextmanager
def start_model_process(models: Sequence[LocalModel], key: str) -> Iterator[str]:
    """Start the subprocess, and yield its base URL once `models` are loaded."""
    # Inference threads synchronize, so one that shares a core with the browser or the
    # server delays all of them.
    thread_count = max(1, (psutil.cpu_count(logical=False) or 1) - 1)
    with subprocess.Popen(
        [sys.executable, "-m", "workspace.local"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        cwd=Path(workspace.__file__).parent.parent,
        env={"OMP_NUM_THREADS": str(thread_count), **os.environ, "HF_HUB_OFFLINE": "1"},
        text=True,
    ) as process:
        assert process.stdin and process.stdout
        config = {"key": key, "models": {model.name: str(model.directory) for model in models}}
        print(json.dumps(config), file=process.stdin, flush=True)
        response = json.loads(process.stdout.readline() or "{}")
        if "port" not in response:
            reason = response.get(
                "error", "its process exited, possibly because it ran out of memory"
            )
            if "trust_remote_code" in reason:  # transformers suggests an option that Sidecall lacks
                reason = "it requires custom Python code, which Sidecall never runs."
            raise BadInput(f"The model could not be loaded: {reason}")
        yield f"http://127.0.0.1:{response['port']}/v1"
