from typing import Annotated, Any
from uuid import UUID

from ninja import Query, Router, Status
from pydantic import Field
from typing_extensions import TypedDict

from workspace.api.auth import ApiRequest
from workspace.api.runs import get_user_run, serialize_run_response
from workspace.history import search, services, toolsets
from workspace.history.diff import RunDiff, compute_run_diff
from workspace.history.toolsets import SerializedToolSet
from workspace.run_types import SerializedRun
from workspace.runs import conversation
from workspace.runs import services as runs
from workspace.spec.models import StrictModel

router = Router(tags=["History"])


class ToolSetBody(StrictModel):
    name: str = Field(max_length=100, pattern=services.SINGLE_LINE_PATTERN)
    tools: Any = Field(description="In any shape that a spec takes, or as JSON or YAML text.")


class RunMetadata(TypedDict):
    id: UUID
    title: str
    pinned: bool


class ToolSetList(TypedDict):
    toolsets: list[toolsets.ToolSetSummary]


@router.get("/history", operation_id="search_runs")
def search_runs(
    request: ApiRequest, filters: Annotated[search.HistoryFilters, Query()]
) -> search.HistoryPage:
    """Returns the runs that match the filters, newest first."""
    page = search.search_runs(request.auth, filters)
    return {"runs": page.runs, "next": page.next}


@router.patch("/history/{run_id}", operation_id="update_run_metadata")
def update_run_metadata(
    request: ApiRequest, run_id: UUID, body: services.RunMetadataUpdate
) -> RunMetadata:
    """Updates a run's `title` or `pinned`."""
    run = services.update_run_metadata(get_user_run(request, run_id), body)
    return {"id": run.id, "title": run.title, "pinned": run.pinned}


@router.delete("/history/{run_id}", response={204: None}, operation_id="delete_run")
def delete_run(request: ApiRequest, run_id: UUID) -> Status[None]:
    """Stops and deletes a run, and revokes its links."""
    runs.delete_run(get_user_run(request, run_id))
    return Status(204, None)


@router.post("/runs/{run_id}/again", response={201: Any}, operation_id="repeat_run")
def repeat_run(request: ApiRequest, run_id: UUID) -> Status[SerializedRun]:
    """Starts a new run with the same first request. Its MCP calls wait for approval."""
    run = get_user_run(request, run_id)
    new_run = conversation.start_plan(run, conversation.plan_run_again(run))
    return Status(201, serialize_run_response(request, new_run))


@router.get("/runs/{run_id}/diff/{later_id}", operation_id="diff_runs")
def diff_runs(request: ApiRequest, run_id: UUID, later_id: UUID) -> RunDiff:
    """Returns the differences between two runs' specs, and between their models' calls."""
    return compute_run_diff(get_user_run(request, run_id), get_user_run(request, later_id))


@router.get("/toolsets", operation_id="list_toolsets")
def list_toolsets(request: ApiRequest) -> ToolSetList:
    return {"toolsets": toolsets.list_toolsets(request.auth)}


@router.post("/toolsets", response={201: Any}, operation_id="save_toolset")
def save_toolset(request: ApiRequest, body: ToolSetBody) -> Status[SerializedToolSet]:
    """Saves a tool set. If `name` exists and `tools` differ, adds a version."""
    return Status(201, toolsets.save_toolset(request.auth, body.name, body.tools))


@router.get("/toolsets/{toolset_id}", operation_id="get_toolset")
def get_toolset(
    request: ApiRequest, toolset_id: int, version: int | None = None
) -> SerializedToolSet:
    return toolsets.get_version(request.auth, toolset_id, version)


@router.delete("/toolsets/{toolset_id}", response={204: None}, operation_id="delete_toolset")
def delete_toolset(request: ApiRequest, toolset_id: int) -> Status[None]:
    """Deletes a tool set and all its versions. Runs retain their own copy of the tools."""
    toolsets.get_owned_toolset(request.auth, toolset_id).delete()
    return Status(204, None)
