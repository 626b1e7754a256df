"""API routes for the operator's environments."""

from ninja import Router
from typing_extensions import TypedDict

from workspace.api.auth import ApiRequest
from workspace.common.json_text import JsonObject
from workspace.llm import importers
from workspace.providers import environments
from workspace.runs import executors

router = Router(tags=["Providers"])


class EnvironmentList(TypedDict):
    environments: list[environments.SerializedEnvironment]


class EnvironmentToolList(TypedDict):
    """`tools` is in the format of a spec's `tools`. `has_state`: the class has `get_state`."""

    tools: list[JsonObject]
    has_state: bool


@router.get("/environments", operation_id="list_environments")
def list_environments(request: ApiRequest) -> EnvironmentList:
    """List the environments that you can use: for a member, those that the owner shares."""
    return {"environments": environments.serialize_environments(request.auth)}


@router.get("/environments/{name}/tools", operation_id="list_environment_tools")
def list_environment_tools(request: ApiRequest, name: str) -> EnvironmentToolList:
    """Import the class and return its tools. For the owner, an error includes `traceback`."""
    description = executors.describe_environment(environments.get_definition(request.auth, name))
    tools = importers.serialize_tools(description.tools)
    return {"tools": tools, "has_state": description.has_state}
