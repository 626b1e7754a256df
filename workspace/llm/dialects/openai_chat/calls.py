"""Assign streamed `tool_calls` fragments to calls, allowing for compatible servers' variations."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from workspace.common import json_text
from workspace.common.json_text import JsonObject
from workspace.llm.assembler import is_snapshot_of
from workspace.llm.dialects.decoding import FrameDecoder
from workspace.llm.dialects.json_access import as_arguments, as_index, as_object, as_text
from workspace.llm.events import ArgumentsDelta
from workspace.llm.placeholders import CallArguments, CallId, Fragments
from workspace.llm.types import CallKind, Notice

# Keys that hold Gemini's thought signature when it is served in this dialect.
_SIGNATURE_KEYS = (
    "extra_content",
    "thought_signature",
    "thoughtSignature",
    "provider_specific_fields",
)


@dataclass(slots=True)
class _StreamedCall:
    position: int
    wire_index: int | None
    kind: CallKind
    id: str = ""
    name: str = ""
    fragments: Fragments = field(default_factory=Fragments)
    state: JsonObject = field(default_factory=dict)


class CallTracker:
    def __init__(self, decoder: FrameDecoder, tool_names: Iterable[str]) -> None:
        self._decoder = decoder
        self._tool_names = frozenset(tool_names)
        self._calls: list[_StreamedCall] = []
        self._by_index: dict[int | None, _StreamedCall] = {}
        self._by_id: dict[str, _StreamedCall] = {}
        self._reported_codes: set[str] = set()

    def add_fragment(self, entry: JsonObject, *, is_complete: bool) -> None:
        # Snowflake sends both `custom` and `function`, one of them with empty strings.
        custom = entry.get("custom")
        if custom and not any(as_object(custom).values()):
            custom = None
        function = as_object(custom or entry.get("function"))
        fragment = as_arguments(function.get("input" if custom else "arguments"))
        call_id, name = entry.get("id"), as_text(function.get("name"))
        call_id = str(call_id) if type(call_id) is int else as_text(call_id)
        index = as_index(entry.get("index"))
        call = None if is_complete else self._by_index.get(index)
        if call is None or call_id or name:
            call = (
                None if is_complete else self._find_continued_call(index, call_id, name, fragment)
            )
            if call is None:
                if not (call_id or name or fragment):
                    return
                call = _StreamedCall(len(self._calls), index, "custom" if custom else "function")
                self._calls.append(call)
            self._update_identity(call, index, call_id, name)
        if len(entry) > 2 or index is None or not function:
            call.state |= {key: entry[key] for key in _SIGNATURE_KEYS if entry.get(key)}
        if fragment:
            call.fragments.append(fragment)
        if call.position < self._decoder.call_count:
            if fragment:
                self._decoder.events.append(ArgumentsDelta(call.position, fragment))
        elif not call.name:
            if fragment:
                self._add_notice_once(
                    "name-late", "Arguments arrived before the tool name and were buffered."
                )
        elif call.fragments or (call.id and self._is_complete_name(call.name)):
            self._emit_call_starts(call.position + 1, include_unnamed=False)

    def flush_pending(self) -> None:
        self._emit_call_starts(len(self._calls), include_unnamed=True)

    def ends_mid_call(self) -> bool:
        fragments = self._calls[-1].fragments if self._calls else []
        return (
            bool(fragments)
            and fragments[0].lstrip().startswith("{")
            and not _is_complete_json(fragments)
        )

    def build_native_calls(self) -> list[JsonObject]:
        return [
            {"id": CallId(call.position), "type": call.kind, call.kind: _build_call_body(call)}
            | call.state
            for call in self._calls
        ]

    def _find_continued_call(
        self, index: int | None, call_id: str, name: str, fragment: str
    ) -> _StreamedCall | None:
        """Return the call that a fragment continues, or None if it starts a new call."""
        call = self._by_index.get(index)
        call_with_id = None if call and call.id == call_id else self._by_id.get(call_id)
        # With a name, the same id at a new index is a second call that shares the id.
        if call_with_id and (not name or index is None or index == call_with_id.wire_index):
            return call_with_id
        if call is None:
            return None
        if call_id and call.id and call_id != call.id:
            if not (name and call.name) and not _starts_new_arguments(
                call, fragment, duplicate_is_new=False
            ):
                return call  # the server sends a new id with every fragment
        elif not (name and call.name):
            return call
        elif name == call.name:
            if not _starts_new_arguments(call, fragment, duplicate_is_new=not call_id):
                return call
        elif not call.fragments or not _is_complete_json(call.fragments):
            return call  # the name is fragmented
        if index is not None:
            self._add_notice_once(
                "index-reused", "Several calls shared one stream index and were separated."
            )
        return None

    def _update_identity(
        self, call: _StreamedCall, index: int | None, call_id: str, name: str
    ) -> None:
        self._by_index[index] = self._by_index[None] = call
        if call_id and not call.id:
            call.id = call_id
            self._by_id[call_id] = call
        if name and call.position >= self._decoder.call_count:
            call.name = name if name.startswith(call.name) else call.name + name

    def _is_complete_name(self, name: str) -> bool:
        longer_names = (
            other for other in self._tool_names if other != name and other.startswith(name)
        )
        return name in self._tool_names and not any(longer_names)

    def _emit_call_starts(self, end_position: int, *, include_unnamed: bool) -> None:
        """Emit `CallStarted` and the buffered arguments of each ready call, in order of arrival."""
        decoder = self._decoder
        while decoder.call_count < len(self._calls):
            call = self._calls[decoder.call_count]
            ready = call.name and (call.position < end_position or call.fragments)
            if not (ready or include_unnamed):
                return
            decoder.start_call(call.id, call.name, kind=call.kind)
            decoder.events += [
                ArgumentsDelta(call.position, fragment) for fragment in call.fragments
            ]

    def _add_notice_once(self, code: str, message: str) -> None:
        if code not in self._reported_codes:
            self._reported_codes.add(code)
            self._decoder.events.append(Notice(code, "", message))


def _build_call_body(call: _StreamedCall) -> JsonObject:
    if call.kind == "custom":
        return {"name": call.name, "input": call.fragments}
    return {"name": call.name, "arguments": CallArguments(call.position, as_text=True)}


def _is_complete_json(fragments: list[str]) -> bool:
    if fragments[-1].rstrip()[-1:] not in ("}", ""):
        return False
    try:
        json_text.loads("".join(fragments))
    except ValueError:
        return False
    return True


def _starts_new_arguments(call: _StreamedCall, fragment: str, *, duplicate_is_new: bool) -> bool:
    """Return True if `fragment` starts new arguments after the complete arguments of `call`.

    A repeat is not new, unless `duplicate_is_new` is true and `call` has no id and a single
    fragment: nothing then distinguishes the repeat from a second, identical call.
    """
    if not (
        call.fragments and fragment.lstrip().startswith("{") and _is_complete_json(call.fragments)
    ):
        return False
    accumulated = "".join(call.fragments)
    if duplicate_is_new and not call.id:
        return len(call.fragments) == 1 or fragment != accumulated
    return fragment != "{}" and not is_snapshot_of(
        "".join(fragment.split()), "".join(accumulated.split())
    )
