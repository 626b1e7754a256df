"""Template tags and filters for the script-free shared pages."""

import json
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from django import template
from django.contrib.staticfiles import finders
from django.templatetags.static import static
from django.utils.html import format_html
from django.utils.safestring import mark_safe

from workspace.common import json_pointer
from workspace.common.formatting import format_cost, format_duration
from workspace.common.json_text import Json, JsonObject
from workspace.comparison.auxiliary_text import list_role_costs
from workspace.run_types import BaseLane
from workspace.sharing import presentation
from workspace.sharing.aligned_lanes import build_conversation_context
from workspace.sharing.presentation import TemplateContext
from workspace.sharing.types import RunSnapshotData
from workspace.spec.prompts import get_opening_prompt

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

register = template.Library()
register.filter("seconds", format_duration)
register.filter("role_costs", list_role_costs)
register.filter("dollars", format_cost)
register.filter("opening_prompt", get_opening_prompt)

MAX_TEXT_LENGTH = 20_000
MAX_MARKDOWN_LENGTH = 8000
_MARKDOWN_PATTERN = re.compile(r"[*`|]|^ *(#|-|>|\d+\.)\s|\]\(", re.MULTILINE)
# JSON or a text-format call: Markdown would strip its backslashes and underscores.
_CODE_PATTERN = re.compile(r"\A\s*[{\[<]|<\|?tool|<function")
_INDENTING_ENCODER = json.JSONEncoder(indent=2, ensure_ascii=False)
_DEDICATED_FIELDS = ("title", "models", "prompt", "system", "messages", "tools")


@register.simple_tag(name="stylesheet", takes_context=True)
def render_stylesheet(context: template.Context, name: str) -> str:
    if context.get("offline"):
        css = Path(str(finders.find(name))).read_text(encoding="utf-8")
        return mark_safe(f"<style>{css}</style>")
    return format_html('<link rel="stylesheet" href="{}">', static(name))


@register.inclusion_tag("shared/columns.html", name="lane_columns")
def build_lane_columns(lanes: Sequence[BaseLane], prefix: str = "") -> TemplateContext:
    """Return a context with one column per lane. `prefix` makes element ids unique on a page."""
    columns = [{"lanes": [presentation.build_lane_context(lane, None)]} for lane in lanes]
    return {"columns": columns, "prefix": prefix}


@register.inclusion_tag("shared/columns.html", name="behaviour_columns")
def build_behaviour_columns(data: RunSnapshotData, attempt: str) -> TemplateContext:
    run, comparison = data["run"], data["comparison"]
    columns = presentation.build_column_contexts(run["lanes"], comparison, attempt)
    context: TemplateContext = {"columns": columns, "comparison": comparison}
    if conversation := comparison["conversation"]:
        prompt = get_opening_prompt(run["spec"])
        context |= build_conversation_context(columns, conversation, prompt)
    return context


@register.filter("failure_anchor")
def get_failure_anchor(lanes: Sequence[BaseLane]) -> str:
    return (presentation.find_first_failure(lanes) or ("", ""))[1]


@register.filter("other_settings")
def get_other_settings(spec: JsonObject) -> JsonObject:
    settings = {name: value for name, value in spec.items() if name not in _DEDICATED_FIELDS}
    adjusted = [column for column in spec["models"] if column.keys() - {"model", "label"}]
    return settings | ({"models": adjusted} if adjusted else {})


@register.filter("fragment")
def format_fragment(anchor: str) -> str:
    return "#" + quote(anchor, errors="backslashreplace")


@register.filter("steps")
def format_breadcrumbs(pointer: str) -> str:
    return " › ".join(json_pointer.split_keys(pointer))


@register.filter
def as_text(value: Json) -> str:
    """Return a string, or other values as indented JSON, truncated to `MAX_TEXT_LENGTH`."""
    if isinstance(value, str):
        omitted = len(value) - MAX_TEXT_LENGTH
        suffix = f"… ({omitted:,} more characters in the JSON)" if omitted > 0 else ""
        return value[:MAX_TEXT_LENGTH] + suffix
    # Stop at the limit, because many lanes can repeat one large value.
    text = ""
    for chunk in _INDENTING_ENCODER.iterencode(value):
        text += chunk
        if len(text) > MAX_TEXT_LENGTH:
            return f"{text[:MAX_TEXT_LENGTH]}… (the rest is in the JSON)"
    return text


@cache
def _get_markdown_parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    # Escape HTML and disable images: loading one would expose the reader to its host.
    return MarkdownIt("js-default", {"html": False, "breaks": True}).disable("image")


@register.filter("model_text")
def render_model_text(text: str) -> str:
    if (
        len(text) <= MAX_MARKDOWN_LENGTH
        and _MARKDOWN_PATTERN.search(text)
        and not _CODE_PATTERN.search(text)
    ):
        return mark_safe(
            f'<div class="prose" dir="auto">{_get_markdown_parser().render(text)}</div>'
        )
    return format_html('<div class="plain" dir="auto">{}</div>', as_text(text))


@register.filter("moment")
def format_timestamp(iso_timestamp: str) -> str:
    timestamp = datetime.fromisoformat(iso_timestamp).astimezone(UTC)
    return f"{timestamp.day} {timestamp:%B %Y, %H:%M} UTC"
