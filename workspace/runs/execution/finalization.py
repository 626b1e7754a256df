"""Applies the outcome of a turn to its lane, for the lane executor, the gateway and recovery."""

from dataclasses import dataclass

from workspace.llm.types import Failure, Reply
from workspace.runs.execution import lane_state
from workspace.runs.models import Lane, Turn


@dataclass(frozen=True, slots=True)
class TurnOutcome:
    turn: Turn | None = None  # None if no request was sent
    failure: Failure | None = None
    stop_status: Lane.Status | None = None  # CANCELLED or INTERRUPTED
    # An internal error after the reply arrived. It fails the lane, but the reply is retained.
    judging_failure: Failure | None = None

    @property
    def has_succeeded(self) -> bool:
        """A malformed call is the model's answer, although the provider reports it as an error."""
        return not self.stop_status and (not self.failure or self.failure.kind == "bad_call")

    @classmethod
    def from_reply(cls, turn: Turn, reply: Reply, stop_status: Lane.Status | None) -> "TurnOutcome":
        """Build the outcome. With `stop_status`, ignore `reply.error`, which the stop caused."""
        return cls(turn, None if stop_status else reply.error, stop_status)


def finalize_lane(lane: Lane, outcome: TurnOutcome) -> None:
    """Set the head, the pending input and the final status of `lane`, without saving it.

    Call it after `lane_state.evaluate_lane`, whose verdict it can clear. It is idempotent.
    """
    if outcome.turn:
        lane.head, lane.pending_messages = outcome.turn.id, None
    if outcome.has_succeeded:
        lane.previous_head = None
    elif lane.previous_head:
        # A regeneration got no reply, so the turn that it was to replace is the head again.
        lane.head, lane.pending_messages, lane.valid = lane.previous_head, None, None
    failure = outcome.judging_failure or outcome.failure
    status = outcome.stop_status or (Lane.Status.FAILED if failure else Lane.Status.DONE)
    lane_state.set_status(lane, status, failure)
    if outcome.stop_status:
        lane_state.clear_verdict(lane)
