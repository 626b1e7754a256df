"""Prepare a request with its model's chat template, downloading that from the hub if needed."""

import asyncio
import os
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from weakref import WeakValueDictionary

from workspace.chat_templates import template_files, template_sandbox
from workspace.chat_templates.template_files import HUB_ID
from workspace.client import http_client
from workspace.common.errors import BadInput
from workspace.common.limits import MAX_TOKENIZER_CONFIG_BYTES
from workspace.connections.endpoint import Endpoint
from workspace.llm import translate
from workspace.llm.chat_template import ChatTemplate
from workspace.llm.templates import TEMPLATE_POINTER
from workspace.llm.types import Notice, Request

_TEMPLATE_TTL_SECONDS = 3600
_ERROR_TTL_SECONDS = 30
_CHATML_FALLBACK_MESSAGE = "No chat template is set, so the prompt is plain ChatML."
_SET_TEMPLATE_HINT = (
    "Set chat_template to the model's hub id: models perform best with their own template."
)

# Templates render in a dedicated thread pool, one at a time per connection, so a slow template
# delays only the connection that has it.
_executor = ThreadPoolExecutor(4, "chat-template")
_connection_locks: WeakValueDictionary[tuple[object, str], asyncio.Lock] = WeakValueDictionary()
# Hub templates and recent errors, cached so that concurrent lanes do not repeat the work.
_cache: dict[object, tuple[float, ChatTemplate | BadInput]] = {}


async def prepare_request(request: Request, endpoint: Endpoint) -> translate.PreparedRequest:
    """Prepare `request`, with the chat template if the dialect needs one. May raise BadInput."""
    profile = endpoint.profile
    if profile.dialect != "completions":
        return translate.prepare_request(request, profile)
    setting = endpoint.chat_template or (profile.model if HUB_ID.fullmatch(profile.model) else "")
    if not setting:
        return _prepare_as_chatml(request, endpoint, _SET_TEMPLATE_HINT)
    loop = asyncio.get_running_loop()
    async with _connection_locks.setdefault((loop, endpoint.connection), asyncio.Lock()):
        try:
            template = await load_chat_template(setting, trusted=endpoint.trusted)
        except BadInput as error:
            if endpoint.chat_template:
                raise
            # The model id may only resemble a hub id, as is common for private fine-tunes.
            return _prepare_as_chatml(request, endpoint, str(error))
        _get_cached_template((endpoint.connection, template))
        profile = replace(profile, chat_template=template)
        try:
            return await loop.run_in_executor(
                _executor, translate.prepare_request, request, profile
            )
        except template_sandbox.TemplateLimitExceeded as error:
            _cache_outcome((endpoint.connection, template), error)
            raise


def _prepare_as_chatml(
    request: Request, endpoint: Endpoint, hint: str
) -> translate.PreparedRequest:
    prepared = translate.prepare_request(request, endpoint.profile)
    notice = Notice("template-assumed", TEMPLATE_POINTER, f"{_CHATML_FALLBACK_MESSAGE} {hint}")
    return replace(prepared, notices=(notice, *prepared.notices))


async def load_chat_template(setting: str | Path, *, trusted: bool) -> ChatTemplate:
    """Load a template from a path, inline source or hub id. Send HF_TOKEN only if `trusted`.

    The operator's HF_TOKEN grants access to private models.
    """
    if isinstance(setting, Path):
        return await asyncio.to_thread(template_files.load_from_path, setting)
    if template_files.is_inline_template(setting):
        return template_files.parse_inline_template(setting)
    if cached := _get_cached_template((setting, trusted)):
        return cached
    token = os.environ.get("HF_TOKEN", "") if trusted else ""
    try:
        names = template_files.FILE_NAMES
        contents = await asyncio.gather(
            *(_download_hub_file(setting, name, token) for name in names)
        )
        if not any(contents):
            raise BadInput(
                f"The hub has no tokenizer for {setting}. Check the id.", pointer=TEMPLATE_POINTER
            )
        files = dict(zip(names, contents, strict=True))
        template = template_files.load_from_files(files, f"{setting} on the hub")
    except BadInput as error:
        _cache_outcome((setting, trusted), error)
        raise
    _cache_outcome((setting, trusted), template)
    return template


async def _download_hub_file(hub_id: str, name: str, token: str) -> bytes:
    """Return file `name` of model `hub_id`, or `b""` if it does not exist."""
    hub = os.environ.get("HF_ENDPOINT", "https://huggingface.co").rstrip("/")
    error_prefix = f"The chat template of {hub_id} could not be fetched from the hub"
    if os.environ.get("HF_HUB_OFFLINE", "").upper() in ("1", "ON", "YES", "TRUE"):
        raise BadInput(f"{error_prefix}, because HF_HUB_OFFLINE is set.", pointer=TEMPLATE_POINTER)
    body = bytearray()
    try:
        async with http_client.create_client(trusted=True).stream(
            "GET",
            f"{hub}/{hub_id}/resolve/main/{name}",
            headers={"Authorization": f"Bearer {token}"} if token else {},
            follow_redirects=True,
            timeout=30,
        ) as response:
            if response.status_code == 404:
                return b""
            if not response.is_success:
                raise BadInput(
                    f"{error_prefix} (HTTP {response.status_code}). Check the id; "
                    "for a gated model, set HF_TOKEN or paste its template.",
                    pointer=TEMPLATE_POINTER,
                )
            async for chunk in response.aiter_bytes():
                body += chunk
                if len(body) > MAX_TOKENIZER_CONFIG_BYTES:
                    raise BadInput(
                        f"{error_prefix}: its {name} is too large.", pointer=TEMPLATE_POINTER
                    )
    except http_client.TRANSPORT_ERRORS as error:
        cause = http_client.convert_transport_error(error).message
        message = f"{error_prefix}: {cause} A template can also be pasted."
        raise BadInput(message, pointer=TEMPLATE_POINTER) from None
    return bytes(body)


def _get_cached_template(key: object) -> ChatTemplate | None:
    expires_at, outcome = _cache.get(key, (0, None))
    if expires_at < time.monotonic():
        return None
    if isinstance(outcome, BadInput):
        raise BadInput(str(outcome), pointer=TEMPLATE_POINTER)
    return outcome


def _cache_outcome(key: object, outcome: ChatTemplate | BadInput) -> None:
    if len(_cache) >= 128:
        del _cache[next(iter(_cache))]
    seconds = _ERROR_TTL_SECONDS if isinstance(outcome, BadInput) else _TEMPLATE_TTL_SECONDS
    _cache[key] = time.monotonic() + seconds, outcome
