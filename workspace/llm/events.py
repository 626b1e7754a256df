"""Stream event types. A non-streaming response is decoded into the same events.

One is created per token, so they are not frozen: `frozen=True` doubles the construction cost.
"""

from dataclasses import dataclass
from typing import TypeAlias

from workspace.common.json_text import Json
from workspace.llm.types import Activity, CallKind, Failure, Notice, Stop, Usage


@dataclass(slots=True)
class TextDelta:
    text: str


@dataclass(slots=True)
class ReasoningDelta:
    text: str


@dataclass(slots=True)
class RefusalDelta:
    text: str


@dataclass(slots=True)
class CallStarted:
    """Emitted once per call, before its arguments. Indexes are consecutive from 0."""

    index: int
    id: str
    name: str
    kind: CallKind = "function"


@dataclass(slots=True)
class ArgumentsDelta:
    index: int
    text: str


@dataclass(slots=True)
class CallMalformed:
    """A call parsed from text violates its text format, even if its arguments are valid JSON."""

    index: int
    reason: str


@dataclass(slots=True)
class TextRetracted:
    """The text so far, and the calls parsed from it, are invalid. Their replacements follow.

    Later calls do not reuse `call_indexes`.
    """

    call_indexes: tuple[int, ...]


@dataclass(slots=True)
class Stopped:
    reason: Stop


@dataclass(slots=True)
class NativeMessage:
    message: Json


Event: TypeAlias = (
    TextDelta
    | ReasoningDelta
    | RefusalDelta
    | CallStarted
    | ArgumentsDelta
    | CallMalformed
    | TextRetracted
    | Activity
    | Usage
    | Notice
    | NativeMessage
    | Stopped
    | Failure
)
