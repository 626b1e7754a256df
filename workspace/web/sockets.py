"""WS /ws/runs/{id}: sends a run's snapshot, then its changes, then an `end` frame."""

import asyncio
from importlib import import_module
from typing import Any
from uuid import UUID

from channels.exceptions import StopConsumer
from channels.generic.websocket import AsyncWebsocketConsumer
from django.conf import settings
from django.contrib.auth import get_user
from django.contrib.auth.models import User
from django.http import HttpRequest, parse_cookie
from django.http.request import split_domain_port, validate_host

from workspace.accounts import hosts, tokens
from workspace.common import json_text
from workspace.content.fields import load_content
from workspace.runs import serializers
from workspace.runs.models import Run
from workspace.runs.streaming.subscription import MemberRemoved, RunSubscription
from workspace.runtime import db_executor

# Daphne and most clients reject a message over 1 MiB, and a character can take 4 bytes.
MAX_FRAME_CHARACTERS = 200_000
CLOSE_RECONNECT = 4000
CLOSE_SIGNED_OUT = 4001


def _authenticate_user(headers: dict[str, str]) -> User | None:
    host, origin = headers.get("host", ""), headers.get("origin")
    if not validate_host(split_domain_port(host)[0], settings.ALLOWED_HOSTS):
        return None
    if origin is not None and not hosts.is_same_origin(origin, host):
        return None
    if (token := tokens.parse_bearer_token(headers.get("authorization", ""))) is not None:
        api_token = tokens.authenticate_token(token)
        return api_token.user if api_token else None
    # Browsers send cookies cross-site, so accept the session only with a same-origin `Origin`.
    session_key = parse_cookie(headers.get("cookie", "")).get(settings.SESSION_COOKIE_NAME)
    request = HttpRequest()
    request.session = import_module(settings.SESSION_ENGINE).SessionStore(session_key)
    user = get_user(request)
    return user if origin and isinstance(user, User) else None


def _get_authorized_run(headers: dict[str, str], run_id: UUID) -> Run | None:
    user = _authenticate_user(headers)
    runs = Run.objects.visible_to(user).filter(id=run_id) if user else ()
    # The first frame has the spec, whose content cannot be loaded on the event loop.
    return next(iter(load_content(runs)), None)


class RunConsumer(AsyncWebsocketConsumer):
    # The stock consumer creates a task and switches threads for each channel layer message.
    # A `RunSubscription` reads the layer instead.
    channel_layer_alias = None
    _stream_task: asyncio.Task[None] | None = None

    async def dispatch(self, message: dict[str, Any]) -> None:
        await getattr(self, message["type"].replace(".", "_"))(message)

    async def connect(self) -> None:
        headers = {name.decode(): value.decode("latin-1") for name, value in self.scope["headers"]}
        run = await db_executor.run_read(
            _get_authorized_run, headers, self.scope["url_route"]["kwargs"]["run_id"]
        )
        if run is None:
            await self.close()
        else:
            await self.accept()
            self._stream_task = asyncio.create_task(self._stream_run(run))

    async def websocket_disconnect(self, message: dict[str, Any]) -> None:
        if self._stream_task:
            self._stream_task.cancel()
        raise StopConsumer

    async def _stream_run(self, run: Run) -> None:
        code = CLOSE_RECONNECT
        try:
            await self._send_frame(
                json_text.dumps({"type": "run", "run": serializers.serialize_run_header(run)})
            )
            await RunSubscription(run, self._send_frame).stream_changes()
            await self._send_frame('{"type": "end"}')
            code = 1000
        except MemberRemoved:
            code = CLOSE_SIGNED_OUT
        finally:
            await self.close(code)

    async def _send_frame(self, text: str) -> None:
        if len(text) <= MAX_FRAME_CHARACTERS:
            await self.base_send({"type": "websocket.send", "text": text})
            return
        for start in range(0, len(text), MAX_FRAME_CHARACTERS):
            end = start + MAX_FRAME_CHARACTERS
            part = {"type": "part", "text": text[start:end], "last": end >= len(text)}
            await self.send(json_text.dumps(part))


class NotFoundConsumer(AsyncWebsocketConsumer):
    channel_layer_alias = None

    async def connect(self) -> None:
        await self.close()
