import click

from workspace.cli.serve import DEFAULT_PORT, serve_workspace
from workspace.cli.startup import open_workspace

DEFAULT_MODEL = "ibm-granite/granite-4.0-350m"


@click.command("local")
@click.argument("models", nargs=-1)
@click.option("--text-format", help="Tool call format. Default: detected from the chat template.")
@click.option("--port", default=DEFAULT_PORT, show_default=True, type=click.IntRange(0, 65535))
@click.option("--no-browser", is_flag=True, help="Print the sign-in link without opening it.")
def serve_local_models(
    models: tuple[str, ...], text_format: str | None, port: int, no_browser: bool
) -> None:
    """Start the workspace with open models that run on this machine.

    MODELS are Hugging Face ids or directories. The default is a small Granite (0.7 GB).
    """
    from workspace.local import process, session, weights

    process.require_local_extra()
    owner = open_workspace()

    from workspace.runs.services import start_run

    local_models = weights.resolve_models(models or (DEFAULT_MODEL,))
    click.echo(f"Loading {', '.join(model.name for model in local_models)}…", err=True)
    with session.connect_local_models(local_models, text_format) as names:
        spec = session.build_example_spec(names)
        serve_workspace(
            "127.0.0.1",
            port,
            open_browser=not no_browser,
            get_start_path=lambda: start_run(owner, spec).run.get_absolute_url(),
        )
