import shutil
from pathlib import Path
from shlex import quote

import click

from workspace.cli.startup import set_settings_module
from workspace.common.errors import BadInput

_TEST_COMMAND = "sidecall test support.sidecall.yaml --environment store=store.py:Store --run-tools"


@click.command("example")
@click.argument("directory", type=click.Path(path_type=Path), default="support")
def copy_example(directory: Path) -> None:
    """Copy the example support agent and its suite to a new DIRECTORY. Default: support."""
    set_settings_module()

    from django.conf import settings

    if directory.exists():
        raise BadInput(f"{directory} already exists. Specify a new directory.")
    directory.mkdir(parents=True)
    # Only the contents are copied, because the installed files may be read-only.
    for source in (settings.ASSETS_DIR / "examples" / "support").iterdir():
        if source.is_file():
            shutil.copyfile(source, directory / source.name)
    click.echo(f"Created {directory}. Run its suite with:\n")
    click.echo(f"  cd {quote(str(directory))}\n  {_TEST_COMMAND}")
