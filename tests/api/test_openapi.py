import subprocess

import pytest

from tests.support.fake_provider import stream_calls
from tests.support.samples import OSLO, build_spec
from tests.support.shared_data import ROOT

SCHEMATHESIS_CONFIG = """
# Responses name real providers, so their values must not be reused in generated requests.
[phases]
examples.extra-data-sources.responses = false
coverage.extra-data-sources.responses = false
fuzzing.extra-data-sources.responses = false

[checks]
enabled = false
not_a_server_error.enabled = true
status_code_conformance.enabled = true
content_type_conformance.enabled = true
response_schema_conformance.enabled = true

# Twisted rejects a malformed multipart body with an empty 400, before Django receives it.
[[operations]]
include-path-regex = "-files$"
checks.content_type_conformance.enabled = false
checks.response_schema_conformance.enabled = false
"""


@pytest.mark.browser
def test_api_docs_page_works_offline(page):
    from playwright.sync_api import expect

    page.goto("/api/docs")
    page.get_by_text("/api/runs", exact=True).first.click()
    expect(page.get_by_text("demo/careful")).to_be_visible()


@pytest.mark.fuzz
def test_fuzzed_requests_cause_no_server_error(start_server, provider, tmp_path):
    provider.set_replies(stream_calls(OSLO))
    server = start_server(provider.to_toml())
    run = server.finish_run(build_spec())
    lane = run["lanes"][0]
    existing_ids = {"run_id": run["id"], "lane_id": lane["id"], "turn_id": lane["turns"][0]["id"]}
    config = tmp_path / "schemathesis.toml"
    parameters = "".join(f'{name} = "{value}"\n' for name, value in existing_ids.items())
    config.write_text(f"{SCHEMATHESIS_CONFIG}[parameters]\n{parameters}")
    command = [
        *(ROOT / ".venv-schemathesis/bin/schemathesis", "--config-file", config),
        *("run", f"{server.url}/api/openapi.json"),
        *("--header", f"Authorization: Bearer {server.token}"),
        *("--seed", "1", "--max-examples", "25"),
        *("--phases", "examples,coverage,fuzzing", "--suppress-health-check", "all"),
        # These routes store or connect to a URL, and generated URLs must never be contacted.
        *("--exclude-path-regex", "^/api/(providers|mcp)"),
        # The run and the token that the other calls need must stay.
        *("--exclude-name", "DELETE /api/history/{run_id}"),
        *("--exclude-name", "DELETE /api/tokens/{token_id}"),
    ]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert result.returncode == 0, (
        result.stdout.partition("WARNINGS")[0][-8000:] + server.log[-4000:]
    )
    assert "Traceback" not in server.log
