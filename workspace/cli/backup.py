from datetime import datetime
from pathlib import Path

import click

from workspace.cli.startup import set_settings_module


@click.command("backup")
@click.argument("file", required=False, type=click.Path(path_type=Path))
def create_backup(file: Path | None) -> None:
    """Save the workspace, secrets included, as one zip file. The server may keep running."""
    set_settings_module()

    from workspace.accounts import backups

    target = file or Path()
    if target.is_dir():
        target /= f"sidecall-{datetime.now():%Y-%m-%d-%H%M%S}.zip"
    backups.create_backup(target)
    click.echo(target)
