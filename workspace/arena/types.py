"""The JSON form of battles, queues and the leaderboard.

The `Blind*` types are the allow-list of what a voter sees before voting. They deliberately do not
extend the run types, so that a field added to a lane cannot reach a voter.
"""

from typing import Literal, NotRequired, TypeAlias

from typing_extensions import TypedDict

from workspace.arena.outcomes import Winner
from workspace.common.json_text import Json, JsonObject
from workspace.comparison.conversation_types import AlignedConversation
from workspace.run_types import SerializedProblem, SerializedVerdict

PoolOrigin: TypeAlias = Literal["configured", "chosen", "demo", "unchosen"]


class QuestionMessage(TypedDict):
    role: Literal["user", "assistant", "tool"]
    text: str


class BattleQuestion(TypedDict):
    """The request that both sides received."""

    system: str
    messages: list[QuestionMessage]
    tools: list[JsonObject]


class BlindCall(TypedDict):
    """A tool call in canonical form.

    In a battle, `differs` has the pointers of the arguments that differ from the other side's
    call, and `unmatched` is true if the other side has no such call.
    """

    name: str
    arguments: Json
    arguments_text: str
    valid: bool | None
    problems: list[SerializedProblem]
    differs: NotRequired[list[str]]
    unmatched: NotRequired[bool]


class BlindText(TypedDict):
    text: str


class BlindUserMessage(TypedDict):
    role: Literal["user"]
    parts: list[BlindText]
    simulated: NotRequired[bool]


class BlindToolResult(TypedDict):
    name: str
    content: Json
    is_error: bool


class BlindToolMessage(TypedDict):
    role: Literal["tool"]
    results: list[BlindToolResult]


class BlindTurn(TypedDict):
    input: list[BlindUserMessage | BlindToolMessage]
    text: str
    tool_calls: list[BlindCall]
    inherited: NotRequired[str]


class BlindAnswer(TypedDict):
    turns: list[BlindTurn]
    verdict: SerializedVerdict


class BlindAnswers(TypedDict):
    a: BlindAnswer
    b: BlindAnswer


class BattleTask(TypedDict):
    """A built-in task. `look_for` describes a correct answer."""

    id: str
    title: str
    look_for: str


class BattleContent(TypedDict):
    """A void battle has `reason`. Any other has `answers` once both sides have finished."""

    id: str
    kind: str
    task: BattleTask | None
    simulated: bool
    question: BattleQuestion
    reason: NotRequired[str]
    answers: NotRequired[BlindAnswers]
    conversation: NotRequired[AlignedConversation]  # only if the answers have several turns


class BlindBattle(BattleContent):
    """A battle as any voter sees it before voting."""

    status: Literal["running", "ready", "void"]


class Contender(TypedDict):
    """One side's identity and measurements, as stored in `Battle.contenders`."""

    model: str
    label: str
    local: bool
    valid: bool | None
    duration: float | None
    cost: float | None
    void: NotRequired[bool]


class RatingChange(TypedDict):
    before: float | None
    after: float
    provisional: bool


class RevealedSide(TypedDict):
    """`duration` is in seconds, and `cost` in US dollars."""

    label: str
    local: bool
    duration: float | None
    cost: float | None
    rating: RatingChange | None


class RevealedIdentities(TypedDict, total=False):
    models: dict[Literal["a", "b"], str]
    sides: dict[Literal["a", "b"], RevealedSide]


class VoteOutcome(RevealedIdentities):
    """`unrated` is the reason that the vote is excluded from the ratings, if it is."""

    status: Literal["voted"]
    winner: Winner
    rated: bool
    unrated: str | None


class OwnerBattleFields(BattleContent):
    drawn: bool
    run: NotRequired[str]


class UnvotedBattle(OwnerBattleFields, BlindBattle):
    """A battle as its owner sees it before voting. `run` is a path, present once revealed."""


class VotedBattle(OwnerBattleFields, VoteOutcome):
    """`models` and `sides` are absent while the run has more pairs to vote on."""


SerializedBattle: TypeAlias = UnvotedBattle | VotedBattle


class QueueResult(VoteOutcome):
    """The owner's vote on one battle. `guests` counts the guests' votes by winner."""

    url: str
    guests: dict[str, int]


class QueueProgress(TypedDict):
    """`battle` is the next one to vote on."""

    status: Literal["running", "voting", "done"]
    total: int
    voted: int
    battle: BlindBattle | None


class SerializedQueue(QueueProgress):
    """`results` is present after the last vote. `reason` explains an empty queue."""

    id: str
    url: str
    title: str
    blind: bool
    run: str | None
    results: NotRequired[list[QueueResult]]
    reason: NotRequired[str]


class LeaderboardRow(TypedDict):
    """Ratings and ranks are comparable only within a `group`. `low` and `high` bound `rating`."""

    model: str
    rating: float
    low: float
    high: float
    votes: int
    wins: int
    ties: int
    losses: int
    rank: int
    group: int
    provisional: bool
    valid_rate: float | None
    median_delay: float | None
    median_cost: float | None


class WinRateMatrix(TypedDict):
    """`rates[i][j]` is model i's win rate against model j (a tie is half), or null if no votes."""

    models: list[str]
    rates: list[list[float | None]]
    votes: list[list[int]]


class Standings(TypedDict):
    models: list[LeaderboardRow]
    votes: int
    matrices: list[WinRateMatrix]


class FilterChoices(TypedDict):
    """For each filter, the labels by value."""

    toolset: dict[str, str]
    kind: dict[str, str]
    source: dict[str, str]
