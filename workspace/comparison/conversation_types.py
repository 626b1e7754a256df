"""The JSON of the side-by-side conversation view. docs/comparison.md specifies each field."""

from typing import Literal, TypeAlias

from typing_extensions import TypedDict

RowKind: TypeAlias = Literal["message", "call", "reply"]
CellDifference: TypeAlias = Literal[
    "arguments", "extra", "missing", "moved", "other-turn", "ending", "unreached"
]


class ConversationRow(TypedDict):
    """`title` names a message or a tool. `text` is a user message that no lane got differently."""

    kind: RowKind
    message: int
    title: str
    text: str | None
    agree: bool


class ConversationCell(TypedDict):
    """A lane's content in one row, as indexes into its turns."""

    row: int
    input: list[int] | None  # a user message: [turn, message]
    turns: list[int]  # the turns whose text is in this cell
    call: list[int] | None  # [turn, call]
    results: list[list[int]]  # each is [turn, message, result]
    difference: CellDifference | None


class LaneLayout(TypedDict):
    """`turn_ids` has an entry for each aligned turn: its id, or null in an export or a ballot."""

    turn_ids: list[str | None]
    is_streaming: bool  # the last turn is incomplete, so its calls have no cells
    cells: list[ConversationCell]


class CollapsedRange(TypedDict):
    """The rows from `start` to `end`, exclusive."""

    start: int
    end: int
    summary: str


class StateValue(TypedDict):
    """`text` is truncated JSON, or null if the state has no value at the pointer."""

    text: str | None
    differs: bool


class LaneStateDiff(TypedDict):
    """`values` has one entry for each of `StateDiff.pointers`."""

    differs: bool
    values: list[StateValue]


class StateDiff(TypedDict):
    """`lanes` is keyed by lane id, and has only the lanes with a final state."""

    pointers: list[str]
    is_truncated: bool
    lanes: dict[str, LaneStateDiff]


class AlignedConversation(TypedDict):
    """`lanes` is keyed by lane id. `rows` and `lanes` are empty if the run exceeds the limits."""

    rows: list[ConversationRow]
    lanes: dict[str, LaneLayout]
    collapsed: list[CollapsedRange]
    first_divergence: int | None
    diverging_labels: str
    states: StateDiff | None
