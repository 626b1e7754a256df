"""Parses a spec from a request body, and provides its OpenAPI schema."""

from django.http import HttpRequest

from workspace.common import documents
from workspace.common.json_text import Json
from workspace.spec.models import Spec, parse_spec

_SCHEMA = Spec.model_json_schema()
_DEFINITIONS = _SCHEMA.pop("$defs")


def _inline_references(node: Json) -> Json:
    # OpenAPI resolves `$ref` from the document root, which lacks these definitions.
    if isinstance(node, list):
        return [_inline_references(item) for item in node]
    if not isinstance(node, dict):
        return node
    definition = _DEFINITIONS[node["$ref"].rpartition("/")[2]] if "$ref" in node else {}
    return {
        key: _inline_references(value)
        for key, value in (definition | node).items()
        if key != "$ref"
    }


def _build_openapi_schema() -> Json:
    schema = _inline_references(_SCHEMA)
    models, results = schema["properties"]["models"], schema["properties"]["results"]
    models["items"] = {"anyOf": [{"type": "string"}, models["items"]]}
    rules = results["additionalProperties"]
    results["additionalProperties"] = {"anyOf": [rules["items"], rules]}
    return schema


_EXAMPLE = {
    "models": ["demo/careful"],
    "prompt": "What is the weather in Oslo?",
    "tools": [
        {
            "name": "get_weather",
            "parameters": {"type": "object", "properties": {"city": {"type": "string"}}},
        }
    ],
}

SPEC_BODY = {
    "requestBody": {
        "required": True,
        "content": {"application/json": {"schema": _build_openapi_schema(), "example": _EXAMPLE}},
    }
}


def parse_spec_body(request: HttpRequest) -> Spec:
    spec = parse_spec(documents.load_document(request.body))
    spec.check_expectation()
    return spec
