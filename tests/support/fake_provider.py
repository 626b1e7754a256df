"""A mock provider on loopback that records requests and sends scripted responses."""

import json
import select
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

HANG = object()  # as a body chunk: send nothing more until the client disconnects


@dataclass
class MockResponse:
    """A chunk is bytes, a number of seconds to pause, a threading.Event to wait for, or HANG."""

    chunks: list
    status: int = 200
    content_type: str = "text/event-stream"
    headers: dict = field(default_factory=dict)
    disconnect: bool = False  # close the connection without ending the body


@dataclass
class RecordedRequest:
    method: str
    path: str
    headers: dict
    content: bytes
    received_at: float = field(default_factory=time.monotonic)
    abandoned: threading.Event = field(default_factory=threading.Event)

    @property
    def body(self):
        return json.loads(self.content)


def build_json_response(value, status=200, **headers):
    return MockResponse([json.dumps(value).encode()], status, "application/json", headers)


def encode_chunk(delta=None, finish=None, **extra):
    choice = {"index": 0, "delta": delta or {}, "finish_reason": finish}
    return f"data: {json.dumps({'choices': [choice], **extra})}\n\n".encode()


def encode_call_chunk(name, arguments, index=0, id=None):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    function = {"name": name, "arguments": text}
    call = {"index": index, "id": id or f"call_{index}", "type": "function", "function": function}
    return encode_chunk({"tool_calls": [call]})


def encode_final_chunk(finish="stop"):
    usage = {"prompt_tokens": 61, "completion_tokens": 17}
    return encode_chunk(finish=finish, usage=usage) + b"data: [DONE]\n\n"


def stream_text(*texts):
    """Return a Chat Completions stream of `texts`. Non-string items are passed through."""
    return MockResponse(
        [encode_chunk({"content": t}) if isinstance(t, str) else t for t in texts]
        + [encode_final_chunk()]
    )


def stream_calls(*named_arguments):
    """Return a Chat Completions stream of (name, arguments) calls."""
    chunks = [
        encode_call_chunk(name, arguments, index)
        for index, (name, arguments) in enumerate(named_arguments)
    ]
    return MockResponse([*chunks, encode_final_chunk("tool_calls")])


class FakeProvider:
    """`set_replies(*responses, model=...)` sets the next responses; the last one is repeated.

    A response can also be a function from `RecordedRequest` to `MockResponse`.
    """

    def __init__(self):
        self.requests = []
        self._scripts = {}
        self._lock = threading.Lock()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.provider = self
        self.closed = False
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def set_replies(self, *responses, model=None):
        self._scripts[model] = list(responses)

    def reset(self):
        self.requests.clear()
        self._scripts.clear()

    def list_bodies(self, model):
        return [request.body for request in self.requests if _get_model(request) == model]

    def to_toml(self, name="lab", dialect="openai-chat", **fields):
        path = "/v1" if dialect.startswith("openai") or dialect == "completions" else ""
        fields = {"dialect": dialect, "base_url": self.url + path, **fields}
        lines = [f"{key} = {json.dumps(value)}" for key, value in fields.items()]
        return "\n".join([f"[providers.{name}]", *lines, ""])

    def close(self):
        self.closed = True
        self._server.shutdown()
        self._server.server_close()

    def answer(self, request):
        with self._lock:
            self.requests.append(request)
            script = self._scripts.get(_get_model(request)) or self._scripts.get(None)
            if not script:
                return build_json_response({"error": {"message": "Nothing was scripted."}}, 404)
            response = script.pop(0) if len(script) > 1 else script[0]
        return response(request) if callable(response) else response


def _get_model(request):
    return request.body.get("model") if request.content else None


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        content = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = RecordedRequest(self.command, self.path, headers, content)
        try:
            self._send_mock_response(self.server.provider.answer(request))
        except OSError:
            self.close_connection = True
            request.abandoned.set()

    do_GET = do_DELETE = do_POST

    def _send_mock_response(self, response):
        self.send_response(response.status)
        fixed = {"content-type": response.content_type, "transfer-encoding": "chunked"}
        for name, value in (fixed | response.headers).items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        for item in response.chunks:
            if isinstance(item, bytes):
                self.wfile.write(b"%x\r\n%b\r\n" % (len(item), item) if item else b"")
            elif isinstance(item, int | float):
                time.sleep(item)
            else:
                self._wait_for(threading.Event() if item is HANG else item)
        if response.disconnect:
            self.close_connection = True
        else:
            self.wfile.write(b"0\r\n\r\n")

    def _wait_for(self, event):
        while not event.wait(0.01):
            if self.server.provider.closed or select.select([self.connection], [], [], 0)[0]:
                raise ConnectionResetError

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *_):
        pass
