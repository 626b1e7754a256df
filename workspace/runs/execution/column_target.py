"""The endpoint and the request that all lanes of one column share."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from workspace.common.json_fragments import freeze
from workspace.common.memoization import MemoizedTuple
from workspace.connections.endpoint import Endpoint
from workspace.llm.translate import PreparedRequest
from workspace.llm.types import Message, Request
from workspace.runs.execution import metered_request


class ColumnTarget:
    """Prepares each turn's request. The first is equal in all lanes, so it is prepared once."""

    def __init__(self, endpoint: Endpoint, request: Request) -> None:
        self.endpoint = endpoint
        self._request = request
        self._first_request: PreparedRequest | None = None
        self._first_request_lock = asyncio.Lock()

    async def prepare_request(self, history: Sequence[Message]) -> PreparedRequest:
        """Prepare the request that has a lane's `history` after the spec's messages."""
        if history:
            return await self._prepare_with_history(history)
        async with self._first_request_lock:
            if self._first_request is None:
                prepared = await self._prepare_with_history(())
                # These types cache the encoded body and the serialized notices.
                self._first_request = replace(
                    prepared, body=freeze(prepared.body), notices=MemoizedTuple(prepared.notices)
                )
            return self._first_request

    async def _prepare_with_history(self, history: Sequence[Message]) -> PreparedRequest:
        request = replace(
            self._request,
            messages=(*self._request.messages, *history),
            choice_met=_has_called_tool(history),
        )
        return await metered_request.prepare_request(self.endpoint, request)


def _has_called_tool(history: Sequence[Message]) -> bool:
    """Return whether a tool was called since the last user message.

    A forced `tool_choice` is then dropped, or the tool loop would never end.
    """
    for message in reversed(history):
        if message.role != "assistant":
            return message.role == "tool"
    return False
