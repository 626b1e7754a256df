import click

from workspace.cli.serve import DEFAULT_PORT
from workspace.cli.startup import open_workspace


@click.command("link")
@click.option("--port", default=DEFAULT_PORT, show_default=True, help="The server's port.")
def print_sign_in_link(port: int) -> None:
    """Print a new sign-in link for the owner."""
    open_workspace()

    from workspace.accounts import hosts, services

    click.echo(hosts.allow_host("127.0.0.1", port) + services.create_sign_in_path())
