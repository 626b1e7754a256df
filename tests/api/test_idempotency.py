from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

from tests.support.fake_provider import stream_text
from tests.support.samples import build_spec


def post_run(server, body, key):
    return server.http.post("/api/runs", json=body, headers={"Idempotency-Key": key})


def test_concurrent_posts_with_one_key_start_one_run(server, provider):
    provider.set_replies(stream_text("Hi"))
    key = uuid4().hex
    with ThreadPoolExecutor(6) as pool:
        responses = list(pool.map(lambda _: post_run(server, build_spec(), key), range(6)))
    assert [response.status_code for response in responses] == [201] * 6
    assert len({(response.json()["id"], response.json()["url"]) for response in responses}) == 1
    assert sum("Idempotent-Replayed" in response.headers for response in responses) == 5
    server.wait_for_run(responses[0].json())
    assert len(provider.requests) == 1


def test_different_key_or_body_starts_another_run(server, provider):
    provider.set_replies(stream_text("Hi"))
    key = uuid4().hex
    requests = [
        (build_spec(), key),
        (build_spec(), uuid4().hex),
        (build_spec(prompt="Another prompt"), key),
    ]
    runs = [server.wait_for_run(post_run(server, *request).json()) for request in requests]
    assert len({run["id"] for run in runs}) == len(provider.requests) == 3


def test_rejected_request_can_be_retried_with_its_key(server, provider):
    provider.set_replies(stream_text("Hi"))
    key = uuid4().hex
    assert post_run(server, build_spec("later/m"), key).status_code == 400
    server.write_config(provider.to_toml("later"))
    assert (
        server.wait_for_run(post_run(server, build_spec("later/m"), key).json())["outcome"] == "ok"
    )
