"""Adapt `response_format` to strict mode or emulate it by prompt, and validate the answer."""

from collections.abc import Iterator
from dataclasses import replace

from workspace.common import json_text
from workspace.common.json_text import JsonObject
from workspace.common.limits import MAX_INLINED_CHARACTERS
from workspace.llm.negotiate.plan import NegotiationPlan
from workspace.llm.schema import validation
from workspace.llm.schema.adaptation import adapt_schema
from workspace.llm.schema.cache import get_memo
from workspace.llm.schema.legacy import get_conversion
from workspace.llm.types import Notice, Request, ResponseFormat, Text, UserMessage

_POINTER = "/response_format"
_INSTRUCTION = "Give your final answer as one JSON object, with no other text."


def adapt_response_format(plan: NegotiationPlan) -> None:
    response_format, capabilities = plan.request.response_format, plan.capabilities
    if response_format is None:
        return
    strict = capabilities.answer_always_strict or (
        response_format.strict and capabilities.strict != "always"
    )
    if ("object" if response_format.schema is None else "schema") not in _get_supported_formats(
        plan
    ):
        condition = (
            " with tools or documents"
            if _get_supported_formats(plan) != capabilities.answer_formats
            else ""
        )
        _emulate_format(
            plan, response_format, f"This provider cannot enforce this response format{condition}"
        )
    elif response_format.schema is None:
        if capabilities.json_needs_mention and not _has_json_mention(plan.request):
            reason = "This provider's JSON mode needs a prompt that asks for JSON"
            plan.add_instruction("format-requested", _POINTER, reason, _INSTRUCTION)
    elif strict and capabilities.strict_schema.closed:
        _adapt_strict_schema(plan, response_format, response_format.schema)
    _convert_legacy_keywords(plan)


def _convert_legacy_keywords(plan: NegotiationPlan) -> None:
    response_format = plan.request.response_format
    if response_format is None or response_format.schema is None:
        return
    conversion = get_memo(response_format.schema).get_or_compute(get_conversion)
    if conversion.notices:
        for notice in conversion.notices:
            plan.notices.append(replace(notice, pointer=f"{_POINTER}/json_schema{notice.pointer}"))
        converted = replace(response_format, schema=conversion.schema)
        plan.request = replace(plan.request, response_format=converted)


def _get_supported_formats(plan: NegotiationPlan) -> frozenset[str]:
    request, capabilities = plan.request, plan.capabilities
    has_no_tools = not (request.tools or request.features.documents)
    return (
        capabilities.answer_formats
        if has_no_tools or capabilities.format_with_tools
        else frozenset()
    )


def _has_json_mention(request: Request) -> bool:
    """Return True if the system prompt or first user message contains "json".

    Later turns are ignored, so that the system prompt is constant throughout a conversation.
    """
    first_parts = next(
        (message.parts for message in request.messages if isinstance(message, UserMessage)), ()
    )
    texts = (request.system, *(part.text for part in first_parts if isinstance(part, Text)))
    return any("json" in text.lower() for text in texts)


def _emulate_format(plan: NegotiationPlan, response_format: ResponseFormat, reason: str) -> None:
    instruction = _INSTRUCTION
    if response_format.schema is not None:
        instruction += f"\nIt must fit this JSON Schema: {json_text.dumps(response_format.schema)}"
    fallback = ResponseFormat() if "object" in _get_supported_formats(plan) else None
    plan.add_instruction("format-emulated", _POINTER, reason, instruction, response_format=fallback)


def _adapt_strict_schema(
    plan: NegotiationPlan, response_format: ResponseFormat, schema: JsonObject
) -> None:
    """Adapt the response `schema` to strict mode, without renaming keys or adding nulls.

    Unlike tool arguments, the reply's text is not converted back to the original schema.
    """
    rules = replace(
        plan.capabilities.strict_schema,
        root_unions=True,
        root_needs_type=False,
        root_needs_properties=False,
        property_names=None,
    )
    pointer = f"{_POINTER}/json_schema"
    adapted = get_memo(schema).get_or_compute(adapt_schema, rules, pointer, MAX_INLINED_CHARACTERS)
    dropped_notice = adapted.strict_dropped_notice
    if rules.all_required and not dropped_notice:
        prefix = "Strict mode was disabled for this schema: it cannot express"
        if optional := next((n for n in adapted.notices if n.code == "made-nullable"), None):
            dropped_notice = Notice(
                "strict-dropped", optional.pointer, f"{prefix} an optional key."
            )
        elif adapted.schema.get("type") != "object":
            dropped_notice = Notice(
                "strict-dropped", pointer, f"{prefix} an answer that is not one object."
            )
    if dropped_notice is None:
        plan.notices += adapted.notices
        plan.request = replace(
            plan.request, response_format=replace(response_format, schema=adapted.schema)
        )
        return
    plan.notices.append(dropped_notice)
    if plan.capabilities.answer_always_strict:
        _emulate_format(plan, response_format, "This provider enforces strict schemas only")
    else:
        plan.request = replace(plan.request, response_format=replace(response_format, strict=False))


def iter_format_violations(response_format: ResponseFormat, text: str) -> Iterator[Notice]:
    try:
        answer = json_text.loads(text)
    except ValueError:
        yield _make_violation_notice(
            "`response_format` requires JSON, but the answer is not valid JSON."
        )
        return
    if response_format.schema is None:
        if not isinstance(answer, dict):
            yield _make_violation_notice(
                "`response_format` requires a JSON object, but the answer has another type."
            )
    elif problems := validation.find_problems(response_format.schema, answer):
        location = f" at {problems[0].pointer}" if problems[0].pointer else ""
        yield _make_violation_notice(
            f"The answer violates the response schema{location}: {problems[0].message}"
        )


def _make_violation_notice(message: str) -> Notice:
    return Notice("disobeyed", _POINTER, message, "advice")
