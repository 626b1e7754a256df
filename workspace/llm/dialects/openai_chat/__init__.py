"""OpenAI's Chat Completions API, and compatible hosts."""

from workspace.llm.dialects import listing
from workspace.llm.dialects.base import Dialect
from workspace.llm.dialects.encoding import build_bearer_header
from workspace.llm.dialects.openai_chat.decode import ChatCompletionsDecoder
from workspace.llm.dialects.openai_chat.encode import encode_request

DIALECT = Dialect(
    encode=encode_request,
    create_decoder=lambda request, profile, content_type: ChatCompletionsDecoder(request),
    build_auth_headers=build_bearer_header,
    get_model_urls=listing.make_model_urls_getter("/models"),
    parse_model_page=listing.parse_openai_page,
)
