"""Renders a snapshot as a script-free page, or as a self-contained file."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.template.loader import render_to_string
from django.utils.text import slugify

from workspace.common import json_text
from workspace.common.json_text import Json
from workspace.runtime.streaming import iter_batches
from workspace.sharing.exporting import serialize_export
from workspace.sharing.links import ShareSnapshot
from workspace.sharing.types import ExportedRun

_JSON_SUFFIX = "sidecall.json"
_TURN_DEPTH = 4  # of /lanes/0/turns/0
_POLICY = "default-src 'none'; base-uri 'none'; "
OFFLINE_POLICY = _POLICY + "style-src 'unsafe-inline'; img-src data:; form-action 'none'"
HEADERS = {
    "Content-Security-Policy": _POLICY
    + "style-src 'self' 'unsafe-inline'; img-src 'self' data:; font-src 'self'; "
    + "form-action 'self'; frame-ancestors 'self'",
    # The share dialog frames the preview.
    "X-Frame-Options": "SAMEORIGIN",
    "Referrer-Policy": "no-referrer",
    "X-Robots-Tag": "noindex, nofollow, noarchive",
    # A revoked link must not be served from a cache.
    "Cache-Control": "no-store",
}


def render_html(template: str, context: dict[str, Any], request: HttpRequest | None = None) -> str:
    """Render `template`, backslash-escaping NUL and lone surrogates, which HTML cannot encode."""
    text = render_to_string(template, context, request).replace("\0", "\\u0000")
    return text.encode(errors="backslashreplace").decode()


def _render_snapshot(snapshot: ShareSnapshot, **context: object) -> str:
    base_context = {"title": snapshot.title, "summary": snapshot.summary, "data": snapshot.data}
    return render_html(f"shared/{snapshot.kind}.html", base_context | context)


def build_page_response(
    request: HttpRequest, snapshot: ShareSnapshot, secret: str = ""
) -> HttpResponse:
    """Render `snapshot` as a page. `secret` is empty for a preview."""
    text = _render_snapshot(snapshot, secret=secret, query=request.GET)
    return HttpResponse(text, headers=HEADERS)


def render_offline_html(snapshot: ShareSnapshot) -> str:
    return _render_snapshot(snapshot, offline=True, policy=OFFLINE_POLICY)


def _build_download_headers(title: str, suffix: str) -> dict[str, str]:
    name = slugify(title[:60]) or "run"
    return HEADERS | {"Content-Disposition": f'attachment; filename="{name}.{suffix}"'}


def build_html_download(snapshot: ShareSnapshot) -> HttpResponse:
    headers = _build_download_headers(snapshot.title, "html")
    return HttpResponse(render_offline_html(snapshot), headers=headers)


def build_json_download(run: ExportedRun) -> HttpResponse:
    headers = _build_download_headers(run["title"], _JSON_SUFFIX)
    return HttpResponse(serialize_export(run), content_type="application/json", headers=headers)


def _iter_json_chunks(value: Json, split_depth: int) -> Iterator[bytes]:
    """Yield the JSON text of `value`, encoding each value at `split_depth` separately."""
    if split_depth == 0 or not value or not isinstance(value, dict | list):
        yield json_text.dump_bytes(value)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield b"," if index else b"["
            yield from _iter_json_chunks(item, split_depth - 1)
        yield b"]"
    else:
        for index, (key, item) in enumerate(value.items()):
            yield b"%b%b:" % (b"," if index else b"{", json_text.dump_bytes(key))
            yield from _iter_json_chunks(item, split_depth - 1)
        yield b"}"


def stream_unpacked_json(run: ExportedRun) -> StreamingHttpResponse:
    """Stream `run` turn by turn: without references it can be far larger than its snapshot."""
    return StreamingHttpResponse(
        iter_batches(chain(_iter_json_chunks(run, _TURN_DEPTH), [b"\n"])),
        content_type="application/json",
        headers=_build_download_headers(run["title"], _JSON_SUFFIX),
    )
