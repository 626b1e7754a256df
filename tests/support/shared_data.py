"""Locates the third-party test data next to the checkout. CI requires it."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SHARED = Path(os.environ.get("SIDECALL_SHARED_DIR", ROOT.parent / "shared"))


def skip_or_fail(reason):
    """Skip the test or module with `reason`. In CI, fail instead."""
    if os.environ.get("CI"):
        pytest.fail(f"{reason}, and CI requires it")
    pytest.skip(reason, allow_module_level=True)


def get_shared_path(relative):
    path = SHARED / relative
    if not path.exists():
        skip_or_fail(f"the shared data {relative} is absent")
    return path
