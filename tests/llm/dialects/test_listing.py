import pytest

from tests.support.dialects.translation import DIALECTS, prepare_dialect_request
from workspace.common.errors import BadInput
from workspace.llm import dialects

BASE = "https://host.example"
EMBEDDING_MODEL = {"name": "models/e", "supportedGenerationMethods": ["embedContent"]}


@pytest.mark.parametrize(
    ("dialect", "body", "next_path"),
    [
        ("openai-chat", {"data": [{"id": "a"}]}, None),
        ("openai-chat", [{"id": "a"}], None),
        (
            "openai-responses",
            {"data": [{"id": "a"}], "links": {"next": "https://other.example/m?offset=5"}},
            "/models?offset=5",
        ),
        (
            "anthropic",
            {"data": [{"id": "a"}], "has_more": True, "last_id": "a"},
            "/v1/models?limit=1000&after_id=a",
        ),
        ("anthropic", {"data": [{"id": "a"}], "has_more": False, "last_id": "a"}, None),
        (
            "gemini",
            {"models": [{"name": "models/a"}, EMBEDDING_MODEL], "nextPageToken": "x+y"},
            "/v1beta/models?pageSize=1000&pageToken=x%2By",
        ),
        (
            "cohere",
            {"models": [{"name": "a"}], "next_page_token": "t"},
            "/v1/models?endpoint=chat&page_size=1000&page_token=t",
        ),
        (
            "bedrock",
            {"inferenceProfileSummaries": [{"inferenceProfileId": "a"}], "nextToken": "t"},
            "/inference-profiles?maxResults=1000&nextToken=t",
        ),
        ("ollama", {"models": [{"name": "a"}, {"name": "e", "capabilities": ["embedding"]}]}, None),
    ],
)
def test_parse_model_page_returns_models_and_same_host_next_url(dialect, body, next_path):
    implementation = dialects.get_dialect(dialect)
    page = implementation.parse_model_page(
        implementation.get_model_urls(BASE + "/", prepare_dialect_request(dialect).profile)[0], body
    )
    assert (page.models, page.next_url) == (("a",), next_path and BASE + next_path)
    if next_path:
        assert implementation.parse_model_page(page.next_url, body).next_url is None


def test_bedrock_model_urls_use_control_plane_host():
    base = "https://bedrock-runtime.eu-west-1.amazonaws.com"
    urls = dialects.get_dialect("bedrock").get_model_urls(
        base, prepare_dialect_request("bedrock").profile
    )
    assert {url.split("/")[2] for url in urls} == {"bedrock.eu-west-1.amazonaws.com"}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_parse_model_page_accepts_empty_list_and_rejects_other_body(dialect):
    assert dialects.get_dialect(dialect).parse_model_page(BASE, {}).models == ()
    with pytest.raises(BadInput, match="not a list of models"):
        dialects.get_dialect(dialect).parse_model_page(BASE, {"status": "ok"})
