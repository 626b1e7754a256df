"""Failures of an environment. A tool's own exception is an error result, not a failure."""

from workspace.executors.interface import ExecutionFailure, SessionLost


class EnvironmentFailure(ExecutionFailure):
    """The import, the constructor or `get_state` failed, or the process crashed or timed out."""


class StateLost(SessionLost):
    def __init__(self, environment_name: str, reason: str) -> None:
        message = f'The state of the environment "{environment_name}" was lost: {reason}.'
        super().__init__(message, reason)
