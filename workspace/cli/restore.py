from pathlib import Path

import click

from workspace.cli.startup import set_settings_module


@click.command("restore")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def restore_backup(file: Path) -> None:
    """Restore a backup into an empty data directory."""
    set_settings_module()

    from django.conf import settings

    from workspace.accounts import backups

    backups.restore_backup(file)
    click.echo(f"Restored into {settings.DATA_DIR}.")
