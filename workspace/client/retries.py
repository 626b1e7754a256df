"""Retry policy and backoff for failed requests, matching the vendors' SDKs."""

import math
import random
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime

from workspace.llm.types import Failure

MAX_RETRY_DELAY_SECONDS = 120.0


def parse_retry_after(headers: Mapping[str, str]) -> float | None:
    for name, scale in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        with suppress(KeyError, ValueError):
            if math.isfinite(seconds := float(headers[name]) * scale):
                return max(seconds, 0.0)
    with suppress(KeyError, ValueError, OverflowError):
        return max(parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(), 0.0)
    return None


def get_retry_delay(
    failure: Failure, headers: Mapping[str, str], failure_count: int
) -> float | None:
    """Return the seconds until the retry, or None for none. A timeout may be billed: no retry."""
    is_transient = failure.kind in ("rate_limit", "provider", "connection") or failure.status in (
        408,
        409,
        504,
    )
    should_retry = headers.get("x-should-retry")
    if (
        failure.kind == "bad_call"
        or should_retry == "false"
        or not (is_transient or should_retry == "true")
    ):
        return None
    if failure.retry_after is not None:
        return failure.retry_after if failure.retry_after <= MAX_RETRY_DELAY_SECONDS else None
    return min(0.5 * 2.0 ** (failure_count - 1), 8.0) * random.uniform(0.75, 1.0)
