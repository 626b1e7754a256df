"""Decides what follows a lane's reply: the next step, a simulated message, or a judge request."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from workspace.auxiliary import model_judge, simulated_user
from workspace.common.errors import BadInput
from workspace.llm.types import AssistantMessage, Message, Reply, Request, Text, UserMessage
from workspace.providers import services as providers
from workspace.run_types import AuxiliaryUsage
from workspace.runs import auxiliary_state, turns
from workspace.runs.execution import auxiliary_request
from workspace.runs.execution.auxiliary_request import PermitSource
from workspace.runs.execution.finalization import TurnOutcome
from workspace.runs.models import Lane, Run
from workspace.runtime import db_executor
from workspace.spec.expectations import RubricVerdict
from workspace.spec.judging import RubricRequest, find_step_ranges, split_turn_inputs
from workspace.spec.models import SimulatedUser, Spec


def needs_driver(spec: Spec) -> bool:
    return bool(spec.steps or spec.simulated_user or spec.judge)


class ConversationDriver:
    """Reads the `history` and `replies` of a `LaneExecutor`, which appends to them.

    The `plan_*` methods run in the commit, and are idempotent.
    """

    def __init__(
        self,
        run: Run,
        spec: Spec,
        lane: Lane,
        history: Sequence[Message],
        replies: Sequence[Reply],
        acquire_permit: PermitSource | None,
    ) -> None:
        self._run, self._spec, self._lane = run, spec, lane
        self._history, self._replies = history, replies
        self._acquire_permit = acquire_permit
        self._step_ranges: list[range] = []
        self._simulated_message: UserMessage | None = None
        self.pending_rubrics: Sequence[RubricRequest] = ()
        self.has_new_step_state = False

    def record_outcome(self, outcome: TurnOutcome) -> None:
        """Update the lane's step states and verdicts. Call it before the lane is evaluated."""
        lane, turn_count = self._lane, len(self._replies)
        self._step_ranges = ranges = find_step_ranges(self._spec, split_turn_inputs(self._history))
        self.has_new_step_state = False
        if outcome.turn:
            self._simulated_message = None
        if not outcome.has_succeeded:
            return
        if outcome.turn:
            auxiliary_state.discard_outdated_answers(lane, turn_count - 1, ranges)
        is_in_step = ranges and ranges[-1].stop == turn_count
        if is_in_step and lane.state is not None and self._spec.needs_step_state(len(ranges) - 1):
            lane.step_states = (lane.step_states or {}) | {str(len(ranges) - 1): lane.state}
            self.has_new_step_state = True

    def _is_users_turn(self) -> bool:
        last_reply = self._replies[-1]
        return not last_reply.tool_calls and last_reply.stop not in ("paused", "error")

    def plan_user_message(self) -> bool:
        """Make the next step or the simulated message the lane's pending input, if one is due."""
        if not self._is_users_turn():
            return False
        message = self._simulated_message
        if unsent_steps := self._spec.steps[len(self._step_ranges) :]:
            message = UserMessage((Text(unsent_steps[0].prompt),))
        if message:
            self._lane.pending_messages = turns.to_json((message,))
        return message is not None

    def plan_request(self) -> bool:
        """Mark the simulated user or else the judge as pending, if either has a request to send."""
        usage: AuxiliaryUsage
        if settings := self._find_active_simulated_user():
            usage = auxiliary_state.get_or_create_simulated_user(self._lane, settings.model)
        elif self.pending_rubrics and self._spec.judge:
            usage = auxiliary_state.get_or_create_judge(self._lane, self._spec.judge)
        else:
            for usage in auxiliary_state.find_unanswered_roles(self._lane).values():
                if usage["status"] == "pending":
                    usage["status"] = "idle"
            return False
        usage["status"] = "pending"
        return True

    def _find_active_simulated_user(self) -> SimulatedUser | None:
        """Return the spec's simulated user if it must write the next message."""
        if not ((settings := self._spec.simulated_user) and self._is_users_turn()):
            return None
        state = auxiliary_state.find_simulated_user(self._lane)
        if state and (state["error"] or state["ended_after_turn"] is not None):
            return None
        message_count = sum(
            isinstance(message, UserMessage) and message.simulated for message in self._history
        )
        return settings if message_count < settings.max_messages else None

    async def send_request(self) -> None:
        """Send the request that `plan_request` planned, and record its answer or its error."""
        if settings := self._find_active_simulated_user():
            await self._request_message(settings)
        else:
            await self._request_verdict(self.pending_rubrics[0])

    def _list_visible_history(self) -> list[Message]:
        """Return the history with each refusal as its message's text."""
        replies = iter(self._replies)
        return [
            replace(message, text=(reply := next(replies)).text or reply.refusal)
            if isinstance(message, AssistantMessage)
            else message
            for message in self._history
        ]

    async def _request_reply(self, request: Request, usage: AuxiliaryUsage) -> Reply:
        endpoint = await db_executor.run_read(
            lambda: providers.resolve_endpoint(self._run.owner, usage["model"])
        )
        return await auxiliary_request.request_reply(
            endpoint, request, usage, self._spec.retries, self._acquire_permit
        )

    async def _request_message(self, settings: SimulatedUser) -> None:
        state = auxiliary_state.get_or_create_simulated_user(self._lane, settings.model)
        messages = [*self._spec.initial_messages, *self._list_visible_history()]
        try:
            reply = await self._request_reply(
                simulated_user.build_request(settings, messages), state
            )
            self._simulated_message, is_last = simulated_user.parse_message(reply)
        except BadInput as error:
            state["status"], state["error"] = "failed", f"The simulated user failed: {error}"
            return
        state["status"] = "idle"
        state["ended_after_turn"] = len(self._replies) if is_last else None

    async def _request_verdict(self, rubric: RubricRequest) -> None:
        assert self._spec.judge
        state = auxiliary_state.get_or_create_judge(self._lane, self._spec.judge)
        # Masking a long transcript is CPU-intensive, and other lanes share this event loop.
        request = await asyncio.to_thread(
            model_judge.build_request,
            self._spec,
            self._lane.column,
            rubric,
            self._list_visible_history(),
        )
        try:
            verdict = model_judge.parse_verdict(await self._request_reply(request, state))
        except BadInput as error:
            verdict = RubricVerdict(None, f"The judge failed: {error}")
        state["verdicts"].append(
            {
                "pointer": rubric.pointer,
                "rubric": rubric.text,
                "step_index": rubric.step_index,
                "turn_count": rubric.turn_range.stop,
                "passed": verdict.passed,
                "reason": verdict.reason,
            }
        )
        has_error = any(item["passed"] is None for item in state["verdicts"])
        state["status"] = "failed" if has_error else "idle"
