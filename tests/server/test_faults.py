import json
import socket

import psutil
import pytest

from tests.support.fake_provider import MockResponse, encode_chunk, encode_final_chunk
from tests.support.samples import build_spec
from tests.support.servers import run_sidecall

MEGABYTE = b"x" * 2**20


def test_server_rejects_declared_body_size_before_receiving_it(server):
    with socket.create_connection(("127.0.0.1", server.port), 20) as connection:
        connection.sendall(
            b"POST /sign-in HTTP/1.1\r\nHost: localhost\r\nContent-Length: 800000000\r\n\r\n"
        )
        head, _, body = connection.recv(4096).partition(b"\r\n\r\n")
    assert head.startswith(b"HTTP/1.1 413")
    assert "8 MB" in json.loads(body)["detail"]


@pytest.mark.parametrize("megabytes", [60, 200])
def test_server_does_not_buffer_oversized_chunked_body(server, megabytes):
    process = psutil.Process(server.process.pid)
    memory_before = process.memory_info().rss
    response = server.http.post("/v1/chat/completions", content=iter([MEGABYTE] * megabytes))
    assert response.status_code == 413
    assert "128 MB for an imported run" in response.json()["error"]["message"]
    assert process.memory_info().rss - memory_before < 30 * 2**20
    assert server.get("/healthz").status_code == 200


def test_import_accepts_body_above_general_limit(server):
    response = server.http.post("/api/imports", content=b"{}" + b" " * 20 * 2**20)
    assert response.status_code == 400
    assert "MB" not in response.json()["detail"]


@pytest.mark.parametrize(
    "keep_alive",
    [b": PROCESSING\n\n", b'event: ping\ndata: {"type": "ping"}\n\n', b"\n", encode_chunk()],
)
def test_keep_alive_does_not_extend_timeout(api, provider, configure, keep_alive):
    configure(provider.to_toml(timeout=0.5))
    provider.set_replies(
        MockResponse(
            [encode_chunk({"content": "Partial"}), *[keep_alive, 0.05] * 100, encode_final_chunk()]
        )
    )
    [lane] = api.finish_run(build_spec())["lanes"]
    assert lane["error"]["kind"] == "timeout"
    assert "0.5 seconds" in lane["error"]["message"]
    assert lane["turns"][0]["text"] == "Partial"


def test_incomplete_frame_extends_timeout(api, provider, configure):
    configure(provider.to_toml(timeout=1))
    frame = encode_chunk({"content": "Complete"})
    fragments = [frame[start : start + 6] for start in range(0, len(frame), 6)]
    provider.set_replies(
        MockResponse(
            [*(item for fragment in fragments for item in (fragment, 0.1)), encode_final_chunk()]
        )
    )
    assert api.finish_run(build_spec())["lanes"][0]["error"] is None


def test_missing_secret_key_stops_startup_and_is_not_replaced(data_dir):
    secret = (data_dir / "secret_key").read_text()
    (data_dir / "secret_key").unlink()
    result = run_sidecall(data_dir, "token")
    assert result.returncode == 2
    assert "secret_key is missing" in result.stderr
    assert not (data_dir / "secret_key").exists()
    assert run_sidecall(data_dir, "token", env={"SIDECALL_SECRET_KEY": secret}).returncode == 0
