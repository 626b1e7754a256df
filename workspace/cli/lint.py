from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, BinaryIO

import click

from workspace.cli.printing import escape_unprintable
from workspace.common import json_text
from workspace.common.errors import BadInput
from workspace.common.limits import MAX_REQUEST_BYTES

if TYPE_CHECKING:
    from workspace.llm.importers import ParsedPaste
    from workspace.llm.lint import ProviderLintResult
    from workspace.llm.types import Notice, Request

_COLOR_BY_LEVEL = {"refusal": "red", "advice": "yellow", "change": "cyan"}
_MAX_NOTICES_PER_CODE = 3


@click.command("lint")
@click.argument("tools", type=click.File("rb"))
@click.option(
    "--model",
    "-m",
    "models",
    multiple=True,
    metavar="PROVIDER[/MODEL]",
    help="Repeatable. Default: the spec's models, or else every provider.",
)
@click.option("--strict", is_flag=True, help="Enable strict mode for all tools.")
@click.option("--json", "as_json", is_flag=True, help="Print every notice as JSON.")
def lint_tools(tools: BinaryIO, models: tuple[str, ...], strict: bool, as_json: bool) -> None:
    """Report what each provider would change or reject. Needs no API key, and sends nothing.

    TOOLS is a file of tools in any supported format, a request or a spec; - is standard input.
    Exits with 1 if a selected provider would reject the request.
    """
    from workspace.cli import offline_profiles
    from workspace.llm import importers, lint

    paste = importers.parse_paste(tools.read(MAX_REQUEST_BYTES + 1))
    verdicts = [
        lint.lint_request(replace(request, strict=True) if strict else request, profile)
        for model, request in _iter_model_requests(paste, models)
        for profile in offline_profiles.resolve_profiles(model)
    ]
    if as_json:
        click.echo(json_text.dumps({"columns": [verdict.as_json() for verdict in verdicts]}))
    else:
        click.echo("\n".join([escape_unprintable(paste.summary), *map(_format_report, verdicts)]))
    if any(verdict.is_rejected for verdict in verdicts):
        raise SystemExit(1)


def _iter_model_requests(
    paste: "ParsedPaste", models: tuple[str, ...]
) -> Iterator[tuple[str | None, "Request"]]:
    if isinstance(paste.document, dict) and paste.document.get("models"):
        from workspace.spec.models import parse_spec

        spec = parse_spec(paste.document | ({"models": ["any/model"]} if models else {}))
        for column in spec.models:
            yield from ((model, spec.build_request(column)) for model in models or [column.model])
    elif paste.request.tools or paste.request.messages:
        yield from ((model, paste.request) for model in models or [None])
    else:
        raise BadInput("The TOOLS file contains no tools.")


def _format_report(verdict: "ProviderLintResult") -> str:
    groups: dict[tuple[str, str], list[Notice]] = {}
    for notice in verdict.notices:
        groups.setdefault((notice.level, notice.code), []).append(notice)
    has_changes = any(level == "change" for level, _ in groups)
    outcome = "would reject" if verdict.is_rejected else "changed" if has_changes else "unchanged"
    lines = [f"{click.style(escape_unprintable(verdict.model), bold=True)}: {outcome}"]
    for level, color in _COLOR_BY_LEVEL.items():
        for (_, code), notices in filter(lambda group: group[0][0] == level, groups.items()):
            lines.append(f"  {click.style(level, fg=color)} {code}")
            lines += (
                escape_unprintable(f"    {notice.pointer}: {notice.message}")
                for notice in notices[:_MAX_NOTICES_PER_CODE]
            )
            if len(notices) > _MAX_NOTICES_PER_CODE:
                lines.append(
                    f"    and {len(notices) - _MAX_NOTICES_PER_CODE} more, which --json lists"
                )
    return "\n".join(lines)
