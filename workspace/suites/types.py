"""JSON types of saved suites, cost estimates and tests built from a run."""

from typing_extensions import TypedDict

from workspace.common.json_text import Json, JsonObject
from workspace.runs.estimates import CostRange


class SuiteListItem(TypedDict):
    """A saved suite without its source. `cases` is the case count."""

    id: str
    url: str
    title: str
    file: str
    cases: int
    version: int


class SuiteDetail(SuiteListItem):
    """A saved suite. `models` holds column labels.

    `mcp` is true if it uses MCP servers or an environment.
    """

    models: list[str]
    repeats: int
    source: str
    mcp: bool


class SuiteChangePreview(TypedDict):
    """The proposed `source`, the `version` that it would replace, and their unified diff."""

    source: str
    version: int
    diff: list[str]


class SuiteEstimate(CostRange):
    """`cost` is for one turn per step, and `cost_high` for `max_turns` turns."""

    attempts: int
    max_requests: int


class ExpectationOption(TypedDict):
    """One possible `expect` for a run. `by` holds the labels of the valid lanes that meet it."""

    summary: str
    by: list[str]


class ExpectationCandidate(ExpectationOption):
    """`spec` contains the expectations, and `expect` is the one for the whole conversation.

    `lanes` is empty if it was not derived from a lane.
    """

    expect: Json
    lanes: list[str]
    spec: JsonObject


class CandidateTest(ExpectationOption):
    """`source` is a suite file with one case."""

    source: str


class ExperimentGoal(ExpectationOption):
    """`tools` names the expected tools. `argument` is the first mismatch, as [tool, name]."""

    expect: Json
    tools: list[str]
    argument: list[str] | None


class GeneratedCode(TypedDict):
    """Source code that sends one column's request and runs its tool loop."""

    python: str
    typescript: str
    curl: str
