"""Checks a forked lane of version 0.1.0, which has no steps, state or rubric."""

from collections.abc import Sequence

from workspace.llm.types import Reply
from workspace.spec.expectations import Expectation, Trajectory, evaluate_expectation, iter_criteria
from workspace.spec.models import Spec


def is_judged_by_replies(spec: Spec) -> bool:
    """Return whether `find_fork_failures` evaluates everything that `spec` expects."""
    return not spec.steps and not any(
        criteria.state or criteria.rubric for criteria in iter_criteria(spec.expectation)
    )


def find_fork_failures(
    expectation: Expectation, replies: Sequence[Reply], inherited_count: int
) -> Sequence[str]:
    """Return the lane's failures. The first `inherited_count` replies came from another lane."""
    trajectory = Trajectory(replies[inherited_count:], replies[:inherited_count])
    return evaluate_expectation(expectation, trajectory).failures
