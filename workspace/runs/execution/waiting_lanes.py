"""Updates the lanes that wait for a call's result. Call these with the run locked.

Such a lane has no claim and no lease. Its status is `running` while an approved call executes.
"""

from workspace.llm.types import Reply
from workspace.runs import call_states
from workspace.runs.execution import lane_state
from workspace.runs.models import Lane, Run
from workspace.spec.models import Spec


def list_waiting_lanes(run: Run) -> list[tuple[Lane, int, Reply]]:
    """Return each lane with its round number and its last reply."""
    lanes = run.lanes.filter(claim=None).exclude(waiting=[])
    return [(lane, *call_states.read_last_reply(lane)) for lane in lanes]


def update_waiting_lanes(run: Run, spec: Spec, *, requeue: bool) -> bool:
    """Apply the stored answers, and return whether any lane was waiting.

    With `requeue`, a lane that has all its results is queued, unless it was stopped or interrupted.
    """
    waiting_lanes = list_waiting_lanes(run)
    for lane, round_, last_reply in waiting_lanes:
        unanswered = lane_state.plan_next_turn(lane, run, spec, round_, last_reply)
        if lane.status == Lane.Status.RUNNING or (requeue and lane.status == Lane.Status.DONE):
            if requeue and not unanswered:
                lane_state.requeue_lane(lane)
                continue
            answers = call_states.find_answers(run.id, round_, unanswered).values()
            is_running = any(answer.status == "running" for answer in answers)
            lane.status = Lane.Status.RUNNING if is_running else Lane.Status.DONE
        lane.seq += 1
        lane.save()
    return bool(waiting_lanes)
