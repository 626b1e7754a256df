"""Streams a reply that a `text_format` parses, although its text and calls can be retracted.

A closing reasoning tag with no opening tag turns everything before it into reasoning.
"""

from collections.abc import Iterable, Iterator

from workspace.gateway.calls import CallRelay
from workspace.llm import textformats
from workspace.llm.assembler import join_fragments
from workspace.llm.events import Event, ReasoningDelta, TextDelta, TextRetracted


class RetractionFilter:
    def __init__(self, text_format: str, calls: CallRelay) -> None:
        self._closing_tag = textformats.get(text_format).thinking[1]
        self._calls = calls
        self._sent_chunks: list[str] = []
        self._has_reasoning = False
        self._is_retracted = False

    def filter_events(self, events: Iterable[Event]) -> Iterator[Event]:
        """Omit text that is parsed a second time, and buffer calls that may be drafts."""
        for event in events:
            match event:
                case TextRetracted():
                    self._is_retracted = True
                    self._calls.buffer_remaining()
                case TextDelta() | ReasoningDelta() if self._is_retracted:
                    continue
                case ReasoningDelta():
                    self._has_reasoning = True
                case TextDelta(text):
                    self._sent_chunks.append(text)
                    if not self._has_reasoning:
                        self._calls.buffer_remaining()
            yield event

    def get_unsent_text(self, final_text: str) -> str:
        """Return the end of `final_text` that was not streamed before the retraction."""
        if not self._is_retracted:
            return ""
        sent, tag = join_fragments(self._sent_chunks), self._closing_tag
        for sent_answer in (sent.partition(tag)[2], sent.rpartition(tag)[2]):
            if (prefix := sent_answer.lstrip()) and final_text.startswith(prefix):
                return final_text.removeprefix(prefix)
        return final_text
