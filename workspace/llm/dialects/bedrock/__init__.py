"""Amazon Bedrock's Converse API."""

from workspace.common.json_text import Json
from workspace.llm.dialects import listing
from workspace.llm.dialects.base import Dialect, ModelPage
from workspace.llm.dialects.bedrock.decode import ConverseDecoder
from workspace.llm.dialects.bedrock.encode import encode_request
from workspace.llm.dialects.encoding import build_bearer_header
from workspace.llm.dialects.json_access import get_nested, get_string
from workspace.llm.profile import Profile


def _get_model_urls(base_url: str, profile: Profile) -> tuple[str, ...]:
    control_plane_url = base_url.rstrip("/").replace("://bedrock-runtime", "://bedrock", 1)
    return (
        f"{control_plane_url}/inference-profiles?maxResults=1000",
        f"{control_plane_url}/foundation-models?byOutputModality=TEXT",
    )


def _supports_on_demand(model: Json) -> bool:
    """Return False if `model` requires an inference profile. Those are listed separately."""
    inference_types = get_nested(model, "inferenceTypesSupported")
    return not isinstance(inference_types, list) or "ON_DEMAND" in inference_types


def _parse_model_page(url: str, body: Json) -> ModelPage:
    models = listing.extract_entries(body, "inferenceProfileSummaries", "modelSummaries")
    names = [
        get_string(model, "inferenceProfileId") or get_string(model, "modelId")
        for model in filter(_supports_on_demand, models)
    ]
    return listing.build_page(names, url, "nextToken", get_string(body, "nextToken"))


DIALECT = Dialect(
    encode=encode_request,
    create_decoder=lambda request, profile, content_type: ConverseDecoder(),
    build_auth_headers=build_bearer_header,
    get_model_urls=_get_model_urls,
    parse_model_page=_parse_model_page,
)
