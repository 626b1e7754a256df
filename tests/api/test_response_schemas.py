import json
import re
from collections import Counter

import jsonschema_rs
import pytest

from tests.support.response_validation import validate_body
from workspace.api import root
from workspace.api.openapi import ErrorResponse, iter_operations


@pytest.fixture(scope="module")
def document():
    return json.loads(json.dumps(root.api.get_openapi_schema()))


def iter_documented_operations(document):
    for path, path_item in document["paths"].items():
        for operation in path_item.values():
            yield path, operation


def iter_objects(value):
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for child in value:
            yield from iter_objects(child)


def test_every_operation_has_a_unique_explicit_id():
    operations = list(iter_operations(root.ROUTERS))
    assert len(operations) > 100
    for operation in operations:
        assert re.fullmatch(r"[a-z]+(_[a-z]+)+", operation.operation_id or ""), operation.path
    id_counts = Counter(operation.operation_id for operation in operations)
    assert [name for name, count in id_counts.items() if count > 1] == []


def test_every_success_response_has_a_schema(document):
    components = document["components"]["schemas"]
    for path, operation in iter_documented_operations(document):
        responses = operation["responses"]
        assert responses.keys() & {"200", "201", "204"}, path
        for status_code in responses.keys() & {"200", "201"}:
            content = responses[status_code]["content"]
            assert content, path
            for media_type, media in content.items():
                if media_type != "application/json":
                    assert media["schema"] == {"type": "string"}, path
                    continue
                for member in media["schema"].get("anyOf", [media["schema"]]):
                    assert "$ref" in member, f"{path} does not return a TypedDict"
                    assert components[member["$ref"].rpartition("/")[2]]["properties"], path


def test_document_has_valid_schemas_and_references(document):
    components = document["components"]["schemas"]
    objects = list(iter_objects(document))
    references = {node["$ref"] for node in objects if "$ref" in node}
    assert references <= {f"#/components/schemas/{name}" for name in components}
    # Pydantic prefixes the module path if two types share a name.
    assert [name for name in components if "__" in name] == []
    for schema in [*components.values(), *(node["schema"] for node in objects if "schema" in node)]:
        jsonschema_rs.meta.validate(schema)


def test_document_declares_every_path_parameter(document):
    for path, operation in iter_documented_operations(document):
        names = {item["name"] for item in operation["parameters"] if item["in"] == "path"}
        assert names == set(re.findall(r"{(\w+)}", path)), path


@pytest.mark.parametrize(
    ("content", "expected_error"),
    [
        (b'{"detail": "", "extra": 1}', "'extra' was unexpected"),
        (b'{"detail": "\\ud800", "line": "1"}', "/line"),
        (b"{}", '"detail" is a required property'),
    ],
)
def test_validate_body_rejects_schema_drift(content, expected_error):
    with pytest.raises(AssertionError, match=expected_error):
        validate_body(ErrorResponse | None, content)


def test_responses_are_validated(api, monkeypatch):
    monkeypatch.setattr("workspace.accounts.tokens.create_token", lambda *_, **__: 1)
    with pytest.raises(AssertionError, match="/token: 1 is not of type"):
        api.post("/api/tokens", {"name": "laptop"})


def test_document_describes_errors(client):
    document = client.get("/api/openapi.json").json()
    content = document["paths"]["/api/tokens"]["post"]["responses"]["4XX"]["content"]
    assert content["application/json"]["schema"] == {"$ref": "#/components/schemas/ErrorResponse"}
    assert document["components"]["schemas"]["ErrorResponse"]["required"] == ["detail"]
