"""Fetch a provider's model list."""

from workspace.client import http_client
from workspace.client.redaction import Redactor
from workspace.client.signing import build_authenticated_headers
from workspace.common import json_text
from workspace.common.errors import BadInput
from workspace.common.json_text import Json
from workspace.common.limits import MAX_REPLY_BYTES
from workspace.connections.endpoint import Endpoint
from workspace.llm import dialects
from workspace.llm.dialects import failures

MAX_PAGES = 100
_DIALECTS_WITH_V1 = ("openai-chat", "openai-responses", "completions")


async def list_models(endpoint: Endpoint) -> list[str]:
    if endpoint.problem:
        raise BadInput(endpoint.problem)
    dialect = dialects.get_dialect(endpoint.profile.dialect)
    models: list[str] = []
    # Bedrock has two lists, and a key may be allowed only one of them.
    errors = []
    for first_url in dialect.get_model_urls(endpoint.base_url.rstrip("/"), endpoint.profile):
        try:
            models += await _fetch_all_pages(endpoint, first_url)
        except BadInput as error:
            errors.append(error)
    if errors and not models:
        raise errors[0]
    return list(dict.fromkeys(models))


async def _fetch_all_pages(endpoint: Endpoint, first_url: str) -> list[str]:
    models: list[str] = []
    visited_urls: set[str] = set()
    url: str | None = first_url
    while url and url not in visited_urls:
        # Every page request carries the key, so it must stay on the same origin.
        if url.split("/")[:3] != first_url.split("/")[:3]:
            raise BadInput("The model list's next page is on another host, and was not requested.")
        if len(visited_urls) == MAX_PAGES:
            raise BadInput(f"The model list has more than {MAX_PAGES} pages.")
        visited_urls.add(url)
        page = dialects.get_dialect(endpoint.profile.dialect).parse_model_page(
            url, await _fetch_json(endpoint, url)
        )
        models += page.models
        url = page.next_url
    return models


def _get_base_url_hint(endpoint: Endpoint) -> str:
    needs_v1 = endpoint.profile.dialect in _DIALECTS_WITH_V1
    if needs_v1 == endpoint.base_url.endswith("/v1"):
        return ""
    return (
        f" (This wire format's base URL usually {'ends' if needs_v1 else 'does not end'} in /v1.)"
    )


async def _fetch_json(endpoint: Endpoint, url: str) -> Json:
    headers = build_authenticated_headers(endpoint, "GET", url, endpoint.profile.wire.headers)
    body = bytearray()
    try:
        async with http_client.create_client(endpoint.trusted).stream(
            "GET", url, headers=headers
        ) as response:
            async for chunk in response.aiter_bytes():
                body += chunk
                if len(body) > MAX_REPLY_BYTES:
                    raise BadInput(f"The model list is larger than {MAX_REPLY_BYTES >> 20} MB.")
    except http_client.TRANSPORT_ERRORS as error:
        raise BadInput(http_client.convert_transport_error(error).message) from None
    if response.is_redirect:
        raise BadInput("The server returned a redirect, which is never followed.")
    if response.is_error:
        failure = failures.parse_http_error(response.status_code, bytes(body))
        message = Redactor.from_endpoint(endpoint).redact_error(failure.message)
        hint = _get_base_url_hint(endpoint) if response.status_code == 404 else ""
        raise BadInput(f"The provider returned HTTP {response.status_code}: {message}{hint}")
    try:
        return json_text.loads(body.decode())
    except ValueError:
        raise BadInput("The model list response is not valid JSON. Check the base URL.") from None
