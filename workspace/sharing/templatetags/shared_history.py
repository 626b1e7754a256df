"""Renders a spec's message history on the script-free shared pages."""

from django import template

from workspace.common.errors import BadInput
from workspace.common.json_text import Json
from workspace.llm import importers
from workspace.llm.types import UserMessage
from workspace.sharing.presentation import TemplateContext

register = template.Library()

_MAX_MESSAGE_COUNT = 200


@register.inclusion_tag("shared/history.html", name="message_history")
def build_history_context(value: Json) -> TemplateContext:
    """Return the last messages of `value`. They are expanded if one has an attachment."""
    try:
        system, messages = importers.parse_messages(value)
    except BadInput:  # redaction can replace an id or a URL that the parser requires
        return {"unparsed": value}
    visible_messages = messages[-_MAX_MESSAGE_COUNT:]
    return {
        "system": system,
        "history": visible_messages,
        "message_count": len(messages),
        "omitted_count": len(messages) - len(visible_messages),
        "has_attachments": any(
            part.type != "text"
            for message in visible_messages
            if isinstance(message, UserMessage)
            for part in message.parts
        ),
    }
