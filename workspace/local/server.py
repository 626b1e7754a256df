"""A completions API on loopback that serves only the models loaded at startup."""

import hmac
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Protocol

from pydantic import BaseModel, Field, ValidationError

from workspace.common import json_text
from workspace.common.errors import BadInput
from workspace.common.json_text import JsonObject
from workspace.llm.dialects.openai_chat.reply_encoding import DONE, encode_data_frame
from workspace.llm.textformats.cursor import Markers, TextCursor
from workspace.spec.models import convert_validation_error


class CompletionRequest(BaseModel):
    model: str
    prompt: str = Field(min_length=1)
    stream: bool = False
    max_tokens: int = Field(default=16, ge=1)
    temperature: float | None = Field(default=None, ge=0)
    top_p: float | None = Field(default=None, gt=0, le=1)
    seed: int | None = None
    stop: list[str] = []


@dataclass(frozen=True, slots=True)
class CompletionSummary:
    reason: str
    prompt_tokens: int
    completion_tokens: int


class CompletionModel(Protocol):
    def generate_completion(
        self, request: CompletionRequest, send: Callable[[str], bool]
    ) -> CompletionSummary:
        """Call `send` with each generated text fragment, and stop when it returns False."""


class ModelServer(ThreadingHTTPServer):
    def __init__(self, models: Mapping[str, CompletionModel], key: str) -> None:
        super().__init__(("127.0.0.1", 0), _CompletionHandler)
        self.models = models
        self.key = key
        self.model_thread = ThreadPoolExecutor(1)  # one completion uses all the allotted cores


class _CompletionHandler(BaseHTTPRequestHandler):
    server: ModelServer
    _streaming = False

    def do_GET(self) -> None:
        if self._check_key_and_path("/v1/models"):
            self._send_json(200, {"data": [{"id": name} for name in self.server.models]})

    def do_POST(self) -> None:
        if not self._check_key_and_path("/v1/completions"):
            return
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        # The client cancels a lane by closing the connection.
        with suppress(ConnectionError):
            try:
                self._handle_completion(CompletionRequest.model_validate_json(body))
            except ValidationError as error:
                self._send_error(400, str(convert_validation_error(error)))
            except BadInput as error:
                self._send_error(400, str(error))
            except (RuntimeError, ValueError, MemoryError) as error:
                self._send_error(500, f"The model failed: {error}")

    def log_message(self, format: str, *args: object) -> None:
        """Disable access logging: each request is recorded in its run."""

    def _handle_completion(self, request: CompletionRequest) -> None:
        if request.model not in self.server.models:
            loaded = ", ".join(self.server.models)
            self._send_error(404, f"{request.model} is not loaded. Loaded models: {loaded}.")
            return
        fragments: list[str] = []
        cursor = TextCursor()
        before_stop = cursor.stream_until(Markers(request.stop), fragments.append)

        def send_text(text: str) -> bool:
            cursor.append_chunk(text)
            should_continue = next(before_stop, True) is None
            if request.stream and fragments:
                self._send_event({"choices": [{"index": 0, "text": "".join(fragments)}]})
                fragments.clear()
            return should_continue

        model = self.server.models[request.model]
        summary = self.server.model_thread.submit(
            model.generate_completion, request, send_text
        ).result()
        cursor.is_eof = True
        send_text("")
        final_frame = {
            "choices": [{"index": 0, "text": "".join(fragments), "finish_reason": summary.reason}],
            "usage": {
                "prompt_tokens": summary.prompt_tokens,
                "completion_tokens": summary.completion_tokens,
            },
        }
        if request.stream:
            self._send_event(final_frame)
            self.wfile.write(DONE)
        else:
            self._send_json(200, final_frame)

    def _check_key_and_path(self, path: str) -> bool:
        authorization = self.headers.get("Authorization", "").encode()
        if not hmac.compare_digest(authorization, f"Bearer {self.server.key}".encode()):
            self._send_error(
                401, "Invalid API key. Only the parent Sidecall process can use this server."
            )
        elif self.path != path:
            self._send_error(404, "This server has only /v1/completions and /v1/models.")
        else:
            return True
        return False

    def _send_error(self, status: int, message: str) -> None:
        if self._streaming:
            self._send_event({"error": {"message": message}})
        else:
            self._send_json(status, {"error": {"message": message}})

    def _send_json(self, status: int, body: JsonObject) -> None:
        self._send_headers(status, "application/json")
        self.wfile.write(json_text.dump_bytes(body))

    def _send_event(self, frame: JsonObject) -> None:
        if not self._streaming:
            self._streaming = True
            self._send_headers(200, "text/event-stream")
        self.wfile.write(encode_data_frame(frame))

    def _send_headers(self, status: int, content_type: str) -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.end_headers()
