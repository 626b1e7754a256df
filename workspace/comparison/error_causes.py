"""Classify a lane's error by cause. Scores, verdicts and the suite runner all use this."""

import re
from typing import Literal, TypeAlias

from workspace.run_types import LaneResult, SerializedError

ErrorCause: TypeAlias = Literal[
    "model",  # the provider reports a malformed call
    "case",  # the provider rejects this request's content: its length, schema or parameters
    "account",  # every request to this model will fail: key, credit or model ID
    "transient",  # anything else; the same request can succeed later
]

# Providers report these causes under several HTTP statuses, so the message takes precedence.
_ACCOUNT_PATTERN = re.compile(
    r"credit balance|insufficient[ _](credits?|balance|funds|quota)|(out of|no|any) credits"
    r"|billing[ _](hard[ _])?limit|(spend(ing)?|api usage) limit|payment required"
    r"|(account|organization) (\w+ ){0,2}(disabled|deactivated|suspended|restricted)"
    r"|organization must be verified|location is not supported|budget has been exceeded"
    r"|(invalid|unknown|unsupported) model\b|not a valid model|model identifier is invalid"
    r"|\bmodel:?( \S+)? (does not exist|not exist|(was |is )?not found|has been decommissioned)"
    r"|on-demand throughput isn.t supported|method not allowed",
    re.IGNORECASE,
)
_TRANSIENT_PATTERN = re.compile(
    r"rate[ _]?limit|(tokens|requests) per (min|day)|overloaded|temporarily unavailable"
    r"|no models? (is |are )?loaded|model is (unloaded|loading)|timed out",
    re.IGNORECASE,
)
_CASE_PATTERN = re.compile(
    r"maximum context length|context[ _]length[ _]exceeded|(prompt|input) is too long"
    r"|exceeds? (\S+ ){0,3}context (length|window|size|limit)|input was flagged"
    r"|no endpoints found that (support|can handle)|multimodal is not enabled"
    r"|no valid response generated|cannot use both json_schema and grammar"
    r"|failed to process inputs|data_?inspection_?failed",
    re.IGNORECASE,
)
# OpenAI's 429 for an account without credit. Gemini's per-minute limit starts with the same words.
_NO_CREDIT_PATTERN = re.compile(r"exceeded your current quota.*openai\.com", re.DOTALL)
# llama.cpp's 500 when it was started without tool support.
_TOOLS_DISABLED_MESSAGE = "requires --jinja flag"
# A rejection quotes user-defined names, such as the tool 'get_rate_limit'.
_QUOTED_NAME_PATTERN = re.compile(r"""(['"`])[\w./:-]+\1""")


def classify_error(error: SerializedError) -> ErrorCause:
    """Classify a lane's `error`. Only `kind` and `message` are read, since only they are stored."""
    kind, message = error["kind"], _QUOTED_NAME_PATTERN.sub("NAME", error["message"])
    if kind == "bad_call":
        return "model"
    if kind not in ("auth", "not_found", "bad_request", "rate_limit", "provider"):
        return "transient"
    if kind != "rate_limit" and _CASE_PATTERN.search(message):
        return "case"
    if kind in ("auth", "not_found") or _TOOLS_DISABLED_MESSAGE in message:
        return "account"
    if kind == "provider" or _TRANSIENT_PATTERN.search(message):
        return "transient"
    if _ACCOUNT_PATTERN.search(message) or _NO_CREDIT_PATTERN.search(message):
        return "account"
    return "case" if kind == "bad_request" else "transient"


def counts_against_model(error: SerializedError | None) -> bool:
    """Return whether `error` counts against the model, instead of leaving the lane unjudged."""
    return error is not None and classify_error(error) in ("model", "case")


def is_inconclusive(passed: bool | None, has_failures: bool) -> bool:
    """Return whether an `expect` could not be evaluated, in which case `failures` says why."""
    return passed is None and has_failures


def is_judged(lane: LaneResult) -> bool:
    """Return whether the lane view has passed or failed, so that it counts towards accuracy."""
    if lane["status"] == "done":
        return not is_inconclusive(lane.get("passed"), bool(lane.get("failures")))
    return lane["status"] == "failed" and counts_against_model(lane["error"])
