"""The mock provider, a separate process: `python -m benchmarks.provider PORT`.

The model name selects the reply:

- `text-200x50`: 200 text deltas at 50 per second. Each delta contains its stream id, its index and
  the time at which it was sent.
- `arguments-200x0`: the same as argument deltas of one call. A rate of 0 means no delay.
- `agent-WORKLOAD-SEED`: the next turn of that agent conversation, in Anthropic's format.
- `echo-N`: the call in the last line of the prompt, in the Chat Completions format.
"""

import asyncio
import itertools
import re
import sys
import time

import uvloop
from aiohttp import web

from benchmarks import scripted_replies
from benchmarks.wire_formats import NOTE_CALL, STREAM_FORMATS, build_chat_completion
from benchmarks.workloads import WORKLOADS

DELTA_PATTERN = re.compile(r"<(\d+)\.(\d+)@([\d.]+)>")
_PACED_MODEL_PATTERN = re.compile(r"(text|arguments)-(\d+)x(\d+)")
_AGENT_MODEL_PATTERN = re.compile(r"agent-(\w+)-(\d+)")
_MAX_REQUEST_BYTES = 2**28
_stream_ids = itertools.count()


def format_paced_model(delta_kind: str, event_count: int, events_per_second: int) -> str:
    return f"{delta_kind}-{event_count}x{events_per_second}"


async def _send_events(request: web.Request, events: list[bytes]) -> web.StreamResponse:
    response = web.StreamResponse(headers={"content-type": "text/event-stream"})
    await response.prepare(request)
    for event in events:
        await response.write(event)
    await response.write_eof()
    return response


async def _send_paced_stream(request: web.Request, model: str) -> web.StreamResponse:
    match = _PACED_MODEL_PATTERN.search(model)
    if not match:
        raise web.HTTPNotFound(text=f"Unknown model {model}.")
    event_count, events_per_second = int(match[2]), int(match[3])
    stream_format = STREAM_FORMATS[request.match_info["dialect"]](match[1] == "arguments")
    response = web.StreamResponse(headers={"content-type": stream_format.content_type})
    await response.prepare(request)
    await response.write(stream_format.start)
    stream_id, start_time = next(_stream_ids), time.monotonic()
    for index in range(event_count):
        if events_per_second:
            await asyncio.sleep(start_time + (index + 1) / events_per_second - time.monotonic())
        text = f"<{stream_id}.{index}@{time.monotonic():.5f}>"
        await response.write(stream_format.encode_delta(text))
    await response.write_eof(stream_format.encode_end(event_count))
    return response


async def handle_request(request: web.Request) -> web.StreamResponse:
    body = await request.json()
    model = body.get("model") or request.path
    if match := _AGENT_MODEL_PATTERN.search(model):
        events = scripted_replies.encode_agent_reply(body, WORKLOADS[match[1]], int(match[2]))
        return await _send_events(request, events)
    is_echo = model.startswith("echo-")
    tool_call = scripted_replies.parse_requested_call(body) if is_echo else NOTE_CALL
    if request.match_info["dialect"] == "openai-chat" and not body.get("stream"):
        return web.json_response(build_chat_completion(model, tool_call))
    if is_echo:
        return await _send_events(request, scripted_replies.encode_chat_call(tool_call))
    return await _send_paced_stream(request, model)


async def handle_health_check(_request: web.Request) -> web.Response:
    return web.Response()


if __name__ == "__main__":
    app = web.Application(client_max_size=_MAX_REQUEST_BYTES)
    app.router.add_get("/healthz", handle_health_check)
    app.router.add_post("/{dialect}/{path:.*}", handle_request)
    web.run_app(
        app,
        host="127.0.0.1",
        port=int(sys.argv[1]),
        backlog=4096,
        access_log=None,
        print=None,
        handler_cancellation=True,
        loop=uvloop.new_event_loop(),
    )
