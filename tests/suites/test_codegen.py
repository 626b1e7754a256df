"""Execute the generated programs: the first request must equal Sidecall's, and the loop ends."""

import json
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import playwright
import pytest

from tests.support.fake_provider import build_json_response
from tests.support.shared_data import skip_or_fail
from workspace.llm import translate
from workspace.runs.columns import resolve_column
from workspace.spec.models import parse_spec
from workspace.suites import codegen

NODE = Path(playwright.__file__).parent / "driver" / "node"
SPECIAL_CHARACTERS = 'It\'s """ $(echo x) `y` ${z} \\n {{ 1 }}\nJSON\n\u2028 Осло'
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
SPEC = {
    "prompt": SPECIAL_CHARACTERS,
    "tools": [{"name": "weather", "description": "The weather in a city.", "parameters": CITY}],
    "results": {"weather": {"result": "it's 4 $degrees"}},
    "tool_choice": "required",
    "temperature": 0,
}
ARGUMENTS = {"city": "Oslo"}
FUNCTION = {"name": "weather", "arguments": json.dumps(ARGUMENTS)}
CALLS = {
    "role": "assistant",
    "tool_calls": [{"id": "c1", "type": "function", "function": FUNCTION}],
}
TEXT = [{"type": "text", "text": "Cold."}]
# For each dialect: a function that builds the response body, a tool call, and a final answer.
REPLIES = {
    "openai-chat": (
        lambda message: {"choices": [{"message": message}]},
        CALLS,
        {"content": "Cold."},
    ),
    "openai-responses": (
        lambda item: {"output": [item]},
        {"type": "function_call", "call_id": "c1"} | FUNCTION,
        {"type": "message", "content": [{"type": "output_text", "text": "Cold."}]},
    ),
    "anthropic": (
        lambda block: {"content": [block]},
        {"type": "tool_use", "id": "c1", "name": "weather", "input": ARGUMENTS},
        TEXT[0],
    ),
    "gemini": (
        lambda part: {"candidates": [{"content": {"role": "model", "parts": [part]}}]},
        {"functionCall": {"name": "weather", "args": ARGUMENTS}, "thoughtSignature": "c2ln"},
        {"text": "Cold."},
    ),
    "gemini-interactions": (
        lambda step: {"id": "i", "status": "completed", "steps": [step]},
        {"type": "function_call", "id": "c1", "name": "weather", "arguments": ARGUMENTS},
        {"type": "model_output", "content": TEXT},
    ),
    "cohere": (
        lambda message: {"id": "i", "message": message},
        CALLS,
        {"role": "assistant", "content": TEXT},
    ),
    "bedrock": (
        lambda block: {"output": {"message": {"role": "assistant", "content": [block]}}},
        {"toolUse": {"toolUseId": "c1", "name": "weather", "input": ARGUMENTS}},
        {"text": "Cold."},
    ),
    "ollama": (
        lambda message: {"message": {"role": "assistant"} | message},
        {"tool_calls": [{"function": {"name": "weather", "arguments": ARGUMENTS}}]},
        {"content": "Cold."},
    ),
}


def run_program(language, source, directory, capsys):
    (
        path := directory / {"python": "a.py", "typescript": "a.mts", "curl": "a.sh"}[language]
    ).write_text(source)
    if language == "python":
        runpy.run_path(str(path))
        return capsys.readouterr().out
    if language == "curl" and not (shutil.which("jq") and shutil.which("curl")):
        skip_or_fail("curl or jq is not on PATH")
    command = ["bash"] if language == "curl" else [NODE, "--experimental-strip-types"]
    return subprocess.check_output([*command, path], text=True, timeout=60)


@pytest.mark.parametrize("language", codegen.LANGUAGES)
@pytest.mark.parametrize("dialect", REPLIES)
def test_generated_program_sends_same_request_and_returns_tool_result(
    dialect, language, provider, configure, owner, monkeypatch, tmp_path, capsys
):
    for name in ("LAB_KEY", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "secret-key")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    # boto3 sends a bearer key over HTTPS only, so here it signs with the AWS variables.
    key = {} if (dialect, language) == ("bedrock", "python") else {"api_key_env": "LAB_KEY"}
    configure(provider.to_toml(dialect=dialect, **key))
    build_body, call, answer = REPLIES[dialect]
    provider.set_replies(
        build_json_response(build_body(call)), build_json_response(build_body(answer))
    )
    spec = parse_spec(SPEC | {"models": ["lab/m"], "stream": False})
    source = codegen.generate_programs(owner, spec, spec.models[0])[language]
    assert "secret-key" not in source

    assert run_program(language, source, tmp_path, capsys).endswith("Cold.\n")
    first, second = provider.requests
    endpoint, request = resolve_column(owner, spec, spec.models[0])
    expected_request = translate.prepare_request(request, endpoint.profile)
    assert {key: value for key, value in first.body.items() if value not in ({}, False)} == {
        key: value for key, value in expected_request.body.items() if value not in ({}, False)
    }
    assert f"{provider.url}{first.path}" == endpoint.base_url + expected_request.path
    assert "secret-key" in str(first.headers)
    sent = second.content.decode()
    assert "it's 4 $degrees" in sent and "Oslo" in sent
    assert not any(f'"{forced}"' in sent for forced in ("any", "ANY", "REQUIRED"))
    assert second.body.get("tool_choice") != "required"


@pytest.mark.parametrize("language", codegen.LANGUAGES)
def test_generated_completions_program_sends_rendered_prompt(
    language, provider, configure, owner, tmp_path, capsys
):
    template = "{{ tools | tojson }}{% for each in messages %}<{{ each.content }}>{% endfor %}"
    configure(provider.to_toml(dialect="completions", chat_template=template, text_format="hermes"))
    provider.set_replies(build_json_response({"choices": [{"text": "Cold."}]}))
    spec = parse_spec(SPEC | {"models": ["lab/m"], "tool_choice": "auto"})
    source = codegen.generate_programs(owner, spec, spec.models[0])[language]
    assert run_program(language, source, tmp_path, capsys).endswith("Cold.\n")
    (sent,) = provider.requests
    assert (sent.path, sent.body["temperature"]) == ("/v1/completions", 0)
    assert (
        sent.body["prompt"].endswith(f"<{SPECIAL_CHARACTERS}>") and "weather" in sent.body["prompt"]
    )


@pytest.mark.real_model
@pytest.mark.parametrize("dialect", ["openai-chat", "openai-responses", "anthropic", "ollama"])
def test_generated_python_runs_against_real_model(dialect, granite_url, configure, owner):
    url = granite_url + "/v1" * dialect.startswith("openai")
    configure(f'[providers.real]\ndialect = "{dialect}"\nbase_url = "{url}"\n')
    overrides = {
        "models": ["real/granite"],
        "prompt": "What is the weather in Oslo?",
        "max_tokens": 80,
    }
    spec = parse_spec(SPEC | overrides | {"tool_choice": "auto", "max_turns": 3})
    source = codegen.generate_programs(owner, spec, spec.models[0])["python"]
    stdout = subprocess.check_output([sys.executable, "-c", source], env=os.environ, text=True)
    call, *rest = stdout.splitlines()
    assert call.startswith('call: weather {"city": ') and "".join(rest).strip()
