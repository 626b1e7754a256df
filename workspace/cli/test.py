import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any
from uuid import UUID

import click

from workspace.cli.environment_option import configure_environments, environment_option
from workspace.cli.startup import open_workspace

if TYPE_CHECKING:
    from django.contrib.auth.models import User

    from workspace.suites.definition import SuiteDraft
    from workspace.suites.formats import SourceFile
    from workspace.suites.models import Result
    from workspace.suites.reports.baseline_comparison import CountsByColumn

EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
INTERRUPTED_EXIT_CODE = 130


@click.command("test")
@click.argument("suite", type=EXISTING_FILE, required=False)
@click.option("--bfcl", type=EXISTING_FILE, help="A BFCL question file, instead of SUITE.")
@click.option(
    "--answers", type=EXISTING_FILE, help="BFCL answer file. Default: in possible_answer/."
)
@click.option(
    "--cases", type=EXISTING_FILE, multiple=True, help="More cases, in CSV or JSON Lines."
)
@click.option("-m", "--model", "models", multiple=True, help="provider/model. Overrides `models`.")
@click.option("--limit", type=click.IntRange(1), help="Run at most this number of cases.")
@click.option("--repeats", type=int, help="Attempts per case and model.")
@click.option("--pass-rate", type=float, help="Fraction of attempts that each model must pass.")
@click.option("--concurrency", type=int, help="Maximum concurrent requests per provider.")
@click.option("--requests-per-minute", type=float, help="Rate limit per provider.")
@click.option("--temperature", type=float)
@click.option("--max-tokens", type=int)
@click.option("--max-cost", type=float, metavar="USD", help="Stop before the cost can exceed this.")
@click.option(
    "--run-tools/--no-run-tools",
    default=None,
    help="Execute calls on the suite's MCP servers and environment. "
    "Default: no, or the resumed result's setting.",
)
@environment_option
@click.option("--resume", type=UUID, metavar="ID", help="Resume a stopped result.")
@click.option("--compare", metavar="ID|FILE", help="An earlier result, or its --json output.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
@click.option("--junit", type=click.Path(dir_okay=False, path_type=Path), help="Write JUnit XML.")
def command(
    suite: Path | None,
    bfcl: Path | None,
    answers: Path | None,
    cases: tuple[Path, ...],
    limit: int | None,
    max_cost: float | None,
    run_tools: bool | None,
    environments: tuple[str, ...],
    resume: UUID | None,
    compare: str | None,
    as_json: bool,
    junit: Path | None,
    **overrides: Any,
) -> None:
    """Run a suite. Exit with 1 if a model is below the pass rate, and 2 on invalid input."""
    if [suite, bfcl, resume].count(None) != 2:
        raise click.UsageError("Specify exactly one of SUITE, --bfcl and --resume.")
    if resume and (cases or limit or any(value not in (None, ()) for value in overrides.values())):
        raise click.UsageError(
            "--resume cannot be combined with options that set cases or settings."
        )
    if junit:
        _write_junit_file(junit, b"")  # Fail on an unwritable path before any request is sent.
    owner = open_workspace()
    configure_environments(environments)

    from workspace.common import json_text
    from workspace.suites import definition, services
    from workspace.suites.reports import baselines, result_json, terminal
    from workspace.suites.reports import junit as junit_xml

    baseline = _load_baseline(owner, compare) if compare else None
    if path := suite or bfcl:
        draft = _load_draft(path, bool(bfcl), answers, cases, limit).apply_overrides(**overrides)
        result = services.create_result(
            owner, definition.validate_suite(draft), run_tools=bool(run_tools), max_cost=max_cost
        )
        baselines.record_source_path(result, path)
        del draft  # The cases are stored, and are read back one at a time.
    else:
        result = _get_result(owner, str(resume))
        services.reclaim_result(
            result, result.max_cost if max_cost is None else max_cost, run_tools
        )
    interrupted = not terminal.run_with_progress(result)
    report = result_json.build_report(result, baseline)
    if junit:
        _write_junit_file(
            junit, junit_xml.render_junit_xml(result.title, report["results"], report["models"])
        )
    if as_json:
        click.echo(json_text.dump_bytes(report))
    terminal.print_report(report, brief=as_json)
    sys.exit(INTERRUPTED_EXIT_CODE if interrupted else 0 if report["passed"] else 1)


def _read_source_file(path: Path) -> "SourceFile":
    from workspace.suites.formats import SourceFile

    return SourceFile(str(path), path.read_bytes())


def _write_junit_file(path: Path, content: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        raise click.BadParameter(f"{path}: {error.strerror}.", param_hint="--junit") from None


def _load_draft(
    path: Path, is_bfcl: bool, answers: Path | None, cases: tuple[Path, ...], limit: int | None
) -> "SuiteDraft":
    from dataclasses import replace

    from workspace.suites import formats
    from workspace.suites.formats import bfcl

    default_answers = path.parent / "possible_answer" / path.name
    answers = answers or (default_answers if default_answers.is_file() else None)
    answers_file = _read_source_file(answers) if answers else None
    draft = (
        bfcl.parse_bfcl_suite(*_read_source_file(path), answers_file)
        if is_bfcl
        else formats.parse_suite(_read_source_file(path), answers_file)
    )
    for cases_path in cases:
        draft = formats.add_file_cases(draft, _read_source_file(cases_path))
    return replace(draft, cases=draft.cases[:limit])


def _get_result(owner: "User", result_id: str) -> "Result":
    from django.core.exceptions import ValidationError

    from workspace.common.errors import BadInput
    from workspace.suites.models import Result

    try:
        return Result.objects.get(owner=owner, id=result_id)
    except (Result.DoesNotExist, ValidationError):
        raise BadInput(f"Suite result {result_id} was not found.") from None


def _load_baseline(owner: "User", id_or_path: str) -> "CountsByColumn":
    from workspace.suites.reports import baseline_comparison, result_json

    if Path(id_or_path).is_file():
        return baseline_comparison.parse_baseline_file(id_or_path, Path(id_or_path).read_bytes())
    return result_json.count_attempts(_get_result(owner, id_or_path))
