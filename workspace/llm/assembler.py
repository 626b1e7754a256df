"""Assemble stream events into a `Reply`. All fragments are joined here; repairs add notices."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from typing import assert_never

from workspace.common import json_text
from workspace.common.json_text import Json
from workspace.common.limits import MAX_NESTING
from workspace.llm.events import (
    ArgumentsDelta,
    CallMalformed,
    CallStarted,
    Event,
    NativeMessage,
    ReasoningDelta,
    RefusalDelta,
    Stopped,
    TextDelta,
    TextRetracted,
)
from workspace.llm.placeholders import CallArguments, CallId, Fragments
from workspace.llm.types import (
    Activity,
    Failure,
    Native,
    Notice,
    Origin,
    Problem,
    Reply,
    Stop,
    ToolCall,
    Usage,
)

_ENVELOPE_DEPTH = 10  # nesting levels that a provider's message adds around arguments


class _NestingTooDeepError(ValueError):
    def __init__(self) -> None:
        super().__init__(f"nesting depth exceeds {MAX_NESTING} levels")


def generate_call_ids(start: int = 1) -> Iterator[str]:
    """Yield call ids of nine alphanumeric characters, a form that every provider accepts."""
    return (f"call{number:05d}" for number in count(start))


def is_generated_call_id(call_id: str) -> bool:
    """Return True if `call_id` has the generated form, which is unique only per conversation."""
    return bool(re.fullmatch(r"call[0-9]{5,}", call_id))


def join_fragments(fragments: Iterable[str]) -> str:
    # A surrogate pair can be split across two fragments, so recombine it after joining.
    text = "".join(fragments)
    if text.isascii():
        return text
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")


@dataclass(slots=True)
class _PendingCall:
    start: CallStarted
    fragments: list[str] = field(default_factory=list)
    syntax_error: str | None = None
    is_retracted: bool = False


class ReplyAssembler:
    def __init__(self, origin: Origin, earlier_ids: Iterable[str], *, expect_ids: bool) -> None:
        self._expect_ids = expect_ids
        self._origin = origin
        self._earlier_ids = set(earlier_ids)
        self._generated_ids = generate_call_ids(len(self._earlier_ids) + 1)
        self._ids: set[str] = set()
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._refusal: list[str] = []
        self._calls: list[_PendingCall] = []
        self._activities: list[Activity] = []
        self._notices: list[Notice] = []
        self._usage: Usage | None = None
        self._native_draft: Json = None
        self._stop: Stop | None = None
        self._failure: Failure | None = None

    @property
    def is_finished(self) -> bool:
        return self._stop is not None or self._failure is not None

    def add_event(self, event: Event) -> Event | None:
        """Record `event` and return it for streaming, or None if deferred to `build_reply`."""
        if isinstance(event, TextDelta):
            self._text.append(event.text)
        elif isinstance(event, ArgumentsDelta):
            self._calls[event.index].fragments.append(event.text)
        elif isinstance(event, ReasoningDelta):
            self._reasoning.append(event.text)
        elif isinstance(event, RefusalDelta):
            self._refusal.append(event.text)
        elif isinstance(event, CallStarted):
            event = replace(event, id=self._assign_unique_id(event))
            self._calls.append(_PendingCall(event))
        elif isinstance(event, Activity):
            event = _finalize_activity(event)
            self._activities.append(event)
        elif isinstance(event, Usage):
            self._usage = event
        elif isinstance(event, TextRetracted):
            self._discard_text(event.call_indexes)
        else:
            self._record_deferred_event(event)
            return None
        return event

    def _discard_text(self, call_indexes: Iterable[int]) -> None:
        self._text.clear()
        for index in call_indexes:
            self._calls[index].is_retracted = True
            self._ids.discard(self._calls[index].start.id)
            self._notices = [notice for notice in self._notices if notice.code != "call-id-made"]

    def _record_deferred_event(
        self, event: CallMalformed | Notice | NativeMessage | Stopped | Failure
    ) -> None:
        match event:
            case CallMalformed():
                self._calls[event.index].syntax_error = event.reason
            case Notice():
                self._notices.append(event)
            case NativeMessage():
                self._native_draft = event.message
            case Stopped():
                self._stop = event.reason
            case Failure():
                self._failure = self._failure or event
            case _:
                assert_never(event)

    def build_reply(self) -> Reply:
        notices = list(self._notices)
        stop: Stop = "error" if self._failure else self._stop or "end"
        retained = [call for call in self._calls if not call.is_retracted]
        truncated_call = retained[-1] if retained and stop in ("error", "length") else None
        calls = tuple(_finalize_call(call, call is truncated_call, notices) for call in retained)
        if stop == "end" and calls:
            stop = "tool_calls"
            reason = "Stop reason changed from “end” to “tool_calls”: the reply has tool calls."
            notices.append(Notice("stop-corrected", "", reason))
        elif stop == "tool_calls" and not calls:
            stop = "end"
            reason = "Stop reason changed from “tool_calls” to “end”: the reply has no tool calls."
            notices.append(Notice("stop-corrected", "", reason))
        return Reply(
            stop=stop,
            text=join_fragments(self._text),
            reasoning=join_fragments(self._reasoning),
            refusal=join_fragments(self._refusal),
            tool_calls=calls,
            activities=tuple(self._activities),
            usage=self._usage,
            error=self._failure,
            native=self._build_native_message(calls, notices),
            notices=tuple(dict.fromkeys(notices)),
        )

    def _assign_unique_id(self, call: CallStarted) -> str:
        call_id = call.id
        if not call_id or call_id in self._ids:
            problem = "a duplicate id" if call_id else "no id"
            call_id = next(
                candidate
                for candidate in self._generated_ids
                if candidate not in self._ids and candidate not in self._earlier_ids
            )
            reason = f"Call {call.index + 1} had {problem}, so it was assigned the id {call_id}."
            if call.id or self._expect_ids:
                self._notices.append(Notice("call-id-made", "", reason))
        self._ids.add(call_id)
        return call_id

    def _build_native_message(
        self, calls: Sequence[ToolCall], notices: list[Notice]
    ) -> Native | None:
        # A failed reply has unsigned or incomplete parts, which providers reject on replay.
        if not self._native_draft or self._failure:
            return None
        try:
            message = _resolve_placeholders(
                self._native_draft, calls, MAX_NESTING + _ENVELOPE_DEPTH
            )
        except _NestingTooDeepError as error:
            reason = f"The provider's native message was not stored: {error}."
            notices.append(Notice("native-dropped", "", reason))
            return None
        return Native(self._origin, message)


def resolve_fragments(draft: Json) -> Json:
    """Return a copy of `draft` with each `Fragments` value joined into a string.

    `draft` must have no call placeholders. Raise ValueError if it is deeper than `MAX_NESTING`.
    """
    return _resolve_placeholders(draft, (), MAX_NESTING)


def parse_object_or_empty(fragments: Iterable[str]) -> Json:
    """Parse a server tool's input. Return `{}` for a non-object, as replay requires an object."""
    text = join_fragments(fragments)
    return _parse_arguments(text) if _is_json_object(text) else {}


def _finalize_activity(activity: Activity) -> Activity:
    try:
        return replace(activity, detail=resolve_fragments(activity.detail))
    except _NestingTooDeepError as error:
        return replace(activity, detail=f"Detail omitted: {error}.")


def _resolve_placeholders(draft: Json, calls: Sequence[ToolCall], remaining_depth: int) -> Json:
    """Return a copy of `draft` with `Fragments`, `CallId` and `CallArguments` resolved."""
    if isinstance(draft, Fragments):
        return join_fragments(draft)
    if isinstance(draft, dict | list):
        if not remaining_depth:
            raise _NestingTooDeepError
        if isinstance(draft, list):
            return [_resolve_placeholders(item, calls, remaining_depth - 1) for item in draft]
        return {
            key: _resolve_placeholders(value, calls, remaining_depth - 1)
            for key, value in draft.items()
        }
    if isinstance(draft, CallId):
        return calls[draft.index].id
    if isinstance(draft, CallArguments):
        call = calls[draft.index]
        return get_replay_arguments_text(call) if draft.as_text else get_replay_arguments(call)
    return draft


def get_replay_arguments(call: ToolCall) -> Json:
    """Return `call.arguments`, or `{}` if not an object: servers reject non-objects in history."""
    return call.arguments if isinstance(call.arguments, dict) else {}


def get_replay_arguments_text(call: ToolCall) -> str:
    """Return the replay arguments as JSON, reusing `call.arguments_text` if it is equivalent."""
    arguments = get_replay_arguments(call)
    try:
        if json_text.loads(call.arguments_text) == arguments:
            return call.arguments_text
    except ValueError:
        pass
    return json_text.dumps(arguments)


def _parse_arguments(text: str) -> Json:
    value = json_text.loads(text)
    if text.count("{") + text.count("[") > MAX_NESTING:
        resolve_fragments(value)
    return value


def _finalize_call(call: _PendingCall, is_truncated: bool, notices: list[Notice]) -> ToolCall:
    start, text = call.start, join_fragments(call.fragments)
    tool_call = ToolCall(start.id, start.name, {}, text, kind=start.kind)

    def add_repair_notice(code: str, description: str) -> None:
        notices.append(Notice(code, "", f"The arguments of call {start.index + 1} {description}."))

    def mark_malformed(reason: str, rule: str = "json") -> ToolCall:
        return replace(
            tool_call, arguments=None, valid=False, problems=(Problem("", rule, reason),)
        )

    if call.syntax_error is not None:
        return mark_malformed(call.syntax_error, "syntax")
    if start.kind == "custom" or not text.strip():
        # Free text and empty text have no closing syntax, so only `is_truncated` detects
        # truncation.
        problems = (
            (Problem("", "cut", "The reply ended during this call."),) if is_truncated else ()
        )
        arguments = {"input": text} if start.kind == "custom" else {}
        return replace(tool_call, arguments=arguments, valid=not problems, problems=problems)
    try:
        value = _parse_arguments(text)
    except ValueError as error:
        snapshot = None if is_truncated else _find_final_snapshot(call.fragments, text)
        if snapshot is None:
            return mark_malformed(f"The arguments are not valid JSON: {error}.")
        add_repair_notice("arguments-repeated", "were repeated; the last complete copy was used")
        tool_call, value = replace(tool_call, arguments_text=snapshot), _parse_arguments(snapshot)
    if value is None:
        add_repair_notice("arguments-null", "were null, and were parsed as an empty object")
        return tool_call
    if isinstance(value, str) and _is_json_object(value):
        add_repair_notice("arguments-encoded-twice", "were JSON-encoded twice, and were decoded")
        value = _parse_arguments(value)
    return replace(tool_call, arguments=value)


def _is_json_object(text: str) -> bool:
    try:
        return isinstance(_parse_arguments(text), dict)
    except ValueError:
        return False


def is_snapshot_of(snapshot: str, earlier: str) -> bool:
    """Return True if `snapshot` continues `earlier`, ignoring closing delimiters in `earlier`."""
    prefix = earlier.rstrip('"]}')
    if not snapshot.startswith(prefix):
        return False
    return prefix == earlier or not (
        prefix[-1:].isdigit() and snapshot[len(prefix) :][:1].isdigit()
    )


def _find_final_snapshot(fragments: Sequence[str], text: str) -> str | None:
    """Recover the arguments from cumulative snapshots, or from fragments with an extra `{}`.

    Return None if `fragments` has neither form. Two different objects are never reduced to one,
    because that would discard model output.
    """
    if len(fragments) < 2:
        return None
    *earlier, last = fragments
    if _is_json_object(last):
        earlier_text = "".join(earlier)
        is_cumulative = all(is_snapshot_of(last, fragment) for fragment in earlier)
        if (
            is_cumulative
            or last.startswith(earlier_text)
            or (
                _is_json_object(earlier_text)
                and _parse_arguments(earlier_text) == _parse_arguments(last)
            )
        ):
            return last
    for remainder in (text.removeprefix("{}"), text.removesuffix("{}")):
        if "{}" in (fragments[0], last) and _is_json_object(remainder):
            return remainder
    return None
