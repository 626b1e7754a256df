import re
import tomllib
from datetime import date

import pytest
from genai_prices.data import providers

from tests.support.adapted_schemas import build_profile, negotiate_request
from tests.support.shared_data import ROOT
from workspace.common.errors import BadInput
from workspace.llm import catalog, dialects
from workspace.llm.types import Tool, ToolChoice


def test_every_dialect_has_facts():
    assert set(catalog.load_dialect_facts()) == set(dialects.NAMES)


@pytest.mark.parametrize("preset", catalog.load_presets().values(), ids=lambda preset: preset.name)
def test_preset_facts_are_valid_and_have_source(preset):
    assert preset.price_provider in {None, *(provider.id for provider in providers)}
    assert preset.format_base_url({"resource": "r"}).startswith(
        "http://" if preset.local else "https://"
    )
    for fact in (*catalog.load_dialect_facts()[preset.dialect], *preset.facts):
        assert catalog.validate_quirks(fact.quirks)
        assert fact.source
        assert date.fromisoformat(fact.checked)
        assert all(pattern == pattern.lower() for pattern in fact.models)


def test_fact_applies_only_to_matching_models():
    assert build_profile("dashscope/GLM-5.3").wire.stream_body == {"tool_stream": True}
    assert build_profile("dashscope/qwen3.8-max").wire.stream_body == {}


def test_bare_anthropic_dialect_applies_claude_facts():
    assert not catalog.get_profile(
        "proxy", "claude-opus-5-5", dialect="anthropic"
    ).capabilities.required
    assert catalog.get_profile("proxy", "granite", dialect="anthropic").capabilities.required


def test_connection_quirks_override_preset():
    named = ToolChoice("required", "a.b")
    quirks = {"named": True, "tool_names": "unset"}
    assert (
        negotiate_request("llamacpp", quirks, tools=(Tool("a.b"),), tool_choice=named).notices == ()
    )
    capabilities = build_profile(
        "xai", {"max_tools": 5, "schema": {"references": "no"}}
    ).capabilities
    assert (capabilities.max_tools, capabilities.schema.references) == (5, "no")
    assert "minContains" in capabilities.schema.refused
    assert "max_tools" not in capabilities.unverified


@pytest.mark.parametrize(
    "quirks",
    [
        {"nonsense": 1},
        {"named": "yes"},
        {"named": None},
        {"schema": {"nonsense": 1}},
        {"schema": "unset"},
        {"efforts": ["huge"]},
        {"max_tokens_field": "n"},
        {"tool_names": {"characters": "z-a", "length": 64}},
        {"tool_names": {"characters": "a-z", "length": 64}},
        {"tool_names": {"characters": "a-z0-9_", "length": 3}},
        {"call_ids": {"characters": "a-f0-9]+)+[a", "length": 40}},
        {"max_tools": date(2027, 1, 4)},
    ],
)
def test_invalid_quirk_is_rejected(quirks):
    with pytest.raises(BadInput, match="quirk"):
        build_profile("groq", quirks)


def test_format_base_url_substitutes_variables_and_rejects_other_hosts():
    bedrock = catalog.load_presets()["bedrock"]
    assert (
        bedrock.format_base_url({"region": "eu-west-1"})
        == "https://bedrock-runtime.eu-west-1.amazonaws.com"
    )
    for value in ("", "example.com/", "a@b"):
        with pytest.raises(BadInput, match="resource name"):
            catalog.load_presets()["azure"].format_base_url({"resource": value})


def test_documented_quirk_examples_are_valid():
    page = (ROOT / "docs" / "adding-a-provider.md").read_text("utf-8")
    connection, preset = map(tomllib.loads, re.findall("```toml(.*?)```", page, re.DOTALL))
    capabilities = build_profile("vllm", connection["providers"]["lab"]["quirks"]).capabilities
    assert (capabilities.named, capabilities.schema.references) == (False, "no")
    assert catalog.Preset(name="example", **preset).title == "Example"
