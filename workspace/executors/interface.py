"""The interface of everything that produces tool results: mocks, MCP servers and environments."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Literal, TypeAlias
from uuid import UUID

from workspace.common.errors import BadInput
from workspace.common.json_text import Json
from workspace.llm.types import ToolCall, ToolResult

# "run": the lanes share one session, and their identical calls in one round execute once.
# "lane": each lane has its own session, which executes all of its calls in order.
Scope: TypeAlias = Literal["run", "lane"]

CONNECTION_CHANGED_REASON = "its MCP connection was changed"


class ExecutionFailure(BadInput):
    """The executor returned no result, so the call may or may not have run.

    `traceback` may contain paths, source code and printed output. Show it only to the owner.
    """

    def __init__(self, message: str, traceback: str = "") -> None:
        super().__init__(message)
        self.traceback = traceback


class SessionLost(BadInput):
    """The session no longer exists, so the call was not executed. `reason` is a clause."""

    def __init__(self, message: str, reason: str) -> None:
        super().__init__(message)
        self.reason = reason


@dataclass(frozen=True, slots=True)
class CallOutcome:
    result: ToolResult
    traceback: str = ""  # of the exception that caused an error result; for the owner only


@dataclass(frozen=True, slots=True)
class SessionContext:
    """`on_lost` receives the reason when the session ends, as after an idle timeout."""

    run_id: UUID
    on_lost: Callable[[str], None] | None = None
    lane_id: UUID | None = None  # None for a session that the run's lanes share


class ToolSession(ABC):
    """Holds the state that calls change. Use it on the runtime's event loop."""

    is_stateful = True  # if false after a call, closing the session loses nothing

    def matches_executor(self, executor: "SessionExecutor") -> bool:
        """Return False if the connection has changed since the session was opened."""
        return True

    @property
    def state(self) -> Json:
        """The state after the last call, or None if the executor does not report one."""
        return None

    def pin(self) -> AbstractContextManager[None]:
        """Prevent eviction inside the block, which spans the provider requests between calls."""
        return nullcontext()

    async def start(self) -> None:  # noqa: B027 (optional)
        """Wait until calls can be executed, and set `state`. Cancellation has no side effect."""

    @abstractmethod
    async def call(self, call: ToolCall) -> CallOutcome:
        """Raise `SessionLost` if `call` did not run, or another `BadInput` if it may have."""

    def close(self) -> None:  # noqa: B027 (optional)
        """Discard the state and free the resources. Idempotent."""


class ToolExecutor(ABC):
    """A source of tool results for one run. Constructing it performs no I/O."""

    @abstractmethod
    def handles_call(self, call: ToolCall) -> bool: ...

    def find_result(self, call: ToolCall) -> ToolResult | None:
        """Return the result if it is known without executing anything, so without approval."""
        return None


class SessionExecutor(ToolExecutor):
    """An executor whose calls can have side effects, and therefore need approval."""

    name: str
    scope: Scope
    auto_approve = False  # the operator allows calls without approval
    reports_state = False  # its session's `state` is the lane's `state`
    shares_approval = True  # by default, an approval covers each lane that made the same call

    def __init__(self, tool_names: Iterable[str]) -> None:
        self._tool_names = frozenset(tool_names)

    @property
    def key(self) -> tuple[type, str]:
        """Identifies the executor among those of its run."""
        return type(self), self.name

    def handles_call(self, call: ToolCall) -> bool:
        return bool(call.valid) and call.kind == "function" and call.name in self._tool_names

    @abstractmethod
    def open_session(self, context: SessionContext) -> ToolSession:
        """Return a session without starting it."""


def find_executor(executors: Iterable[SessionExecutor], call: ToolCall) -> SessionExecutor | None:
    return next((executor for executor in executors if executor.handles_call(call)), None)
