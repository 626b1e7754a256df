from ninja import Router
from typing_extensions import TypedDict

from workspace.api.auth import ApiRequest
from workspace.api.specs import SPEC_BODY, parse_spec_body
from workspace.common.json_text import JsonObject
from workspace.llm import importers
from workspace.llm.lint import LintColumn
from workspace.providers import linting
from workspace.spec.models import StrictModel

router = Router(tags=["Tools"])


class ParseToolsBody(StrictModel):
    text: str


class ParsedTools(TypedDict):
    """`recognised` describes the input format. `spec` has the input's other spec fields."""

    recognised: str
    tools: list[JsonObject]
    spec: JsonObject


class LintReport(TypedDict):
    columns: list[LintColumn]


@router.post("/tools/read", operation_id="parse_tools")
def parse_tools(request: ApiRequest, body: ParseToolsBody) -> ParsedTools:
    """Parse tools in any vendor's format, a JSON Schema, a request body or a Python function.

    `spec` has the other spec fields found in `text`.
    """
    paste = importers.parse_paste(body.text)
    spec = importers.serialize_request(paste.request)
    return {"recognised": paste.summary, "tools": spec.pop("tools", []), "spec": spec}


@router.post("/lint", openapi_extra=SPEC_BODY, operation_id="lint_spec")
def lint_spec(request: ApiRequest) -> LintReport:
    """Return each column's notices (each preset's, if `models` is empty). No request is sent."""
    results = linting.lint_spec(request.auth, parse_spec_body(request))
    return {"columns": [result.as_json() for result in results]}
