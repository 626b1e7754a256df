"""Upper bounds on the tokens that a provider can bill for one request."""

import re
from collections.abc import Iterator

from workspace.common import json_fragments
from workspace.llm.translate import PreparedRequest
from workspace.llm.types import File, Image, Request, ToolMessage, Usage, UserMessage

# The instructions that a provider adds to a prompt with tools.
_MAX_PREAMBLE_TOKENS = 2000
# Larger than any model's output limit. It keeps the arithmetic on `max_tokens` in range.
MAX_OUTPUT_TOKENS = 10**8
# An image is billed by its resolution, which its URL or file size does not bound. The default
# covers gpt-4o-mini (2,833 + 8 tiles of 5,667). The families below downscale to fewer tokens.
_DEFAULT_MAX_IMAGE_TOKENS = 50_000
_DOWNSCALED_MAX_IMAGE_TOKENS = 5000
_DOWNSCALING_MODEL = re.compile(r"claude|gpt-4o(?!-mini)|gpt-4\.1", re.IGNORECASE)
# Model ids that enable vendor tools on any host: OpenRouter's web suffix and saved presets,
# Perplexity's Sonar, OpenAI's search and research models, and Groq's Compound.
_VENDOR_TOOL_MODEL = re.compile(
    r"[:-]online\b|@preset/|(^|/)(sonar|compound)\b|-search-(preview|api)|deep-research",
    re.IGNORECASE,
)


def uses_vendor_tools(request: Request) -> bool:
    """Whether the provider may run tools that have their own fees, or add unbounded input."""
    features = request.features
    return bool(
        features.web_search
        or features.web_fetch
        or features.code_execution
        or features.file_search
        or features.programmatic
        or features.remote_mcp
        or _VENDOR_TOOL_MODEL.search(request.model)
    )


def get_max_usage(prepared: PreparedRequest) -> Usage | None:
    """Return the highest token counts of `prepared`, or None if they have no known bound."""
    request, profile = prepared.negotiated.request, prepared.profile
    if request.max_tokens is None or not profile.capabilities.max_tokens_bounds_output:
        return None
    # Tool search samples repeatedly. Raw fields can set `n`, a service tier or another limit.
    if uses_vendor_tools(request) or request.features.tool_search or request.raw:
        return None
    attachments = list(_iter_attachments(request))
    # A file is billed by its pages or duration, which its compressed size does not bound.
    if any(isinstance(attachment, File) for attachment in attachments):
        return None
    # Gemini also accepts a video or a document at an image's URL.
    if "gemini" in profile.model and any(
        not image.url.startswith("data:") for image in attachments
    ):
        return None
    tokens_per_image = (
        _DOWNSCALED_MAX_IMAGE_TOKENS
        if _DOWNSCALING_MODEL.search(profile.model)
        else _DEFAULT_MAX_IMAGE_TOKENS
    )
    # A text token is at least one byte of the body, which includes replayed reasoning.
    text_token_count = len(json_fragments.encode_json(prepared.body)) + _MAX_PREAMBLE_TOKENS
    return Usage(
        input=text_token_count + len(attachments) * tokens_per_image,
        output=min(request.max_tokens, MAX_OUTPUT_TOKENS),
    )


def _iter_attachments(request: Request) -> Iterator[Image | File]:
    for message in request.messages:
        if isinstance(message, UserMessage):
            yield from (part for part in message.parts if isinstance(part, Image | File))
        elif isinstance(message, ToolMessage):
            for result in message.results:
                yield from result.images
