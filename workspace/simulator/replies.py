"""Generate a simulated model's reply to a request."""

import hashlib
from dataclasses import replace
from datetime import date

from workspace.common import json_text
from workspace.common.json_text import JsonObject
from workspace.common.text import truncate_text
from workspace.llm.dialects.encoding import serialize_content
from workspace.llm.schema.validation import find_problems
from workspace.llm.types import (
    AssistantMessage,
    Reply,
    Request,
    Text,
    Tool,
    ToolCall,
    ToolMessage,
    ToolResult,
    UserMessage,
)
from workspace.simulator.arguments import ArgumentGenerator
from workspace.simulator.auxiliary_replies import generate_auxiliary_text
from workspace.simulator.prompts import ParsedPrompt, extract_keywords
from workspace.simulator.simulated_models import ModelBehavior

MAX_CALLS = 8
MAX_QUOTED_LENGTH = 300
# The score of a keyword match in a tool's name. A match in its description or parameters scores 1.
NAME_WEIGHT = 2

NO_CALL_TEXT = (
    "None of the tools fits this, so I make no call. I am a simulated model and know nothing "
    "else: connect a real one for a real answer."
)


def _score_tool(tool: Tool, stems: set[str]) -> tuple[set[str], int]:
    name_matches = extract_keywords(tool.name) & stems
    tool_text = " ".join([tool.description, *tool.parameters.get("properties", ())])
    text_matches = extract_keywords(tool_text) & stems - name_matches
    return name_matches | text_matches, NAME_WEIGHT * len(name_matches) + len(text_matches)


def _select_tools(
    request: Request, prompt: ParsedPrompt, behavior: ModelBehavior
) -> list[tuple[Tool, int]]:
    """Return the tools to call, each with the prompt offset of the keywords that selected it."""
    choice = request.tool_choice
    allowed = (choice.name,) if choice.name else choice.allowed
    tools = [tool for tool in request.tools if not allowed or tool.name in allowed]
    if choice.mode == "none":
        return []
    chosen: list[tuple[Tool, int]] = []
    stems = set(prompt.keywords)
    min_score = 0 if choice.mode == "required" else 1 if behavior.fills_optionals else NAME_WEIGHT
    while tools and len(chosen) < MAX_CALLS:
        best = max(tools, key=lambda tool: _score_tool(tool, stems)[1])
        matches, score = _score_tool(best, stems)
        if score < min_score:
            break
        chosen.append(
            (best, prompt.find_first_offset(matches & extract_keywords(best.name) or matches))
        )
        # A further tool is selected only if its name matches a keyword that is still unused.
        stems -= matches
        tools = [tool for tool in tools if tool is not best and extract_keywords(tool.name) & stems]
        min_score = NAME_WEIGHT
    return sorted(chosen, key=lambda pair: pair[1])


def _generate_argument_sets(
    tool: Tool, prompt: ParsedPrompt, behavior: ModelBehavior, start: int
) -> list[JsonObject]:
    if tool.grammar:
        return [{"input": prompt.text}]
    if tool.strict:
        behavior = replace(behavior, copies_raw_values=False)
    first = ArgumentGenerator(tool.parameters, prompt, behavior, start, 0)
    calls = [first.generate_arguments()]
    for series_index in range(1, min(first.series_length, MAX_CALLS)):
        calls.append(
            ArgumentGenerator(
                tool.parameters, prompt, behavior, start, series_index
            ).generate_arguments()
        )
    return [call for index, call in enumerate(calls) if call not in calls[:index]]


def _generate_calls(
    request: Request, prompt: ParsedPrompt, behavior: ModelBehavior
) -> list[ToolCall]:
    calls: list[ToolCall] = []
    for tool, start in _select_tools(request, prompt, behavior):
        for arguments in _generate_argument_sets(tool, prompt, behavior, start):
            seed = f"{request.model} {len(request.messages)} {len(calls)}"
            call_id = "call_" + hashlib.sha256(seed.encode()).hexdigest()[:12]
            if tool.grammar:
                calls.append(ToolCall(call_id, tool.name, arguments, prompt.text, kind="custom"))
            else:
                calls.append(ToolCall(call_id, tool.name, arguments, json_text.dumps(arguments)))
    return calls[:MAX_CALLS]


def _format_result(result: ToolResult) -> str:
    text = serialize_content(result.content)
    text = " ".join(truncate_text(text, MAX_QUOTED_LENGTH).replace("`", "'").split())
    return f"`{result.name}` {'failed with' if result.is_error else 'returned'} `{text}`."


def generate_reply(request: Request, behavior: ModelBehavior, today: date) -> Reply:
    if auxiliary_text := generate_auxiliary_text(request):
        return Reply("end", auxiliary_text)
    user_indexes = [
        index for index, message in enumerate(request.messages) if isinstance(message, UserMessage)
    ]
    user_message, *later_messages = (
        request.messages[user_indexes[-1] :] if user_indexes else [UserMessage(())]
    )
    parts = user_message.parts if isinstance(user_message, UserMessage) else ()
    prompt = ParsedPrompt("\n".join(part.text for part in parts if isinstance(part, Text)), today)
    previous_calls = [
        call
        for message in later_messages
        if isinstance(message, AssistantMessage)
        for call in message.tool_calls
    ]
    results = [
        result
        for message in later_messages
        if isinstance(message, ToolMessage)
        for result in message.results
    ]

    schemas = {tool.name: tool.parameters for tool in request.tools}
    if any(find_problems(schemas.get(call.name, {}), call.arguments) for call in previous_calls):
        # After an invalid call, generate correctly typed values.
        behavior = replace(behavior, copies_raw_values=False)
    planned_calls = _generate_calls(request, prompt, behavior)
    completed = [(call.name, call.arguments) for call in previous_calls]
    calls = [call for call in planned_calls if (call.name, call.arguments) not in completed]
    if request.tool_choice.mode == "required":
        calls = calls or planned_calls

    if calls:
        calls = calls if request.parallel else calls[:1]
        text = ""
        names = " and ".join(dict.fromkeys(call.name for call in calls))
        reasoning = f"The request fits {names}. I will take the arguments from its wording."
    elif request.response_format:
        schema = request.response_format.schema or {}
        typed_behavior = replace(behavior, copies_raw_values=False)
        text = json_text.dumps(
            ArgumentGenerator(schema, prompt, typed_behavior, 0, 0).generate_arguments()
        )
        reasoning = "The answer must be JSON."
    elif results:
        text = "\n\n".join(map(_format_result, results[-MAX_CALLS:]))
        reasoning = "The results are in, so I can answer."
    else:
        text, reasoning = NO_CALL_TEXT, "No tool that I may use fits the request."
    return Reply(
        stop="tool_calls" if calls else "end",
        text=text,
        reasoning=reasoning
        if behavior.emits_reasoning and request.reasoning_effort != "none"
        else "",
        tool_calls=tuple(calls),
    )
