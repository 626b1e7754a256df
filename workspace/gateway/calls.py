"""Relays tool call events to the client.

Streamed data cannot be retracted, so arguments that may need repair are buffered until the end.
"""

import secrets
from dataclasses import dataclass, field, replace

from workspace.llm.assembler import get_replay_arguments_text, is_generated_call_id, join_fragments
from workspace.llm.events import ArgumentsDelta, CallStarted, Event
from workspace.llm.negotiate import NegotiationResult
from workspace.llm.types import Reply, ToolCall


@dataclass(slots=True)
class _RelayedCall:
    start: CallStarted
    original_id: str
    sent_fragments: list[str] = field(default_factory=list)


class CallRelay:
    def __init__(self, negotiated: NegotiationResult) -> None:
        self._negotiated = negotiated
        self._calls: list[_RelayedCall] = []
        # Clients treat a call's start as the previous call's end, so buffer later calls too.
        self._is_buffering = False
        self._has_sent_retracted_call = False

    def buffer_remaining(self) -> None:
        """Send no further call events until the reply ends."""
        self._is_buffering = True

    def relay_event(self, event: CallStarted | ArgumentsDelta) -> list[Event]:
        if isinstance(event, CallStarted):
            if self._calls and not self._calls[-1].sent_fragments:
                self._is_buffering = True
            # A generated id is unique only per conversation, but the turn cache is keyed by id.
            client_id = (
                f"call_{secrets.token_hex(12)}" if is_generated_call_id(event.id) else event.id
            )
            self._calls.append(_RelayedCall(replace(event, id=client_id), event.id))
            return []
        if self._is_buffering or not event.text:
            return []
        call = self._calls[event.index]
        if call.sent_fragments:
            # Some servers send the cumulative text in each fragment.
            self._is_buffering = event.text.startswith(call.sent_fragments[0].rstrip('"]}'))
            released: list[Event] = [event]
        else:
            self._is_buffering = self._can_arguments_change(call.start, event.text)
            released = [call.start, event]
        if self._is_buffering:
            return []
        call.sent_fragments.append(event.text)
        return released

    def _can_arguments_change(self, start: CallStarted, first_fragment: str) -> bool:
        # An object that is complete in its first fragment can be a snapshot or a placeholder.
        is_open_object = first_fragment.lstrip().startswith(
            "{"
        ) and not first_fragment.rstrip().endswith("}")
        return not is_open_object or self._negotiated.has_argument_mapping(start.name)

    def build_client_reply(self, reply: Reply) -> Reply:
        if len(self._calls) > len(reply.tool_calls):  # The reply omits retracted calls.
            sent_count = sum(bool(call.sent_fragments) for call in self._calls)
            latest_by_id = {call.original_id: call for call in self._calls}
            self._calls = [latest_by_id[call.id] for call in reply.tool_calls]
            self._has_sent_retracted_call = sent_count > sum(
                bool(c.sent_fragments) for c in self._calls
            )
        calls = (
            replace(call, id=relayed.start.id, arguments_text=_get_repaired_arguments(call))
            for call, relayed in zip(reply.tool_calls, self._calls, strict=True)
        )
        return replace(reply, tool_calls=tuple(calls))

    def get_unsent_events(self, client_reply: Reply) -> list[Event] | None:
        """Return the buffered events, or None if the streamed data contradicts `client_reply`."""
        if self._has_sent_retracted_call:
            return None
        events: list[Event] = []
        for index, (call, relayed) in enumerate(
            zip(client_reply.tool_calls, self._calls, strict=True)
        ):
            sent_text = join_fragments(relayed.sent_fragments)
            if not call.arguments_text.startswith(sent_text):
                return None
            if not relayed.sent_fragments:
                events.append(replace(relayed.start, index=index, name=call.name))
            if unsent_text := call.arguments_text[len(sent_text) :]:
                events.append(ArgumentsDelta(index, unsent_text))
        return events


def _get_repaired_arguments(call: ToolCall) -> str:
    """Return the repaired JSON. Malformed text is unchanged: `{}` would look like a valid call."""
    return (
        get_replay_arguments_text(call) if isinstance(call.arguments, dict) else call.arguments_text
    )
