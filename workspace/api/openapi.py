"""Derives the OpenAPI response schemas from the operations' return annotations.

Ninja's own `response=` schemas copy each response through pydantic, which costs CPU on large runs
and drops undeclared keys. Here `response=` declares only the status codes: mypy checks the bodies,
the tests validate them, and the schemas are built when the document is requested.
"""

from collections.abc import Iterator, Sequence
from types import NoneType, UnionType
from typing import Annotated, Any, NotRequired, Union, get_args, get_origin, get_type_hints

from ninja import NinjaAPI, Router, Status
from ninja.openapi.schema import OpenAPISchema
from ninja.operation import Operation
from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema
from typing_extensions import TypedDict

from workspace.common.json_text import JsonObject

JSON_MEDIA_TYPE = "application/json"
_REF_TEMPLATE = "#/components/schemas/{model}"


class ErrorResponse(TypedDict):
    """`pointer` is a JSON pointer into the request. `line` and `column` locate a syntax error.

    Only the owner gets the `traceback` of an error in an environment.
    """

    detail: str
    pointer: NotRequired[str]
    line: NotRequired[int]
    column: NotRequired[int]
    traceback: NotRequired[str]


class MediaTypes:
    """Declares a response that is a file: `Annotated[HttpResponse, MediaTypes("text/csv")]`."""

    def __init__(self, *names: str) -> None:
        self.names = names


class ResponseSchemaGenerator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def iter_operations(routers: Sequence[Router]) -> Iterator[Operation]:
    for router in routers:
        for path_view in router.path_operations.values():
            yield from path_view.operations


def _iter_body_types(annotation: Any) -> Iterator[Any]:
    if get_origin(annotation) in (Union, UnionType, Status):
        for argument in get_args(annotation):
            yield from _iter_body_types(argument)
    elif annotation not in (None, NoneType):
        yield annotation


def get_response_types(operation: Operation) -> tuple[Any, list[str]]:
    """Return the type of `operation`'s JSON body (or None), and the media types of its files."""
    annotation = get_type_hints(operation.view_func, include_extras=True)["return"]
    json_type: Any = None
    media_types: list[str] = []
    for body_type in _iter_body_types(annotation):
        metadata = get_args(body_type)[-1] if get_origin(body_type) is Annotated else None
        if isinstance(metadata, MediaTypes):
            media_types += metadata.names
        else:
            json_type = body_type if json_type is None else json_type | body_type
    return json_type, media_types


def _describe_file(media_type: str) -> JsonObject:
    return {"schema": {"type": "object" if media_type == JSON_MEDIA_TYPE else "string"}}


class DocumentedAPI(NinjaAPI):
    def __init__(self, routers: Sequence[Router], **options: Any) -> None:
        super().__init__(**options)
        self.topic_routers = routers
        for router in routers:
            self.add_router("", router)

    def get_openapi_schema(self, **options: Any) -> OpenAPISchema:
        document = super().get_openapi_schema(**options)
        response_types = {
            str(operation.operation_id): get_response_types(operation)
            for operation in iter_operations(self.topic_routers)
            if operation.include_in_schema
        }
        json_types = {key: types[0] for key, types in response_types.items() if types[0]}
        schemas = _add_components(document, json_types | {"error": ErrorResponse})
        error_content = {JSON_MEDIA_TYPE: {"schema": schemas["error"]}}
        for path_item in document["paths"].values():
            for details in path_item.values():
                operation_id, responses = details["operationId"], details["responses"]
                content = {name: _describe_file(name) for name in response_types[operation_id][1]}
                if operation_id in schemas:
                    content[JSON_MEDIA_TYPE] = {"schema": schemas[operation_id]}
                for status_code in responses.keys() - {204}:
                    responses[status_code]["content"] = content
                responses["4XX"] = {"description": "Request rejected", "content": error_content}
                responses[503] = {"description": "Database unavailable", "content": error_content}
        return document


def _add_components(document: OpenAPISchema, json_types: dict[str, Any]) -> dict[str, JsonObject]:
    """Add the named types in `json_types` to `document`, and return the schema for each key."""
    schemas, definitions = TypeAdapter.json_schemas(
        [(key, "serialization", TypeAdapter(json_type)) for key, json_type in json_types.items()],
        ref_template=_REF_TEMPLATE,
        schema_generator=ResponseSchemaGenerator,
    )
    components = document["components"]["schemas"]
    if duplicates := components.keys() & definitions["$defs"].keys():
        raise TypeError(f"A request type and a response type share a name: {sorted(duplicates)}.")
    components.update(definitions["$defs"])
    return {key: schema for (key, _), schema in schemas.items()}
