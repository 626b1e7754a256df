"""Rule-based replies of a simulated model that acts as a run's simulated user or judge."""

import re
from contextlib import suppress

from workspace.auxiliary import model_judge, simulated_user
from workspace.common import json_strings, json_text
from workspace.common.json_text import Json
from workspace.llm.schema.error_messages import join_words
from workspace.llm.types import Request, UserMessage
from workspace.simulator.prompts import extract_keywords

_SENTENCE_BOUNDARY = re.compile(r"(?<=[.!?])\s+|\n+")


def _write_user_message(instructions: str, transcript: Json) -> str:
    """Return the first sentence of `instructions` that is not in `transcript` yet."""
    sent_texts = {entry["text"] for entry in transcript if entry["role"] == "user"}
    sentences = filter(None, map(str.strip, _SENTENCE_BOUNDARY.split(instructions)))
    return next((text for text in sentences if text not in sent_texts), simulated_user.END_MARKER)


def _write_verdict(rubric: str, transcript: Json) -> str:
    """Pass if the assistant's text or calls share a keyword with `rubric`."""
    output = [
        [entry["text"], entry.get("tool_calls")]
        for entry in transcript["messages_to_judge"]
        if entry["role"] == "assistant"
    ]
    texts = json_strings.iter_strings(output, include_keys=False)
    keywords = set().union(*map(extract_keywords, texts))
    words = dict.fromkeys(re.findall(r"\w+", rubric.partition("\n\n")[0]))
    matches = [f"“{word}”" for word in words if extract_keywords(word) & keywords]
    finding = join_words(matches) if matches else "no keyword of the rubric"
    reason = f"This simulated judge only compares keywords. The assistant used {finding}."
    return json_text.dumps({"reason": reason, "passed": bool(matches)})


_WRITERS_BY_SYSTEM_PROMPT = {
    simulated_user.SYSTEM_PROMPT: _write_user_message,
    model_judge.SYSTEM_PROMPT: _write_verdict,
}


def generate_auxiliary_text(request: Request) -> str | None:
    """Return the reply's text, or None if `request` is not a simulated user's or a judge's."""
    for prefix, write_text in _WRITERS_BY_SYSTEM_PROMPT.items():
        if request.system.startswith(prefix) and isinstance(request.messages[-1], UserMessage):
            # Any client can send this system prompt with a message that is not a transcript.
            with suppress(ValueError, LookupError, TypeError):
                transcript = json_text.loads(simulated_user.get_message_text(request.messages[-1]))
                return write_text(request.system.removeprefix(prefix), transcript)
    return None
