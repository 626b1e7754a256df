import asyncio
import json
import sys
import threading
from contextlib import suppress
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from workspace.chat_templates import template_files, template_sandbox
from workspace.client import http_client, request_preparation
from workspace.common import limits
from workspace.common.errors import BadInput
from workspace.connections.endpoint import Endpoint
from workspace.llm import catalog, translate
from workspace.llm.types import Request, Text, Tool, UserMessage

REQUEST = Request("model", (UserMessage((Text("Hi"),)),), tools=(Tool("f"),))
JINJA = "{{ bos_token }}{{ tools[0].function.name }}:\n{{ messages[0].content }}"
CONFIG = json.dumps({"chat_template": JINJA, "bos_token": {"content": "<s>"}})
INFINITE_LOOP = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}"


def build_endpoint(setting, *, connection="lab", model="model", text_format=None, trusted=True):
    profile = catalog.get_profile(connection, model, dialect="completions")
    profile = replace(profile, text_format=text_format)
    return Endpoint(profile, "", connection, trusted=trusted, chat_template=setting)


async def render_prompt(*args, **options):
    return (
        await request_preparation.prepare_request(REQUEST, build_endpoint(*args, **options))
    ).body["prompt"]


@pytest.fixture(autouse=True)
def empty_template_cache(monkeypatch):
    monkeypatch.setattr(request_preparation, "_cache", {})


@pytest.fixture
async def hub(tmp_path, monkeypatch):
    """Serve the model acme/small on loopback. Yield each request's Authorization header."""
    directory = tmp_path / "acme/small/resolve/main"
    directory.mkdir(parents=True)
    (directory / "tokenizer_config.json").write_text(CONFIG)
    authorizations = []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            authorizations.append(self.headers["Authorization"])

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_TOKEN", "operators")
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        yield authorizations
        server.shutdown()
    await http_client.close_transports()


async def test_hub_template_is_fetched_once_and_defaults_to_model_id(hub):
    prompts = await asyncio.gather(*(render_prompt("acme/small") for _ in range(5)))
    assert set(prompts) == {"<s>f:\nHi"} == {await render_prompt("", model="acme/small")}
    assert hub == ["Bearer operators"] * 5  # one request for each file that a model may have


async def test_untrusted_connection_omits_hub_token(hub):
    assert await render_prompt("acme/small", trusted=False) == "<s>f:\nHi"
    assert set(hub) == {None}


async def test_missing_hub_model_error_includes_id(hub):
    with pytest.raises(BadInput, match="no tokenizer for acme/absent"):
        await render_prompt("acme/absent")


async def test_model_missing_from_hub_falls_back_to_chatml_with_notice(hub):
    prepared = await request_preparation.prepare_request(
        REQUEST, build_endpoint("", model="acme/private")
    )
    assert prepared.body["prompt"].startswith("<|im_start|>")
    assert prepared.notices[0].code == "template-assumed"
    assert "no tokenizer for acme/private" in prepared.notices[0].message


async def test_offline_mode_sends_no_hub_request(hub, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with pytest.raises(BadInput, match="HF_HUB_OFFLINE"):
        await render_prompt("acme/small")
    assert hub == []


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
async def test_template_directory_accepts_bom_and_crlf(tmp_path, encoding):
    (tmp_path / "tokenizer_config.json").write_text('{"bos_token": "<s>"}', encoding)
    (tmp_path / "chat_template.jinja").write_text(JINJA + "\n", encoding, newline="\r\n")
    setting = template_files.parse_template_setting(tmp_path.name, relative_to=tmp_path.parent)
    assert await render_prompt(setting) == "<s>f:\nHi"


async def test_inline_template_accepts_jinja_or_tokenizer_config():
    named = [{"name": "default", "template": "{{ 1 }}"}, {"name": "tool_use", "template": JINJA}]
    assert await render_prompt(template_files.parse_template_setting(CONFIG)) == "<s>f:\nHi"
    assert (
        await render_prompt(template_files.parse_template_setting(JINJA.replace("\n", "\r\n")))
        == "f:\nHi"
    )
    assert (
        await render_prompt(template_files.parse_template_setting(json.dumps(JINJA) + ","))
        == "f:\nHi"
    )
    assert await render_prompt(json.dumps({"chat_template": named, "bos_token": "^"})) == "^f:\nHi"


async def test_template_assumed_notice_requires_unset_template():
    for setting, assumed in (("", True), (CONFIG, False)):
        prepared = await request_preparation.prepare_request(REQUEST, build_endpoint(setting))
        assert ("template-assumed" in [notice.code for notice in prepared.notices]) == assumed


def test_parse_setting_retains_only_template_and_tokens():
    config = json.loads(CONFIG) | {"added_tokens_decoder": dict.fromkeys(range(9999), "token")}
    assert len(template_files.parse_template_setting(json.dumps(config))) < 200


def test_parse_setting_rejects_path_without_base_directory(tmp_path):
    for text in (str(tmp_path), "../models/small", "a/.."):
        with pytest.raises(BadInput, match="is not a hub id"):
            template_files.parse_template_setting(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"chat_template": ', "not valid JSON"),
        ('{"bos_token": "<s>"}', "has no chat template"),
        ("{system} {prompt}", "no Jinja"),
        (f"```jinja\n{JINJA}\n```", "Remove the ``` lines"),
        (f"// saved today\n{CONFIG}", "not valid JSON"),
        ("{{ 1 }}" * 50_000, "longer than 256,000"),
    ],
    ids=["cut", "empty", "other", "fenced", "comment", "long"],
)
def test_parse_setting_reports_cause_of_invalid_template(text, message):
    with pytest.raises(BadInput, match=message):
        template_files.parse_template_setting(text)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (INFINITE_LOOP, "ran for more than"),
        ("{{ 9 ** (9 ** 9) }}", "ran for more than"),
        ("{{ 'x' * (messages | length * 300000) }}", "its prompt has more than 2"),
        pytest.param(
            "{{ 'x' * 10 ** 10 }}",
            "MiB of memory",
            marks=pytest.mark.skipif(sys.platform != "linux", reason="a limit that Linux enforces"),
        ),
    ],
)
async def test_sandbox_enforces_limit_and_recovers(source, message, monkeypatch):
    monkeypatch.setattr(limits, "MAX_TEMPLATE_SECONDS", 0.3)
    with pytest.raises(BadInput, match=message):
        await render_prompt(source)
    assert await render_prompt(CONFIG) == "<s>f:\nHi"


async def test_infinite_template_runs_once_without_blocking_other_connections(monkeypatch):
    monkeypatch.setattr(limits, "MAX_TEMPLATE_SECONDS", 1)
    sources, finished = [], []
    run = template_sandbox.render_template
    monkeypatch.setattr(
        template_sandbox,
        "render_template",
        lambda source, *rest: sources.append(source) or run(source, *rest),
    )

    async def run_lane(setting, connection):
        with suppress(BadInput):
            await render_prompt(setting, connection=connection)
        finished.append(connection)

    await asyncio.gather(
        *(run_lane(INFINITE_LOOP, "slow") for _ in range(50)), run_lane(CONFIG, "lab")
    )
    assert (finished[0], sources.count(INFINITE_LOOP)) == ("lab", 1)


async def decode_reply(chunks, setting=CONFIG, **options):
    prepared = await request_preparation.prepare_request(
        REQUEST, build_endpoint(setting, **options)
    )
    reader = translate.ReplyReader(prepared, 200, {})
    frames = [{"choices": [{"index": 0, "text": chunk}]} for chunk in chunks]
    usage = {"prompt_tokens": 7, "completion_tokens": 3}
    for frame in [*frames, {"choices": [{"finish_reason": "stop"}], "usage": usage}]:
        reader.feed(f"data: {json.dumps(frame)}\n\n".encode())
    reader.feed(b"data: [DONE]\n\n")
    assert reader.finished
    return reader.get_reply()


CALL = '<tool_call>{"name": "f", "arguments": {"k": 1}}</tool_call>'


async def test_completion_with_text_format_parses_call():
    reply = await decode_reply(f"Hm.</think>{CALL}", JINJA + "<think>\n", text_format="hermes")
    [call] = reply.tool_calls
    assert (reply.stop, reply.text, reply.reasoning, reply.usage.output) == (
        "tool_calls",
        "",
        "Hm.",
        3,
    )
    assert (call.name, call.arguments, call.valid, reply.notices) == ("f", {"k": 1}, True, ())


async def test_completion_without_text_format_reports_leaked_call():
    reply = await decode_reply(CALL)
    assert (reply.stop, reply.text, reply.tool_calls) == ("end", CALL, ())
    assert [(notice.code, notice.suggestion) for notice in reply.notices] == [
        ("leaked-call", "hermes")
    ]
