"""Executes the turns of one claimed lane until it has no pending messages or runnable calls."""

import asyncio
import logging
import time
from collections.abc import Callable, Coroutine, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NotRequired, TypeVar

from typing_extensions import TypedDict

from workspace.client.provider_request import ProviderRequest
from workspace.common.errors import BadInput
from workspace.common.json_fragments import FrozenList
from workspace.common.memoization import memoize
from workspace.comparison.verdicts import compute_verdict
from workspace.connections.endpoint import Endpoint
from workspace.executors.interface import SessionExecutor, SessionLost, find_executor
from workspace.llm.events import Event
from workspace.llm.types import Failure, Reply, ToolCall
from workspace.run_types import (
    SerializedCallState,
    SerializedError,
    SerializedLane,
    SerializedNotice,
    SerializedSharedSession,
    SerializedVerdict,
    StoredReply,
)
from workspace.runs import (
    auxiliary_state,
    call_states,
    serializers,
    shared_sessions,
    signals,
    turns,
)
from workspace.runs.execution import lane_state, metered_request, tool_calls
from workspace.runs.execution.column_target import ColumnTarget
from workspace.runs.execution.concurrency_limit import acquire_slot
from workspace.runs.execution.conversation_driver import ConversationDriver, needs_driver
from workspace.runs.execution.finalization import TurnOutcome, finalize_lane
from workspace.runs.execution.lane_tools import LaneTools
from workspace.runs.execution.metered_request import Permit
from workspace.runs.execution.sibling_lanes import SiblingLanes
from workspace.runs.models import Lane, Run, Turn
from workspace.runs.storage_errors import get_storage_errors
from workspace.runs.streaming.patches import Change
from workspace.runs.streaming.publisher import LaneFeed, store_logs
from workspace.runtime import db_executor
from workspace.spec.models import Spec

T = TypeVar("T")
logger = logging.getLogger(__name__)


# Returns a context manager for one request to the named model: the lane's own, its simulated user
# or its judge. Raising CancelledError stops the lane before it sends.
PermitFactory = Callable[[Lane, Endpoint, str], AbstractAsyncContextManager[Permit]]

STORAGE_TIMEOUT_SECONDS = 120
_EMPTY_REPLY: StoredReply = turns.to_json(Reply("error")) | {"stop": None}
_STOPPED_FAILURE = Failure("cut", "The lane was stopped.")
_STREAMED_FIELDS: tuple[str, ...] = ("text", "reasoning", "refusal", "activities")


LaneTarget = ColumnTarget | BadInput


@dataclass(frozen=True, slots=True)
class _Work:
    """What a lane executes before its next request. It is falsy if there is nothing."""

    shared_calls: Sequence[tuple[SessionExecutor, ToolCall]] = ()
    has_lane_work: bool = False  # for `LaneTools.execute_work`
    has_auxiliary_request: bool = False  # for `ConversationDriver.send_request`

    def __bool__(self) -> bool:
        return self.has_lane_work or self.has_auxiliary_request or bool(self.shared_calls)


_NO_WORK = _Work()


class _Latencies(TypedDict, total=False):
    first_token: float | None
    first_call: float | None


class _CallStatesPatch(TypedDict, total=False):
    call_states: dict[str, SerializedCallState]
    shared_session: SerializedSharedSession


class _LaneSummaryPatch(TypedDict):
    """The fields of a `SerializedLane` that are computed from its turns."""

    verdict: SerializedVerdict
    notices: NotRequired[list[SerializedNotice]]


class _StreamingTurn:
    """A turn whose request has started. It publishes the events and the latencies of `exchange`."""

    def __init__(self, turn: Turn, exchange: ProviderRequest, feed: LaneFeed) -> None:
        self.turn, self.exchange, self._feed = turn, exchange, feed
        self._latencies: _Latencies = {}

    def publish_events(self, events: list[Event]) -> None:
        self._feed.add_events(events)
        exchange = self.exchange
        if exchange.first_call != self._latencies.get("first_call") or (
            not self._latencies and exchange.first_token is not None
        ):
            self._latencies = {
                "first_token": exchange.first_token,
                "first_call": exchange.first_call,
            }
            self._feed.add_changes(["set", self._latencies])
            self._feed.run.flush_changes()


@dataclass(frozen=True, slots=True)
class _RequestResult:
    streaming_turn: _StreamingTurn | None = None  # None if the request never started
    reply: Reply | None = None  # None if the lane stopped or failed before the reply was complete
    failure: Failure | None = None


@dataclass(frozen=True, slots=True)
class _CommitResult:
    work: _Work
    # Fields of the serialized lane that only the database has.
    stored_fields: SerializedLane | _CallStatesPatch
    has_run_ended: bool


@memoize
def _deduplicate_notices(notices: list[SerializedNotice]) -> list[SerializedNotice]:
    return FrozenList(serializers.deduplicate_notices(notices))


def _report_internal_error(error: BaseException) -> Failure:
    logger.error("A lane failed", exc_info=error)
    return Failure("internal", f"Internal error ({type(error).__name__}). See Sidecall's log.")


class LaneExecutor:
    def __init__(
        self,
        run: Run,
        spec: Spec,
        lane: Lane,
        previous_turns: list[Turn],
        target: LaneTarget,
        siblings: SiblingLanes,
        acquire_permit: PermitFactory | None,
        tool_executors: Sequence[SessionExecutor],
    ) -> None:
        self.run, self.spec, self.lane, self.target = run, spec, lane, target
        self._siblings = siblings
        self.acquire_permit = acquire_permit
        self.feed = LaneFeed(siblings.feed, lane)
        self.replies = [turns.get_reply(turn) for turn in previous_turns]
        self.inherited_count = sum(bool(turn.inherited) for turn in previous_turns)
        self.history = turns.build_history(previous_turns)
        self.controls = spec.resolve_controls(spec.models[lane.column])
        self.remaining_turns = self.controls.max_turns
        self.stop_status: Lane.Status | None = None
        self._cancellable_task: asyncio.Task[Any] | None = None
        self._tool_executors = tool_executors
        self._lane_tools: LaneTools | None = None
        if lane.session or any(executor.scope == "lane" for executor in tool_executors):
            is_final = acquire_permit is not None
            self._lane_tools = LaneTools(run, spec, lane, tool_executors, is_final=is_final)
        self._driver: ConversationDriver | None = None
        if needs_driver(spec):
            permit_source = partial(acquire_permit, lane) if acquire_permit else None
            self._driver = ConversationDriver(
                run, spec, lane, self.history, self.replies, permit_source
            )
        self._is_judge_retry = "judge" in auxiliary_state.find_unanswered_roles(lane)

    def request_stop(self, status: Lane.Status) -> None:
        """Cancel the current request and end the lane with `status`, storing partial output."""
        if self.stop_status is None:
            self.stop_status = status
            if self._cancellable_task:
                self._cancellable_task.cancel()

    async def execute_turns(self) -> None:
        try:
            work = await self._store_outcome(await self._execute_first_operation())
            while self.lane.status == Lane.Status.RUNNING:
                outcome = await (self._execute_work(work) if work else self._execute_turn())
                work = await self._store_outcome(outcome)
        except lane_state.LaneLost:
            self.lane.status = Lane.Status.INTERRUPTED
            if self._lane_tools:
                self._lane_tools.discard_sessions()
            await db_executor.run_write(lane_state.update_outcome_and_notify, self.run.id)
        finally:
            get_storage_errors().pop(self.lane.id, None)
            if self._lane_tools:
                self._lane_tools.close()

    async def _execute_first_operation(self) -> TurnOutcome:
        """Send the pending request, after the call or the replay that the user has approved."""
        if auxiliary_state.find_unanswered_roles(self.lane):
            self.remaining_turns = 0  # the commit plans the auxiliary request, and no turn
            return TurnOutcome(stop_status=self.stop_status)
        last_calls = self.replies[-1].tool_calls if self.replies else ()
        if self._lane_tools and self._lane_tools.accept_approval(last_calls):
            outcome = await self._execute_work(_Work(has_lane_work=True))
            if outcome.failure or outcome.stop_status or self.lane.pending_messages is None:
                return outcome
        elif self.lane.waiting and self.lane.pending_messages is None:  # after a shared replay
            return TurnOutcome(stop_status=self.stop_status)
        return await self._execute_turn()

    async def _execute_work(self, work: _Work) -> TurnOutcome:
        if work.has_auxiliary_request:
            return await self._run_cancellable(self._send_auxiliary_request()) or TurnOutcome(
                stop_status=self.stop_status
            )
        failure = await self._run_cancellable(self._run_tools(work))
        return TurnOutcome(None, failure, self.stop_status)

    async def _run_cancellable(self, coroutine: Coroutine[Any, Any, T]) -> T | None:
        """Run `coroutine` as the task that `request_stop` cancels, so that no commit is cancelled.

        Return None if the task was cancelled before it started.
        """
        self._cancellable_task = task = asyncio.create_task(coroutine)
        if self.stop_status:
            task.cancel()
        await asyncio.wait([task])
        if task.cancelled():
            self.stop_status = self.stop_status or Lane.Status.CANCELLED
            return None
        return task.result()

    def _handle_error(self, error: BaseException) -> Failure | None:
        """Return the failure that `error` causes. A cancellation stops the lane instead."""
        if isinstance(error, asyncio.CancelledError):
            self.stop_status = self.stop_status or Lane.Status.CANCELLED
            return None
        if isinstance(error, SessionLost):
            return Failure("state_lost", str(error))
        if isinstance(error, BadInput):
            return Failure("setup", str(error))
        if isinstance(error, db_executor.UNAVAILABLE_ERRORS):
            return Failure("storage", f"Database error: {error}.")
        return _report_internal_error(error)

    async def _execute_turn(self) -> TurnOutcome:
        result = await self._run_cancellable(self._request_reply()) or _RequestResult()
        await self._siblings.yield_to_event_loop()
        if (streaming_turn := result.streaming_turn) is None:
            return TurnOutcome(None, result.failure, self.stop_status)
        exchange = streaming_turn.exchange
        # A complete reply is stored as it is, even if a stop was requested at that moment.
        reply = result.reply or exchange.end_with_failure(
            result.failure or _STOPPED_FAILURE, streaming_turn.publish_events
        )
        stop_status = self.stop_status if reply.error and not result.reply else None
        self.remaining_turns -= 1
        self.replies.append(reply)
        self.history.append(reply.as_message())
        turn = turns.populate_turn(streaming_turn.turn, reply, exchange)
        return TurnOutcome.from_reply(turn, reply, stop_status)

    async def _request_reply(self) -> _RequestResult:
        """Send the next request. After an error or a cancellation, return the partial result."""
        if isinstance(self.target, BadInput):
            return _RequestResult(failure=self._handle_error(self.target))
        endpoint = self.target.endpoint
        streaming_turn = reply = None
        try:
            if endpoint.problem:
                raise BadInput(endpoint.problem)
            async with (
                self.acquire_permit(self.lane, endpoint, self.lane.model)
                if self.acquire_permit
                else nullcontext() as permit
            ):
                await self._siblings.yield_to_event_loop()
                if self.lane.pending_messages:
                    self.history += turns.parse_messages(self.lane.pending_messages)
                prepared = await self.target.prepare_request(self.history)
                exchange = ProviderRequest(endpoint, prepared)
                if permit:
                    await permit.wait_to_send(exchange)
                async with acquire_slot(endpoint):
                    streaming_turn = self._start_turn(exchange)
                    reply = await self._send_request(streaming_turn, permit)
        except (Exception, asyncio.CancelledError) as error:
            return _RequestResult(streaming_turn, reply, self._handle_error(error))
        return _RequestResult(streaming_turn, reply)

    def _start_turn(self, exchange: ProviderRequest) -> _StreamingTurn:
        turn = Turn(
            lane_id=self.lane.id, parent=self.lane.head, input=self.lane.pending_messages or []
        )
        notices = turns.serialize_notices(exchange.prepared.notices)
        serialized_turn = serializers.serialize_turn(turn, _EMPTY_REPLY | {"notices": notices})
        earlier_notices = self._list_notices()
        lane_notices = earlier_notices + notices if earlier_notices else notices
        self.feed.start_turn(serialized_turn, _deduplicate_notices(lane_notices))
        return _StreamingTurn(turn, exchange, self.feed)

    async def _send_request(self, streaming_turn: _StreamingTurn, permit: Permit | None) -> Reply:
        exchange = streaming_turn.exchange
        if permit and not (exchange.endpoint.local or exchange.endpoint.simulated):
            # Log the turn before sending, so that a suite can count a request lost in a crash.
            self.feed.run.flush_changes()
            await store_logs([self.feed])
        reply, streaming_turn.turn.cost = await metered_request.send_request(
            exchange, streaming_turn.publish_events, self.controls.retries, permit
        )
        return reply

    def _list_notices(self) -> list[SerializedNotice]:
        own_replies = self.replies[self.inherited_count :]
        return [turns.to_json(notice) for reply in own_replies for notice in reply.notices]

    async def _send_auxiliary_request(self) -> TurnOutcome:
        """A complete answer is stored as it is, even if a stop was requested at that moment."""
        assert self._driver
        try:
            await self._driver.send_request()
        except (Exception, asyncio.CancelledError) as error:
            return TurnOutcome(None, self._handle_error(error), self.stop_status)
        return TurnOutcome()

    async def _run_tools(self, work: _Work) -> Failure | None:
        try:
            if work.has_lane_work and self._lane_tools:
                return await self._lane_tools.execute_work()
            round_ = turns.compute_round(self.history)
            await asyncio.gather(
                *(
                    tool_calls.run_call_once(self.run, self.spec, executor, round_, call)
                    for executor, call in work.shared_calls
                )
            )
        except (Exception, asyncio.CancelledError) as error:
            return self._handle_error(error)
        return None

    async def _store_outcome(self, outcome: TurnOutcome) -> _Work:
        """Commit `outcome`, and only then publish it."""
        try:
            if self._driver:
                self._driver.record_outcome(outcome)
            pending_rubrics = lane_state.evaluate_lane(
                self.lane,
                self.spec,
                self.replies,
                outcome.failure,
                self.inherited_count,
                self.history,
            )
            if self._driver:
                self._driver.pending_rubrics = pending_rubrics
        except Exception as error:  # the reply was billed, so store it even if evaluation fails
            outcome = replace(outcome, judging_failure=_report_internal_error(error))
        commit_result = await self._commit_with_retries(outcome)
        self._publish_commit(outcome.turn, commit_result)
        return commit_result.work

    async def _commit_with_retries(self, outcome: TurnOutcome) -> _CommitResult:
        self.lane.seq = self.feed.reserve_stored_batch()
        deadline = time.monotonic() + STORAGE_TIMEOUT_SECONDS
        while True:
            try:
                result = await db_executor.run_write(
                    self._commit_outcome, outcome, self.feed.has_logged
                )
                break
            except db_executor.UNAVAILABLE_ERRORS as error:
                self._report_storage_error(error)
                if time.monotonic() > deadline or self.stop_status == Lane.Status.INTERRUPTED:
                    raise
                await asyncio.sleep(1)
        get_storage_errors().pop(self.lane.id, None)
        return result

    def _publish_commit(self, turn: Turn | None, commit_result: _CommitResult) -> None:
        changes: list[Change] = []
        state = serializers.serialize_lane_state(self.lane)
        if self._lane_tools:
            if not self._lane_tools.has_new_state:
                del state["state"]
            self._lane_tools.mark_state_stored()
        non_inherited_turns = lane_state.summarize_replies(self.replies[self.inherited_count :])
        summary_patch: _LaneSummaryPatch = {"verdict": compute_verdict(state, non_inherited_turns)}
        if turn:
            serialized_turn = serializers.serialize_turn(turn)
            # A turn can have hundreds of notices, so omit them if its start already sent them.
            if serialized_turn["notices"] == self.feed.notices_at_start:
                published_fields = (*_STREAMED_FIELDS, "notices")
            else:
                published_fields = _STREAMED_FIELDS
                summary_patch["notices"] = serializers.deduplicate_notices(self._list_notices())
            changes.append(
                ["set", {k: v for k, v in serialized_turn.items() if k not in published_fields}]
            )
        changes.append(["lane", {**state, **summary_patch, **commit_result.stored_fields}])
        self.feed.send_stored_batch(changes, run_ended=commit_result.has_run_ended)

    def _report_storage_error(self, error: Exception) -> None:
        storage_errors = get_storage_errors()
        if self.lane.id not in storage_errors:
            logger.error("A lane could not be saved: %s", error)
            message = f"Not saved yet. Database error: {error}. Retrying."
            serialized_error: SerializedError = {"kind": "storage", "message": message}
            storage_errors[self.lane.id] = serialized_error
            self.feed.send_stored_batch([["lane", {"error": serialized_error}]])
            self.lane.seq = self.feed.reserve_stored_batch()

    def _commit_outcome(self, outcome: TurnOutcome, has_log: bool) -> _CommitResult:
        """Store `outcome`. Runs on the writer thread, and is repeated after a rollback."""
        lane = self.lane
        lane_state.lock_run(self.run.id)
        finalize_lane(lane, outcome)
        work = self._plan_continuation() if lane.status == Lane.Status.DONE else _NO_WORK
        has_new_state = False
        if self._lane_tools:
            if lane.status not in (Lane.Status.DONE, Lane.Status.RUNNING) and lane.waiting:
                self._plan_next_turn()  # retain the results of the calls that have finished
            self._lane_tools.prepare_commit()
            has_new_state = self._lane_tools.has_new_state
        lane_state.save_lane(lane, outcome.turn, had_log=has_log, has_new_state=has_new_state)
        if self._driver and self._driver.has_new_step_state:
            Lane.objects.store_state(lane, "step_states")
        stored_fields: SerializedLane | _CallStatesPatch = {}
        if lane.has_previous_answer:
            stored_fields = serializers.serialize_lane(lane, turns.load_path(lane))
        elif self.spec.mcp:
            stored_fields = {"call_states": call_states.read_call_states(lane)}
        if self.spec.mcp and (shared := shared_sessions.read_serialized_session(self.run.id)):
            stored_fields["shared_session"] = shared
        has_run_ended = not self._siblings.has_active_lane() and lane_state.update_outcome(
            self.run.id
        )
        if (
            self.run.kind == Run.Kind.SUITE
            and not self.acquire_permit
            and lane.status not in Lane.ACTIVE
        ):
            signals.suite_lane_changed.send(Run, run_id=self.run.id)
        return _CommitResult(work, stored_fields, has_run_ended)

    def _plan_next_turn(self) -> list[ToolCall]:
        round_ = turns.compute_round(self.history)
        return lane_state.plan_next_turn(self.lane, self.run, self.spec, round_, self.replies[-1])

    def _plan_continuation(self) -> _Work:
        """Keep the lane `running` if it has input to send or work to execute. Return that work."""
        lane, run = self.lane, self.run
        if self._tool_executors:  # the user can change these settings while the lane streams
            run.run_tools, run.auto_approve = Run.objects.read_approval_settings(run.id)
        unanswered = self._plan_next_turn()
        can_run_tools = self._tool_executors and not self._is_judge_retry
        work = self._plan_work(unanswered) if can_run_tools else _NO_WORK
        if self._driver and not work:
            work = self._plan_conversation(self._driver)
        if work or (self.remaining_turns and lane.pending_messages is not None):
            lane_state.set_status(lane, Lane.Status.RUNNING)
            lane_state.clear_verdict(lane)
        return work

    def _plan_conversation(self, driver: ConversationDriver) -> _Work:
        if driver.plan_user_message():
            self.remaining_turns = self.controls.max_turns
        if self.remaining_turns and self.lane.pending_messages is not None:
            return _NO_WORK
        return _Work(has_auxiliary_request=driver.plan_request())

    def _plan_work(self, unanswered: list[ToolCall]) -> _Work:
        """The lane's own calls come first. The calls that lanes share follow in the next step."""
        has_turns = self.remaining_turns > 0
        if self._lane_tools and self._lane_tools.plan_work(unanswered, has_turns=has_turns):
            return _Work(has_lane_work=True)
        if not (self.run.run_tools and has_turns):
            return _NO_WORK
        return _Work(
            [
                (executor, call)
                for call in unanswered
                if (executor := find_executor(self._tool_executors, call))
                and executor.scope == "run"
            ]
        )
