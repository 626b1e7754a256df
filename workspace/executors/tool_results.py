"""Build tool results from user input or a call's validation errors."""

import hashlib

from workspace.comparison import to_canonical_json
from workspace.llm.types import Image, ToolCall, ToolResult
from workspace.spec.models import ToolResultInput


def compute_call_key(call: ToolCall) -> str:
    """Hash the name and arguments, so equal calls share a result. Approvals never share one."""
    arguments = call.arguments_text if call.arguments is None else call.arguments
    identity = call.id if call.kind == "approval" else None
    serialized = to_canonical_json([call.name, arguments, identity])
    return hashlib.sha256(serialized.encode(errors="surrogatepass")).hexdigest()


def convert_result_input(call: ToolCall, result: ToolResultInput) -> ToolResult:
    failed = result.error is not None
    content = result.error if failed else result.result
    if not result.model_fields_set & {"result", "error"}:
        content = ""
    return ToolResult(call.id, call.name, content, failed, tuple(map(Image, result.images)))


def build_validation_error_result(call: ToolCall) -> ToolResult:
    """Return an error result that lists the validation errors of `call` for the model."""
    problems = " ".join(
        f"At {problem.pointer}: {problem.message}" if problem.pointer else problem.message
        for problem in call.problems
    )
    content = f"The call was not run, because it is invalid. {problems} Correct it and call again."
    return ToolResult(call.id, call.name, content, is_error=True)
