"""Formats JSON Schema validation errors as readable messages."""

from collections.abc import Iterable

from jsonschema_rs import ValidationError

from workspace.common import json_text
from workspace.common.json_text import Json
from workspace.llm.types import Problem

_TYPE_LABELS = {
    "string": "a string",
    "integer": "an integer",
    "number": "a number",
    "boolean": "true or false",
    "array": "an array",
    "object": "an object",
    "null": "null",
}
_RULE_TEMPLATES = {
    "minimum": "{value} is less than the minimum of {limit}.",
    "maximum": "{value} is more than the maximum of {limit}.",
    "exclusiveMinimum": "{value} must be more than {limit}.",
    "exclusiveMaximum": "{value} must be less than {limit}.",
    "multipleOf": "{value} is not a multiple of {limit}.",
    "minLength": "{value} is shorter than the minimum length of {limit}.",
    "maxLength": "{value} is longer than the maximum length of {limit}.",
    "minItems": "The array has too few items: the minimum is {limit}.",
    "maxItems": "The array has too many items: the maximum is {limit}.",
    "minProperties": "The object has too few properties: the minimum is {limit}.",
    "maxProperties": "The object has too many properties: the maximum is {limit}.",
    "uniqueItems": "The array holds the same item twice.",
    "contains": "The array lacks the items that it must contain.",
    "const": "{value} must be {limit}.",
    "pattern": "{value} does not match the pattern {limit}.",
    "oneOf": "{value} fits several alternatives, and must fit exactly one.",
    "not": "{value} is ruled out by the schema.",
    "falseSchema": "No value is allowed here.",
}
_FORMAT_EXAMPLES = {
    "date": "2027-01-31",
    "time": "09:30:00Z",
    "date-time": "2027-01-31T09:30:00Z",
    "duration": "PT90M",
}


def preview_json(value: Json, max_length: int = 60) -> str:
    text = json_text.dumps(value)
    return text if len(text) <= max_length else f"{text[: max_length - 1]}…"


def join_words(words: Iterable[str], conjunction: str = "and", max_words: int = 8) -> str:
    *leading, last = words
    if len(leading) >= max_words:
        leading, last = leading[:max_words], f"{len(leading) + 1 - max_words} more"
    return f"{', '.join(leading)} {conjunction} {last}" if leading else last


def format_type_error(value: Json, expected_types: Iterable[str]) -> str:
    labels = [label for name, label in _TYPE_LABELS.items() if name in set(expected_types)]
    return f"{preview_json(value)} is not {join_words(labels, 'or')}."


def format_validation_error(error: ValidationError) -> str:
    rule, details, value = error.kind.name, error.kind.as_dict(), preview_json(error.instance)
    if rule == "type":
        return format_type_error(error.instance, details["types"])
    if rule == "enum" and details["options"]:
        return f"{value} is not one of {join_words(map(preview_json, details['options']), 'or')}."
    if rule == "format":
        example = _FORMAT_EXAMPLES.get(details["format"])
        example_suffix = f", such as {example}" if example else ""
        return f"{value} is not a valid {details['format']}{example_suffix}."
    if rule == "pattern" and "error" in details:
        return f"The pattern takes too long to check against {value}."
    if rule in _RULE_TEMPLATES:
        return _RULE_TEMPLATES[rule].format(
            value=value, limit=preview_json(next(iter(details.values()), None))
        )
    return f"{error.message[:200]}."


def format_schema_error(keyword: str, error: ValidationError, problem: Problem) -> str:
    value = preview_json(error.instance)
    if keyword == "type":
        return f"{value} is not a type. Use {join_words(_TYPE_LABELS, 'or')}."
    if keyword == "required" and isinstance(error.instance, bool):
        return "“required” must be a list of names, at the same level as “properties”."
    if error.kind.as_dict().get("format") == "regex":
        return f"{value} is not a valid JSON Schema regular expression."
    if set(error.kind.as_dict().get("types", ())) == {"boolean", "object"}:
        return f'{value} is not a schema. Write an object, such as {{"type": "string"}}.'
    return problem.message
