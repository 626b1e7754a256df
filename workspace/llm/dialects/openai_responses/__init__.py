"""OpenAI's Responses API, used without stored state."""

from workspace.llm.dialects import listing
from workspace.llm.dialects.base import Dialect
from workspace.llm.dialects.encoding import bearer
from workspace.llm.dialects.openai_responses.decode import ResponsesDecoder
from workspace.llm.dialects.openai_responses.encode import encode

DIALECT = Dialect(
    encode=encode,
    decoder=lambda request, profile, content_type: ResponsesDecoder(),
    auth=bearer,
    model_urls=listing.at("/models"),
    model_page=listing.openai_page,
)
