"""Parse and paginate providers' model lists."""

from collections.abc import Callable
from urllib.parse import parse_qsl, urlencode, urlsplit

from workspace.common.errors import BadInput
from workspace.common.json_text import Json
from workspace.llm.dialects.base import ModelPage
from workspace.llm.dialects.json_access import get_nested, get_string
from workspace.llm.profile import Profile

# Together lists every kind of model in one list.
_NON_CHAT_TYPES = ("image", "video", "audio", "transcribe", "embedding", "rerank", "moderation")


def make_model_urls_getter(path: str) -> Callable[[str, Profile], tuple[str, ...]]:
    """Return the `get_model_urls` function of a dialect with a single model list at `path`."""

    def get_model_urls(base_url: str, profile: Profile) -> tuple[str, ...]:
        return (base_url.rstrip("/") + (profile.wire.models_path or path),)

    return get_model_urls


def extract_entries(body: Json, *keys: str) -> list[Json]:
    """Return `body` if it is a list, else the first list under one of `keys`.

    An empty list may be null or absent. Raise BadInput for any other body.
    """
    for candidate in (body, *(get_nested(body, key) for key in keys)):
        if isinstance(candidate, list):
            return candidate
    if isinstance(body, dict) and (not body or any(body.get(key, 0) is None for key in keys)):
        return []
    raise BadInput("The provider's response is not a list of models. Check the base URL.")


def build_page(names: list[str], url: str, parameter: str = "", token: str = "") -> ModelPage:
    """Build a `ModelPage`. The next URL changes only `parameter`, so the key stays on one host."""
    parts = urlsplit(url)
    query = dict(parse_qsl(parts.query))
    has_next = token and token != query.get(parameter)
    next_query = urlencode(query | {parameter: token}, errors="replace")
    return ModelPage(
        tuple(filter(None, names)), parts._replace(query=next_query).geturl() if has_next else None
    )


def parse_openai_page(url: str, body: Json) -> ModelPage:
    """Parse an OpenAI model list, including the variants of compatible hosts."""
    names = [
        get_string(model) or get_string(model, "id") or get_string(model, "name")
        for model in extract_entries(body, "data", "models")
        if get_nested(model, "capabilities", "completion_chat") is not False
        and get_string(model, "type") not in _NON_CHAT_TYPES
    ]
    if link := get_string(body, "links", "next"):
        offset = dict(parse_qsl(link.partition("?")[2])).get("offset", "")
        return build_page(names, url, "offset", offset)
    if get_nested(body, "has_more") is True:
        return build_page(names, url, "after", get_string(body, "last_id"))
    return build_page(names, url, "pageToken", get_string(body, "nextPageToken"))
