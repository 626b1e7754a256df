"""Validates API responses against their OpenAPI schemas. An undeclared key is an error."""

import json
import re
from functools import cache

import jsonschema_rs
from pydantic import TypeAdapter

from workspace.api import openapi
from workspace.api.root import ROUTERS

_SURROGATE_ESCAPE = re.compile(rb"\\ud[89a-f][0-9a-f]{2}")
_OPERATIONS = {
    (method, "api" + operation.path.replace("{", "<").replace("}", ">")): operation
    for operation in openapi.iter_operations(ROUTERS)
    for method in operation.methods
}


class ClosedSchemaGenerator(openapi.ResponseSchemaGenerator):
    def typed_dict_schema(self, schema):
        return {"additionalProperties": False} | super().typed_dict_schema(schema)


@cache
def build_validator(json_type):
    adapter = TypeAdapter(json_type)
    schema = adapter.json_schema(mode="serialization", schema_generator=ClosedSchemaGenerator)
    return jsonschema_rs.Draft202012Validator(schema, validate_formats=True)


def _format_error(error):
    """Describe `error`, or for a union, the errors of the member that matches best."""
    if branches := getattr(error.kind, "context", None):
        closest = max(branches, key=lambda errors: (len(errors[0].instance_path), -len(errors)))
        return "; ".join(map(_format_error, closest))
    return f"/{'/'.join(map(str, error.instance_path))}: {error.message[-300:]}"


def validate_body(json_type, content):
    # The validator rejects strings that contain lone surrogates.
    body = json.loads(_SURROGATE_ESCAPE.sub(rb"\\ufffd", content))
    errors = [_format_error(error) for error in build_validator(json_type).iter_errors(body)]
    assert not errors, f"The response does not match {json_type}:\n" + "\n".join(errors[:10])


def validate_response(response):
    request = response.wsgi_request
    route = request.resolver_match and request.resolver_match.route
    operation = _OPERATIONS.get((request.method, route))
    if not operation or response.status_code == 204 or "Idempotent-Replayed" in response:
        return
    if response.status_code >= 400:
        validate_body(openapi.ErrorResponse, response.content)
        return
    json_type, media_types = openapi.get_response_types(operation)
    media_type = response["Content-Type"].partition(";")[0]
    if json_type and media_type == openapi.JSON_MEDIA_TYPE:
        validate_body(json_type, response.content)
    elif media_types:
        assert media_type in media_types
