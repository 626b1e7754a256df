"""Remove the vendor features and tool options that a model does not support, with notices."""

from dataclasses import fields, replace

from workspace.llm.negotiate.plan import NegotiationPlan
from workspace.llm.schema import validation
from workspace.llm.types import Features, Tool

FEATURE_TITLES = {
    "web_search": "web search",
    "web_fetch": "web fetch",
    "code_execution": "code execution",
    "file_search": "file search",
    "tool_search": "tool search",
    "programmatic": "programmatic tool calling",
    "cache_tools": "tool caching",
    "validated": "the validated mode",
    "documents": "documents",
    "remote_mcp": "remote MCP",
    "mcp_approval": "approval of remote MCP calls",
    "input_examples": "input examples",
    "namespace": "namespaces",
    "grammar": "custom tools",
}
_NO_FEATURES = Features()


def adapt_features(plan: NegotiationPlan) -> None:
    features, supported = plan.request.features, plan.capabilities.features
    if features == _NO_FEATURES:
        return
    incompatible = plan.capabilities.features_without_tools if plan.request.tools else ()
    for name in (field.name for field in fields(Features)):
        if getattr(features, name) and (name not in supported or name in incompatible):
            features = replace(features, **{name: getattr(_NO_FEATURES, name)})
            condition = " together with function tools" if name in supported else ""
            message = (
                f"This model does not support {FEATURE_TITLES[name]}{condition}, so it was omitted."
            )
            plan.record_change("unavailable", f"/features/{name}", message, features=features)
    if "mcp_approval" in supported:
        return
    for index, server in enumerate(features.remote_mcp):
        if server.require_approval:
            remaining = tuple(other for other in features.remote_mcp if other is not server)
            features = replace(features, remote_mcp=remaining)
            message = (
                f"The MCP server “{server.name}” was omitted: this provider would call it without "
                "approval. Set “require_approval” to false to allow that."
            )
            plan.record_change(
                "unavailable", f"/features/remote_mcp/{index}", message, features=features
            )


def adapt_tool_options(plan: NegotiationPlan, tool: Tool, pointer: str) -> Tool:
    supported = plan.capabilities.features
    if tool.input_examples:
        tool = _filter_input_examples(plan, tool, f"{pointer}/input_examples")
    if tool.defer_loading and not plan.request.features.tool_search:
        message = "`defer_loading` was ignored: a deferred tool is unreachable without tool search."
        plan.record_change("unavailable", f"{pointer}/defer_loading", message)
        tool = replace(tool, defer_loading=False)
    if tool.namespace and "namespace" not in supported:
        message = "This model does not support namespaces, so `namespace` was omitted."
        plan.record_change("unavailable", f"{pointer}/namespace", message)
        tool = replace(tool, namespace=None)
    if tool.grammar and "grammar" not in supported:
        message = "Custom tools are unsupported, so this is a function with a string “input”."
        description = tool.description
        if tool.grammar.definition:
            message += " Its grammar is in the description, and is not enforced."
            rule = f"`input` must follow this {tool.grammar.syntax} grammar:"
            description = f"{description}\n\n{rule}\n{tool.grammar.definition}".lstrip()
        plan.record_change("grammar-emulated", f"{pointer}/grammar", message)
        tool = replace(tool, grammar=None, description=description)
    return tool


def _filter_input_examples(plan: NegotiationPlan, tool: Tool, pointer: str) -> Tool:
    valid_examples = []
    for index, example in enumerate(tool.input_examples):
        if errors := validation.find_problems(tool.parameters, example):
            location = f" at {errors[0].pointer}" if errors[0].pointer else ""
            message = (
                f"This example was omitted because it violates the schema{location}: "
                f"{errors[0].message}"
            )
            plan.record_change("example-invalid", f"{pointer}/{index}", message)
        else:
            valid_examples.append(example)
    if valid_examples and "input_examples" not in plan.capabilities.features:
        plan.record_change(
            "unavailable",
            pointer,
            "This model does not support `input_examples`, so they were omitted.",
        )
        valid_examples = []
    return replace(tool, input_examples=tuple(valid_examples))
