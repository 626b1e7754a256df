import click

from workspace.cli.startup import open_workspace


@click.command("token")
def create_token() -> None:
    """Print a new API token for the owner."""
    owner = open_workspace()

    from workspace.accounts import tokens

    click.echo(tokens.create_token(owner, "Command line"))
