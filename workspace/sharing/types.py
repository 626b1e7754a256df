"""The JSON form of an exported or shared run, and of a share link."""

from datetime import datetime
from typing import NotRequired
from uuid import UUID

from typing_extensions import TypedDict

from workspace.common.json_text import Json, JsonObject
from workspace.comparison.types import Comparison
from workspace.run_types import (
    BaseTurn,
    LaneIdentity,
    LaneResult,
    ReplayReport,
    SerializedCallState,
    SerializedMessage,
    SerializedResponse,
    SerializedToolResult,
    SerializedVerdict,
)


class ExportedTurn(BaseTurn):
    """`request` is the request's body. Only an export has `response`, `raw` and `native`."""

    request: NotRequired[JsonObject]
    response: NotRequired[SerializedResponse | None]
    raw: NotRequired[str]
    native: NotRequired[Json]


class ExportedCall(TypedDict):
    """`turn` is an index into the lane's `turns`, and `call` is the id of one of its calls."""

    turn: int
    call: str


class ExportedSession(TypedDict):
    """The calls that produced the lane's state, and the unsent results of its last turn."""

    executed_calls: list[ExportedCall]
    call_states: dict[str, SerializedCallState]
    replay: ReplayReport | None


class ExportedLane(LaneIdentity, LaneResult):
    """`id` is the lane's URL fragment. `pending` holds the messages that its next turn adds."""

    verdict: SerializedVerdict
    pending: list[SerializedMessage] | None
    turns: list[ExportedTurn]
    session: NotRequired[ExportedSession]


class ExportedAnswer(TypedDict):
    """A tool result that is in no turn yet. `result` is null if the call has not returned."""

    round: int
    call: str
    result: SerializedToolResult | None


class ExportedRun(TypedDict):
    """A run with credentials and private URLs redacted."""

    format: str
    version: int
    title: str
    created: str
    raw_fields_withheld: bool
    spec: JsonObject
    lanes: list[ExportedLane]
    answers: list[ExportedAnswer]


class PackedRun(TypedDict):
    """An `ExportedRun` in which `{"$content": index}` replaces each repeated value."""

    format: str
    version: int
    title: Json
    created: str
    raw_fields_withheld: bool
    spec: JsonObject
    lanes: list[JsonObject]
    answers: Json
    content: list[Json]


class RunSnapshotData(TypedDict):
    """The `data` of a snapshot whose `kind` is `run`."""

    run: ExportedRun
    comparison: Comparison


class ShareLinkFields(TypedDict):
    id: UUID
    kind: str
    title: str
    run: UUID | None
    created: datetime
    expires: datetime | None


class SerializedShareLink(ShareLinkFields):
    url: str
