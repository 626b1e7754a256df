"""Pass criteria for a range of a lane's turns, evaluated on provider-neutral replies."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import NamedTuple, TypeAlias

from workspace.common.json_text import Json
from workspace.llm.types import Reply, ToolCall
from workspace.spec.bfcl import BfclExpectation
from workspace.spec.call_matching import ExpectedCall, describe_call, iter_call_failures
from workspace.spec.matchers import Matcher, preview_value

MAX_FAILURES = 20


class Rubric(NamedTuple):
    pointer: str  # into the spec, where it identifies the rubric
    text: str


class RubricVerdict(NamedTuple):
    """A judge's answer. If the judge failed, `passed` is None and `reason` is the error."""

    passed: bool | None
    reason: str


@dataclass(frozen=True, slots=True)
class Trajectory:
    """What one `expect` judges. A fork's `inherited_replies` precede the lane's `replies`."""

    replies: Sequence[Reply]
    inherited_replies: Sequence[Reply] = ()
    state: Json = None  # None: unavailable
    is_state_inherited: bool = False  # calls of inherited turns may have changed `state`
    verdicts: Mapping[str, RubricVerdict] = field(default_factory=dict)  # by rubric pointer


@dataclass(frozen=True, slots=True)
class Evaluation:
    """It failed if it has `failures`, is undecided if it has `undecided`, and otherwise passed."""

    failures: tuple[str, ...] = ()
    undecided: tuple[str, ...] = ()  # the reason for each criterion that could not be evaluated
    pending_rubrics: tuple[Rubric, ...] = ()  # those without a verdict that affect the result

    def combine(self, other: "Evaluation") -> "Evaluation":
        """Return the conjunction of both evaluations."""
        if failures := self.failures + other.failures:
            return Evaluation(failures[:MAX_FAILURES])
        return Evaluation(
            (), self.undecided + other.undecided, self.pending_rubrics + other.pending_rubrics
        )


_PASSED = Evaluation()


@dataclass(frozen=True, slots=True)
class Criteria:
    """One `expect` object. It is met if all its fields are."""

    calls: tuple[ExpectedCall, ...] | None = None  # None: any valid calls, or none
    ordered: bool = False
    extra_calls: bool = False
    forbidden: tuple[ExpectedCall, ...] = ()
    text: Matcher | None = None
    state: Matcher | None = None
    rubric: Rubric | None = None
    any_of: tuple["Expectation", ...] = ()

    @property
    def tool_names(self) -> tuple[str, ...]:
        """The tools of the expected calls, with those of required calls first."""
        calls = sorted(self.calls or (), key=lambda call: call.optional)
        alternative_names = (name for option in self.any_of for name in option.tool_names)
        return (*(call.name for call in calls), *alternative_names)

    def find_failures(self, replies: Sequence[Reply]) -> tuple[str, ...]:
        """Return the failures that `replies` show without a state or a judge."""
        return evaluate_expectation(self, Trajectory(replies)).failures


Expectation: TypeAlias = Criteria | BfclExpectation


def iter_criteria(expectation: Expectation | None) -> Iterator[Criteria]:
    """Yield `expectation` and its alternatives, at any depth."""
    if isinstance(expectation, Criteria):
        yield expectation
        for alternative in expectation.any_of:
            yield from iter_criteria(alternative)


def list_tool_names(expectations: Iterable[Expectation | None]) -> list[str]:
    return [name for expectation in expectations if expectation for name in expectation.tool_names]


def evaluate_expectation(expectation: Expectation, trajectory: Trajectory) -> Evaluation:
    """Inherited replies can supply expected calls, but never cause a failure."""
    if isinstance(expectation, BfclExpectation):
        return _evaluate_bfcl(expectation, trajectory)
    if not trajectory.replies:
        return Evaluation(("The model did not answer.",))
    reply_failures = tuple(islice(_iter_reply_failures(trajectory.replies), MAX_FAILURES))
    evaluation = Evaluation(reply_failures).combine(_evaluate_criteria(expectation, trajectory))
    last = trajectory.replies[-1]
    # An empty reply truncated by the token limit is not evidence that the model chose no call.
    if last.stop == "length" and (evaluation.failures or not (last.text or last.tool_calls)):
        return Evaluation((*evaluation.failures, "The reply was cut off at the token limit."))
    return evaluation


def _list_valid_calls(replies: Sequence[Reply]) -> list[ToolCall]:
    return [call for reply in replies for call in reply.tool_calls if call.valid]


def _evaluate_bfcl(expectation: BfclExpectation, trajectory: Trajectory) -> Evaluation:
    """BFCL judges one reply: the lane's first, or the first inherited one with a valid call."""
    failures = expectation.find_failures(trajectory.replies)
    for reply in trajectory.inherited_replies if trajectory.replies else ():
        if calls := _list_valid_calls([reply]):
            inherited_reply = replace(reply, tool_calls=tuple(calls))
            return Evaluation(min(failures, expectation.find_failures([inherited_reply]), key=len))
    return Evaluation(failures)


def _iter_reply_failures(replies: Sequence[Reply]) -> Iterator[str]:
    """Yield the failures that no expectation accepts."""
    for reply in replies:
        if reply.error:
            yield f"The provider reported: {reply.error.message}"
        if any(notice.code == "leaked-call" for notice in reply.notices):
            yield "The model wrote a call as text, which was not parsed: see `text_format`."
    for reply in replies:
        yield from (_describe_invalid_call(call) for call in reply.tool_calls if not call.valid)


def _describe_invalid_call(call: ToolCall) -> str:
    details = "; ".join(
        f"{problem.pointer} {problem.message}".strip().rstrip(".") for problem in call.problems[:3]
    )
    return f"The call to {call.name} is invalid{': ' + details if details else ''}."


def _evaluate_criteria(criteria: Criteria, trajectory: Trajectory) -> Evaluation:
    evaluation = Evaluation(tuple(islice(_iter_failures(criteria, trajectory), MAX_FAILURES)))
    if criteria.state:
        evaluation = evaluation.combine(_evaluate_state(criteria.state, trajectory))
    if criteria.rubric:
        evaluation = evaluation.combine(_evaluate_rubric(criteria.rubric, trajectory))
    if criteria.any_of:
        evaluation = evaluation.combine(_evaluate_alternatives(criteria.any_of, trajectory))
    return evaluation


def _iter_failures(criteria: Criteria, trajectory: Trajectory) -> Iterator[str]:
    calls = [call for reply in trajectory.replies for call in reply.tool_calls]
    for call in calls if criteria.forbidden else ():
        if any(entry.matches_call(call) for entry in criteria.forbidden):
            yield f"The call to {describe_call(call)} is forbidden."
    if criteria.calls is not None:
        inherited_calls = _list_valid_calls(trajectory.inherited_replies)
        yield from iter_call_failures(
            criteria.calls,
            inherited_calls + calls,
            ordered=criteria.ordered,
            exempt_count=len(inherited_calls) + (len(calls) if criteria.extra_calls else 0),
        )
    if criteria.text:
        text = trajectory.replies[-1].text.strip()
        for difference in criteria.text.iter_differences(text, ""):
            yield f"The final text: {difference}."


def _evaluate_state(matcher: Matcher, trajectory: Trajectory) -> Evaluation:
    if trajectory.state is None:
        reason = "The state is unavailable: it was lost, or `get_state()` returned no value."
        return Evaluation(undecided=(reason,))
    differences = tuple(
        f"The state{' at ' if difference.startswith('/') else ': '}{difference}."
        for difference in islice(matcher.iter_differences(trajectory.state, ""), MAX_FAILURES)
    )
    if differences and trajectory.is_state_inherited:
        reason = f"{differences[0]} Inherited calls may be the cause, so it was not judged."
        return Evaluation(undecided=(reason,))
    return Evaluation(differences)


def _evaluate_rubric(rubric: Rubric, trajectory: Trajectory) -> Evaluation:
    verdict = trajectory.verdicts.get(rubric.pointer)
    subject = f"The rubric {preview_value(rubric.text)}"
    if verdict is None:
        return Evaluation(undecided=(f"{subject} has no verdict.",), pending_rubrics=(rubric,))
    if verdict.passed is None:
        return Evaluation(undecided=(f"{subject} was not judged: {verdict.reason}",))
    if verdict.passed:
        return _PASSED
    return Evaluation((f"{subject} was not met (model-judged): {verdict.reason}",))


def _evaluate_alternatives(
    alternatives: Sequence[Expectation], trajectory: Trajectory
) -> Evaluation:
    failed: list[tuple[int, tuple[str, ...]]] = []
    undecided = _PASSED
    for number, alternative in enumerate(alternatives, 1):
        if isinstance(alternative, BfclExpectation):
            evaluation = _evaluate_bfcl(alternative, trajectory)
        else:
            evaluation = _evaluate_criteria(alternative, trajectory)
        if evaluation == _PASSED:
            return _PASSED
        if evaluation.failures:
            failed.append((number, evaluation.failures))
        else:
            undecided = undecided.combine(evaluation)
    if undecided != _PASSED:
        return undecided
    number, failures = min(failed, key=lambda pair: len(pair[1]))
    summary = f"No alternative of `any_of` passed. The closest is {number} of {len(alternatives)}"
    return Evaluation((f"{summary}: {failures[0]}", *failures[1:]))
