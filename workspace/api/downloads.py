"""File download responses (`Content-Disposition: attachment`)."""

from collections.abc import Iterator

from django.http import HttpResponse, StreamingHttpResponse
from django.utils.http import content_disposition_header

from workspace.runtime.streaming import iter_batches


def _build_attachment_headers(filename: str) -> dict[str, str]:
    return {"Content-Disposition": str(content_disposition_header(True, filename))}


def build_download(content: bytes | str, content_type: str, filename: str) -> HttpResponse:
    return HttpResponse(
        content, f"{content_type}; charset=utf-8", headers=_build_attachment_headers(filename)
    )


def stream_download(
    chunks: Iterator[bytes], content_type: str, filename: str
) -> StreamingHttpResponse:
    """Stream `chunks` as a download, for content that is too large to buffer."""
    return StreamingHttpResponse(
        iter_batches(chunks), content_type, headers=_build_attachment_headers(filename)
    )
