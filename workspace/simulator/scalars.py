"""Adjust a string or a number to satisfy its schema's constraints."""

import math
import re
from fractions import Fraction

from workspace.common.errors import BadInput
from workspace.common.json_text import JsonObject
from workspace.llm.schema.validation import find_problems
from workspace.simulator import patterns

MAX_PADDING = 2000

FORMAT_EXAMPLES = {
    "email": "someone@example.com",
    "uri": "https://example.com",
    "url": "https://example.com",
    "uri-reference": "/example",
    "hostname": "example.com",
    "ipv4": "192.0.2.1",
    "ipv6": "2001:db8::1",
    "uuid": "00000000-0000-4000-8000-000000000001",
    "duration": "PT1H",
    "json-pointer": "/example",
    "byte": "ZXhhbXBsZQ==",
}


def is_valid_string(text: str, node: JsonObject) -> bool:
    rules = {key: node[key] for key in ("pattern", "minLength", "maxLength") if key in node}
    try:
        return not (rules and find_problems(rules, text))
    except BadInput:
        return False


def find_valid_variant(text: str, node: JsonObject) -> str | None:
    """Return `text` or its first valid uppercase, slug or abbreviated variant, else None."""
    slug = re.sub(r"\W+", "-", text.lower())
    variants = (
        text,
        text.upper(),
        slug,
        slug.replace("-", "_"),
        text.upper()[:3],
        text.upper()[:2],
    )
    return next((variant for variant in variants if is_valid_string(variant, node)), None)


def coerce_string(text: str, node: JsonObject) -> str:
    if is_valid_string(text, node):
        return text
    if "pattern" in node:
        text = patterns.generate_example(node["pattern"])
    min_length = min(int(node.get("minLength", 0)), MAX_PADDING)
    return text.ljust(min_length, text[-1:] or "a")[: int(node.get("maxLength", MAX_PADDING))]


def coerce_number(number: float, node: JsonObject, is_integer: bool) -> float:
    def get_fraction(keyword: str) -> Fraction | None:
        if type(node.get(keyword)) not in (int, float):
            return None
        # Parse 0.1 as decimal, but 1e300 as its exact binary value, which is what the validator
        # uses.
        bound = node[keyword]
        return Fraction(bound) if bound == int(bound) else Fraction(str(bound))

    exclusive_min, exclusive_max = (
        get_fraction("exclusiveMinimum"),
        get_fraction("exclusiveMaximum"),
    )
    low = max((b for b in (get_fraction("minimum"), exclusive_min) if b is not None), default=None)
    high = min((b for b in (get_fraction("maximum"), exclusive_max) if b is not None), default=None)
    value = Fraction(str(number))
    step = get_fraction("multipleOf")
    if is_integer:
        step = Fraction(step.numerator if step else 1)
    if step:
        value = round(value / step) * step
    # Without a `step`, the margin is only the distance to keep from an exclusive bound.
    span = Fraction(2) if low is None or high is None else high - low
    margin = step or min(span / 2, Fraction(1))
    if low is not None and value <= low:
        value = math.ceil(low / step) * step if step else low
        value += margin if value == exclusive_min else 0
    if high is not None and value >= high:
        value = math.floor(high / step) * step if step else high
        value -= margin if value == exclusive_max else 0
    return int(value) if value.denominator == 1 or abs(value) > 2**53 else float(value)
