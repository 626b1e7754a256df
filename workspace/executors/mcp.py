"""Lists and calls an MCP server's tools with the official SDK. Importing this takes a second."""

import asyncio
import os
import shutil
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack
from contextvars import Context, ContextVar
from pathlib import Path
from typing import TextIO, TypeVar

import anyio
import httpx
import httpx2
import mcp
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import MCP_SESSION_ID, streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from workspace.client import http_client
from workspace.client.redaction import (
    Redactor,
)
from workspace.common.errors import BadInput
from workspace.common.json_text import Json
from workspace.common.limits import MAX_REPLY_BYTES, MAX_TOOLS
from workspace.connections.endpoint import McpServer
from workspace.executors.interface import ExecutionFailure, SessionLost
from workspace.executors.mcp_results import collect_secrets, convert_result
from workspace.llm import importers
from workspace.llm.types import Tool, ToolCall, ToolResult

T = TypeVar("T")

_SUPERVISOR_PATH = Path(__file__).with_name("mcp_supervisor.py")
# The SDK wraps or swallows a transport's error, so each operation collects the causes here. The
# SDK sends a request in the context of its caller.
_transport_errors: ContextVar[list[str]] = ContextVar("transport_errors")


def _record_error(message: str) -> httpx2.TransportError:
    if not (errors := _transport_errors.get()):
        errors.append(message)
    return httpx2.TransportError(message)


class _TransportAdapter(httpx2.AsyncBaseTransport):
    """Route the SDK's httpx2 requests through the shared transport and its IP address check."""

    def __init__(self, trusted: bool) -> None:
        self.trusted = trusted
        self.has_session_id = False

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        content = await request.aread()
        try:
            httpx_request = httpx.Request(
                request.method,
                str(request.url),
                headers=request.headers.raw,
                content=content,
                extensions=http_client.CONNECT_TIMEOUT_EXTENSIONS,
            )
            httpx_request.headers["accept-encoding"] = "identity"
            response = await http_client.get_transport(self.trusted).handle_async_request(
                httpx_request
            )
        except http_client.TRANSPORT_ERRORS as error:
            raise _record_error(http_client.convert_transport_error(error).message) from None
        if response.is_redirect:
            await response.aclose()
            raise _record_error("It returned a redirect, which is never followed.")
        if response.status_code in (401, 403):
            _record_error(
                f"It returned HTTP {response.status_code}. Check the connection's headers."
            )
        self.has_session_id |= response.is_success and MCP_SESSION_ID in request.headers
        return httpx2.Response(
            response.status_code,
            headers=response.headers.raw,
            stream=_SizeLimitedStream(response),
        )


class _SizeLimitedStream(httpx2.AsyncByteStream):
    def __init__(self, response: httpx.Response) -> None:
        self.response = response

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for chunk in self.response.aiter_raw():
                if self.response.num_bytes_downloaded > MAX_REPLY_BYTES:
                    raise _record_error(f"Its response exceeds {MAX_REPLY_BYTES >> 20} MB.")
                yield chunk
        except http_client.TRANSPORT_ERRORS as error:
            raise _record_error(
                http_client.convert_transport_error(error, has_response=True).message
            ) from None

    async def aclose(self) -> None:
        await self.response.aclose()


def _build_stdio_parameters(server: McpServer) -> mcp.StdioServerParameters:
    command = list(server.command)
    if sys.platform != "win32":  # on Windows, the SDK's job object ends with this process
        if not shutil.which(command[0], path=server.env.get("PATH")):
            raise FileNotFoundError(f"No such file or directory: {command[0]!r}")
        command = [sys.executable, "-I", "-S", str(_SUPERVISOR_PATH), str(os.getpid()), *command]
    return mcp.StdioServerParameters(command=command[0], args=command[1:], env=server.env)


def _open_devnull() -> TextIO:
    return Path(os.devnull).open("w")


def _unwrap_error(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


class McpConnection:
    """Connects in its own task, because the SDK's client must exit in the task that entered it.

    `discard_stderr` keeps a command's stderr out of the log, since it may echo the arguments.
    """

    def __init__(self, server: McpServer, *, discard_stderr: bool = True) -> None:
        self.lost_reason: str | None = None  # set when the server's session cannot continue
        self.has_timed_out = False
        self._server = server
        self._transport = _TransportAdapter(server.trusted)
        self._client: mcp.Client | None = None
        self._error: BaseException = ConnectionError("The connection was closed.")
        self._connection_errors: list[str] = []
        self._is_ready = asyncio.Event()
        self._cancel_scope = anyio.CancelScope()
        self._task = asyncio.create_task(self._hold_client(discard_stderr), context=Context())

    @property
    def is_stateful(self) -> bool:
        return bool(self._server.command) or self._transport.has_session_id

    def close(self) -> asyncio.Task[None]:
        """Return the task that ends the HTTP session or the process, within seconds."""
        self._cancel_scope.cancel()
        return self._task

    async def _hold_client(self, discard_stderr: bool) -> None:
        _transport_errors.set(self._connection_errors)
        try:
            with self._cancel_scope:
                async with AsyncExitStack() as stack:
                    self._client = await self._open_client(stack, discard_stderr)
                    self._is_ready.set()
                    await anyio.sleep_forever()
        except Exception as error:  # the SDK can raise any exception type for a faulty server
            self._error = error
        finally:
            self._client, self.lost_reason = None, "its MCP connection was closed"
            self._is_ready.set()

    async def _open_client(self, stack: AsyncExitStack, discard_stderr: bool) -> mcp.Client:
        server = self._server
        if server.command:
            log = stack.enter_context(_open_devnull()) if discard_stderr else sys.stderr
            transport = stdio_client(_build_stdio_parameters(server), log)
        else:
            http = httpx2.AsyncClient(transport=self._transport, headers=server.headers)
            transport = streamable_http_client(
                server.url,
                http_client=await stack.enter_async_context(http),
                max_sse_event_size=MAX_REPLY_BYTES,
                keep_open_on_network_error=True,
            )
        return await stack.enter_async_context(mcp.Client(transport))

    async def run_operation(
        self, operation: Callable[[mcp.Client], Awaitable[T]], timeout_seconds: float
    ) -> T:
        """Raise `SessionLost` if the server rejects the session, or else `ExecutionFailure`."""
        errors: list[str] = []
        token = _transport_errors.set(errors)
        try:
            async with asyncio.timeout(timeout_seconds):
                await self._is_ready.wait()
                if self._client is None:
                    errors += self._connection_errors
                    raise self._error
                return await operation(self._client)
        except Exception as error:
            raise self._handle_error(_unwrap_error(error), errors, timeout_seconds) from None
        finally:
            _transport_errors.reset(token)

    def _handle_error(
        self, cause: BaseException, transport_errors: list[str], timeout_seconds: float
    ) -> BadInput:
        server = self._server
        prefix = f'The MCP server "{server.name}" failed.'
        if isinstance(cause, SessionNotFoundError):
            self.lost_reason = "the MCP server has ended the session (HTTP 404)"
            return SessionLost(f"{prefix} It returned HTTP 404 for its session.", self.lost_reason)
        if server.command and isinstance(cause, ConnectionClosedError):
            self.lost_reason = "the MCP server's process exited"
        if isinstance(cause, TimeoutError):
            message = f"Timeout: it did not answer in {timeout_seconds:g} seconds."
            if server.command:
                self.lost_reason = "the MCP server's process was killed after a timeout"
                self.has_timed_out = True
        elif "validation errors for union[JSONRPC" in str(cause):  # the SDK passes on only text
            message = "Its response is not valid MCP. Check its URL."
        else:
            message = next(iter(transport_errors), str(cause) or type(cause).__name__)
        message = Redactor(collect_secrets(server, failed=True)).redact_error(message)
        return ExecutionFailure(f"{prefix} {message}")

    async def call_tool(self, call: ToolCall, timeout_seconds: float) -> ToolResult:
        """The SDK checks the result against the tool's `outputSchema`."""
        result = await self.run_operation(
            lambda client: client.call_tool(call.name, call.arguments), timeout_seconds
        )
        return convert_result(self._server, call, result)


async def list_tools(server: McpServer) -> tuple[Tool, ...]:
    async def fetch_all_pages(client: mcp.Client) -> list[Json]:
        tools: list[Json] = []
        cursor: str | None = None
        for _ in range(MAX_TOOLS):
            page = await client.list_tools(cursor=cursor)
            tools += [
                {"name": t.name, "description": t.description or "", "inputSchema": t.input_schema}
                for t in page.tools
            ]
            # Only None marks the last page: "" is a valid cursor.
            if (cursor := page.next_cursor) is None or len(tools) > MAX_TOOLS:
                return tools
        raise BadInput(f"tools/list returned more than {MAX_TOOLS} pages.")

    connection = McpConnection(server, discard_stderr=False)
    try:
        tools = await connection.run_operation(fetch_all_pages, server.timeout)
    finally:
        await asyncio.wait([connection.close()])
    return importers.parse_tools({"tools": tools}) if tools else ()
