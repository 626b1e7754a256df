"""Formats log records without secrets or user content, so they are safe in a public bug report."""

import copy
import logging
import re
import traceback
from typing import Any

from typing_extensions import override

# Matches share link secrets, invitation secrets, API tokens and most provider keys.
SECRET_PATTERN = re.compile(r"(?=[\w-]*[A-Z0-9])[A-Za-z0-9_-]{20,}")
# The messages of these exceptions contain no user or model text.
SAFE_ERROR_TYPES = ("OSError", "OperationalError", "ImportError", "AttributeError", "NameError")


class RedactingFormatter(logging.Formatter):
    """Logs only a request's route, and only an exception's type and traceback."""

    @override
    def format(self, record: logging.LogRecord) -> str:
        record = copy.copy(record)
        error = record.exc_info[1] if record.exc_info else None
        record.msg = _summarize_record(record, error)
        record.args = record.exc_info = record.exc_text = None
        return super().format(record) + (_format_traceback(error) if error else "")


def _summarize_record(record: logging.LogRecord, error: BaseException | None) -> str:
    request: Any = getattr(record, "request", None)
    if match := getattr(request, "resolver_match", None):
        return f"{getattr(record, 'status_code', '')} {request.method} /{match.route}"
    # Libraries put the values of arguments on the lines after the first.
    summary = record.getMessage().partition("\n")[0]
    if error and str(error):
        summary = summary.replace(str(error).partition("\n")[0], "…")
    return SECRET_PATTERN.sub("…", summary)


def _format_traceback(error: BaseException) -> str:
    lines = []
    visited_ids = set()
    current: BaseException | None = error
    while current and id(current) not in visited_ids:
        visited_ids.add(id(current))
        lines += [
            "\nTraceback:\n",
            *traceback.format_tb(current.__traceback__),
            _describe_error(current),
        ]
        inner = current.exceptions[0] if isinstance(current, BaseExceptionGroup) else None
        current = inner or current.__cause__ or current.__context__
    return "".join(lines)


def _describe_error(error: BaseException) -> str:
    error_type = type(error)
    is_safe = any(base.__name__ in SAFE_ERROR_TYPES for base in error_type.__mro__)
    return (
        f"{error_type.__name__}: {SECRET_PATTERN.sub('…', str(error))}"
        if is_safe
        else error_type.__name__
    )
