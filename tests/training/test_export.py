import json

import pytest
from django.contrib.auth.models import User

from tests.support import real_templates
from tests.support.fake_provider import (
    MockResponse,
    encode_call_chunk,
    encode_final_chunk,
    stream_text,
)
from tests.support.servers import run_sidecall, wait_until
from workspace.training import export

PARAMETERS = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
TOOL = {"name": "cal.weather", "description": "The weather.", "parameters": PARAMETERS}
TOOLS = [{"type": "function", "function": TOOL}]
BASE_SPEC = {"system": "Be brief.", "prompt": "Weather in Tromsø?", "tools": [TOOL]}
SPEC = BASE_SPEC | {"expect": [{"name": "cal.weather", "arguments": {"city": "Tromsø"}}]}
PROMPT_MESSAGES = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Weather in Tromsø?"},
]


def build_responder(city, call_id=None):
    """Return a handler that calls the tool by its wire name, then replies to its result."""

    def handle_request(received):
        if received.body["messages"][-1]["role"] == "tool":
            return stream_text("It is cold.")
        name = received.body["tools"][0]["function"]["name"]
        return MockResponse(
            [encode_call_chunk(name, {"city": city}, id=call_id), encode_final_chunk("tool_calls")]
        )

    return handle_request


def build_call_message(city):
    function = {"name": "cal.weather", "arguments": {"city": city}}
    call = {"id": "call00001", "type": "function", "function": function}
    return {"role": "assistant", "content": "", "tool_calls": [call]}


def fetch_examples(api, path):
    response = api.get(f"/api/training/{path}")
    assert response.status_code == 200, response.content
    return [json.loads(line) for line in b"".join(response).splitlines()]


def test_export_deduplicates_passing_turns_in_chat_template_format(api, lab):
    lab.set_replies(build_responder("Tromsø", "toolu_01"), model="good")
    lab.set_replies(build_responder("Tromsø", "other"), model="same")
    lab.set_replies(build_responder("Oslo"), model="wrong")
    models = ["lab/good", "lab/same", "lab/wrong"]
    api.finish_run(
        SPEC | {"models": models, "repeats": 2, "results": {"cal.weather": {"result": -4}}}
    )
    result = {"role": "tool", "tool_call_id": "call00001", "name": "cal.weather", "content": "-4"}
    final_message = {"role": "assistant", "content": "It is cold."}
    [example] = fetch_examples(api, "turns.jsonl")
    assert example == {
        "messages": [*PROMPT_MESSAGES, build_call_message("Tromsø"), result, final_message],
        "tools": TOOLS,
    }
    for template in ("qwen3", "mistral_nemo", "llama3_1"):
        assert '{"city": "Tromsø"}' in real_templates.apply_chat_template(template, **example)


def test_export_filters_by_run_model_and_owner(api, lab):
    lab.set_replies(build_responder("Tromsø"))
    first = api.finish_run(SPEC | {"models": ["lab/a"]})
    api.finish_run(SPEC | {"models": ["lab/b"], "system": "Be kind."})
    api.finish_run(BASE_SPEC | {"models": ["lab/a"], "system": "Nothing is expected."})

    def list_system_prompts(query):
        return [
            line["messages"][0]["content"] for line in fetch_examples(api, f"turns.jsonl{query}")
        ]

    assert list_system_prompts("") == ["Be brief.", "Be kind."]
    assert (
        list_system_prompts(f"?run={first['id']}")
        == list_system_prompts("?model=lab/a")
        == ["Be brief."]
    )
    assert list(export.export_passing_turns(User.objects.create_user("member"))) == []
    assert api.get(f"/api/training/turns.jsonl?run={first['lanes'][0]['id']}").status_code == 400


@pytest.mark.parametrize(("winner", "pairs"), [("a", 1), ("b", 1), ("tie", 0)])
def test_battle_exports_pair_only_after_decisive_vote(api, lab, configure, winner, pairs):
    configure(lab.to_toml() + '[arena]\nmodels = ["lab/first", "lab/second"]\n')
    cities = {"lab/first": "Tromsø", "lab/second": "Oslo"}
    for model, city in cities.items():
        lab.set_replies(build_responder(city), model=model.removeprefix("lab/"))
    path = f"/api/battles/{api.post('/api/battles', SPEC).json()['id']}"
    wait_until(lambda: api.get(path).json()["status"] == "ready")
    assert fetch_examples(api, "turns.jsonl") == []
    sides = api.post(f"{path}/vote", {"winner": winner}).json()["models"]
    chosen, rejected = (cities[sides[side]] for side in ("ab" if winner == "a" else "ba"))
    pair = {
        "prompt": PROMPT_MESSAGES,
        "chosen": [build_call_message(chosen)],
        "rejected": [build_call_message(rejected)],
    }
    assert fetch_examples(api, "pairs.jsonl") == [pair | {"tools": TOOLS}] * pairs


def test_export_command_writes_file_and_preserves_it_when_empty(data_dir, provider, tmp_path):
    output, spec = tmp_path / "turns.jsonl", tmp_path / "spec.json"
    output.write_text("earlier")
    result = run_sidecall(data_dir, "export", "turns", "-o", output)
    assert (result.returncode, output.read_text()) == (1, "earlier")
    assert "nothing to export" in result.stderr

    provider.set_replies(build_responder("Tromsø"))
    (data_dir / "providers.toml").write_text(provider.to_toml())
    spec.write_text(json.dumps(SPEC | {"models": ["lab/a"]}))
    run_sidecall(data_dir, "run", spec)
    assert "Wrote 1 example." in run_sidecall(data_dir, "export", "turns", "-o", output).stderr
    assert json.loads(output.read_bytes())["messages"] == [
        *PROMPT_MESSAGES,
        build_call_message("Tromsø"),
    ]
