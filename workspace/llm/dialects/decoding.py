"""The base class of decoders: framing, errors in a 200 response, and end-of-reply handling."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

from workspace.common import json_text
from workspace.common.json_text import Json, JsonObject
from workspace.llm.dialects import failures
from workspace.llm.dialects.framing import DONE, AutoDetectFramer
from workspace.llm.dialects.json_access import MalformedReplyError, as_object, make_excerpt
from workspace.llm.events import ArgumentsDelta, CallStarted, Event, NativeMessage, Stopped
from workspace.llm.types import CallKind, Failure, Notice, Stop, Usage


class FrameDecoder(ABC):
    """Decodes JSON frames into events. A non-streaming response is a stream of one frame.

    A subclass appends to `events` in `handle_frame`, sets `outcome` when the provider reports a
    stop reason, and calls `finish_reply` at the end marker. Closing with no outcome means
    truncation.
    """

    # A reply in this dialect has a frame with one of these keys. If empty, any frame matches.
    IDENTIFYING_KEYS: frozenset[str] = frozenset()

    def __init__(self) -> None:
        self.events: list[Event] = []
        self.outcome: Stop | Failure | None = None
        self.call_count = 0
        self._framing = AutoDetectFramer(self._dispatch_frame)
        self._finished = False
        self._is_recognized = not self.IDENTIFYING_KEYS
        self._unrecognized_frame: Json = None

    @abstractmethod
    def handle_frame(self, frame: JsonObject) -> None: ...

    def get_usage(self) -> Usage | None:
        return None

    def build_native_message(self) -> Json:
        """Return the provider-native assistant message, with unresolved placeholders."""
        return None

    def flush_pending(self) -> None:  # noqa: B027
        """Emit the events that were buffered while waiting for further frames."""

    def handle_done_marker(self) -> None:
        """Handle the SSE `[DONE]` marker."""
        self.finish_reply()

    def feed(self, chunk: bytes) -> list[Event]:
        if not self._finished:
            try:
                self._framing.feed(chunk)
            except (MalformedReplyError, RecursionError) as error:
                self.finish_reply(_make_decode_failure(error))
        events, self.events = self.events, []
        return events

    def close(self) -> list[Event]:
        if not self._finished:
            try:
                self._framing.close()
            except (MalformedReplyError, RecursionError) as error:
                self.finish_reply(_make_decode_failure(error))
            self.finish_reply()
        events = self.events
        # The framer references this decoder. Break the cycle so that fragments are freed without
        # GC.
        vars(self).clear()
        self.events, self._finished = [], True
        return events

    def finish_reply(self, outcome: Stop | Failure | None = None) -> None:
        if self._finished:
            return
        self._finished = True
        try:
            self.flush_pending()
        except MalformedReplyError as error:
            outcome = _make_decode_failure(error)
        if usage := self.get_usage():
            self.events.append(usage)
        if native := self.build_native_message():
            self.events.append(NativeMessage(native))
        outcome = outcome or self.outcome or self._make_incomplete_failure()
        self.events.append(outcome if isinstance(outcome, Failure) else Stopped(outcome))

    def start_call(
        self, call_id: str, name: str, arguments: str = "", kind: CallKind = "function"
    ) -> int:
        index = self.call_count
        self.call_count += 1
        self.events.append(CallStarted(index, call_id, name, kind))
        if arguments:
            self.events.append(ArgumentsDelta(index, arguments))
        return index

    def infer_stop_reason(self) -> Stop:
        """Return "tool_calls" if a call was started, else "end", if the provider does not say."""
        return "tool_calls" if self.call_count else "end"

    def map_stop_reason(
        self, reason: str, outcomes: Mapping[str, Stop | Failure]
    ) -> Stop | Failure:
        if reason in outcomes:
            return outcomes[reason]
        message = f"Unknown stop reason {reason[:80]!r} was treated as a normal end of the reply."
        self.events.append(Notice("stop-unknown", "", message))
        return self.infer_stop_reason()

    def _dispatch_frame(self, frame: Json) -> None:
        if self._finished:
            return
        if frame is DONE:
            self.handle_done_marker()
        elif as_object(frame).get("error"):
            self.handle_error_frame(frame)
            self.finish_reply(failures.parse_json_error(frame))
        elif frame:
            if not self._is_recognized:
                self._is_recognized, self._unrecognized_frame = (
                    not self.IDENTIFYING_KEYS.isdisjoint(frame),
                    frame,
                )
            self.handle_frame(frame)

    def handle_error_frame(self, frame: JsonObject) -> None:  # noqa: B027
        """Extract usage or partial output from a frame that reports an error."""

    def _make_incomplete_failure(self) -> Failure:
        if self._is_recognized or self._unrecognized_frame is None:
            return Failure("cut", "The reply ended before the provider had finished it.")
        frame_excerpt = make_excerpt(json_text.dumps(self._unrecognized_frame))
        return _make_decode_failure(
            MalformedReplyError(
                f"the body does not match the connection's dialect: {frame_excerpt}"
            )
        )


def _make_decode_failure(error: Exception) -> Failure:
    return Failure("bad_reply", f"Could not decode the provider's reply: {error}")
