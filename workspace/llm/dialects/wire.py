"""Host- and model-specific request encoding options, set by presets and quirks."""

from dataclasses import dataclass, field
from typing import Literal

from workspace.common.json_text import JsonObject


@dataclass(frozen=True, slots=True)
class WireOptions:
    # The header for the unprefixed API key, if it differs from the dialect's default.
    key_header: str | None = None
    headers: dict[str, str] = field(default_factory=dict)
    # Fields merged into every body, into streamed ones, and into those that carry tools.
    body: JsonObject = field(default_factory=dict)
    stream_body: JsonObject = field(default_factory=dict)
    tools_body: JsonObject = field(default_factory=dict)
    # Effort -> body fields that replace the dialect's default encoding of that effort.
    effort_body: dict[str, JsonObject] = field(default_factory=dict)
    # Inserted between the base URL and the path if any tool is strict.
    strict_path: str = ""
    # The model list's path and query, if they differ from the dialect's default.
    models_path: str | None = None

    # openai-chat only.
    max_tokens_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    seed_field: str = "seed"
    include_usage: bool = True
    file_part_type: Literal["file", "document_url"] = "file"
    # False if parallel calls are disabled unless the request enables them.
    parallel_by_default: bool = True
    # A key that every assistant message must have, even with no reasoning in it.
    required_reasoning_field: str | None = None
    # False if the host rejects its own reasoning fields in the history.
    replay_reasoning: bool = True

    # anthropic only: a server tool's name -> its version, where the model lacks the latest.
    server_tools: dict[str, str] = field(default_factory=dict)
    # gemini and bedrock only: whether a tool result may hold images.
    result_images: bool = True
    # bedrock only: whether a tool result may carry `status`.
    result_status: bool = True
