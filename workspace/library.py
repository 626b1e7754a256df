"""Runs a spec from Python.

from workspace.library import run

done = run({"models": ["ollama/qwen3"], "prompt": "Weather in Oslo?", "tools": [...]})
assert done.lanes[0].calls[0].arguments == {"city": "Oslo"}
"""

import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from workspace.common import json_text
from workspace.common.errors import BadInput
from workspace.llm.types import ErrorKind, Notice, Stop, ToolCall, Usage

__all__ = ["BadInput", "Lane", "LaneError", "Run", "Turn", "run"]

_BAD_INPUT_EXIT_CODE = 2
_BOOTSTRAP_CODE = (
    "import sys; sys.path.insert(0, sys.argv.pop(1)); from workspace.cli.main import main; main()"
)


class Turn(BaseModel, frozen=True):
    text: str
    reasoning: str
    stop: Stop
    usage: Usage | None
    tool_calls: list[ToolCall]
    duration: float | None
    cost: float | None


class LaneError(BaseModel, frozen=True):
    kind: ErrorKind
    message: str


class Lane(BaseModel, frozen=True):
    id: str
    model: str
    label: str
    repeat: int
    status: Literal["done", "failed", "cancelled", "interrupted"]
    error: LaneError | None
    passed: bool | None
    failures: list[str]
    state: Any = None  # the last value of the environment's `get_state()`
    notices: list[Notice]
    turns: list[Turn]

    @property
    def calls(self) -> list[ToolCall]:
        """The tool calls of all the lane's turns."""
        return [call for turn in self.turns for call in turn.tool_calls]


class Run(BaseModel, frozen=True):
    id: str
    url: str
    lanes: list[Lane]

    @property
    def failures(self) -> list[str]:
        """A message for each lane error and unmet expectation, for `assert not run.failures`."""
        return [
            f"{lane.label}: {reason}"
            for lane in self.lanes
            for reason in ([lane.error.message] if lane.error else lane.failures)
        ]


def run(
    spec: Mapping[str, Any] | os.PathLike[str] | str,
    *,
    run_tools: bool = False,
    environments: Mapping[str, str] | None = None,
) -> Run:
    """Execute and store `spec`, a mapping or a file path. Raise `BadInput` if it is invalid.

    `environments` maps a name to a target, as in `{"shop": "shop.py:Shop"}`.
    """
    # Use a subprocess, so that the caller's event loop and Django settings are untouched.
    stdin = json_text.dump_bytes(dict(spec)) if isinstance(spec, Mapping) else b""
    path = "-" if isinstance(spec, Mapping) else os.fspath(spec)
    command = [sys.executable, "-P", "-c", _BOOTSTRAP_CODE, str(Path(__file__).parent.parent)]
    options = ["--json", *(["--run-tools"] if run_tools else [])]
    options += [f"--environment={name}={target}" for name, target in (environments or {}).items()]
    arguments = ["run", *options, "--", path]
    process = subprocess.run([*command, *arguments], input=stdin, capture_output=True)
    stderr = process.stderr.decode(errors="replace").strip()
    if process.returncode == _BAD_INPUT_EXIT_CODE:
        raise BadInput(f"\n{stderr}".rpartition("\nError: ")[2].strip())
    if not process.stdout:
        raise RuntimeError(f"Sidecall failed: {stderr}")
    return Run.model_validate(json_text.loads(process.stdout.decode()))
