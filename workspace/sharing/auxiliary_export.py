"""Exports and imports the state of a lane's simulated user and judge."""

from typing import TypeVar

from workspace.run_types import AuxiliaryState, AuxiliaryUsage
from workspace.sharing.redaction import Scrubber

_MAX_AMOUNT = 10**9
_Usage = TypeVar("_Usage", bound=AuxiliaryUsage)


def copy_auxiliary_state(
    state: AuxiliaryState, exported: AuxiliaryState, scrubber: Scrubber
) -> None:
    """A provider's error can name a private address, so it is redacted as a lane's error is."""
    if "simulated_user" in state:
        error = state["simulated_user"]["error"]
        exported["simulated_user"] = scrubber.redact_content(
            state["simulated_user"] | {"error": error and scrubber.redact_error(error)}
        )
    if "judge" in state:
        verdicts = [
            verdict | {"reason": scrubber.redact_error(verdict["reason"])}
            if verdict["passed"] is None
            else verdict
            for verdict in state["judge"]["verdicts"]
        ]
        exported["judge"] = scrubber.redact_content(state["judge"] | {"verdicts": verdicts})


def validate_usage(usage: _Usage) -> _Usage:
    amounts = usage["requests"], usage["requests_without_cost"], usage["cost"]
    if not all(0 <= amount <= _MAX_AMOUNT for amount in (*amounts, usage["highest_cost"] or 0)):
        raise ValueError(f"each count and cost must be between 0 and {_MAX_AMOUNT:,}")
    return usage
