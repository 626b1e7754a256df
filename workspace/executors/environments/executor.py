"""The executor of an environment's tools: one instance of its class for each lane."""

from contextlib import AbstractContextManager

from workspace.common.json_text import Json
from workspace.connections.environment_definitions import EnvironmentDefinition
from workspace.executors.environments.pool import EnvironmentInstance, EnvironmentPool
from workspace.executors.interface import CallOutcome, SessionContext, SessionExecutor, ToolSession
from workspace.llm.types import ToolCall, ToolResult
from workspace.spec.models import EnvironmentSettings


class _EnvironmentSession(ToolSession):
    def __init__(self, instance: EnvironmentInstance) -> None:
        self._instance = instance

    @property
    def state(self) -> Json:
        return self._instance.state

    def pin(self) -> AbstractContextManager[None]:
        return self._instance.pin()

    async def start(self) -> None:
        await self._instance.start()

    async def call(self, call: ToolCall) -> CallOutcome:
        response = await self._instance.call(call.name, call.arguments)
        result = ToolResult(
            call.id, call.name, response.content, response.is_error, redactions=response.redactions
        )
        return CallOutcome(result, response.traceback)

    def close(self) -> None:
        self._instance.close()


class EnvironmentExecutor(SessionExecutor):
    scope = "lane"
    reports_state = True
    shares_approval = False

    def __init__(
        self,
        pool: EnvironmentPool,
        definition: EnvironmentDefinition,
        settings: EnvironmentSettings,
    ) -> None:
        super().__init__(settings.tools or ())
        self.name = definition.name
        self.auto_approve = definition.auto_approve
        self._pool, self._definition, self._config = pool, definition, settings.config

    def open_session(self, context: SessionContext) -> ToolSession:
        instance = self._pool.create_instance(self._definition, self._config, group=context.run_id)
        instance.on_lost = context.on_lost
        return _EnvironmentSession(instance)
