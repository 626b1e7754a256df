import click

from workspace.cli.printing import escape_unprintable
from workspace.cli.startup import open_workspace
from workspace.common.errors import BadInput


@click.command("doctor")
@click.option("--live", is_flag=True, help="Send a few small requests to each provider.")
@click.option(
    "--model",
    "-m",
    "models",
    multiple=True,
    metavar="PROVIDER/MODEL",
    help="Repeatable. Default: the first model of each connection.",
)
def run_diagnostics(live: bool, models: tuple[str, ...]) -> None:
    """Check the configuration and, with --live, test the presets against the providers' APIs."""
    owner = open_workspace()

    from django.conf import settings

    from workspace.providers import services as providers
    from workspace.runs import diagnostics

    providers.load_operator_config(owner)
    click.echo(f"Data directory: {settings.DATA_DIR}")
    for connection in providers.list_providers(owner):
        status = connection.configuration_error or "ready"
        click.echo(f"Connection {connection.name} ({connection.source}): {status}")
    selected_models = list(models) or diagnostics.list_default_models(owner)
    max_requests = len(selected_models) * diagnostics.MAX_REQUESTS_PER_MODEL
    if not live:
        click.echo(f"Nothing was sent. --live would send up to {max_requests} small requests.")
        return
    if not selected_models:
        raise BadInput(
            "There is no model to check. Set a provider's key, or name one with --model."
        )
    click.echo(f"Sending up to {max_requests} small requests. The runs are saved in History.")
    has_failed = False
    for result in diagnostics.check_models(owner, selected_models):
        status = "FAILED" if result.error else "note" if result.warning else "ok"
        detail = result.error or result.warning or ""
        click.echo(
            escape_unprintable(f"{status:7}{result.model}: {result.check}. {detail}".rstrip())
        )
        has_failed = has_failed or bool(result.error)
    raise SystemExit(int(has_failed))
