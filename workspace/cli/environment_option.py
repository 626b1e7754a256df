"""The `--environment` option of `run` and `test`."""

import click

environment_option = click.option(
    "--environment",
    "environments",
    multiple=True,
    metavar="NAME=TARGET",
    help="Define an environment, as in shop=shop.py:Shop. Its calls need --run-tools.",
)


def configure_environments(options: tuple[str, ...]) -> None:
    """Call it after `open_workspace`, in a command that exits when its lanes have ended."""
    from workspace.providers import environments
    from workspace.runs.execution.session_registry import get_session_registry

    environments.define_from_options(options)
    get_session_registry().retains_idle_sessions = False
