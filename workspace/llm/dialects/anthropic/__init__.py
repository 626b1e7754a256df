"""Anthropic's Messages API."""

from workspace.common.json_text import Json
from workspace.llm.dialects import listing
from workspace.llm.dialects.anthropic.decode import MessagesDecoder
from workspace.llm.dialects.anthropic.encode import VERSION_HEADER, encode_request
from workspace.llm.dialects.base import Dialect, ModelPage
from workspace.llm.dialects.json_access import get_nested, get_string


def _parse_model_page(url: str, body: Json) -> ModelPage:
    names = [get_string(model, "id") for model in listing.extract_entries(body, "data")]
    last_id = get_string(body, "last_id") if get_nested(body, "has_more") else ""
    return listing.build_page(names, url, "after_id", last_id)


DIALECT = Dialect(
    encode=encode_request,
    create_decoder=lambda request, profile, content_type: MessagesDecoder(),
    build_auth_headers=lambda key: {"x-api-key": key} | VERSION_HEADER,
    get_model_urls=listing.make_model_urls_getter("/v1/models?limit=1000"),
    parse_model_page=_parse_model_page,
)
