"""Proxies one Chat Completions request to its provider, and stores it as a capture."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace
from uuid import UUID

from django.contrib.auth.models import User
from pydantic import ValidationError

from workspace.client.provider_request import ProviderRequest
from workspace.common import json_text
from workspace.common.errors import BadInput
from workspace.common.json_text import Json
from workspace.connections.endpoint import Endpoint
from workspace.gateway import errors, fields, reasoning_cache
from workspace.gateway.calls import CallRelay
from workspace.gateway.models import CachedReply
from workspace.gateway.retraction import RetractionFilter
from workspace.llm.dialects.openai_chat.reply_encoding import ChatReplyEncoder, encode_data_frame
from workspace.llm.events import ArgumentsDelta, CallStarted, Event, TextDelta
from workspace.llm.types import Failure, Notice, Reply, Request
from workspace.providers import services as providers
from workspace.runs import run_rows, turns
from workspace.runs.execution import lane_state, metered_request
from workspace.runs.execution.concurrency_limit import acquire_slot
from workspace.runs.execution.finalization import TurnOutcome, finalize_lane
from workspace.runs.models import Lane, Run, Turn
from workspace.runtime import db_executor, tasks
from workspace.spec.models import Spec, convert_validation_error

logger = logging.getLogger(__name__)

_CANCELLED_FAILURE = Failure("cut", "The request was cancelled before the reply was complete.")
_RETRACTION_FAILURE = Failure(
    "bad_reply", "The provider retracted arguments that were already streamed."
)


@dataclass(frozen=True, slots=True)
class ResolvedRequest:
    user: User
    client_request: fields.ClientRequest
    endpoint: Endpoint
    request: Request  # as it will be sent, with cached turns restored
    notices: list[Notice]
    spec: Spec
    conversation: UUID
    capture: bool


def resolve_request(user: User, body: Json, *, capture: bool) -> ResolvedRequest:
    client_request = fields.parse_client_request(body)
    try:
        endpoint = providers.resolve_endpoint(user, client_request.model)
    except BadInput as error:
        raise errors.ModelNotFound(str(error), pointer="/model") from None
    if endpoint.problem:
        raise BadInput(endpoint.problem, pointer="/model")
    request, notices = fields.adapt_request(client_request, body, endpoint)
    try:
        spec = Spec.from_request(request, client_request.model)
    except ValidationError as error:
        raise convert_validation_error(error) from None
    history, conversation = reasoning_cache.restore_history(user, request.messages)
    restored = replace(request, messages=history)
    return ResolvedRequest(
        user, client_request, endpoint, restored, notices, spec, conversation, capture
    )


class CompletionRelay:
    """Relays a reply from a background task, so it is stored even if the client disconnects."""

    def __init__(self, resolved: ResolvedRequest, exchange: ProviderRequest) -> None:
        self.resolved = resolved
        self.exchange = exchange
        self.run, [self._lane] = run_rows.build_rows(
            resolved.user, resolved.spec, [resolved.endpoint]
        )
        self.writer = ChatReplyEncoder(
            f"chatcmpl-{self.run.id.hex}", resolved.client_request.model, int(time.time())
        )
        self.reply: Reply | None = None  # the client's version, set after the commit
        self._calls = CallRelay(exchange.prepared.negotiated)
        text_format = exchange.prepared.profile.text_format
        self._retraction_filter = (
            RetractionFilter(text_format, self._calls) if text_format else None
        )
        self._frames: list[bytes] = []
        self.has_output = False
        self._output_ready = asyncio.Event()
        self._turn = Turn(lane=self._lane)
        self._request_task: asyncio.Task[tuple[Reply, float | None]] = tasks.spawn_task(
            self._send_request()
        )
        self._finalize_task = tasks.spawn_task(self._finalize_reply())

    @classmethod
    async def start_request(cls, resolved: ResolvedRequest) -> "CompletionRelay":
        exchange = await metered_request.prepare_provider_request(
            resolved.endpoint, resolved.request
        )
        exchange.notices += resolved.notices
        fields.reject_semantic_changes(exchange.notices)
        return cls(resolved, exchange)

    def cancel_request(self) -> None:
        self._request_task.cancel()

    async def wait_for_output(self) -> None:
        """Wait until the first frame is available or the reply is complete."""
        await self._output_ready.wait()

    async def stream_frames(self) -> AsyncIterator[bytes]:
        self._frames.insert(0, self.writer.encode_stream_start())
        while self.reply is None:
            if self._frames:
                frames, self._frames = self._frames, []
                yield b"".join(frames)
            else:
                self._output_ready.clear()
                await self._output_ready.wait()
        yield b"".join(self._frames) + self._encode_final_frames(self.reply)

    def _encode_final_frames(self, reply: Reply) -> bytes:
        unsent_events = self._calls.get_unsent_events(reply)
        frames = b"".join(map(self.writer.encode_event, unsent_events or ()))
        if self._retraction_filter and (
            text := self._retraction_filter.get_unsent_text(reply.text)
        ):
            frames = self.writer.encode_event(TextDelta(text)) + frames
        if failure := reply.error or (_RETRACTION_FAILURE if unsent_events is None else None):
            return frames + encode_data_frame(errors.serialize_failure(failure))
        # The headers are already sent, so send the final notices as an SSE comment.
        comment = (
            b": sidecall-notices " + json_text.dump_bytes(turns.to_json(reply.notices)) + b"\n\n"
        )
        closing_frames = self.writer.encode_stream_end(
            reply, include_usage=self.resolved.client_request.include_usage
        )
        return frames + (comment if reply.notices else b"") + closing_frames

    async def _send_request(self) -> tuple[Reply, float | None]:
        async with acquire_slot(self.resolved.endpoint):
            # OpenAI's clients do their own retries, using the status and Retry-After.
            return await metered_request.send_request(
                self.exchange, self._handle_events, max_retries=0
            )

    def _handle_events(self, events: list[Event]) -> None:
        is_streaming = self.resolved.request.stream
        retraction_filter = self._retraction_filter
        for event in retraction_filter.filter_events(events) if retraction_filter else events:
            is_call = isinstance(event, CallStarted | ArgumentsDelta)
            for client_event in self._calls.relay_event(event) if is_call else (event,):  # type: ignore[arg-type]
                if is_streaming and (frame := self.writer.encode_event(client_event)):
                    self._frames.append(frame)
                    self.has_output = True
                    self._output_ready.set()

    async def _finalize_reply(self) -> None:
        client_reply = Reply(
            "error", error=Failure("internal", "Internal error. See Sidecall's log.")
        )
        try:
            try:
                reply, self._turn.cost = await self._request_task
                stop_status = None
            except asyncio.CancelledError:
                reply = self.exchange.end_with_failure(_CANCELLED_FAILURE, self._handle_events)
                stop_status = Lane.Status.CANCELLED
            client_reply = self._calls.build_client_reply(reply)
            await self._store_reply(reply, client_reply, stop_status)
        except db_executor.UNAVAILABLE_ERRORS as error:
            # The reply was billed, so return it even though it was not stored.
            logger.error("A request through the compatible endpoint was not saved: %s", error)
            notice = Notice("not-saved", "", f"Not saved. Database error: {error}.")
            client_reply = replace(client_reply, notices=(notice, *client_reply.notices))
        finally:
            self.reply = client_reply
            self._output_ready.set()

    async def _store_reply(
        self, reply: Reply, client_reply: Reply, stop_status: Lane.Status | None
    ) -> None:
        resolved, cached_turn = self.resolved, None
        if not reply.error and (resolved.capture or reply.tool_calls or reply.reasoning):
            history = resolved.client_request.request.messages
            cached_turn = reasoning_cache.build_cached_reply(
                resolved.user, resolved.conversation, history, client_reply, reply
            )
            cached_turn.run_id = self.run.id if resolved.capture else None
        if resolved.capture:
            self._populate_run(reply, stop_status)
        if cached_turn or resolved.capture:
            await db_executor.run_write(self._insert_rows, cached_turn)

    def _populate_run(self, reply: Reply, stop_status: Lane.Status | None) -> None:
        run, lane = self.run, self._lane
        outcome = TurnOutcome.from_reply(self._turn, reply, stop_status)
        lane_state.evaluate_lane(lane, self.resolved.spec, [reply], outcome.failure)
        finalize_lane(lane, outcome)
        waiting = reply.tool_calls if reply.stop == "tool_calls" else ()
        lane.waiting = [call.id for call in waiting]
        turns.populate_turn(self._turn, reply, self.exchange)
        run.kind, run.conversation = Run.Kind.CAPTURE, self.resolved.conversation
        run.outcome = lane_state.compute_outcome([(lane.status, lane.valid, lane.passed)])

    def _insert_rows(self, cached_turn: CachedReply | None) -> None:
        if self.resolved.capture:
            run_rows.insert_rows(self.run, self.resolved.spec, [self._lane])
            Turn.objects.insert_rows(self._turn)
        if cached_turn:
            CachedReply.objects.insert_rows(cached_turn)
