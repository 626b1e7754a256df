"""Gemini's generateContent API."""

from workspace.common.json_text import Json
from workspace.llm.dialects import listing
from workspace.llm.dialects.base import Dialect, ModelPage
from workspace.llm.dialects.gemini.decode import GenerateContentDecoder
from workspace.llm.dialects.gemini.encode import encode_request
from workspace.llm.dialects.json_access import get_nested, get_string


def _supports_generate_content(model: Json) -> bool:
    methods = get_nested(model, "supportedGenerationMethods")
    return not isinstance(methods, list) or "generateContent" in methods


def _parse_model_page(url: str, body: Json) -> ModelPage:
    models = filter(_supports_generate_content, listing.extract_entries(body, "models"))
    names = [get_string(model, "name").removeprefix("models/") for model in models]
    return listing.build_page(names, url, "pageToken", get_string(body, "nextPageToken"))


DIALECT = Dialect(
    encode=encode_request,
    create_decoder=lambda request, profile, content_type: GenerateContentDecoder(),
    build_auth_headers=lambda key: {"x-goog-api-key": key},
    get_model_urls=listing.make_model_urls_getter("/v1beta/models?pageSize=1000"),
    parse_model_page=_parse_model_page,
    calls_have_ids=False,
)
