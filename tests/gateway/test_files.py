"""File parts on the compatible endpoint."""

from tests.support.fake_provider import stream_text

FILE = {"filename": "ticket.pdf", "file_data": "data:application/pdf;base64,JVBERi0xLjQK"}
CONTENT = [{"type": "text", "text": "Read this ticket."}, {"type": "file", "file": FILE}]
MESSAGES = [{"role": "user", "content": CONTENT}]


def test_file_is_forwarded_and_captured_or_rejected(server, provider):
    server.write_config(provider.to_toml() + provider.to_toml("local", "ollama"))
    provider.set_replies(stream_text("Hi"))
    response = server.post("/v1/chat/completions", {"model": "lab/m", "messages": MESSAGES})
    assert response.status_code == 200
    assert provider.requests[0].body["messages"] == MESSAGES
    run_id = response.headers["x-sidecall-run"].rpartition("/")[2]
    assert server.get_run({"id": run_id})["spec"]["messages"] == MESSAGES

    response = server.post("/v1/chat/completions", {"model": "local/m", "messages": MESSAGES})
    assert response.status_code == 400
    assert "ticket.pdf" in response.json()["error"]["message"]
    assert len(provider.requests) == 1


def test_demo_provider_accepts_a_file(server):
    run = server.finish_run({"models": ["demo/careful"], "messages": MESSAGES})
    assert {lane["turns"][0]["stop"] for lane in run["lanes"]} == {"end"}
