"""Builds the request for a simulated user's next message, and parses its reply."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from workspace.common import json_text
from workspace.common.errors import BadInput
from workspace.common.json_text import JsonObject
from workspace.comparison.identity_leaks import strip_inline_reasoning
from workspace.llm.types import AssistantMessage, Message, Reply, Request, Text, UserMessage
from workspace.spec.models import SimulatedUser

END_MARKER = "[END]"
SYSTEM_PROMPT = f"""\
You play the user in a conversation with an assistant. You receive the conversation so far as a \
JSON array. Reply with the user's next message only, as plain text. Never act as the assistant, \
and do not invent facts that your instructions do not contain. When the user has nothing more to \
say, reply with {END_MARKER} only.

Your instructions:
"""


class SimulatedMessage(NamedTuple):
    message: UserMessage | None
    is_last: bool


def get_message_text(message: UserMessage) -> str:
    """Return the text of `message`, with a placeholder for each attachment."""
    return "\n".join(
        part.text if isinstance(part, Text) else f"[{part.type}]" for part in message.parts
    )


def _iter_visible_messages(messages: Iterable[Message]) -> Iterator[JsonObject]:
    """A user sees no system prompt, reasoning, tool call or tool result."""
    for message in messages:
        if isinstance(message, UserMessage):
            yield {"role": "user", "text": get_message_text(message)}
        elif isinstance(message, AssistantMessage) and (
            text := strip_inline_reasoning(message.text)
        ):
            yield {"role": "assistant", "text": text}


def build_request(settings: SimulatedUser, messages: Iterable[Message]) -> Request:
    transcript = json_text.dumps(list(_iter_visible_messages(messages)))
    return Request(
        model=settings.model.partition("/")[2],
        system=SYSTEM_PROMPT + settings.instructions,
        messages=(UserMessage((Text(transcript),)),),
    )


def parse_message(reply: Reply) -> SimulatedMessage:
    """Text before `END_MARKER` is still sent, because it can answer the assistant's question."""
    text, marker, _ = strip_inline_reasoning(reply.text).partition(END_MARKER)
    if not (text or marker):
        raise BadInput("The reply has no text.")
    has_words = any(character.isalnum() for character in text)
    if marker and not has_words:
        return SimulatedMessage(None, is_last=True)
    return SimulatedMessage(UserMessage((Text(text.strip()),), simulated=True), bool(marker))
