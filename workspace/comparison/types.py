"""The JSON that `compare_lanes` returns. docs/comparison.md specifies each field."""

from typing import Literal, TypeAlias

from typing_extensions import TypedDict

from workspace.comparison.conversation_types import AlignedConversation
from workspace.run_types import SerializedVerdict

CellState: TypeAlias = Literal["value", "unparsed", "absent", "called", "other-turn", "no-call"]


class Proportion(TypedDict):
    """`count` out of `of`, with the bounds of its Wilson interval."""

    count: int
    of: int
    low: float
    high: float


class ColumnProportion(Proportion):
    column: int


class ArgumentValue(TypedDict):
    """`text` is the argument's JSON, or null if the call omits the argument."""

    pointer: str
    text: str | None


class BehaviourSummary(Proportion):
    """A group of lanes that made the same calls."""

    summary: str
    departure: str | None
    values: list[ArgumentValue]
    valid: bool
    verdict: SerializedVerdict
    lanes: list[str]
    columns: list[ColumnProportion]


class ComparedColumn(TypedDict):
    column: int
    label: str
    attempts: int
    answered: int


class CellValue(TypedDict):
    state: CellState
    text: str
    count: int
    odd: bool
    invalid: bool


class MatrixCell(TypedDict):
    """`others` counts the lanes whose values are omitted from `values`."""

    values: list[CellValue]
    others: int


class MatrixRow(TypedDict):
    """One argument of one call, or the call itself if `pointer` is null."""

    slot: int
    message: int
    turn: int
    tool: str
    call: int
    pointer: str | None
    agree: bool
    cells: list[MatrixCell]


class ArgumentMatrix(TypedDict):
    rows: list[MatrixRow]
    omitted: int


class AlignedCall(TypedDict):
    """`differs` lists the pointers of the arguments that differ from the reference behaviour."""

    turn: int
    call: int
    slot: int
    differs: list[str]


class Comparison(TypedDict):
    """`calls` is keyed by lane id."""

    finding: str
    lanes_sharing_state: list[str]
    agree: bool | None
    columns: list[ComparedColumn]
    behaviours: list[BehaviourSummary]
    matrix: ArgumentMatrix
    calls: dict[str, list[AlignedCall]]
    conversation: AlignedConversation | None
