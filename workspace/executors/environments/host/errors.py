"""Describes exceptions for the parent process."""

from __future__ import annotations

import traceback
from pathlib import Path

_MAX_MESSAGE_CHARACTERS = 10_000
_MAX_TRACEBACK_CHARACTERS = 20_000
_HOST_DIRECTORY = str(Path(__file__).parent)


class HostError(Exception):
    """An error that the host detected. Only its `__cause__` has a useful traceback."""


def format_message(error: BaseException) -> str:
    if isinstance(error, HostError):
        return str(error)[:_MAX_MESSAGE_CHARACTERS]
    try:
        message = str(error)
    except Exception:  # a user-defined __str__
        message = ""
    if isinstance(error, ImportError) and error.path:
        message = message.replace(f" ({error.path})", "")  # shared links show the message
    name = type(error).__name__
    return f"{name}: {message}"[:_MAX_MESSAGE_CHARACTERS] if message else name


def format_traceback(error: BaseException) -> str:
    """Return the traceback of `error`, without the frames of the host and of importlib."""
    if isinstance(error, HostError):
        return format_traceback(error.__cause__) if error.__cause__ else ""
    summary = traceback.TracebackException.from_exception(error)
    summary.stack[:] = [
        frame
        for frame in summary.stack
        if not frame.filename.startswith((_HOST_DIRECTORY, "<frozen importlib"))
    ]
    return "".join(summary.format())[-_MAX_TRACEBACK_CHARACTERS:]
