"""Send one turn's HTTP request with retries, and decode the response into events."""

import asyncio
import gzip
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import cache

import httpx

from workspace.client import http_client, retries
from workspace.client.redaction import REDACTED, Redactor
from workspace.client.response_buffer import ResponseBuffer
from workspace.client.signing import build_authenticated_headers
from workspace.client.timeouts import IdleTimeout
from workspace.common import json_fragments
from workspace.common.json_text import JsonObject
from workspace.connections import self_hosted
from workspace.connections.endpoint import MAX_TURN_SECONDS, Endpoint
from workspace.llm import translate
from workspace.llm.dialects.framing import is_keep_alive
from workspace.llm.events import (
    ArgumentsDelta,
    CallStarted,
    Event,
    ReasoningDelta,
    RefusalDelta,
    TextDelta,
)
from workspace.llm.types import Activity, Failure, Notice, Reply
from workspace.run_types import SerializedRequest

# Time to wait for the end of the body after the end marker, so that the connection can be reused.
_LINGER_SECONDS = 0.25
_OUTPUT_EVENTS = (TextDelta, ReasoningDelta, RefusalDelta, CallStarted, ArgumentsDelta, Activity)
# Replaces the base URL of a shared connection, which the member must not see.
_SHARED_URL_PLACEHOLDER = "https://lent-connection.invalid"

EventCallback = Callable[[list[Event]], None]
RetryHook = Callable[[], Awaitable[None]]
RetryCheck = Callable[[Reply], Awaitable[bool]]


@cache
def _get_simulator_transport() -> httpx.AsyncBaseTransport:
    from workspace import simulator

    return simulator.create_transport()


class ProviderRequest:
    """One turn's request. A provider failure is returned as the partial reply's `error`."""

    def __init__(
        self, endpoint: Endpoint, prepared: translate.PreparedRequest, *notices: Notice
    ) -> None:
        self.endpoint = endpoint
        self.prepared = prepared
        self.attempts = 0
        self._redactor = Redactor.from_endpoint(endpoint, prepared.request.features.remote_mcp)
        self.notices = [*notices, *self.prepared.notices]
        self._start_attempt()

    def _start_attempt(self) -> None:
        self.status: int | None = None
        self.headers = httpx.Headers()
        self.first_token: float | None = None
        self.first_call: float | None = None
        self.duration: float | None = None
        self._response_buffer = ResponseBuffer()
        self._redactor.flush_pending()
        self._reader: translate.ReplyReader | None = None
        self._failure: Failure | None = None
        self._finished_at: float | None = None
        self._started_at = time.perf_counter()

    async def send_with_retries(
        self,
        emit: EventCallback,
        *,
        max_retries: int = 0,
        before_retry: RetryHook | None = None,
        approve_retry: RetryCheck | None = None,
    ) -> Reply:
        """Send the request and return its reply. Cancellation closes the HTTP connection.

        `approve_retry` receives a failed attempt's reply, and returns False to make it final.
        """
        while True:
            self._start_attempt()
            self.attempts += 1
            try:
                # Not an attribute: it references the task, whose result references this exchange.
                async with asyncio.timeout(MAX_TURN_SECONDS) as deadline:
                    with IdleTimeout(self.endpoint.timeout, deadline) as idle_timeout:
                        await self._send_attempt(idle_timeout, emit)
            except http_client.TRANSPORT_ERRORS as error:
                self._failure = self._describe_error(error, idle_timeout)
            finally:
                self.duration = (self._finished_at or time.perf_counter()) - self._started_at
            reply = (
                self.end_with_failure(self._failure, emit) if self._failure else self._build_reply()
            )
            if not reply.error or self.first_token is not None or self.attempts > max_retries:
                return reply
            delay = retries.get_retry_delay(reply.error, self.headers, self.attempts)
            if delay is None or (approve_retry and not await approve_retry(reply)):
                return reply
            message = (
                f"Retry {self.attempts} of {max_retries}, after a delay of {delay:.1f} s. "
                f"The previous attempt failed: {reply.error.message}"
            )
            self.notices.append(Notice("retried", "/retries", message, "advice"))
            emit([self.notices[-1]])
            await asyncio.sleep(delay)
            if before_retry:
                await before_retry()

    def _describe_error(self, error: Exception, idle_timeout: IdleTimeout) -> Failure:
        if not idle_timeout.deadline.expired():
            return http_client.convert_transport_error(error, has_response=self.status is not None)
        if not idle_timeout.has_expired:
            return Failure("timeout", f"The turn exceeded {MAX_TURN_SECONDS:g} seconds.")
        return Failure(
            "timeout",
            f"No output received for {self.endpoint.timeout:g} seconds. "
            "Increase the connection's `timeout`.",
        )

    async def _send_attempt(self, idle_timeout: IdleTimeout, emit: EventCallback) -> None:
        endpoint, prepared = self.endpoint, self.prepared
        transport = (
            _get_simulator_transport()
            if endpoint.simulated
            else http_client.get_transport(endpoint.trusted)
        )
        url = endpoint.base_url.rstrip("/") + prepared.path
        body = json_fragments.encode_json(prepared.body)
        headers = build_authenticated_headers(endpoint, "POST", url, prepared.headers, body)
        request = http_client.build_post_request(url, headers, body)
        self._started_at = time.perf_counter()
        response = await transport.handle_async_request(request)
        idle_timeout.last_activity = time.monotonic()
        try:
            self.status, self.headers = response.status_code, response.headers
            if response.is_redirect:
                reason = "The server returned a redirect, which is never followed."
                self._failure = Failure("setup", f"{reason} Check the base URL.", self.status)
            else:
                await self._read_response(response, idle_timeout, emit)
        finally:
            await response.aclose()

    async def _read_response(
        self, response: httpx.Response, idle_timeout: IdleTimeout, emit: EventCallback
    ) -> None:
        self._reader = reader = translate.ReplyReader(
            self.prepared, response.status_code, response.headers
        )
        buffer, redact, read = (
            self._response_buffer,
            self._redactor.redact_chunk,
            http_client.get_chunk_reader(response),
        )
        while received := await read():
            chunk = redact(received)
            if self._finished_at is not None:
                continue
            buffer.append_chunk(chunk)
            if events := reader.feed(chunk):
                self._emit_events(events, emit)
            if events or not is_keep_alive(received):
                idle_timeout.last_activity = time.monotonic()
            if reader.finished:
                self._finished_at = time.perf_counter()
                idle_timeout.deadline.reschedule(
                    asyncio.get_running_loop().time() + _LINGER_SECONDS
                )
        buffer.append_chunk(remainder := self._redactor.flush_pending())
        self._emit_events(reader.feed(remainder) + reader.close(), emit)

    def _emit_events(self, events: list[Event], emit: EventCallback) -> None:
        if self.first_call is None:
            for event in events:
                if self.first_token is None and isinstance(event, _OUTPUT_EVENTS):
                    self.first_token = time.perf_counter() - self._started_at
                if type(event) is CallStarted:
                    self.first_call = time.perf_counter() - self._started_at
                    break
        emit(events)

    def end_with_failure(self, failure: Failure, emit: EventCallback) -> Reply:
        """Return the partial reply with `failure`, after emitting the decoder's buffered events."""
        if self._reader:
            self._emit_events(self._reader.close_with_failure(failure), emit)
        self._failure = failure
        return self._build_reply()

    def _build_reply(self) -> Reply:
        reply = self._reader.get_reply() if self._reader else Reply("error", error=self._failure)
        if self._redactor.contains_secret(reply.text + reply.reasoning):
            # The secret was split across events, so no single chunk contained it.
            text, reasoning = self._redactor.redact_json([reply.text, reply.reasoning])
            reply = replace(reply, text=text, reasoning=reasoning, native=None)
        error = reply.error and replace(
            reply.error,
            message=self._redactor.redact_error(reply.error.message),
            retry_after=retries.parse_retry_after(self.headers) or reply.error.retry_after,
        )
        truncation_notices = (
            self_hosted.detect_prompt_truncation(reply.usage) if self.endpoint.self_hosted else []
        )
        notices = (*self.notices, *reply.notices, *truncation_notices)
        return replace(reply, error=error, notices=notices)

    def get_gzipped_response(self) -> bytes:
        # Return the raw response unchanged, unless it is an HTTP error or its error has a secret.
        error = self._reader and self._reader.get_reply().error
        is_http_error = (self.status or 0) >= 400
        if not (
            is_http_error or (error and self._redactor.redact_error(error.message) != error.message)
        ):
            return self._response_buffer.to_gzip()
        body = gzip.decompress(self._response_buffer.to_gzip()).decode("latin-1")
        return gzip.compress(self._redactor.redact_error(body).encode("latin-1"), 1)

    def serialize_request(self) -> SerializedRequest:
        """Return the request as sent, with an environment variable in place of the key."""
        endpoint, prepared = self.endpoint, self.prepared
        key = f"${endpoint.key_env}"
        headers = prepared.headers | dict.fromkeys(map(str.lower, endpoint.headers), REDACTED)
        headers |= translate.build_auth_headers(endpoint.profile, key) if endpoint.key else {}
        base_url = (
            _SHARED_URL_PLACEHOLDER
            if endpoint.grant_id is not None
            else endpoint.base_url.rstrip("/")
        )
        return {
            "method": "POST",
            "url": base_url + prepared.path,
            "headers": headers,
            "key_variable": key if endpoint.key else None,
            "aws_region": endpoint.aws.region if endpoint.aws and not endpoint.key else None,
            "body": self._build_redacted_body(),
        }

    def _build_redacted_body(self) -> JsonObject:
        request = self.prepared.request
        if not request.features.remote_mcp:
            return self.prepared.body
        servers = tuple(
            replace(server, headers=dict.fromkeys(server.headers, f"Bearer {REDACTED}"))
            for server in request.features.remote_mcp
        )
        masked = replace(request, features=replace(request.features, remote_mcp=servers))
        return translate.prepare_request(masked, self.prepared.profile).body
