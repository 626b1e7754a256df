"""The JSON form of a run, as the API returns it and as docs/live-protocol.md specifies it.

These are TypedDicts because runs are streamed, patched and stored as JSON: typing them adds no
conversion. Pydantic derives the API's schemas from them, which on Python 3.11 requires the
`TypedDict` of `typing_extensions`.
"""

from collections.abc import Sequence
from typing import Literal, NotRequired, TypeAlias

from typing_extensions import ReadOnly, TypedDict

from workspace.common.json_text import Json, JsonObject
from workspace.llm.types import CallKind, ErrorKind, Stop

RunStatus: TypeAlias = Literal["running", "done"]
RunOutcome: TypeAlias = Literal["running", "error", "invalid", "missed", "cancelled", "ok"]
RunKind: TypeAlias = Literal["compare", "battle", "suite", "capture"]
LaneStatus: TypeAlias = Literal["queued", "running", "done", "failed", "cancelled", "interrupted"]
Validity: TypeAlias = Literal["no_call", "valid", "fixed", "invalid"]
VerdictCode: TypeAlias = Literal[
    "queued",
    "running",
    "cancelled",
    "interrupted",
    "error",
    "rejected",
    "malformed_call",
    "passed",
    "failed",
    "unjudged",
    "truncated",
    "refused",
    "paused",
    Validity,
]
VerdictTone: TypeAlias = Literal["", "accent", "good", "warn", "bad"]


class SerializedVerdict(TypedDict):
    """A lane's result in one word. A null `icon` is rendered as a spinner."""

    code: VerdictCode
    label: str
    tone: VerdictTone
    icon: str | None


class SerializedError(TypedDict):
    kind: ErrorKind
    message: str


class SerializedNotice(TypedDict):
    code: str
    pointer: str
    message: str
    level: Literal["change", "advice", "refusal"]
    suggestion: str


class SerializedProblem(TypedDict):
    """A schema violation. `pointer` is relative to the call's arguments."""

    pointer: str
    rule: str
    message: str


class SerializedCall(TypedDict):
    """`arguments` is null unless `arguments_text` is JSON. `valid` is null while streaming."""

    id: str
    name: str
    arguments: Json
    arguments_text: str
    valid: bool | None
    problems: list[SerializedProblem]
    kind: CallKind


class SerializedActivity(TypedDict):
    kind: str
    summary: str
    detail: Json


class SerializedUsage(TypedDict):
    """Token counts. `input` includes cached tokens, and `output` includes reasoning."""

    input: int
    output: int


class SerializedUsageDetails(TypedDict):
    """`cost` is in US dollars, and null unless the provider reports it."""

    cache_read: int
    cache_write: int
    reasoning: int
    cost: float | None


class SerializedText(TypedDict):
    text: str
    type: Literal["text"]


class SerializedImage(TypedDict):
    url: str
    type: Literal["image"]


class SerializedToolResult(TypedDict):
    call_id: str
    name: str
    content: Json
    is_error: bool
    images: list[SerializedImage]
    redactions: NotRequired[list[str]]
    shared_state: NotRequired[Literal["session", "server"]]  # see `ToolResult`


class SerializedUserMessage(TypedDict):
    parts: list[SerializedText | SerializedImage]
    role: Literal["user"]
    simulated: NotRequired[bool]  # true if the run's simulated user wrote it, and otherwise absent


class SerializedToolMessage(TypedDict):
    results: list[SerializedToolResult]
    role: Literal["tool"]


# The messages that a turn adds to the conversation before the model replies.
SerializedMessage: TypeAlias = SerializedUserMessage | SerializedToolMessage


class SerializedCallState(TypedDict):
    """A call whose result has not been sent yet: `result` if it is done, `error` if it failed."""

    status: Literal["running", "failed", "done"]
    result: NotRequired[SerializedToolResult]
    error: NotRequired[str]


class ReplayDifference(TypedDict):
    """A call whose result changed when it was replayed. Both results are excerpts."""

    call_id: str
    name: str
    original: str
    replayed: str


class ReplayReport(TypedDict):
    """`differences` has the first 20 of `difference_count`."""

    call_count: int
    difference_count: int
    differences: list[ReplayDifference]


class ToolTraceback(TypedDict):
    """`call_id` is null for the failure that ended the lane."""

    call_id: str | None
    text: str


class ExecutedCall(TypedDict):
    """The ids of a turn and of its call. Regenerate may have replaced the turn."""

    turn: str
    call: str


class SerializedSession(TypedDict):
    """The tool state that belongs to one lane. `executed_calls` have produced it, in order.

    `lost_reason` is set once the state is gone. `tracebacks` is empty for a member.
    """

    lost_reason: str | None
    executed_calls: list[ExecutedCall]
    replay: ReplayReport | None
    tracebacks: list[ToolTraceback]


class StoredSession(TypedDict):
    """The value of `Lane.session`."""

    id: str  # of the open `SessionGroup`, or empty
    process: str  # the process that holds that group
    executed: list[list[str]]  # the turn id and the call id of each executed call, in order
    lost_reason: str | None
    has_state: bool  # whether `Lane.state` matches the conversation
    turn: str  # the id of the turn that `calls` belongs to
    calls: dict[str, SerializedCallState]
    approved_call: str | None  # the id of the call that the queued lane executes first
    is_replay_approved: bool
    replay: ReplayReport | None
    tracebacks: list[ToolTraceback]


class SharedCall(TypedDict):
    """`round` and `key` identify the call's `Answer`. `summary` is its name and arguments."""

    round: int
    key: str
    summary: str


class StoredSharedSession(TypedDict):
    """A value of `Run.shared_sessions`."""

    id: str  # of the open `SharedSession`
    process: str  # the process that holds it
    executed: list[SharedCall]
    lost_reason: str | None
    is_replay_approved: bool
    replay: ReplayReport | None


class SerializedSharedSession(TypedDict):
    """The MCP sessions that the run's lanes share, once one was lost or replayed.

    A replay executes `call_count` calls, of which `call_summaries` lists the first 20.
    """

    lost_reason: str | None
    call_count: int
    call_summaries: list[str]
    replays: list[ReplayReport]


class ReplyContent(TypedDict):
    """`stop` is null while the reply streams."""

    stop: Stop | None
    text: str
    reasoning: str
    refusal: str
    tool_calls: list[SerializedCall]
    activities: list[SerializedActivity]
    notices: list[SerializedNotice]
    # The indexes of `tool_calls` as they sorted before redaction, if it changed their order.
    call_order: NotRequired[list[int]]


class StoredUsage(SerializedUsage, SerializedUsageDetails):
    pass


class StoredReply(ReplyContent):
    """The value of `Turn.reply`."""

    usage: StoredUsage | None
    error: JsonObject | None
    native: None


class BaseTurn(ReplyContent):
    """The fields of a turn that an export also has. Durations are in seconds."""

    inherited: str | None  # in a fork: the model that produced this turn in the source run
    started: str
    input: list[SerializedMessage]
    usage: SerializedUsage | None
    usage_details: SerializedUsageDetails | None
    first_token: float | None
    first_call: float | None
    duration: float | None
    cost: float | None


class SerializedTurn(BaseTurn):
    """One request and its reply. Durations are in seconds, and `cost` is in US dollars."""

    id: str
    parent: str | None


class SerializedRequest(TypedDict):
    """An HTTP request as it was sent, with `key_variable` substituted for the key."""

    method: str
    url: str
    headers: dict[str, str]
    key_variable: NotRequired[str | None]
    aws_region: NotRequired[str | None]
    body: JsonObject


class SerializedResponse(TypedDict):
    """`status` is null if no response was received. `attempts` counts the requests sent."""

    status: int | None
    content_type: str
    attempts: int


AuxiliaryRole: TypeAlias = Literal["simulated_user", "judge"]


class RequestCosts(TypedDict):
    """`cost` is in US dollars, and omits the billable requests whose cost is unknown."""

    requests: int
    requests_without_cost: int
    cost: float


class AuxiliaryUsage(RequestCosts):
    """The requests of a lane's simulated user or judge. No turn's `cost` includes theirs.

    `pending` means that a request is open or, if the lane has ended, was stopped before its answer.
    """

    model: str
    status: Literal["idle", "pending", "failed"]
    highest_cost: float | None


class SimulatedUserState(AuxiliaryUsage):
    """`ended_after_turn` is the turn count at which the simulated user ended the conversation."""

    ended_after_turn: int | None
    error: str | None


class JudgeVerdict(TypedDict):
    """A model's verdict after `turn_count` turns. If `passed` is null, `reason` is its error."""

    pointer: str
    rubric: str
    step_index: int | None
    turn_count: int
    passed: bool | None
    reason: str


class JudgeState(AuxiliaryUsage):
    verdicts: list[JudgeVerdict]


class AuxiliaryState(TypedDict, total=False):
    simulated_user: SimulatedUserState
    judge: JudgeState


class LaneResult(AuxiliaryState):
    status: LaneStatus
    error: SerializedError | None
    passed: bool | None
    failures: list[str]
    waiting: list[str]  # ids of the last turn's calls that have no result
    state: NotRequired[Json]  # the last value of the environment's `get_state()`


class SerializedLaneState(LaneResult):
    """The fields of a lane that change when a turn ends."""

    call_states: dict[str, SerializedCallState]
    pending_input: list[SerializedMessage]
    has_previous_answer: bool
    can_continue: bool
    session: NotRequired[SerializedSession]
    shared_session: NotRequired[SerializedSharedSession]


class LaneIdentity(TypedDict):
    id: str
    model: str
    label: str
    column: int
    repeat: int
    simulated: bool
    local: bool


class BaseLane(LaneIdentity, LaneResult):
    """A parameter type that accepts both a `SerializedLane` and an exported lane."""

    turns: ReadOnly[Sequence[BaseTurn]]


class SerializedLane(LaneIdentity, SerializedLaneState):
    """One repeat of one column."""

    turns: list[SerializedTurn]
    notices: list[SerializedNotice]
    verdict: SerializedVerdict


class SerializedRun(TypedDict):
    id: str
    url: str
    status: RunStatus
    outcome: RunOutcome
    kind: RunKind
    title: str
    run_tools: bool
    auto_approve: bool
    isolated_servers: list[str]
    created: str
    spec: JsonObject
    lanes: list[SerializedLane]


def list_tool_results(turn: BaseTurn) -> list[SerializedToolResult]:
    """Return the tool results that were sent in `turn`'s request."""
    tool_messages = (message for message in turn["input"] if message["role"] == "tool")
    return [result for message in tool_messages for result in message["results"]]
