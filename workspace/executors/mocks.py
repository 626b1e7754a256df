"""The executor of a spec's mock results."""

from workspace.comparison import to_canonical_json
from workspace.executors.interface import ToolExecutor
from workspace.executors.tool_results import convert_result_input
from workspace.llm.types import ToolCall, ToolResult
from workspace.spec.models import MockResultRule


class MockExecutor(ToolExecutor):
    def __init__(self, rules_by_tool: dict[str, list[MockResultRule]]) -> None:
        self._rules_by_tool = rules_by_tool

    def handles_call(self, call: ToolCall) -> bool:
        return bool(call.valid) and call.kind != "approval" and call.name in self._rules_by_tool

    def find_result(self, call: ToolCall) -> ToolResult | None:
        """Return the result of the first rule whose `when` matches the arguments of `call`."""
        if not self.handles_call(call):
            return None
        arguments = call.arguments if isinstance(call.arguments, dict) else {}
        for rule in self._rules_by_tool[call.name]:
            matched_arguments = {name: arguments[name] for name in rule.when if name in arguments}
            if to_canonical_json(matched_arguments) == to_canonical_json(rule.when):
                return convert_result_input(call, rule)
        return None
