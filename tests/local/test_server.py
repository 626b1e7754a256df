"""The model process's API with a mock model, and model file validation."""

import json
import threading

import httpx
import pytest

from workspace.common.errors import BadInput
from workspace.local import weights
from workspace.local.server import CompletionSummary, ModelServer


class EchoModel:
    """Echo the prompt, one character per token."""

    def generate_completion(self, request, send):
        if request.prompt == "too long":
            raise BadInput("The prompt has too many tokens.")
        for token_count, character in enumerate(request.prompt, 1):
            if character == "💥":
                raise RuntimeError("out of memory")
            if not send(character):
                return CompletionSummary("stop", 1, token_count)
        return CompletionSummary("length", 1, len(request.prompt))


@pytest.fixture(scope="module")
def http():
    with ModelServer({"echo": EchoModel()}, "key") as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/v1"
        with httpx.Client(base_url=url, headers={"Authorization": "Bearer key"}) as client:
            yield client
        server.shutdown()


def parse_frames(response):
    lines = [line.removeprefix("data: ") for line in response.text.split("\n\n") if line]
    return [json.loads(line) for line in lines if line != "[DONE]"]


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize(
    ("prompt", "text", "reason", "tokens"),
    [("Tromsø EN", "Tromsø EN", "length", 9), ("a EN END b", "a EN ", "stop", 8)],
)
def test_completion_ends_before_stop_string(http, stream, prompt, text, reason, tokens):
    body = {"model": "echo", "prompt": prompt, "stream": stream, "stop": ["END"]}
    frames = parse_frames(http.post("/completions", json=body))
    assert "".join(frame["choices"][0]["text"] for frame in frames) == text
    assert frames[-1]["choices"][0]["finish_reason"] == reason
    assert frames[-1]["usage"]["completion_tokens"] == tokens
    assert (len(frames) > 1) == stream


@pytest.mark.parametrize(
    ("body", "status", "expected_message"),
    [
        ({"model": "owner/other", "prompt": "a"}, 404, "is not loaded"),
        ({"model": "echo", "prompt": "a", "temperature": -1}, 400, "/temperature"),
        ({"model": "echo", "prompt": "too long", "stream": True}, 400, "too many tokens"),
        ({"model": "echo", "prompt": "a💥", "stream": True}, 200, "out of memory"),
    ],
)
def test_completion_error_includes_cause(http, body, status, expected_message):
    response = http.post("/completions", json=body)
    assert response.status_code == status
    assert expected_message in parse_frames(response)[-1]["error"]["message"]


def test_server_requires_api_key(http):
    assert http.get("/models").json() == {"data": [{"id": "echo"}]}
    assert http.get("/models", headers={"Authorization": "Bearer other"}).status_code == 401


def test_resolve_model_requires_safetensors(tmp_path):
    (tmp_path / "pytorch_model.bin").touch()
    with pytest.raises(BadInput, match="no weights in safetensors"):
        weights.resolve_model(str(tmp_path))
    (tmp_path / "model.safetensors").touch()
    assert weights.resolve_models([str(tmp_path)] * 2) == [
        weights.LocalModel(tmp_path.name, tmp_path),
        weights.LocalModel(f"{tmp_path.name}-2", tmp_path),
    ]


def test_resolve_model_rejects_missing_directory(tmp_path):
    with pytest.raises(BadInput, match="neither a directory nor a hub id"):
        weights.resolve_model(str(tmp_path / "absent"))
