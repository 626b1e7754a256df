from typing import BinaryIO

import click

from workspace.cli.environment_option import configure_environments, environment_option
from workspace.cli.serve import DEFAULT_URL
from workspace.cli.startup import open_workspace


@click.command("run")
@click.argument("spec_file", metavar="SPEC", type=click.File("rb"))
@click.option("--json", "as_json", is_flag=True, help="Print the run as JSON, and nothing else.")
@click.option("--run-tools", is_flag=True, help="Execute calls on MCP servers and the environment.")
@environment_option
def run_spec(
    spec_file: BinaryIO, as_json: bool, run_tools: bool, environments: tuple[str, ...]
) -> None:
    """Run a spec file (JSON or YAML), and save the run. Needs no server."""
    owner = open_workspace()
    configure_environments(environments)

    from django.conf import settings

    from workspace.common import json_text
    from workspace.runs import serializers, services
    from workspace.runs.execution import run_executor
    from workspace.runtime import tasks
    from workspace.spec.models import parse_spec_file

    spec = parse_spec_file(spec_file.read(), spec_file.name)
    claimed = services.create_run(owner, spec, claim=True, run_tools=run_tools)
    run, execution = claimed.run, run_executor.execute_claimed_lanes(claimed)
    if as_json:
        tasks.run_blocking(execution)
        click.echo(
            json_text.dump_bytes(serializers.serialize_run(run, settings.PUBLIC_URL or DEFAULT_URL))
        )
    else:
        from workspace.cli import live_table

        tasks.run_blocking(live_table.watch_run(run, execution))
        click.echo(f"Saved: {settings.PUBLIC_URL or DEFAULT_URL}{run.get_absolute_url()}")
