from typing import Annotated, Any, Literal
from uuid import UUID

from django.http import HttpResponse
from ninja import File, Router, Status, UploadedFile
from pydantic import Field
from typing_extensions import TypedDict

from workspace.api import downloads
from workspace.api.auth import ApiRequest
from workspace.api.openapi import MediaTypes
from workspace.api.sharing import serialize_share_link
from workspace.arena import queues
from workspace.common.errors import BadInput
from workspace.common.limits import MAX_REQUEST_BYTES
from workspace.runs.models import Run
from workspace.runtime.batches import iterate_in_batches
from workspace.runtime.lookups import get_or_404
from workspace.sharing import links, pages
from workspace.sharing.types import SerializedShareLink
from workspace.spec.models import StrictModel
from workspace.suites import codegen, definition, estimates, formats, saved_suites, services
from workspace.suites.case_specs import CaseSpecBuilder
from workspace.suites.models import Result, SavedSuite
from workspace.suites.reports import junit, publishing, result_json
from workspace.suites.reports.types import ResultReport, ResultSummary
from workspace.suites.types import (
    GeneratedCode,
    SuiteChangePreview,
    SuiteDetail,
    SuiteEstimate,
    SuiteListItem,
)

router = Router(tags=["Suites"])


class SuiteSource(StrictModel):
    source: str = Field(description="The file's content.")
    name: str = Field("suite.yaml", max_length=300, description="Its extension sets the format.")

    @property
    def file(self) -> formats.SourceFile:
        return formats.SourceFile(self.name, self.source)


class SuiteUpdate(StrictModel):
    source: str
    version: int = Field(description="The version that was edited. A stale version returns 409.")


class SuiteRunOptions(StrictModel):
    models: list[str] = Field([], description="Overrides the suite's `models`.")
    repeats: int | None = None
    max_cost: float | None = Field(None, description="Cost limit in US dollars.")


class ResumeOptions(StrictModel):
    max_cost: float | None = Field(
        None, description="New limit on the total cost. Omitted: unchanged. Null: no limit."
    )
    run_tools: bool | None = Field(
        None, description="Whether the remaining attempts execute MCP calls. Omitted: unchanged."
    )


class SuiteList(TypedDict):
    suites: list[SuiteListItem]


class ResultQueue(TypedDict):
    """The blind voting queue of a result."""

    id: UUID
    url: str


_DEFAULT_RESUME_OPTIONS = ResumeOptions()


def _get_suite_or_404(request: ApiRequest, suite_id: UUID) -> SavedSuite:
    return get_or_404(f"Suite {suite_id}", SavedSuite, owner=request.auth, id=suite_id)


def _get_result_or_404(request: ApiRequest, result_id: UUID) -> Result:
    # `defaults` holds the tools, which a request for the result's progress does not read.
    results = Result.objects.defer("defaults")
    return get_or_404(f"Suite result {result_id}", results, owner=request.auth, id=result_id)


def _read_upload(upload: UploadedFile) -> formats.SourceFile:
    return formats.SourceFile(upload.name or "suite.yaml", upload.read(MAX_REQUEST_BYTES + 1))


def _build_suite(saved: SavedSuite, body: SuiteRunOptions) -> definition.Suite:
    return definition.validate_suite(
        saved_suites.parse_saved_suite(saved).apply_overrides(body.models, repeats=body.repeats)
    )


@router.get("/suites", operation_id="list_suites")
def list_suites(request: ApiRequest) -> SuiteList:
    suites = SavedSuite.objects.filter(owner=request.auth).defer("source").order_by("-updated")
    return {"suites": [saved_suites.serialize_list_item(saved) for saved in suites]}


@router.post("/suites", response={201: Any}, operation_id="create_suite")
def create_suite(request: ApiRequest, body: SuiteSource) -> Status[SuiteDetail]:
    return Status(
        201, saved_suites.serialize_suite(saved_suites.create_suite(request.auth, body.file))
    )


@router.post("/suite-files", response={201: Any}, operation_id="upload_suite")
def upload_suite(
    request: ApiRequest, file: File[UploadedFile], answers: File[UploadedFile | None] = None
) -> Status[SuiteDetail]:
    """Create a suite from a YAML, JSON, CSV or JSON Lines file, or from BFCL files."""
    saved = saved_suites.create_suite(
        request.auth, _read_upload(file), _read_upload(answers) if answers else None
    )
    return Status(201, saved_suites.serialize_suite(saved))


@router.get("/suites/{suite_id}", operation_id="get_suite")
def get_suite(request: ApiRequest, suite_id: UUID) -> SuiteDetail:
    return saved_suites.serialize_suite(_get_suite_or_404(request, suite_id))


@router.put("/suites/{suite_id}", operation_id="update_suite")
def update_suite(request: ApiRequest, suite_id: UUID, body: SuiteUpdate) -> SuiteDetail:
    saved_suites.update_source(
        saved := _get_suite_or_404(request, suite_id), body.source, body.version
    )
    return saved_suites.serialize_suite(saved)


@router.delete("/suites/{suite_id}", response={204: None}, operation_id="delete_suite")
def delete_suite(request: ApiRequest, suite_id: UUID) -> Status[None]:
    """Delete the suite. Its results are retained."""
    _get_suite_or_404(request, suite_id).delete()
    return Status(204, None)


@router.get("/suites/{suite_id}/file", operation_id="download_suite")
def download_suite(
    request: ApiRequest, suite_id: UUID
) -> Annotated[HttpResponse, MediaTypes("application/yaml")]:
    saved = _get_suite_or_404(request, suite_id)
    return downloads.build_download(
        saved.source, "application/yaml", saved_suites.get_file_name(saved)
    )


@router.post("/suites/{suite_id}/cases", operation_id="add_suite_cases")
def add_cases(
    request: ApiRequest, suite_id: UUID, body: SuiteSource, update_tools: bool = False
) -> SuiteDetail:
    """Append the cases of a suite, CSV or JSON Lines file.

    With `update_tools`, the tools of a suite file replace those of the same name in every case, and
    its settings are copied.
    """
    saved_suites.add_cases(
        saved := _get_suite_or_404(request, suite_id), body.file, update_tools=update_tools
    )
    return saved_suites.serialize_suite(saved)


@router.post("/suites/{suite_id}/cases/preview", operation_id="preview_suite_cases")
def preview_cases(
    request: ApiRequest, suite_id: UUID, body: SuiteSource, update_tools: bool = False
) -> SuiteChangePreview:
    """Preview the result of adding cases. To save it, `PUT` the `source` and `version`."""
    return saved_suites.preview_cases(
        _get_suite_or_404(request, suite_id), body.file, update_tools=update_tools
    )


@router.post("/suites/{suite_id}/case-files", operation_id="upload_suite_cases")
def upload_cases(request: ApiRequest, suite_id: UUID, file: File[UploadedFile]) -> SuiteDetail:
    saved_suites.add_cases(saved := _get_suite_or_404(request, suite_id), _read_upload(file))
    return saved_suites.serialize_suite(saved)


@router.post("/suites/{suite_id}/estimate", operation_id="estimate_suite")
def estimate_suite(request: ApiRequest, suite_id: UUID, body: SuiteRunOptions) -> SuiteEstimate:
    return services.estimate_suite(
        request.auth, _build_suite(_get_suite_or_404(request, suite_id), body)
    )


@router.post("/suites/{suite_id}/results", response={201: Any}, operation_id="run_suite")
def run_suite(
    request: ApiRequest, suite_id: UUID, body: SuiteRunOptions, run_tools: bool = False
) -> Status[ResultSummary]:
    """Start the suite in the background. With `run_tools`, calls execute on its MCP servers."""
    saved = _get_suite_or_404(request, suite_id)
    result = services.create_result(
        request.auth,
        _build_suite(saved, body),
        saved=saved,
        run_tools=run_tools,
        max_cost=body.max_cost,
    )
    services.launch_result(result)
    return Status(201, result_json.build_summary(result))


@router.get("/suite-results/{result_id}", operation_id="get_suite_result")
def get_result(
    request: ApiRequest,
    result_id: UUID,
    compare: UUID | None = None,
    format: Literal["json", "summary", "junit", "html"] = "json",
) -> ResultReport | ResultSummary | Annotated[HttpResponse, MediaTypes("text/xml", "text/html")]:
    """Return the report that `sidecall test --json` prints.

    `format=summary` returns only the status and counts, and is cheap to poll.
    """
    result = _get_result_or_404(request, result_id)
    if format == "summary":
        return result_json.build_summary(result)
    if format == "junit":
        models = result_json.build_summary(result)["models"]
        document = junit.render_junit_xml(
            result.title, result_json.iter_attempt_entries(result), models
        )
        return downloads.build_download(document, "text/xml", "junit.xml")
    if format == "html":
        return pages.build_html_download(publishing.build_result_snapshot(result))
    return result_json.build_report(
        result,
        result_json.count_attempts(_get_result_or_404(request, compare)) if compare else None,
    )


@router.post("/suite-results/{result_id}/stop", operation_id="stop_suite_result")
def stop_result(request: ApiRequest, result_id: UUID) -> ResultSummary:
    """Stop sending requests. Open requests are cancelled after 3 seconds."""
    services.stop_result(result := _get_result_or_404(request, result_id))
    return result_json.build_summary(result)


@router.get("/suite-results/{result_id}/estimate", operation_id="estimate_suite_result_resume")
def estimate_resume(request: ApiRequest, result_id: UUID) -> SuiteEstimate:
    """Estimate the cost of the attempts that a resume would make."""
    return estimates.estimate_resume(_get_result_or_404(request, result_id))


@router.post("/suite-results/{result_id}/resume", operation_id="resume_suite_result")
def resume_result(
    request: ApiRequest, result_id: UUID, body: ResumeOptions = _DEFAULT_RESUME_OPTIONS
) -> ResultSummary:
    """Execute only the attempts that are missing or ended in a provider error."""
    result = _get_result_or_404(request, result_id)
    has_new_limit = "max_cost" in body.model_fields_set
    max_cost = body.max_cost if has_new_limit else result.max_cost
    services.reclaim_result(result, max_cost, body.run_tools)
    services.launch_result(result)
    return result_json.build_summary(result)


@router.delete(
    "/suite-results/{result_id}", response={204: None}, operation_id="delete_suite_result"
)
def delete_result(request: ApiRequest, result_id: UUID) -> Status[None]:
    """Delete the result, its runs and its share links."""
    services.delete_result(_get_result_or_404(request, result_id))
    return Status(204, None)


@router.post("/suite-results/{result_id}/share", operation_id="share_suite_result")
def share_result(request: ApiRequest, result_id: UUID) -> SerializedShareLink:
    """Publish a share link that can be opened without an account."""
    link = links.publish_snapshot(
        request.auth, publishing.build_result_snapshot(_get_result_or_404(request, result_id))
    )
    return serialize_share_link(request, link)


@router.delete(
    "/suite-results/{result_id}/share", response={204: None}, operation_id="unshare_suite_result"
)
def revoke_result_links(request: ApiRequest, result_id: UUID) -> Status[None]:
    links.revoke_links(request.auth, _get_result_or_404(request, result_id).link_subject)
    return Status(204, None)


@router.post("/suite-results/{result_id}/queue", operation_id="create_suite_result_queue")
def create_result_queue(request: ApiRequest, result_id: UUID) -> ResultQueue:
    """Create a blind voting queue from the cases on which models differ. No request is sent."""
    result = _get_result_or_404(request, result_id)
    runs = iterate_in_batches(
        Run.objects.filter(cases__result=result).order_by("cases__position"), 100
    )
    queue = queues.create_queue_from_runs(
        request.auth, runs, key=result.link_subject, title=result.title
    )
    return {"id": queue.id, "url": queue.get_absolute_url()}


@router.get("/suite-results/{result_id}/code", operation_id="generate_suite_result_code")
def generate_result_code(
    request: ApiRequest, result_id: UUID, column: int | None = None
) -> GeneratedCode:
    """Generate Python, TypeScript and curl for one column, using the first case as the input.

    `column` defaults to the result's `candidate`.
    """
    result = _get_result_or_404(request, result_id)
    if column is None:
        column = result_json.build_overview(result)["candidate"] or 0
    case = result.cases.all()[0]
    spec = CaseSpecBuilder(result.defaults).build_spec(case.name, case.fields)
    if not 0 <= column < len(spec.models):
        message = f"`column` must be between 0 and {len(spec.models) - 1}, got {column}."
        raise BadInput(message, pointer="/column")
    return codegen.generate_programs(request.auth, spec, spec.models[column])
