"""Generate programs that send the same request body as a column, inside a tool loop."""

import re
import shlex
import textwrap
import tomllib
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from django.contrib.auth.models import User

from workspace.client import request_preparation
from workspace.client.curl import build_curl_command
from workspace.client.provider_request import ProviderRequest
from workspace.client.redaction import REDACTED
from workspace.common.errors import BadInput
from workspace.common.json_text import Json, dumps
from workspace.common.text import to_single_line
from workspace.connections.endpoint import Endpoint
from workspace.llm.translate import PreparedRequest
from workspace.llm.types import Request
from workspace.run_types import SerializedRequest
from workspace.runs.columns import resolve_column
from workspace.runtime import tasks
from workspace.spec.models import Column, Spec
from workspace.suites.codegen import literals
from workspace.suites.types import GeneratedCode

if TYPE_CHECKING:
    import jinja2

LANGUAGES = ("python", "typescript", "curl")
_TEMPLATE_DIRECTORY = Path(__file__).parent


@cache
def _get_template_environment() -> "jinja2.Environment":
    import jinja2

    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATE_DIRECTORY), trim_blocks=True
    )
    templates.filters.update(
        json=literals.format_json,
        python=literals.format_python,
        typescript=literals.format_typescript,
        subscripts=literals.format_subscripts,
        shell=shlex.quote,
    )
    return templates


def _prepare_request(endpoint: Endpoint, request: Request) -> ProviderRequest:
    return ProviderRequest(
        endpoint,
        tasks.submit_coroutine(request_preparation.prepare_request(request, endpoint)).result(),
    )


def generate_programs(owner: User, spec: Spec, column: Column) -> GeneratedCode:
    """Return the source for each language. Secrets appear only as environment variable names."""
    endpoint, _ = resolve_column(owner, spec, column)
    if endpoint.simulated:
        raise BadInput(f"{column.model} is simulated, so there is no API for a program to call.")
    if endpoint.problem and not endpoint.key:
        endpoint = replace(endpoint, key="placeholder")
    request = replace(spec.build_request(column), stream=False)
    exchange = _prepare_request(endpoint, request)
    first_request, prepared = exchange.serialize_request(), exchange.prepared
    later_request = _prepare_request(
        endpoint, replace(request, choice_met=True)
    ).serialize_request()
    loops = tomllib.loads(
        (_TEMPLATE_DIRECTORY / "loops" / f"{endpoint.profile.dialect}.toml").read_text("utf-8")
    )
    secret_headers = dict(_iter_secret_headers(first_request))
    public_headers = {
        name: value
        for name, value in first_request["headers"].items()
        if name not in secret_headers
    }
    region = re.search(r"bedrock-runtime[^.]*\.([\w-]+)\.", first_request["url"])
    context = {
        "notes": list(_iter_comment_lines(spec, column, prepared)),
        "model": request.model,
        "url": first_request["url"],
        "base_url": first_request["url"].rpartition(loops["python"]["path"])[0],
        "region": first_request["aws_region"] or (region[1] if region else "us-east-1"),
        "signed": bool(first_request["aws_region"]),
        "key_variable": (first_request.get("key_variable") or "").removeprefix("$"),
        "all_headers": public_headers,
        "headers": {
            name: value for name, value in public_headers.items() if name != "content-type"
        },
        "secret_headers": secret_headers,
        "curl": build_curl_command(first_request).partition(" <<'JSON'\n")[0],
        "body": first_request["body"],
        "relaxed": list(_diff_bodies(first_request["body"], later_request["body"])),
        "samples": dict(_iter_mock_results(spec, prepared)),
        "max_turns": spec.resolve_controls(column).max_turns,
    }
    python, typescript, curl = (
        _get_template_environment().get_template(f"{language}.jinja").render(context | loops)
        for language in LANGUAGES
    )
    return {"python": python, "typescript": typescript, "curl": curl}


def _iter_secret_headers(
    serialized_request: SerializedRequest,
) -> Iterator[tuple[str, tuple[str, str]]]:
    """Yield (header name, (value prefix, environment variable)) for each secret header."""
    key = serialized_request["key_variable"]
    for name, value in serialized_request["headers"].items():
        if key and value.endswith(key):
            yield name, (value.removesuffix(key), key.removeprefix("$"))
        elif value == REDACTED:
            yield name, ("", re.sub(r"\W", "_", name).upper())


def _iter_comment_lines(spec: Spec, column: Column, prepared: PreparedRequest) -> Iterator[str]:
    notes = [f"{notice.pointer}: {notice.message}" for notice in prepared.notices]
    if prepared.profile.text_format:
        notes.append("This model writes its calls in its text, which this program only prints.")
    if spec.resolve_controls(column).features.remote_mcp:
        notes.append("Remote MCP servers are omitted, because their URLs are secret.")
    if len(spec.steps) > 1:
        notes.append(f"This program sends only the first of the {len(spec.steps)} `steps`.")
    if spec.simulated_user:
        notes.append("This program sends only the prompt, and has no `simulated_user`.")
    if spec.environment:
        notes.append("This program returns sample results, and does not run the `environment`.")
    for note in notes:
        # Python would take "coding:" in an early comment for the file's encoding.
        yield from textwrap.wrap(re.sub(r"coding(?=[:=])", "coding ", to_single_line(note)), 96)


def _iter_mock_results(spec: Spec, prepared: PreparedRequest) -> Iterator[tuple[str, str]]:
    for tool in prepared.negotiated.request.tools:
        for rule in spec.results.get(prepared.negotiated.get_original_name(tool.name), [])[:1]:
            result = rule.result if rule.error is None else rule.error
            is_printable = isinstance(result, str) and result.isprintable()
            yield tool.name, result if is_printable else dumps(result)


def _diff_bodies(first: Json, later: Json, *path: str) -> Iterator[tuple[list[str], Json]]:
    """Yield the (path, value) assignments that turn `first` into `later`. None deletes a key."""
    if isinstance(first, dict) and isinstance(later, dict):
        for key in first | later:
            yield from _diff_bodies(first.get(key), later.get(key), *path, key)
    elif first != later:
        yield list(path), later
