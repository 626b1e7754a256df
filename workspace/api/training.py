from typing import Annotated, Literal
from uuid import UUID

from django.http import StreamingHttpResponse
from ninja import Router

from workspace.api import downloads
from workspace.api.auth import ApiRequest
from workspace.api.openapi import MediaTypes
from workspace.training import export

router = Router(tags=["Training data"])


@router.get("/training/{kind}.jsonl", url_name="training", operation_id="export_training_data")
def export_training_data(
    request: ApiRequest, kind: Literal["turns", "pairs"], run: UUID | None = None, model: str = ""
) -> Annotated[StreamingHttpResponse, MediaTypes("application/jsonl")]:
    """Passing conversations (`turns`), or votes as chosen and rejected (`pairs`), as JSON Lines."""
    lines = export.EXPORTERS[kind](request.auth, run, model)
    return downloads.stream_download(lines, "application/jsonl", f"sidecall-{kind}.jsonl")
