"""Gemini's Interactions API, used statelessly. Auth and model listing match generateContent."""

from dataclasses import replace

from workspace.llm.dialects import gemini
from workspace.llm.dialects.gemini_interactions.decode import InteractionsDecoder
from workspace.llm.dialects.gemini_interactions.encode import encode_request

DIALECT = replace(
    gemini.DIALECT,
    encode=encode_request,
    create_decoder=lambda request, profile, content_type: InteractionsDecoder(),
    calls_have_ids=True,
)
