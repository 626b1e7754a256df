"""An in-process httpx transport that serves the simulated models without network access."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from dataclasses import replace
from datetime import UTC, datetime

import httpx

from workspace.common import json_text
from workspace.common.errors import BadInput
from workspace.llm import importers
from workspace.llm.types import Reply, Request, Usage
from workspace.simulator.replies import generate_reply
from workspace.simulator.simulated_models import MODEL_BEHAVIORS, ModelBehavior
from workspace.simulator.wire import ENCODERS, SimulatedReply

CHARACTERS_PER_TOKEN = 4


class _ThrottledStream(httpx.AsyncByteStream):
    def __init__(self, frames: Iterable[bytes], behavior: ModelBehavior) -> None:
        self._frames = frames
        self._behavior = behavior

    async def __aiter__(self) -> AsyncIterator[bytes]:
        delay = self._behavior.first_token_delay
        for frame in self._frames:
            await asyncio.sleep(delay)
            delay = self._behavior.token_interval
            yield frame


def _process_request(model: str, body: bytes) -> tuple[Request, Reply]:
    llm_request = replace(importers.parse_request(json_text.loads(body.decode())), model=model)
    return llm_request, generate_reply(
        llm_request, MODEL_BEHAVIORS[model], datetime.now(UTC).date()
    )


class SimulatorTransport(httpx.AsyncBaseTransport):
    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        model = request.url.path.split("/")[1]
        behavior = MODEL_BEHAVIORS[model]
        body = await request.aread()
        try:
            # Hundreds of tools are CPU-intensive, and real lanes share this event loop.
            llm_request, reply = await asyncio.to_thread(_process_request, model, body)
        except BadInput as error:
            error_body = {
                "error": {"message": f"The simulated model could not parse the request. {error}"}
            }
            return _build_response(
                400, "application/json", [json_text.dump_bytes(error_body)], behavior
            )

        output = reply.reasoning + reply.text + "".join(c.arguments_text for c in reply.tool_calls)
        usage = Usage(len(body) // CHARACTERS_PER_TOKEN, len(output) // CHARACTERS_PER_TOKEN + 1)
        simulated = SimulatedReply(model, replace(reply, usage=usage), usage)
        encode_body, encode_stream = ENCODERS[behavior.dialect]
        if llm_request.stream or request.url.path.endswith(":streamGenerateContent"):
            return _build_response(200, "text/event-stream", encode_stream(simulated), behavior)
        return _build_response(
            200, "application/json", [json_text.dump_bytes(encode_body(simulated))], behavior
        )


def _build_response(
    status: int, content_type: str, frames: Iterable[bytes], behavior: ModelBehavior
) -> httpx.Response:
    headers = {"content-type": content_type}
    return httpx.Response(status, headers=headers, stream=_ThrottledStream(frames, behavior))
