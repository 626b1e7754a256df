"""A Hugging Face chat template's source, with the function that executes it."""

from collections.abc import Callable
from dataclasses import dataclass, field

from workspace.common.json_text import JsonObject


@dataclass(frozen=True, slots=True)
class ChatTemplate:
    source: str
    # Takes the source and its variables. Raises TemplateRenderError, or BadInput at a limit.
    run: Callable[[str, JsonObject], str] = field(compare=False, repr=False)
    special_tokens: tuple[tuple[str, str], ...] = ()  # bos_token and the like
    tool_source: str = ""  # some models have a second template, for conversations with tools

    def render_messages(
        self, messages: list[JsonObject], tools: list[JsonObject], **options: object
    ) -> str:
        """Render as transformers' `apply_chat_template` does, with the generation prompt."""
        # Templates use `thinking` or `reasoning_content`, so transformers provides both.
        aliased = [
            {"thinking": message["reasoning_content"], **message}
            if "reasoning_content" in message
            else message
            for message in messages
        ]
        variables = {
            **dict(self.special_tokens),
            "messages": aliased,
            "tools": tools or None,
            "documents": None,
            "add_generation_prompt": True,
        }
        return self.run((tools and self.tool_source) or self.source, variables | options)
